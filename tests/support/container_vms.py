"""Drives a `ContainerCloud` by hand, and looks for what it has left on the host."""

import os
import signal
import subprocess
from contextlib import suppress
from itertools import count
from pathlib import Path

import pytest

from director.clouds.base import CpiError
from director.clouds.container import user_namespace
from director.clouds.container.cloud import ContainerCloud
from director.clouds.container.host import check_host
from director.clouds.container.image import image_folder
from director.vm_agent.processes import Process, status_of
from tests.support.environment import missing
from tests.support.local_vms import Host, Vm
from tests.support.waiting import eventually

needs_containers = [pytest.mark.slow, pytest.mark.timeout(900)]
"""For a module's `pytestmark`. The first test on a host builds the image."""


def require_containers():
    try:
        check_host(needs_image=lambda: not image_folder().exists())
    except CpiError as error:
        missing(str(error).rpartition(": ")[2])


def namespace_of(pid, kind):
    with suppress(OSError):
        return Path(f"/proc/{pid}/ns/{kind}").readlink().name


def live_pids():
    return [pid for pid in (int(path.name) for path in Path("/proc").glob("[0-9]*")) if status_of(pid)]


def switch_of(state):
    """The pid of a state folder's switch, or None."""
    for pid in live_pids():
        with suppress(OSError):
            if os.fsencode(f"{state}/container/switch\0") in Path(f"/proc/{pid}/cmdline").read_bytes():
                return pid
    return None


def namespaces_of(state):
    """The user namespaces of a state folder's switch and of its running VMs."""
    firsts = [int(file.read_text()) for file in state.glob("container/vms/vm-*/init.pid")]
    return {namespace_of(pid, "user") for pid in (switch_of(state), *firsts)} - {None, namespace_of("self", "user")}


def processes_in(namespaces):
    return [pid for pid in live_pids() if namespace_of(pid, "user") in namespaces]


def restart_host(state):
    """Ends every process of the cloud at once, as a restart of the host does."""
    namespaces = namespaces_of(state)
    for pid in processes_in(namespaces):
        with suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)
    eventually(lambda: not processes_in(namespaces))


@pytest.fixture
def containers(tmp_path):
    """Its state folder has spaces, a comma and a colon in its path, and is too long for a socket's address."""
    require_containers()
    host = ContainerHost(tmp_path / ("a long, name: " * 9) / "state")
    yield host
    host.close()


class ContainerHost(Host):
    remove_by_hand = staticmethod(user_namespace.remove)

    def __init__(self, state, signals=None):
        super().__init__(state)
        self.run(self.cloud.close())
        self.state, self.root = state, state / "container"
        self.cloud = ContainerCloud(self.root, self.blobs, signals)
        self.vm_class = ContainerVm
        self._last_parts = count(10)

    def network(self, ip=None):
        ip = ip or f"10.9.0.{next(self._last_parts)}"
        subnet = {"netmask": "255.255.255.0", "gateway": f"{ip.rpartition('.')[0]}.1", "default": ["dns", "gateway"]}
        return {"default": {"type": "manual", "ip": ip, **subnet}}

    def disk(self, **contents):
        cid = self.call("create_disk", 64, {}, None)
        for name, text in contents.items():
            (self.root / "disks" / cid / "device/data" / name).write_text(text)
        return cid

    def on_disk(self, cid):
        return {path.name: path.read_text() for path in (self.root / "disks" / cid / "device/data").iterdir()}

    def close(self):
        super().close()
        user_namespace.remove(self.root)


class ContainerVm(Vm):
    def shell(self, command):
        return subprocess.run(self.host.cloud.shell(self.cid, command), capture_output=True, text=True, input="")

    def sh(self, command, status=0):
        """Runs a command as the VM's root, and gives its stdout. It asserts the exit `status`, unless that is None."""
        ended = self.shell(command)
        assert status in (None, ended.returncode), f"{command}: {ended.returncode}\n{ended.stdout}{ended.stderr}"
        return ended.stdout

    def processes(self):
        if not (first := self.folder / "init.pid").exists():
            return []
        pids = processes_in({namespace_of(first.read_text(), "user")} - {None})
        return sorted(filter(None, map(Process.at, pids)), key=lambda process: (process.started, process.pid))

    def lose_power(self):
        found = self.processes()
        found[0].signal(signal.SIGKILL)
        eventually(lambda: not any(process.is_alive() for process in found))
