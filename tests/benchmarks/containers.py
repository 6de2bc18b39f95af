"""What a container VM costs: the time until its agent answers, and its memory when it is idle."""

import re
import time
from contextlib import closing
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from director.clouds.base import CpiError
from tests.support.container_vms import ContainerHost, switch_of

VMS = 50


def megabytes(pid):
    return int(re.search(r"Pss:\s+(\d+)", Path(f"/proc/{pid}/smaps_rollup").read_text())[1]) / 1024


def idle_megabytes(vm):
    return sum(megabytes(process.pid) for process in vm.processes())


def main():
    with TemporaryDirectory(dir="/var/tmp") as folder, closing(ContainerHost(Path(folder))) as host:
        try:
            host.run(host.cloud.prepare_for_vms())
        except CpiError as error:
            print(f"No container VMs: {error}")
            return
        vms, seconds = [], []
        for _ in range(VMS):
            began = time.monotonic()
            vms.append(host.vm())
            assert vms[-1].send("ping") == "pong"
            seconds.append(time.monotonic() - began)
            if len(vms) == 1:
                time.sleep(2)
                alone = idle_megabytes(vms[0])
        time.sleep(2)
        vms[0].sh(f"for address in {' '.join(vm.ip for vm in vms)}; do ping -c 1 $address || exit; done")
        print(f"A container VM answers   {median(seconds):.2f} s; the slowest of {VMS}, {max(seconds):.2f} s")
        print(f"An idle one's PSS        {alone:.0f} MB alone; {median(map(idle_megabytes, vms)):.0f} MB among {VMS}")
        print(f"The switch's PSS         {megabytes(switch_of(host.state)):.0f} MB", flush=True)
