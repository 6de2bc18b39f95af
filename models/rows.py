"""Converts instances, VMs and disks to rows, and back."""

from collections.abc import Iterator, Mapping
from typing import Any

from models.codec import decode, from_text, plain_to_text, require_fields, to_text
from models.database import Row
from planners.domain.catalog import Stemcell
from planners.domain.desired import DiskSpec
from planners.domain.disks import Attachment, Disk, OrphanedDisk
from planners.domain.specs import Software, VmSpec
from planners.domain.state import Instance, InstanceSpec, InstanceState, JobState, PendingAction
from planners.domain.vms import StrayVm, UnassignedReason, UnassignedVm, Vm, VmStatus
from planners.frozen import frozen

CURRENT, NEXT, OLD, ORPHANED, DOOMED = "current", "next", "old", "orphaned", "doomed"
DELETED, STRAY = "deleted", "stray"

_VM = {"spec", "ips", "assigned", "at", "trusted_certs", "is_from_format_1"}
_DISK = {"spec", "attachment", "cpi", "name"}
_SPEC = {"vm", "ips", "software", "slot", "disk", "named_disks"}
_PROGRESS = {"jobs", "pending_actions", "applied"}
DETAILS = {
    "instance": _PROGRESS | {"bootstrap", "ignored", "reserved", "swaps", "former_names", "errand_only", "dns_id"},
    "applied spec": _SPEC | {"rendered", "assigned", "ruby", "unverified"},
    "VM": _VM,
    "unassigned VM": _VM | {"instance", "since"},
    "stray VM": _VM | {"instance", "stemcell", "cpi"},
    "disk": _DISK,
    "orphaned disk": _DISK | {"origin"},
    "origin": {"group", "index", "az", "orphaned_at", "held_data", "former_names", "held_by"},
}
"""The fields of each kind of object in a `details` column."""


@frozen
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
        yield from ((CURRENT, disk) for disk in instance.named_disks)
        yield from ((OLD, disk) for disk in instance.old_disks)


def instance_row(deployment: str, instance: Instance) -> Row:
    spec = instance.applied
    details = {
        "bootstrap": instance.bootstrap,
        "ignored": instance.ignored,
        "reserved": instance.reserved,
        "jobs": instance.jobs,
        "pending_actions": sorted(instance.pending_actions),
        "swaps": instance.swaps,
        "former_names": instance.former_names,
        "errand_only": instance.errand_only,
        "dns_id": instance.dns_id,
        "applied": spec
        and {
            "vm": spec.vm.key,
            "ips": spec.ips,
            "software": spec.software.stored_key,
            "slot": spec.slot,
            "disk": spec.disk,
            "named_disks": spec.named_disks,
            "rendered": spec.rendered,
            "ruby": spec.ruby,
            "assigned": spec.assigned,
            "unverified": spec.unverified,
        },
    }
    columns = instance.id, deployment, instance.group, instance.index, instance.az, instance.state.value
    encode = to_text if spec and (spec.disk or spec.named_disks) else plain_to_text  # Disks have cloud properties.
    return *columns, instance.has_unconfirmed_disk, encode(details)


def read_instance(row: Row, shared: Shared, vms: Mapping[str, Vm], disks: Mapping[str, list[Disk]]) -> Instance:
    """The instance in a row. `vms` and `disks` are its own, by role."""
    instance_id, _, group, index, az, state, has_unconfirmed_disk, _ = row
    details = _details(row, "instance")
    current = {disk.name: disk for disk in disks.get(CURRENT, ())}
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
        current.pop("", None),
        disks[NEXT][0] if NEXT in disks else None,
        tuple(disks.get(OLD, ())),
        JobState(details["jobs"]),
        details["applied"] and _spec(details["applied"], shared),
        frozenset(map(PendingAction, details["pending_actions"])),
        details["swaps"],
        tuple(details["former_names"]),
        details["errand_only"],
        bool(has_unconfirmed_disk),
        tuple(current[name] for name in sorted(current)) if current else (),
        details["dns_id"],
    )


def _details(row: Row, kind: str) -> dict[str, Any]:
    return require_fields(from_text(row[-1]), DETAILS[kind], kind)


def _spec(details: dict[str, Any], shared: Shared) -> InstanceSpec:
    require_fields(details, DETAILS["applied spec"], "applied spec")
    return InstanceSpec(
        shared.vms[details["vm"]],
        details["ips"],
        shared.software[details["software"]],
        tuple(details["slot"]),
        details["disk"] and decode(details["disk"], DiskSpec),
        tuple(details["rendered"]),
        details["assigned"],
        details["ruby"],
        {name: decode(spec, DiskSpec) for name, spec in details["named_disks"].items()},
        details["unverified"],
    )


def vm_row(deployment: str, instance_id: str | None, role: str, vm: Vm, **more: object) -> Row:
    details = {
        "spec": vm.spec.key,
        "ips": vm.ips,
        "assigned": vm.assigned,
        "at": vm.created_at,
        "trusted_certs": vm.trusted_certs,
        "is_from_format_1": vm.is_from_format_1,
    }
    return vm.agent_id, deployment, instance_id, role, vm.status.value, vm.cid, plain_to_text(details | more)


def unassigned_vm_row(deployment: str, unassigned: UnassignedVm) -> Row:
    return vm_row(
        deployment, None, unassigned.why.value, unassigned.vm, instance=unassigned.instance, since=unassigned.since
    )


def read_vm(row: Row, shared: Shared, kind: str = "VM") -> Vm:
    agent_id, *_, status, cid, _ = row
    details = _details(row, kind)
    spec = shared.vms[details["spec"]]
    return Vm(
        agent_id,
        spec,
        details["ips"],
        VmStatus(status),
        cid,
        details["assigned"],
        details["at"],
        details["trusted_certs"],
        details["is_from_format_1"],
    )


def read_unassigned_vm(row: Row, shared: Shared) -> UnassignedVm:
    _, _, _, role, *_ = row
    vm, details = read_vm(row, shared, "unassigned VM"), from_text(row[-1])
    return UnassignedVm(vm, UnassignedReason(role), details["instance"], details["since"])


def stray_vm_row(deployment: str, unassigned: UnassignedVm) -> Row:
    """The row of a VM that outlives its deployment. It refers to no document, since those go with the deployment."""
    spec = unassigned.vm.spec
    return vm_row(
        deployment, None, STRAY, unassigned.vm, instance=unassigned.instance, stemcell=spec.stemcell, cpi=spec.cpi
    )


def read_stray_vm(row: Row) -> StrayVm:
    _, deployment, *_ = row
    details = _details(row, "stray VM")
    spec = VmSpec(decode(details["stemcell"], Stemcell), {}, {}, {}, cpi=details["cpi"])
    return StrayVm(read_vm(row, Shared({details["spec"]: spec}, {}), "stray VM"), deployment, details["instance"])


def disk_row(deployment: str, instance_id: str, role: str, disk: Disk, **more: object) -> Row:
    details = {"spec": disk.spec, "attachment": disk.attachment, "cpi": disk.cpi, "name": disk.name}
    return disk.id, deployment, instance_id, role, disk.cid, to_text(details | more)


def orphaned_disk_row(orphan: OrphanedDisk) -> Row:
    origin = {name: getattr(orphan, name) for name in DETAILS["origin"]}
    return disk_row(orphan.deployment, orphan.instance_id, ORPHANED, orphan.disk, origin=origin)


def read_disk(row: Row, kind: str = "disk") -> Disk:
    disk_id, *_, cid, _ = row
    details = _details(row, kind)
    spec, attachment = decode(details["spec"], DiskSpec), Attachment(details["attachment"])
    return Disk(disk_id, spec, cid, attachment, details["cpi"], details["name"])


def read_orphaned_disk(row: Row) -> OrphanedDisk:
    _, deployment, instance_id, *_ = row
    origin = require_fields(_details(row, "orphaned disk")["origin"], DETAILS["origin"], "origin")
    origin |= {name: tuple(origin[name]) for name in ("former_names", "held_by")}
    return OrphanedDisk(read_disk(row, "orphaned disk"), deployment, instance_id=instance_id, **origin)
