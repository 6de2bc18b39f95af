"""A CPI whose VMs are folders, each with this project's agent or with BOSH's. `cpi_clouds.CpiRig` sets it up.

It runs as `folder_cpi.py FOLDER`. It reads `config.json` there, and adds each request to `requests.jsonl`.
"""

import json
import os
import shutil
import subprocess
import sys
import time
import uuid
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
sys.path[0] = str(ROOT)

from director.system import files  # noqa: E402
from director.vm_agent import processes  # noqa: E402

OWN_AGENT = "import sys; sys.path.insert(0, sys.argv[1]); from {} import main; main(sys.argv[2])"
# A stemcell restarts its agent. Without -b, -M and a file as the only source of settings, BOSH's would use
# /var/vcap, monit and a metadata service.
BOSH_AGENT = 'while [ -e agent.json ]; do "$0" -P dummy -M dummy -b "$PWD/vcap" -C "$PWD/agent.json"; sleep 0.1; done'
NOBODY = 65534
"""BOSH's agent is made for a machine of its own, so it never gets root's rights on this one."""


class CloudError(Exception):
    def __init__(self, kind, message, ok_to_retry=False):
        self.fields = {"type": f"Bosh::Clouds::{kind}", "message": message, "ok_to_retry": ok_to_retry}


class FolderCpi:
    def __init__(self, folder, config):
        self._folder, self._config = folder, config

    def info(self):
        return {"api_version": self._config["api_version"], "stemcell_formats": ["folder"]}

    def create_stemcell(self, image, properties, options=None):
        return self._new("stemcell").name

    def delete_stemcell(self, cid):
        files.remove(self._folder / cid)

    def create_vm(self, agent_id, stemcell, properties, networks, disks, env):
        self._find(stemcell, "CloudError")
        vm = self._new("vm")
        for name in ("devices", "tmp", "vcap"):
            (vm / name).mkdir()
        settings = {"agent_id": agent_id, "networks": networks, "env": env}
        if self._config["bosh_agent"]:
            source = {"Type": "File", "SettingsPath": str(vm / "settings.json")}
            files.write_json(vm / "agent.json", {"Infrastructure": {"Settings": {"Sources": [source]}}})
        else:
            settings |= {"root": str(vm / "vcap"), "devices": str(vm / "devices")}
        files.write_json(vm / "settings.json", settings)
        self._power_on(vm)
        return [vm.name, networks]

    def delete_vm(self, cid):
        vm = self._find(cid, "VMNotFound")
        power_off(vm)
        files.remove(vm)

    def reboot_vm(self, cid):
        vm = self._find(cid, "VMNotFound")
        power_off(vm)
        self._power_on(vm)

    def has_vm(self, cid):
        return (self._folder / cid).is_dir()

    has_disk = has_vm

    def set_vm_metadata(self, cid, metadata):
        files.write_json(self._find(cid, "VMNotFound") / "metadata.json", metadata)

    def set_disk_metadata(self, cid, metadata):
        files.write_json(self._find(cid, "DiskNotFound") / "metadata.json", metadata)

    def create_disk(self, size, properties, vm):
        disk = self._new("disk")
        (disk / "data").mkdir()
        return disk.name

    def delete_disk(self, cid):
        files.remove(self._find(cid, "DiskNotFound"))

    def resize_disk(self, cid, size):
        self._find(cid, "DiskNotFound")

    def update_disk(self, cid, size, properties):
        """Replaces the disk, as clouds do that change a disk's type by way of a snapshot."""
        return self._find(cid, "DiskNotFound").rename(self._new("disk")).name

    def snapshot_disk(self, cid, metadata):
        return shutil.copytree(self._find(cid, "DiskNotFound"), self._new("snapshot"), dirs_exist_ok=True).name

    def delete_snapshot(self, cid):
        files.remove(self._find(cid, "CloudError"))

    def get_disks(self, vm):
        return [device.name for device in (self._find(vm, "VMNotFound") / "devices").iterdir()]

    def attach_disk(self, vm, disk):
        files.relink(self._find(vm, "VMNotFound") / "devices" / disk, self._find(disk, "DiskNotFound"))
        return disk

    def detach_disk(self, vm, disk):
        device = self._find(vm, "VMNotFound") / "devices" / disk
        if not device.is_symlink():
            raise CloudError("DiskNotAttached", f"{disk} is not attached to {vm}")
        device.unlink()

    def _new(self, kind):
        folder = self._folder / f"{kind}-{uuid.uuid4().hex[:12]}"
        folder.mkdir()
        return folder

    def _find(self, cid, error):
        if not (self._folder / cid).is_dir():
            raise CloudError(error, f"there is no {cid}")
        return self._folder / cid

    def _power_on(self, vm):
        account = {}
        if agent := self._config["bosh_agent"]:
            command = [shutil.which("sh"), "-c", BOSH_AGENT, agent]
            if os.geteuid() == 0:
                account = {"user": NOBODY, "group": NOBODY, "extra_groups": []}
                for path in (vm, *vm.iterdir()):
                    os.chown(path, NOBODY, NOBODY)
        else:
            module = "tests.support.old_agent" if self._config.get("old_agent") else "director.vm_agent.boot"
            command = [sys.executable, "-I", "-c", OWN_AGENT.format(module), ROOT, vm / "settings.json"]
        path = f"{self._folder / 'bin'}:{os.environ['PATH']}"
        environment = {"PATH": path, "TMPDIR": str(vm / "tmp"), processes.VM_MARK: vm.name}
        with (vm / "console.log").open("ab") as console:
            streams = {"stdin": subprocess.DEVNULL, "stdout": console, "stderr": console}
            subprocess.Popen(command, cwd=vm, env=environment, start_new_session=True, **streams, **account)


def power_off(vm):
    for _ in range(2):  # An agent that is just forking into the background can slip past one look.
        processes.kill_all(processes.VM_MARK, vm.name)


def take_fault(folder, method):
    """Each staged fault strikes once."""
    for path in sorted(folder.glob(f"fault-{method}-*.json")):
        try:
            return files.read_json(path.rename(path.with_suffix(".taken")))
        except FileNotFoundError:
            continue
    return {}


def main(folder):
    request = json.load(sys.stdin)
    with (folder / "requests.jsonl").open("a") as log:
        log.write(json.dumps(request) + "\n")
    print(f"got {json.dumps(request)}", file=sys.stderr)  # As careless with secrets as real CPIs can be.
    method, fault = request["method"], take_fault(folder, request["method"])
    while fault.get("until") and not Path(fault["until"]).exists() and folder.exists():
        time.sleep(0.02)
    response = {"result": None, "error": None, "log": f"{method} is over"}
    try:
        if "error" in fault:
            raise CloudError(*fault["error"])
        if not hasattr(FolderCpi, method):
            raise CloudError("NotImplemented", f"no {method} here")
        cpi = FolderCpi(folder, files.read_json(folder / "config.json"))
        response["result"] = getattr(cpi, method)(*request["arguments"])
    except CloudError as error:
        response["error"] = error.fields
    print(f"answering {method}", file=sys.stderr)
    print(fault.get("output", json.dumps(response)))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
