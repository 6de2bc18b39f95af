"""The CPI's methods on folders. They block; each is atomic or can be repeated.

Locks are taken in this order: a VM's, or the folder of snapshots, then the folder of VMs or the folder of disks.
"""

import os
import subprocess
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from ipaddress import IPv4Network
from pathlib import Path
from typing import IO, Any, ClassVar

from director.clouds.base import BUILT_IN_STEMCELL, CpiError
from director.clouds.hosted import addresses
from director.clouds.hosted.addresses import Networks
from director.clouds.hosted.folders import RecordFolder
from director.clouds.hosted.machine import HostedMachine
from director.system import files
from director.system.files import locked
from director.vm_agent.disks import FILE_SYSTEM

Properties = Mapping[str, Any]

METHODS = frozenset({
    "info", "create_stemcell", "delete_stemcell",
    "create_vm", "delete_vm", "has_vm", "find_vm", "reboot_vm", "set_vm_metadata", "calculate_vm_cloud_properties",
    "create_disk", "delete_disk", "has_disk", "find_disk", "find_last_disks", "find_last_use", "set_disk_metadata",
    "attach_disk", "detach_disk", "get_disks", "resize_disk", "update_disk",
    "snapshot_disk", "delete_snapshot", "find_snapshot", "restore_snapshot",
})  # fmt: skip
_ARCHIVE = "disk.tar"
_TAR = "tar --file=- --sparse --numeric-owner"
_PACK = f"{_TAR} --create {FILE_SYSTEM} || [ $? = 1 ]"
"""Status 1 says that a file changed while it was read, as files do under a running job."""
_UNPACK = f"{_TAR} --extract --same-permissions"


class HostedCpi(ABC):
    """A CPI that keeps each stemcell, VM and disk as a folder below `root`. A subclass says what a VM is."""

    name: ClassVar[str]
    dynamic_range: ClassVar[IPv4Network]
    """Where a VM on a dynamic network gets its address."""
    file_system: ClassVar[str] = FILE_SYSTEM
    """Where a disk's folder has the files that jobs see."""

    def __init__(self, root: Path) -> None:
        self._stemcells = RecordFolder(root, "stemcell")
        self._vms = RecordFolder(root, "vm")
        self._disks = RecordFolder(root, "disk")
        self._snapshots = RecordFolder(root, "snapshot")

    def machine_of(self, agent_id: str) -> HostedMachine:
        return self._machine_in(self._vms.folder / self._vms.cid_for(agent_id))

    def running_machine(self, cid: str) -> HostedMachine:
        with self._machine(cid) as machine:
            if not machine.is_on():
                raise CpiError("CloudError", f"the VM {cid} is off", fix="run 'director cloud-check'")
            return machine

    def info(self) -> dict[str, Any]:
        return {"api_version": 2, "stemcell_formats": [self.name]}

    def create_stemcell(self, image: str, properties: Properties, options: Properties | None = None) -> str:
        cid = self._stemcells.cid_for(None)
        with self._stemcells.locked(), self._stemcells.adding(cid) as folder:
            self._unpack_stemcell(Path(image), folder)
        return cid

    def delete_stemcell(self, cid: str) -> None:
        if folder := self._stemcells.find(cid):
            self._remove(folder)

    def create_vm(
        self,
        agent_id: str,
        stemcell: str,
        properties: Properties,
        networks: Networks,
        disks: Sequence[str] | None = None,
        env: Properties | None = None,
    ) -> list[Any]:
        uploaded = self._stemcells.find(stemcell)
        if stemcell != BUILT_IN_STEMCELL.name and not uploaded:
            raise CpiError("VMCreationFailed", f"the stemcell {stemcell} does not exist")
        self._check(networks)
        cid = self._vms.cid_for(agent_id)
        with self._vms.locked():
            if not self._vms.find(cid):
                assigned = addresses.assign(networks, self._address_holders(), self.dynamic_range)
                with self._vms.adding(cid) as folder:
                    self._machine_in(folder).assemble(agent_id, assigned, uploaded)
        with self._machine(cid) as machine:
            try:
                machine.power_on()
            except (CpiError, OSError) as error:
                self._destroy(machine)
                raise CpiError("VMCreationFailed", str(error)) from error
            return [cid, machine.networks()]

    def delete_vm(self, cid: str) -> None:
        with self._machine(cid) as machine:
            self._destroy(machine)

    def has_vm(self, cid: str) -> bool:
        return self._vms.find(cid) is not None

    def find_vm(self, agent_id: str) -> str | None:
        cid = self._vms.cid_for(agent_id)
        return cid if self.has_vm(cid) else None

    def reboot_vm(self, cid: str) -> None:
        with self._machine(cid) as machine:
            machine.power_off()
            machine.power_on()

    def set_vm_metadata(self, cid: str, metadata: Properties) -> None:
        with self._machine(cid) as machine:
            files.write_json(machine.folder / "metadata.json", metadata)

    def calculate_vm_cloud_properties(self, resources: Properties) -> dict[str, Any]:
        return dict(resources)

    def create_disk(self, size: int, properties: Properties, vm: str | None = None, *, request_id: str | None) -> str:
        _check_size(size)
        cid = self._disks.cid_for(request_id)
        with self._disks.locked():
            if not self._disks.find(cid):
                with self._disks.adding(cid) as folder:
                    (folder / self.file_system).mkdir(parents=True)
                    files.write_json(folder / "disk.json", {"size": size})
        return cid

    def delete_disk(self, cid: str) -> None:
        """Deletes a disk. It is moved aside first, so that a disk never exists with only part of its data."""
        trash = self._disks.folder / ".deleted"
        try:
            with self._disk(cid) as folder:
                self._check_detached(cid)
                trash.mkdir(exist_ok=True)
                folder.rename(trash / self._disks.cid_for(None))
        finally:
            with suppress(FileNotFoundError), locked(trash):
                for deleted in trash.iterdir():
                    self._remove(deleted)

    def has_disk(self, cid: str) -> bool:
        return self._disks.find(cid) is not None

    def find_disk(self, request_id: str) -> str | None:
        cid = self._disks.cid_for(request_id)
        return cid if self.has_disk(cid) else None

    def find_last_disks(self, instance_id: str) -> dict[str, str]:
        labelled = []
        with self._disks.locked():
            for file in (folder / "metadata.json" for folder in self._disks.all()):
                metadata = files.read_json(file, {})
                if metadata.get("instance_id") == instance_id:  # Its `attached_at` has only whole seconds.
                    when = metadata.get("attached_at", ""), file.stat().st_mtime_ns
                    labelled.append((when, metadata.get("disk_name", ""), file.parent.name))
        return {name: cid for _, name, cid in sorted(labelled)}

    def find_last_use(self, cid: str) -> dict[str, Any] | None:
        if (folder := self._disks.find(cid)) and (file := folder / "metadata.json").exists():
            return {"instance_id": files.read_json(file).get("instance_id"), "at": file.stat().st_mtime}
        return None

    def set_disk_metadata(self, cid: str, metadata: Properties) -> None:
        with self._disk(cid) as folder:
            files.write_json(folder / "metadata.json", metadata)

    def attach_disk(self, vm: str, disk: str) -> str:
        """Attaches a disk, and returns its name among the VM's devices as the hint."""
        with self._machine(vm) as machine, self._disk(disk) as folder:
            holder = self._holder_of(disk)
            if holder not in (None, vm):
                raise CpiError("CloudError", f"the disk {disk} is attached to the VM {holder}")
            machine.attach(folder)
        return disk

    def detach_disk(self, vm: str, disk: str) -> None:
        with self._machine(vm) as machine:
            if disk not in machine.disks():
                raise CpiError("DiskNotAttached", f"the disk {disk} is not attached to the VM {vm}")
            machine.detach(disk)

    def get_disks(self, vm: str) -> list[str]:
        with self._machine(vm) as machine:
            return [disk for disk in machine.disks() if self.has_disk(disk)]

    def resize_disk(self, cid: str, size: int) -> None:
        """Records a disk's new size. A folder has no limit to raise."""
        _check_size(size)
        with self._disk(cid) as folder:
            self._check_detached(cid)
            files.write_json(folder / "disk.json", {"size": size})

    def update_disk(self, cid: str, size: int, properties: Properties) -> None:
        self.resize_disk(cid, size)

    def snapshot_disk(self, disk: str, metadata: Properties, *, request_id: str | None) -> str:
        """Archives a disk's files, one after the other. Other calls about disks need not wait for that."""
        with self._disk(disk) as folder:
            device = (folder / self.file_system).parent
        cid = self._snapshots.cid_for(request_id)
        with self._snapshots.locked():
            if not self._snapshots.find(cid):
                with self._snapshots.adding(cid) as folder, (folder / _ARCHIVE).open("wb") as archive:
                    self._run_on_device(f"({_PACK}) >&{archive.fileno()}", device, archive)
                    os.fsync(archive.fileno())
                    files.write_json(folder / "metadata.json", metadata)
        return cid

    def delete_snapshot(self, cid: str) -> None:
        with self._snapshots.locked():
            if folder := self._snapshots.find(cid):
                files.remove(folder)

    def find_snapshot(self, request_id: str) -> str | None:
        cid = self._snapshots.cid_for(request_id)
        return cid if self._snapshots.find(cid) else None

    def restore_snapshot(self, snapshot: str, size: int, *, request_id: str | None) -> str:
        """Makes a disk from a snapshot. It is filled elsewhere, so that it never exists with only part of the data."""
        cid, partial = self._disks.cid_for(request_id), self._snapshots.folder / ".restoring"
        with self._snapshots.locked():
            if not (source := self._snapshots.find(snapshot)):
                raise CpiError("CloudError", f"the snapshot {snapshot} does not exist")
            if not self.has_disk(cid):
                self._remove(partial)
                partial.mkdir(mode=0o700)
                device = (partial / self.file_system).parent
                self._prepare_device(device)
                with (source / _ARCHIVE).open("rb") as archive:
                    self._run_on_device(f"{_UNPACK} <&{archive.fileno()} && sync --file-system .", device, archive)
                files.write_json(partial / "disk.json", {"size": size})
                with self._disks.locked():
                    partial.rename(self._disks.folder / cid)
        return cid

    def _prepare_device(self, device: Path) -> None:
        """Makes the folder in which `_run_on_device` is to write a disk's files."""
        device.mkdir(exist_ok=True)

    def _run_on_device(self, script: str, device: Path, archive: IO[bytes]) -> None:
        """Runs a script in the folder that a VM sees of a disk, with that VM's rights and the archive's descriptor."""
        command = ["bash", "-c", script]
        done = subprocess.run(command, cwd=device, pass_fds=[archive.fileno()], capture_output=True, check=False)
        if done.returncode:
            raise CpiError("CloudError", done.stderr.decode(errors="replace").strip()[-1000:])

    def _check_detached(self, disk: str) -> None:
        if holder := self._holder_of(disk):
            raise CpiError("CloudError", f"the disk {disk} is attached to the VM {holder}")

    @abstractmethod
    def _machine_in(self, folder: Path) -> HostedMachine: ...

    @abstractmethod
    def _check(self, networks: Networks) -> None:
        """Raises `CpiError` unless this host can make a VM with those addresses."""

    def _unpack_stemcell(self, image: Path, folder: Path) -> None:  # noqa: B027
        """Keeps what VMs will need of an uploaded image, which is nothing by default."""

    def _destroy(self, machine: HostedMachine) -> None:
        machine.destroy()

    def _remove(self, folder: Path) -> None:
        files.remove(folder)

    def _address_holders(self) -> dict[str, str]:
        return {
            address: folder.name
            for folder in self._vms.all()
            for address in addresses.addresses_of(self._machine_in(folder).networks())
        }

    def _holder_of(self, disk: str) -> str | None:
        machines = map(self._machine_in, self._vms.all())
        return next((machine.folder.name for machine in machines if (machine.devices / disk).is_symlink()), None)

    @contextmanager
    def _machine(self, cid: str) -> Iterator[HostedMachine]:
        with ExitStack() as stack:
            if folder := self._vms.find(cid):
                with suppress(FileNotFoundError):
                    stack.enter_context(locked(folder))
            if not (folder and folder.exists()):  # It may have gone while its lock was awaited.
                raise CpiError("VMNotFound", f"the VM {cid} does not exist")
            yield self._machine_in(folder)

    @contextmanager
    def _disk(self, cid: str) -> Iterator[Path]:
        with self._disks.locked():
            if not (folder := self._disks.find(cid)):
                raise CpiError("DiskNotFound", f"the disk {cid} does not exist")
            yield folder


def _check_size(size: object) -> None:
    if not isinstance(size, int) or size <= 0:
        raise CpiError("CloudError", f"a disk cannot have a size of {size!r} MiB")
