"""Disks that leave an instance, and orphaned ones that come back to one."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import product

from planners.codes import Code
from planners.desired import DiskSpec
from planners.errors import DirectorError, Findings
from planners.placement import Placement
from planners.plan import Change, DeploymentPlan, DiskChange, VmChange
from planners.run import Run
from planners.state import (
    Attachment,
    DeploymentState,
    Disk,
    Instance,
    InstanceState,
    OrphanedDisk,
    State,
    StrayVm,
    group_of,
)
from planners.wording import command, listed

_MOST_DISKS_NAMED = 5
_Matches = list[tuple[Instance, OrphanedDisk]]


def warn_of_orphans(root: DeploymentPlan, findings: Findings) -> None:
    """A deployment that is being deleted needs no warning of it."""
    for part in root.walk() if root.outcome else ():
        where = "" if part is root else f" in {part.deployment!r}"
        losing = [change for change in part.instances if change.disk is DiskChange.ORPHAN]
        counts = Counter(change.group for change in losing)
        for change in losing:
            if counts[change.group] > _MOST_DISKS_NAMED:
                findings.warn(
                    f"{counts[change.group]} disks of instance group {change.group!r}{where} will be orphaned: "
                    "their data is kept, but no instance will use them"
                )
            elif disk := change.instance.disk:
                findings.warn(
                    f"disk {disk.cid} ({disk.spec.size_mb} MB) of {change.name}{where} will be orphaned: "
                    "its data is kept, but no instance will use it"
                )


def holders(orphans: Sequence[OrphanedDisk], strays: Sequence[StrayVm]) -> dict[str, str]:
    """By a disk's id, the cloud id of the stray VM that may still have it mounted."""
    cids = {stray.vm.cid for stray in strays}
    return {orphan.disk.id: cid for orphan in orphans for cid in orphan.held_by if cid in cids}


def refuse_held_disks(root: DeploymentPlan, state: State) -> None:
    """No instance gets an orphan that a stray VM may still have mounted."""
    held = holders(state.orphaned_disks, state.stray_vms)
    for part in root.walk() if held else ():
        for change in part.instances:
            if (disk := change.instance.disk) and disk.id in held:
                raise DirectorError(
                    Code.CloudFailed,
                    f"{change.name} cannot have disk {disk.cid}: it may still be attached to VM {held[disk.id]}, "
                    "which the cloud failed to delete",
                    f"run '{command('delete-vm', held[disk.id])}', and then this again",
                )


def restore_disks(deployment: str, placements: Sequence[Placement], run: Run) -> Mapping[str, Instance]:
    """In a rollback, an instance without a disk gets back the one that was orphaned from its place since. By id."""
    since = run.circumstances.restores_disks_since
    orphans = [orphan for orphan in run.state.orphaned_disks if orphan.deployment == deployment and orphan.held_data]
    orphans.sort(key=lambda orphan: orphan.orphaned_at)
    if since is None:
        if orphans and any(stored.record.deleting for stored in run.settled.values()):
            _warn_of_empty_disks(deployment, _match(placements, orphans[::-1])[0], run.findings)
        return {}
    matches, left = _match(placements, [orphan for orphan in orphans if orphan.orphaned_at >= since])
    for instance, orphan in matches:
        run.findings.warn(f"{instance.name} gets back the orphaned disk {orphan.disk.cid}")
    for orphan in left:
        run.findings.warn(
            f"disk {orphan.disk.cid}, which {orphan.group}/{orphan.index} has given up since, stays orphaned: "
            f"no instance in AZ {orphan.az!r} lacks one; see 'director attach-disk'"
        )
    return {instance.id: replace(instance, disk=orphan.disk) for instance, orphan in matches}


def _match(placements: Sequence[Placement], orphans: Sequence[OrphanedDisk]) -> tuple[_Matches, list[OrphanedDisk]]:
    """A disk for each instance that lacks one, the first of `orphans` that fits; and those of their groups left over.

    A disk belongs to the latest of its instance's groups that is placed, and failing that to an earlier one.
    Placement may number an instance otherwise than it was. A disk of its AZ is then better than an empty one.
    """
    groups = {placement.group.name: placement.members for placement in placements if placement.group.disk}
    homes = {
        o.disk.id: [name for name in (f"{o.group}/{o.index}", *reversed(o.former_names)) if group_of(name) in groups]
        for o in orphans
    }
    left = {orphan.disk.id: orphan for orphan in orphans if homes[orphan.disk.id]}
    lacking = [m.instance for members in groups.values() for m in members if not m.instance.disk] if left else []
    matches: dict[str, tuple[Instance, OrphanedDisk]] = {}
    places: list[Callable[[str], str]] = [str, group_of]
    for reach, place_of in product((1, None), places):
        offered: dict[tuple[str | None, str], list[str]] = defaultdict(list)
        for disk_id, orphan in left.items():
            for name in homes[disk_id][:reach]:
                offered[orphan.az, place_of(name)].append(disk_id)
        for instance in (i for i in lacking if not i.ignored and i.id not in matches):
            if fitting := next((id for id in offered[instance.az, place_of(instance.name)] if id in left), None):
                matches[instance.id] = instance, left.pop(fitting)
    return list(matches.values()), list(left.values())


def _warn_of_empty_disks(deployment: str, matches: _Matches, findings: Findings) -> None:
    """A deploy that cuts a deletion short may well be meant to undo it."""
    if matches:
        names = listed([instance.name for instance, _ in matches], _MOST_DISKS_NAMED)
        findings.warn(
            f"new, empty disks are made for {names} of {deployment!r}, whose data stays orphaned; "
            "to undo the deletion with the data, use 'rollback' instead"
        )


def with_attached(instance: Instance, cid: str, orphans: Sequence[OrphanedDisk]) -> Instance:
    """The instance with an orphaned disk as its store. The disk that it had is orphaned in turn."""
    if instance.disk and instance.disk.cid == cid:  # An earlier run got this far, and may have left the rest to do.
        return instance
    orphan = next((orphan for orphan in orphans if orphan.disk.cid == cid), None)
    if orphan is None:
        raise DirectorError(
            Code.CloudDiskMissing, f"there is no orphaned disk {cid!r}", "run 'director disks --orphaned' to see them"
        )
    if instance.applied is None or instance.applied.disk is None:
        raise DirectorError(
            Code.AttachDiskNoPersistentDisk,
            f"instance {instance.name} has not been deployed with a persistent disk",
            "give its group a 'persistent_disk' and deploy, then attach the disk",
        )
    if orphan.az != instance.az:
        raise DirectorError(
            Code.ValidationInvalidValue,
            f"disk {cid} is in AZ {orphan.az!r}, and instance {instance.name} is in {instance.az!r}",
            "attach it to an instance in the same AZ",
        )
    return replace(instance, disk=orphan.disk, old_disks=(*instance.old_disks, *filter(None, [instance.disk])))


def trusts_disk_records(change: Change) -> bool:
    """Whether it mounts a disk on a VM that is there already, or takes one off. On stale records that loses data."""
    has_disk = change.instance.disk is not None or change.disk is DiskChange.CREATE
    stays_as_it_is = change.vm is VmChange.NONE and not change.mounts
    return has_disk and change.instance.vm is not None and not stays_as_it_is


def with_adopted(
    instance: Instance, cids: Sequence[str], orphans: Sequence[OrphanedDisk], new_id: Callable[[], str]
) -> Instance:
    """The first of the disks that its VM was found to have becomes its store, under its record if it has one.

    The others are orphaned, and so is the disk that it had. No cloud tells a disk's size, so that one's is assumed.
    """
    assert instance.vm is not None
    spec = instance.disk.spec if instance.disk else DiskSpec(0)
    known = {disk.cid: disk for disk in (instance.next_disk, *(orphan.disk for orphan in orphans)) if disk}
    found = [known.get(cid) or Disk(new_id(), spec, cid, cpi=instance.vm.spec.cpi) for cid in cids]
    store, *others = (replace(disk, attachment=Attachment.UNSURE) for disk in (*found, instance.disk) if disk)
    spare = None if instance.next_disk in found else instance.next_disk
    return replace(instance, disk=store, next_disk=spare, old_disks=(*instance.old_disks, *others))


def refuse_to_share(cids: Sequence[str], deployments: Iterable[DeploymentState]) -> None:
    """One record of a disk could orphan and delete it while the other has it for a store."""
    for state in deployments:
        for instance in state.instances:
            if cid := next((d.cid for d in (instance.disk, *instance.old_disks) if d and d.cid in cids), None):
                raise DirectorError(
                    Code.AgentDiskOutOfSync,
                    f"disk {cid} cannot be adopted: the records give it to {instance.name} of {state.name!r}",
                    "settle that instance first, by adopting the disk that it has mounted or by deleting it",
                )


def orphan_of(deployment: str, instance: Instance, now: float) -> OrphanedDisk:
    """Its store, once the operator has orphaned that. No job may be using it."""
    disk = instance.disk
    assert disk is not None
    if instance.state is not InstanceState.DETACHED or disk.attachment is not Attachment.DETACHED:
        raise DirectorError(
            Code.DeletingPersistentDiskError,
            f"disk {disk.cid} is in use by {instance.name} of deployment {deployment!r}",
            f"run '{command('-d', deployment, 'stop', instance.name, '--hard')}' first",
        )
    return OrphanedDisk(disk, deployment, instance.group, instance.index, instance.id, instance.az, now, False)
