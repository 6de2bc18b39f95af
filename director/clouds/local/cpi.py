"""The CPI's methods on folders. They block; each is atomic or can be repeated.

Locks are taken in this order: a VM's, then the shelf of VMs or the shelf of disks.
"""

import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

from director.clouds.base import BUILT_IN_STEMCELL, CpiError
from director.clouds.local import addresses
from director.clouds.local.addresses import Networks
from director.clouds.local.folders import Shelf, locked
from director.clouds.local.machine import Machine
from director.vm_agent import files
from director.vm_agent.disks import FILE_SYSTEM

Properties = Mapping[str, Any]

METHODS = frozenset({
    "info", "create_stemcell", "delete_stemcell",
    "create_vm", "delete_vm", "has_vm", "find_vm", "reboot_vm", "set_vm_metadata", "calculate_vm_cloud_properties",
    "create_disk", "delete_disk", "has_disk", "find_disk", "set_disk_metadata",
    "attach_disk", "detach_disk", "get_disks",
})  # fmt: skip


class LocalCpi:
    def __init__(self, root: Path, blobs: Path) -> None:
        self._blobs = blobs
        self._stemcells = Shelf(root, "stemcell")
        self._vms = Shelf(root, "vm")
        self._disks = Shelf(root, "disk")

    def machine_of(self, agent_id: str) -> Machine:
        return Machine(self._vms.folder / self._vms.cid_for(agent_id))

    def info(self) -> dict[str, Any]:
        return {"api_version": 2, "stemcell_formats": ["local"]}

    def create_stemcell(self, image: str, properties: Properties, options: Properties | None = None) -> str:
        """The image is not kept: a local VM runs the host's own system."""
        cid = self._stemcells.cid_for(None)
        with self._stemcells.locked():
            (self._stemcells.folder / cid).mkdir()
        return cid

    def delete_stemcell(self, cid: str) -> None:
        if folder := self._stemcells.find(cid):
            files.remove(folder)

    def create_vm(
        self,
        agent_id: str,
        stemcell: str,
        properties: Properties,
        networks: Networks,
        disks: Sequence[str] | None = None,
        env: Properties | None = None,
    ) -> list[Any]:
        if sys.platform != "linux":
            raise CpiError("VMCreationFailed", "the local cloud needs Linux: use `--cloud sim` or a CPI")
        if stemcell != BUILT_IN_STEMCELL.name and not self._stemcells.find(stemcell):
            raise CpiError("VMCreationFailed", f"the stemcell {stemcell} does not exist")
        addresses.check_loopback(networks)
        cid = self._vms.cid_for(agent_id)
        with self._vms.locked():
            if not self._vms.find(cid):
                assigned = addresses.assign(networks, self._address_holders())
                with self._vms.adding(cid) as folder:
                    Machine(folder).assemble(agent_id, assigned)
        with self._machine(cid) as machine:
            try:
                machine.power_on(self._blobs)
            except (CpiError, OSError) as error:
                machine.destroy()
                raise CpiError("VMCreationFailed", str(error)) from error
            return [cid, machine.networks()]

    def delete_vm(self, cid: str) -> None:
        with self._machine(cid) as machine:
            machine.destroy()

    def has_vm(self, cid: str) -> bool:
        return self._vms.find(cid) is not None

    def find_vm(self, agent_id: str) -> str | None:
        cid = self._vms.cid_for(agent_id)
        return cid if self.has_vm(cid) else None

    def reboot_vm(self, cid: str) -> None:
        with self._machine(cid) as machine:
            machine.power_off()
            machine.power_on(self._blobs)

    def set_vm_metadata(self, cid: str, metadata: Properties) -> None:
        with self._machine(cid) as machine:
            files.write_json(machine.folder / "metadata.json", metadata)

    def calculate_vm_cloud_properties(self, resources: Properties) -> dict[str, Any]:
        return dict(resources)

    def create_disk(self, size: int, properties: Properties, vm: str | None = None, *, request_id: str | None) -> str:
        if not isinstance(size, int) or size <= 0:
            raise CpiError("CloudError", f"a disk cannot have a size of {size!r} MiB")
        cid = self._disks.cid_for(request_id)
        with self._disks.locked():
            if not self._disks.find(cid):
                with self._disks.adding(cid) as folder:
                    (folder / FILE_SYSTEM).mkdir()
                    files.write_json(folder / "disk.json", {"size": size})
        return cid

    def delete_disk(self, cid: str) -> None:
        """It is moved aside first, so that a disk never exists with only part of its data."""
        trash = self._disks.folder / ".deleted"
        try:
            with self._disk(cid) as folder:
                if holder := self._holder_of(cid):
                    raise CpiError("CloudError", f"the disk {cid} is attached to the VM {holder}")
                trash.mkdir(exist_ok=True)
                folder.rename(trash / self._disks.cid_for(None))
        finally:
            with suppress(FileNotFoundError), locked(trash):
                for deleted in trash.iterdir():
                    files.remove(deleted)

    def has_disk(self, cid: str) -> bool:
        return self._disks.find(cid) is not None

    def find_disk(self, request_id: str) -> str | None:
        cid = self._disks.cid_for(request_id)
        return cid if self.has_disk(cid) else None

    def set_disk_metadata(self, cid: str, metadata: Properties) -> None:
        with self._disk(cid) as folder:
            files.write_json(folder / "metadata.json", metadata)

    def attach_disk(self, vm: str, disk: str) -> str:
        """The hint is the disk's name among the VM's devices."""
        with self._machine(vm) as machine, self._disk(disk) as folder:
            holder = self._holder_of(disk)
            if holder is None:
                (machine.devices / disk).symlink_to(Path("../../..", folder.parent.name, disk))
            elif holder != vm:
                raise CpiError("CloudError", f"the disk {disk} is attached to the VM {holder}")
        return disk

    def detach_disk(self, vm: str, disk: str) -> None:
        with self._machine(vm) as machine:
            if disk not in machine.disks():
                raise CpiError("DiskNotAttached", f"the disk {disk} is not attached to the VM {vm}")
            (machine.devices / disk).unlink()

    def get_disks(self, vm: str) -> list[str]:
        with self._machine(vm) as machine:
            return [disk for disk in machine.disks() if self.has_disk(disk)]

    def _address_holders(self) -> dict[str, str]:
        return {
            address: folder.name
            for folder in self._vms.all()
            for address in addresses.addresses_of(Machine(folder).networks())
        }

    def _holder_of(self, disk: str) -> str | None:
        return next((folder.name for folder in self._vms.all() if (Machine(folder).devices / disk).is_symlink()), None)

    @contextmanager
    def _machine(self, cid: str) -> Iterator[Machine]:
        with ExitStack() as stack:
            if folder := self._vms.find(cid):
                with suppress(FileNotFoundError):
                    stack.enter_context(locked(folder))
            if not (folder and folder.exists()):  # It may have gone while its lock was awaited.
                raise CpiError("VMNotFound", f"the VM {cid} does not exist")
            yield Machine(folder)

    @contextmanager
    def _disk(self, cid: str) -> Iterator[Path]:
        with self._disks.locked():
            if not (folder := self._disks.find(cid)):
                raise CpiError("DiskNotFound", f"the disk {cid} does not exist")
            yield folder
