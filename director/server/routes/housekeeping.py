"""Routes for disks, single VMs and cleaning up. A cloud id may have slashes in it."""

from itertools import groupby
from typing import Any

import msgspec
from starlette.responses import Response

from director.operations import housekeeping
from director.server.calls import Access, Call, Endpoint
from director.server.orders.artifacts import CleanUp, DeleteDisk
from director.server.orders.repairs import AttachDisk, DeleteVm, OrphanDisk
from director.server.routes.forms import stemcell_documents, time_text
from planners.digests import as_json
from planners.state import Looseness, OrphanedDisk, Vm


def orphaned_disks(call: Call) -> list[dict[str, Any]]:
    return [_disk(call, orphan) for orphan in call.store.deployments.orphaned_disks()]


def _disk(call: Call, orphan: OrphanedDisk) -> dict[str, Any]:
    return {
        "disk_cid": orphan.disk.cid,
        "size": orphan.disk.spec.size_mb,
        "az": orphan.az,
        "deployment_name": orphan.deployment,
        "instance_name": f"{orphan.group}/{orphan.instance_id}",
        "cloud_properties": as_json(orphan.disk.spec.cloud_properties) if call.is_admin else {},
        "orphaned_at": time_text(orphan.orphaned_at),
    }


def delete_disk(call: Call) -> Response:
    order = OrphanDisk if call.flag("orphan") else DeleteDisk
    return call.submit(order(cid=call.path["cid"]))


def attach_disk(call: Call) -> Response:
    deployment = call.store.deployments.record(call.query.get("deployment", "")).name
    target = f"{call.query.get('job', '')}/{call.query.get('instance_id', '')}"
    return call.submit(AttachDisk(deployment=deployment, target=target, disk_cid=call.path["cid"]))


def list_vms(call: Call) -> list[dict[str, Any]]:
    """Every VM on record: the `bosh` CLI takes a failed `delete-vm` for a success unless the VM is still here."""
    deployments = call.store.deployments
    vms = [vm for state in deployments.readable().values() for vm in state.vms()]
    vms += (stray.vm for stray in deployments.stray_vms())
    return [{"vm_cid": vm.cid or vm.agent_id} for vm in vms]


def delete_vm(call: Call) -> Response:
    return call.submit(DeleteVm(vm_cid=call.path["cid"]))


def orphaned_vms(call: Call) -> list[dict[str, Any]]:
    """This is the only listing in which the `bosh` CLI can show the VMs that belong to no instance."""
    loose = _loose_vms(call, Looseness.ORPHANED, Looseness.LEFTOVER, Looseness.SUSPECT)
    return [*loose, *(_vm(s.vm, s.deployment, s.instance, s.vm.created_at) for s in call.store.deployments.stray_vms())]


def _loose_vms(call: Call, *kinds: Looseness) -> list[dict[str, Any]]:
    return [
        _vm(loose.vm, name, loose.instance, loose.since or loose.vm.created_at)
        for name, state in call.store.deployments.readable().items()
        for loose in state.loose_vms
        if loose.why in kinds
    ]


def _vm(vm: Vm, deployment: str, instance: str | None, since: float) -> dict[str, Any]:
    return {
        "cid": vm.cid or vm.agent_id,
        "az": None,
        "deployment_name": deployment,
        "instance_name": instance,
        "ip_addresses": list(vm.ips.values()),
        "orphaned_at": time_text(since),
    }


class _Extent(msgspec.Struct):
    remove_all: bool = False
    keep_orphaned_disks: bool = False


class _CleanUp(msgspec.Struct):
    config: _Extent = msgspec.field(default_factory=_Extent)


def clean_up(call: Call) -> Response:
    extent = call.json(_CleanUp).config
    return call.submit(CleanUp(everything=extent.remove_all, keep_orphaned_disks=extent.keep_orphaned_disks))


def preview_clean_up(call: Call) -> dict[str, Any]:
    """Compiled packages go with their releases, and are not listed apart."""
    unused = housekeeping.clean_up(
        call.workspace, call.operator, call.flag("remove_all"), call.flag("keep_orphaned_disks"), dry_run=True
    )
    return {
        "releases": [
            {"name": name, "versions": [info.version for info in infos]}
            for name, infos in groupby(unused.releases, key=lambda info: info.name)
        ],
        "stemcells": stemcell_documents(call, unused.stemcells),
        "compiled_packages": [],
        "orphaned_disks": [_disk(call, orphan) for orphan in unused.disks],
        "orphaned_vms": _loose_vms(call, Looseness.ORPHANED),
        "exported_releases": [],
        "dns_blobs": [],
    }


ENDPOINTS = (
    Endpoint("GET", "/disks", Access.USER, orphaned_disks),
    Endpoint("PUT", "/disks/{cid:path}/attachments", Access.ADMIN, attach_disk),
    Endpoint("DELETE", "/disks/{cid:path}", Access.ADMIN, delete_disk),
    Endpoint("GET", "/vms", Access.USER, list_vms),
    Endpoint("DELETE", "/vms/{cid:path}", Access.ADMIN, delete_vm),
    Endpoint("GET", "/orphaned_vms", Access.USER, orphaned_vms),
    Endpoint("POST", "/cleanup", Access.ADMIN, clean_up),
    Endpoint("GET", "/cleanup/dryrun", Access.USER, preview_clean_up),
)
