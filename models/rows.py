"""Instances, VMs and disks as rows, and back."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from models.database import Row
from models.encryption import to_text
from planners.domain.catalog import Stemcell
from planners.domain.desired import DiskSpec
from planners.domain.specs import Software, VmSpec
from planners.domain.state import (
    Attachment,
    Disk,
    Instance,
    InstanceSpec,
    InstanceState,
    JobState,
    OrphanedDisk,
    PendingAction,
    StrayVm,
    UnassignedReason,
    UnassignedVm,
    Vm,
    VmStatus,
)

CURRENT, NEXT, OLD, ORPHANED, DOOMED = "current", "next", "old", "orphaned", "doomed"
DELETED, STRAY = "deleted", "stray"


@dataclass(frozen=True)
class Shared:
    """The documents that rows refer to by key."""

    vms: Mapping[str, VmSpec]
    software: Mapping[str, Software]


def vms_of(instance: Instance | None) -> Iterator[tuple[str, Vm]]:
    if instance:
        yield from ((role, vm) for role, vm in ((CURRENT, instance.vm), (NEXT, instance.next_vm)) if vm)


def disks_of(instance: Instance | None) -> Iterator[tuple[str, Disk]]:
    if instance:
        yield from ((role, disk) for role, disk in ((CURRENT, instance.disk), (NEXT, instance.next_disk)) if disk)
        yield from ((OLD, disk) for disk in instance.old_disks)


def instance_row(deployment: str, instance: Instance) -> Row:
    spec = instance.applied
    details = {
        "bootstrap": instance.bootstrap,
        "ignored": instance.ignored,
        "reserved": instance.reserved,
        "jobs": instance.jobs,
        "orders": sorted(instance.orders),
        "swaps": instance.swaps,
        "former_names": instance.former_names,
        "on_loan": instance.on_loan,
        "has_unconfirmed_disk": instance.has_unconfirmed_disk,
        "applied": spec
        and {
            "vm": spec.vm.key,
            "ips": spec.ips,
            "software": spec.software.key,
            "seat": spec.seat,
            "disk": spec.disk,
            "rendered": spec.rendered,
            "assigned": spec.assigned,
        },
    }
    return instance.id, deployment, instance.group, instance.index, instance.az, instance.state.value, to_text(details)


def read_instance(row: Row, shared: Shared, vms: Mapping[str, Vm], disks: Mapping[str, list[Disk]]) -> Instance:
    """`vms` and `disks` are its own, by role."""
    instance_id, _, group, index, az, state, text = row
    details = json.loads(text)
    return Instance(
        instance_id,
        group,
        index,
        az,
        details["bootstrap"],
        InstanceState(state),
        details["ignored"],
        details["reserved"],
        vms.get(CURRENT),
        vms.get(NEXT),
        disks[CURRENT][0] if CURRENT in disks else None,
        disks[NEXT][0] if NEXT in disks else None,
        tuple(disks.get(OLD, ())),
        JobState(details["jobs"]),
        details["applied"] and _spec(details["applied"], shared),
        frozenset(map(PendingAction, details["orders"])),
        details["swaps"],
        tuple(details["former_names"]),
        details["on_loan"],
        details["has_unconfirmed_disk"],
    )


def with_unconfirmed_disk(row: Row, value: bool) -> Row:
    """An instance's row, with that value for `Instance.has_unconfirmed_disk`."""
    *columns, text = row
    return *columns, to_text(json.loads(text) | {"has_unconfirmed_disk": value})


def _spec(details: Mapping[str, Any], shared: Shared) -> InstanceSpec:
    return InstanceSpec(
        shared.vms[details["vm"]],
        details["ips"],
        shared.software[details["software"]],
        tuple(details["seat"]),
        details["disk"] and DiskSpec(**details["disk"]),
        tuple(details["rendered"]),
        details["assigned"],
    )


def vm_row(deployment: str, instance_id: str | None, role: str, vm: Vm, **more: object) -> Row:
    details = {"spec": vm.spec.key, "ips": vm.ips, "status": vm.status, "assigned": vm.assigned, "at": vm.created_at}
    return vm.agent_id, deployment, instance_id, role, vm.cid, to_text(details | more)


def unassigned_vm_row(deployment: str, unassigned: UnassignedVm) -> Row:
    return vm_row(
        deployment, None, unassigned.why.value, unassigned.vm, instance=unassigned.instance, since=unassigned.since
    )


def read_vm(row: Row, shared: Shared) -> Vm:
    agent_id, *_, cid, text = row
    details = json.loads(text)
    spec, status = shared.vms[details["spec"]], VmStatus(details["status"])
    return Vm(agent_id, spec, details["ips"], status, cid, details["assigned"], details["at"])


def read_unassigned_vm(row: Row, shared: Shared) -> UnassignedVm:
    *_, role, _, text = row
    details = json.loads(text)
    return UnassignedVm(read_vm(row, shared), UnassignedReason(role), details["instance"], details["since"])


def stray_vm_row(deployment: str, unassigned: UnassignedVm) -> Row:
    """It refers to no document, since those go with the deployment."""
    spec = unassigned.vm.spec
    return vm_row(
        deployment, None, STRAY, unassigned.vm, instance=unassigned.instance, stemcell=spec.stemcell, cpi=spec.cpi
    )


def read_stray_vm(row: Row) -> StrayVm:
    _, deployment, *_, text = row
    details = json.loads(text)
    spec = VmSpec(Stemcell(**details["stemcell"]), {}, {}, {}, cpi=details["cpi"])
    return StrayVm(read_vm(row, Shared({details["spec"]: spec}, {})), deployment, details["instance"])


def disk_row(deployment: str, instance_id: str, role: str, disk: Disk, **more: object) -> Row:
    details = {"spec": disk.spec, "attachment": disk.attachment, "cpi": disk.cpi}
    return disk.id, deployment, instance_id, role, disk.cid, to_text(details | more)


def orphaned_disk_row(orphan: OrphanedDisk) -> Row:
    names = ("group", "index", "az", "orphaned_at", "held_data", "former_names", "held_by")
    origin = {name: getattr(orphan, name) for name in names}
    return disk_row(orphan.deployment, orphan.instance_id, ORPHANED, orphan.disk, origin=origin)


def read_disk(row: Row) -> Disk:
    disk_id, *_, cid, text = row
    details = json.loads(text)
    return Disk(disk_id, DiskSpec(**details["spec"]), cid, Attachment(details["attachment"]), details["cpi"])


def read_orphaned_disk(row: Row) -> OrphanedDisk:
    _, deployment, instance_id, *_, text = row
    origin = json.loads(text)["origin"]
    origin |= {name: tuple(origin[name]) for name in ("former_names", "held_by")}
    return OrphanedDisk(read_disk(row), deployment, instance_id=instance_id, **origin)
