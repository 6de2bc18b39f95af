"""The simulated CPI, whose methods change the sim cloud's records."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from ipaddress import IPv6Address
from typing import Any

from director.clouds.base import BUILT_IN_STEMCELL, Context, CpiError
from director.clouds.sim.store import Disk, Store, Vm


def new_id(kind: str) -> str:
    return f"{kind}-{os.urandom(8).hex()}"


@dataclass(slots=True)
class Cpi:
    """Serves one call. Each public method is a CPI method, and adds what it touched to the call's `line`."""

    _store: Store
    _context: Context
    _line: dict[str, Any]

    def info(self) -> dict[str, Any]:
        return {"api_version": 2, "stemcell_formats": ["sim"]}

    def create_stemcell(self, image: str, cloud_properties: object, options: object = None) -> str:
        cid = new_id("stemcell")
        self._store.add_stemcell(cid)
        self._line["stemcell"] = cid
        return cid

    def delete_stemcell(self, cid: str) -> None:
        self._store.remove_stemcell(cid)
        self._line["stemcell"] = cid

    def calculate_vm_cloud_properties(self, resources: Mapping[str, Any]) -> dict[str, Any]:
        return dict(resources)

    def create_vm(
        self,
        agent_id: str,
        stemcell: str,
        cloud_properties: object,
        networks: Mapping[str, Mapping[str, Any]],
        nearby_disks: object,
        env: object,
    ) -> list[Any]:
        if stemcell != BUILT_IN_STEMCELL.name and not self._store.has_stemcell(stemcell):
            raise CpiError("VMCreationFailed", f"stemcell {stemcell} does not exist")
        given = {name: {**network, "ip": _address(network)} for name, network in networks.items()}
        ips = list(dict.fromkeys(_canonical(network["ip"]) for network in given.values() if network["ip"]))
        for ip in ips:
            if holder := self._store.holder(ip):
                raise CpiError("VMCreationFailed", f"address {ip} is in use by VM {holder}")
        cid = new_id("vm")
        self._store.add_vm(cid, agent_id, self._context.deployment, self._context.instance, ips)
        self._line.update(vm=cid, ips=ips)
        return [cid, given]

    def delete_vm(self, cid: str) -> None:
        self._store.remove_vm(self._need_vm(cid))

    def has_vm(self, cid: str) -> bool:
        self._line["vm"] = cid
        return self._store.vm(cid) is not None

    def find_vm(self, agent_id: str) -> str | None:
        vm = self._store.vm_of_agent(agent_id)
        if vm is None:
            return None
        self._line["vm"] = vm.cid
        return vm.cid

    def reboot_vm(self, cid: str) -> None:
        self._store.update_vm(self._need_vm(cid), silent=False)

    def set_vm_metadata(self, cid: str, metadata: object) -> None:
        self._need_vm(cid)

    def create_disk(self, size: int, cloud_properties: object, nearby_vm: str | None = None) -> str:
        _check_size(size)
        if nearby_vm is not None:
            self._need_vm(nearby_vm)
        cid = new_id("disk")
        self._store.add_disk(cid, size, new_id("contents"), self._context.request_id)
        self._line["disk"] = cid
        return cid

    def delete_disk(self, cid: str) -> None:
        disk = self._need_disk(cid)
        if disk.vm:
            raise CpiError("CloudError", f"disk {cid} is still attached to VM {disk.vm}")
        self._store.remove_disk(cid)

    def has_disk(self, cid: str) -> bool:
        self._line["disk"] = cid
        return self._store.disk(cid) is not None

    def find_disk(self, request_id: str) -> str | None:
        disk = self._store.disk_of_request(request_id)
        if disk is None:
            return None
        self._line["disk"] = disk.cid
        return disk.cid

    def attach_disk(self, vm: str, cid: str) -> str:
        self._need_vm(vm)
        disk = self._need_disk(cid)
        if disk.vm not in (None, vm):
            raise CpiError("CloudError", f"disk {cid} is already attached to VM {disk.vm}")
        self._store.update_disk(cid, vm=vm)
        return f"/dev/disk/by-id/{cid}"

    def detach_disk(self, vm: str, cid: str) -> None:
        self._need_vm(vm)
        if self._need_disk(cid).vm != vm:
            raise CpiError("DiskNotAttached", f"disk {cid} is not attached to VM {vm}")
        self._store.detach_disk(cid)

    def get_disks(self, vm: str) -> list[str]:
        self._need_vm(vm)
        return [disk.cid for disk in self._store.disks_of(vm)]

    def set_disk_metadata(self, cid: str, metadata: Mapping[str, str]) -> None:
        self._need_disk(cid)
        self._store.label_disk(cid, metadata.get("instance_id"), metadata.get("disk_name", ""))

    def resize_disk(self, cid: str, size: int) -> None:
        _check_size(size)
        disk = self._need_disk(cid)
        if disk.vm:
            raise CpiError("CloudError", f"disk {cid} is still attached to VM {disk.vm}")
        if size < disk.size:
            raise CpiError("NotSupported", f"disk {cid} cannot shrink from {disk.size} to {size} MiB")
        self._store.update_disk(cid, size=size)

    def update_disk(self, cid: str, size: int, cloud_properties: object) -> None:
        self.resize_disk(cid, size)

    def snapshot_disk(self, cid: str, metadata: object) -> str:
        snapshot = self._line["snapshot"] = new_id("snapshot")
        self._store.add_snapshot(snapshot, self._need_disk(cid), self._context.request_id)
        return snapshot

    def delete_snapshot(self, cid: str) -> None:
        self._store.remove_snapshot(cid)
        self._line["snapshot"] = cid

    def find_snapshot(self, request_id: str) -> str | None:
        return self._store.snapshot_of_request(request_id)

    def restore_snapshot(self, snapshot: str, size: int) -> str:
        contents, request_id = self._store.snapshot_contents(snapshot), self._context.request_id
        if contents is None:
            raise CpiError("CloudError", f"snapshot {snapshot} does not exist")
        cid = self.find_disk(request_id) if request_id else None
        if cid is None:
            cid = new_id("disk")
            self._store.add_disk(cid, size, contents, request_id)
        self._line.update(disk=cid, snapshot=snapshot)
        return cid

    def find_last_disks(self, instance_id: str) -> dict[str, str]:
        return self._store.last_disks_of(instance_id)

    def find_last_use(self, cid: str) -> dict[str, Any] | None:
        return self._store.label_of(cid)

    def _need_vm(self, cid: str) -> Vm:
        vm = self._store.vm(cid)
        if vm is None:
            raise CpiError("VMNotFound", f"VM {cid} does not exist")
        self._line["vm"] = cid
        return vm

    def _need_disk(self, cid: str) -> Disk:
        disk = self._store.disk(cid)
        if disk is None:
            raise CpiError("DiskNotFound", f"disk {cid} does not exist")
        self._line["disk"] = cid
        return disk


CPI_METHODS = {name: method for name, method in vars(Cpi).items() if not name.startswith("_")}


def _check_size(size: object) -> None:
    if not isinstance(size, int) or size <= 0:
        raise CpiError("CloudError", f"a disk's size must be a positive number of MiB, not {size!r}")


def _address(network: Mapping[str, Any]) -> str | None:
    return None if network.get("type") == "dynamic" else network.get("ip")


def _canonical(ip: str) -> str:
    return str(IPv6Address(ip)) if ":" in ip else ip
