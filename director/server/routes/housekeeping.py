"""Routes for disks, single VMs and cleaning up. A cloud id may have slashes in it."""

from itertools import groupby
from typing import Any

import msgspec
from starlette.responses import Response

from director.operations import clean_up
from director.server.requests import Access, ApiRequest, Endpoint
from director.server.routes.forms import stemcell_documents, time_text
from director.server.task_types.artifacts import CleanUp, DeleteDisk
from director.server.task_types.repairs import AttachDisk, DeleteVm, OrphanDisk
from planners.digests import as_json
from planners.domain.state import OrphanedDisk, UnassignedReason, Vm


def orphaned_disks(api_request: ApiRequest) -> list[dict[str, Any]]:
    return [_disk(api_request, orphan) for orphan in api_request.store.deployments.orphaned_disks()]


def _disk(api_request: ApiRequest, orphan: OrphanedDisk) -> dict[str, Any]:
    return {
        "disk_cid": orphan.disk.cid,
        "size": orphan.disk.spec.size_mb,
        "az": orphan.az,
        "deployment_name": orphan.deployment,
        "instance_name": f"{orphan.group}/{orphan.instance_id}",
        "cloud_properties": as_json(orphan.disk.spec.cloud_properties) if api_request.is_admin else {},
        "orphaned_at": time_text(orphan.orphaned_at),
    }


def delete_disk(api_request: ApiRequest) -> Response:
    queued_task = OrphanDisk if api_request.flag("orphan") else DeleteDisk
    return api_request.submit(queued_task(cid=api_request.path["cid"]))


def attach_disk(api_request: ApiRequest) -> Response:
    deployment = api_request.store.deployments.record(api_request.query.get("deployment", "")).name
    target = f"{api_request.query.get('job', '')}/{api_request.query.get('instance_id', '')}"
    return api_request.submit(AttachDisk(deployment=deployment, target=target, disk_cid=api_request.path["cid"]))


def list_vms(api_request: ApiRequest) -> list[dict[str, Any]]:
    """Lists every VM on record. The `bosh` CLI takes a failed `delete-vm` for a success unless the VM is listed."""
    deployments = api_request.store.deployments
    vms = [vm for state in deployments.readable().values() for vm in state.vms()]
    vms += (stray.vm for stray in deployments.stray_vms())
    return [{"vm_cid": vm.label} for vm in vms]


def delete_vm(api_request: ApiRequest) -> Response:
    return api_request.submit(DeleteVm(vm_cid=api_request.path["cid"]))


def orphaned_vms(api_request: ApiRequest) -> list[dict[str, Any]]:
    """Lists the VMs that belong to no instance. No other listing of the `bosh` CLI can show them."""
    unassigned = _unassigned_vms(
        api_request, UnassignedReason.ORPHANED, UnassignedReason.LEFTOVER, UnassignedReason.SUSPECT
    )
    return [
        *unassigned,
        *(_vm(s.vm, s.deployment, s.instance, s.vm.created_at) for s in api_request.store.deployments.stray_vms()),
    ]


def _unassigned_vms(api_request: ApiRequest, *kinds: UnassignedReason) -> list[dict[str, Any]]:
    return [
        _vm(unassigned.vm, name, unassigned.instance, unassigned.since or unassigned.vm.created_at)
        for name, state in api_request.store.deployments.readable().items()
        for unassigned in state.unassigned_vms
        if unassigned.why in kinds
    ]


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


def submit_clean_up(api_request: ApiRequest) -> Response:
    extent = api_request.json(_CleanUp).config
    return api_request.submit(CleanUp(everything=extent.remove_all, keep_orphaned_disks=extent.keep_orphaned_disks))


def preview_clean_up(api_request: ApiRequest) -> dict[str, Any]:
    """Lists what a clean-up would delete.

    Compiled packages go with their releases, and are not listed apart.
    """
    unused = clean_up.clean_up(
        api_request.workspace,
        api_request.operator,
        api_request.flag("remove_all"),
        api_request.flag("keep_orphaned_disks"),
        dry_run=True,
    )
    return {
        "releases": [
            {"name": name, "versions": [info.version for info in infos]}
            for name, infos in groupby(unused.releases, key=lambda info: info.name)
        ],
        "stemcells": stemcell_documents(api_request, unused.stemcells),
        "compiled_packages": [],
        "orphaned_disks": [_disk(api_request, orphan) for orphan in unused.disks],
        "orphaned_vms": _unassigned_vms(api_request, UnassignedReason.ORPHANED),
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
    Endpoint("POST", "/cleanup", Access.ADMIN, submit_clean_up),
    Endpoint("GET", "/cleanup/dryrun", Access.USER, preview_clean_up),
)
