"""Routes for disks, single VMs and cleaning up. A cloud id may have slashes in it."""

from itertools import groupby
from typing import Any

import msgspec
from starlette.responses import Response

from director.operations import clean_up
from director.server.authorization import Access
from director.server.requests import ApiRequest, route
from director.server.routes.forms import stemcell_documents, time_text
from director.server.task_types.artifacts import CleanUp, DeleteDisk
from director.server.task_types.repairs import AttachDisk, DeleteVm, OrphanDisk
from planners.digests import as_json
from planners.domain.disks import OrphanedDisk
from planners.domain.state import DeploymentState
from planners.domain.vms import UnassignedReason, Vm


@route("GET", "/disks", Access.READ)
def orphaned_disks(request: ApiRequest) -> list[dict[str, Any]]:
    return [_disk(request, orphan) for orphan in request.store.deployments.orphaned_disks()]


def _disk(request: ApiRequest, orphan: OrphanedDisk) -> dict[str, Any]:
    return {
        "disk_cid": orphan.disk.cid,
        "size": orphan.disk.spec.size_mb,
        "az": orphan.az,
        "deployment_name": orphan.deployment,
        "instance_name": f"{orphan.group}/{orphan.instance_id}",
        "cloud_properties": as_json(orphan.disk.spec.cloud_properties) if request.is_admin else {},
        "orphaned_at": time_text(orphan.orphaned_at),
    }


@route("DELETE", "/disks/{cid:path}", Access.ADMIN)
def delete_disk(request: ApiRequest) -> Response:
    queued_task = OrphanDisk if request.flag("orphan") else DeleteDisk
    return request.submit(queued_task(cid=request.path["cid"]))


@route("PUT", "/disks/{cid:path}/attachments", Access.ADMIN)
def attach_disk(request: ApiRequest) -> Response:
    deployment = request.store.deployments.record(request.query.get("deployment", "")).name
    target = f"{request.query.get('job', '')}/{request.query.get('instance_id', '')}"
    cid, properties = request.path["cid"], request.query.get("disk_properties") or None
    return request.submit(AttachDisk(deployment=deployment, target=target, disk_cid=cid, disk_properties=properties))


@route("GET", "/vms", Access.READ, reads_all=True)
def list_vms(request: ApiRequest) -> list[dict[str, Any]]:
    """Lists every VM on record. The `bosh` CLI takes a failed `delete-vm` for a success unless the VM is listed."""
    deployments = request.store.deployments
    vms = [vm for state in deployments.readable().values() for vm in state.vms()]
    vms += (stray.vm for stray in deployments.stray_vms())
    return [{"vm_cid": vm.label} for vm in vms]


@route("DELETE", "/vms/{cid:path}", Access.ADMIN)
def delete_vm(request: ApiRequest) -> Response:
    return request.submit(DeleteVm(vm_cid=request.path["cid"]))


@route("GET", "/orphaned_vms", Access.READ, reads_all=True)
def orphaned_vms(request: ApiRequest) -> list[dict[str, Any]]:
    """Lists the VMs that belong to no instance. No other listing of the `bosh` CLI can show them."""
    kinds = UnassignedReason.ORPHANED, UnassignedReason.LEFTOVER, UnassignedReason.SUSPECT
    strays = [_vm(s.vm, s.deployment, s.instance, s.vm.created_at) for s in request.store.deployments.stray_vms()]
    return _unassigned_vms(request, *kinds) + strays


def _unassigned_vms(request: ApiRequest, *kinds: UnassignedReason) -> list[dict[str, Any]]:
    return [
        _vm(unassigned.vm, name, unassigned.instance, unassigned.since or unassigned.vm.created_at)
        | _owner(state, unassigned.instance)
        for name, state in request.store.deployments.readable().items()
        for unassigned in state.unassigned_vms
        if unassigned.why in kinds
    ]


def _owner(state: DeploymentState, name: str | None) -> dict[str, Any]:
    """Names the instance that a VM was made for by its id, with its AZ, for as long as there is one of that name."""
    found = next((instance for instance in state.instances if instance.name == name), None)
    return {"instance_name": f"{found.group}/{found.id}", "az": found.az} if found else {}


def _vm(vm: Vm, deployment: str, instance: str | None, since: float) -> dict[str, Any]:
    return {
        "cid": vm.label,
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


@route("POST", "/cleanup", Access.ADMIN)
def submit_clean_up(request: ApiRequest) -> Response:
    extent = request.json(_CleanUp).config
    return request.submit(CleanUp(everything=extent.remove_all, keep_orphaned_disks=extent.keep_orphaned_disks))


@route("GET", "/cleanup/dryrun", Access.READ, reads_all=True)
def preview_clean_up(request: ApiRequest) -> dict[str, Any]:
    """Lists what a clean-up would delete.

    Compiled packages go with their releases, and are not listed apart.
    """
    everything, keep_orphaned_disks = request.flag("remove_all"), request.flag("keep_orphaned_disks")
    unused = clean_up.clean_up(request.workspace, request.operator, everything, keep_orphaned_disks, dry_run=True)
    return {
        "releases": [
            {"name": name, "versions": [info.version for info in infos]}
            for name, infos in groupby(unused.releases, key=lambda info: info.name)
        ],
        "stemcells": stemcell_documents(request, unused.stemcells),
        "compiled_packages": [],
        "orphaned_disks": [_disk(request, orphan) for orphan in unused.disks],
        "orphaned_vms": _unassigned_vms(request, UnassignedReason.ORPHANED),
        "exported_releases": [blob_id for _, blob_id in unused.exports],
        "dns_blobs": [],
    }
