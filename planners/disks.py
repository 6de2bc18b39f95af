"""Disks that leave an instance, and orphaned ones that come back to one."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import product

from planners.codes import Code
from planners.desired import DiskSpec
from planners.digests import digest
from planners.errors import DirectorError, Findings
from planners.placement import Placement
from planners.plan import Change, DeploymentPlan, DiskChange, VmChange
from planners.request import Verb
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
    """The instances that get back the disk which was orphaned from their place, each with that disk, by id.

    That happens when an earlier revision is planned again, and in a deploy that undoes an unfinished deletion.
    """
    since, request = run.circumstances.restores_disks_since, run.request
    if since is None:
        return {}

    def given_up_since(disks: Sequence[OrphanedDisk]) -> list[OrphanedDisk]:
        """A revision had the first disk that was orphaned after it; a deletion orphaned the last."""
        own = (disk for disk in disks if disk.deployment == deployment and disk.held_data and disk.orphaned_at >= since)
        return sorted(own, key=lambda disk: disk.orphaned_at, reverse=request.verb is Verb.DEPLOY)

    deleted = {orphan.disk.id for orphan in run.state.deleted_disks}
    matches, left = _match(placements, given_up_since((*run.state.orphaned_disks, *run.state.deleted_disks)))
    restored, lost = {}, {}
    for instance, orphan in matches:
        if orphan.disk.id in deleted:
            lost[instance.id] = f"{instance.name} (its disk {orphan.disk.cid} has been deleted)"
        else:
            restored[instance.id] = replace(instance, az=orphan.az, disk=orphan.disk)
            run.findings.warn(f"{instance.name} gets back the orphaned disk {orphan.disk.cid}")
    for orphan in (orphan for orphan in left if orphan.disk.id not in deleted):
        run.findings.warn(
            f"disk {orphan.disk.cid}, which {orphan.group}/{orphan.index} has given up since, stays orphaned: "
            f"no instance in AZ {orphan.az!r} lacks one; see 'director attach-disk'"
        )
    stranded = {orphan.group for orphan in left}
    for instance in _lacking(placements):
        had_data = request.verb is Verb.ROLLBACK or instance.group in stranded
        if had_data and instance.id not in restored and _gets_first_disk(instance):
            lost.setdefault(instance.id, f"{instance.name} (no orphan in its AZ has its data)")
    if lost and request.verb is not Verb.BEGIN_ERRAND:
        _refuse_empty_disks(deployment, list(lost.values()), run)
    return restored


def _lacking(placements: Sequence[Placement]) -> Iterator[Instance]:
    """The instances that have no disk although their group gives them one."""
    for placement in placements:
        if placement.group.disk:
            yield from (m.instance for m in placement.members if not (m.instance.disk or m.instance.ignored))


def _gets_first_disk(instance: Instance) -> bool:
    """One that was last applied with a disk has none because the operator gave that up. One at rest gets none yet."""
    return instance.state is InstanceState.STARTED and not (instance.applied and instance.applied.disk)


def _refuse_empty_disks(deployment: str, losers: Sequence[str], run: Run) -> None:
    """Refuses to start instances on empty disks in place of their data, or only warns if the operator allows that."""
    whose = f"in {deployment!r}, {listed(losers, _MOST_DISKS_NAMED)}"
    if run.request.allow_empty_disks:
        run.findings.warn(f"data is given up: {whose} will start on an EMPTY disk")
        return
    if run.request.deploys:
        fix = "to give that data up, run this again with --allow-empty-disks"
    else:
        fix = "deploy or roll back first, where --allow-empty-disks gives that data up; or add --no-converge"
    raise DirectorError(Code.CloudDiskMissing, f"{whose} would start on an empty disk; nothing was changed", fix)


def _match(placements: Sequence[Placement], orphans: Sequence[OrphanedDisk]) -> tuple[_Matches, list[OrphanedDisk]]:
    """A disk for each instance that lacks one, the first of `orphans` that fits; and those of their groups left over.

    A disk belongs to the latest of its instance's groups that is placed, and failing that to an earlier one.
    Placement may number an instance otherwise than it was. A disk of its AZ is then better than an empty one.
    It may also spread a group otherwise. A new instance without static addresses then goes to its disk's AZ.
    """
    groups = {placement.group.name for placement in placements if placement.group.disk}
    homes = {
        o.disk.id: [name for name in (f"{o.group}/{o.index}", *reversed(o.former_names)) if group_of(name) in groups]
        for o in orphans
    }
    left = {orphan.disk.id: orphan for orphan in orphans if homes[orphan.disk.id]}
    lacking = list(_lacking(placements)) if left else []
    matches: dict[str, tuple[Instance, OrphanedDisk]] = {}
    places: list[Callable[[str], str]] = [str, group_of]
    for reach, place_of in product((1, None), places):
        offered: dict[tuple[str | None, str], list[str]] = defaultdict(list)
        for disk_id, orphan in left.items():
            for name in homes[disk_id][:reach]:
                offered[orphan.az, place_of(name)].append(disk_id)
        for instance in (i for i in lacking if i.id not in matches):
            if fitting := next((id for id in offered[instance.az, place_of(instance.name)] if id in left), None):
                matches[instance.id] = instance, left.pop(fitting)
    for placement in placements if left else ():
        zones = {zone.name for zone in placement.group.zones}
        free = [m.instance for m in placement.members if not (m.before or m.static or m.instance.id in matches)]
        elsewhere = [id for id, o in left.items() if o.az in zones and group_of(homes[id][0]) == placement.group.name]
        for instance, disk_id in zip(free, elsewhere, strict=False):
            matches[instance.id] = instance, left.pop(disk_id)
    return list(matches.values()), list(left.values())


def with_attached(instance: Instance, cid: str, orphans: Sequence[OrphanedDisk]) -> Instance:
    """The instance with an orphaned disk as its store. The disk that it had is orphaned in turn.

    After a restore this is the operator's word on where its data is, and the disk need not be in the records.
    """
    if instance.has_unconfirmed_disk:
        new_id = partial(digest, [instance.id, cid])
        if all(orphan.disk.cid != cid for orphan in orphans):
            return with_confirmed_store(instance, cid, (), new_id)
        instance = with_confirmed_store(instance, instance.disk.cid if instance.disk else None, (), new_id)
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
    instance = change.instance
    has_disk = instance.disk is not None or instance.has_unconfirmed_disk or change.disk is DiskChange.CREATE
    stays_as_it_is = change.vm is VmChange.NONE and not change.mounts
    return has_disk and instance.vm is not None and not stays_as_it_is


def with_adopted(
    instance: Instance, cids: Sequence[str], orphans: Sequence[OrphanedDisk], new_id: Callable[[], str]
) -> Instance:
    """The first of the disks that its VM was found to have becomes its store, under its record if it has one.

    The others are orphaned, and so is the disk that it had. No cloud tells a disk's size, so that one's is assumed.
    """
    if instance.has_unconfirmed_disk:
        return with_confirmed_store(instance, next(iter(cids), None), cids[1:], new_id, orphans)
    assert instance.vm is not None
    spec = instance.disk.spec if instance.disk else DiskSpec(0)
    known = {disk.cid: disk for disk in (instance.next_disk, *(orphan.disk for orphan in orphans)) if disk}
    found = [known.get(cid) or Disk(new_id(), spec, cid, cpi=instance.vm.spec.cpi) for cid in cids]
    store, *others = (replace(disk, attachment=Attachment.UNSURE) for disk in (*found, instance.disk) if disk)
    spare = None if instance.next_disk in found else instance.next_disk
    return replace(instance, disk=store, next_disk=spare, old_disks=(*instance.old_disks, *others))


def with_confirmed_store(
    instance: Instance,
    store: str | None,
    others: Sequence[str],
    new_id: Callable[[], str],
    orphans: Sequence[OrphanedDisk] = (),
) -> Instance:
    """A restored instance, once it is known that the disk `store` has its data, or with None that no disk has.

    All its other disks, and those in `others`, are to be orphaned. That includes the target of a migration, which jobs
    may have written to since the backup. A disk that is in no record is assumed to have the size of the recorded one.
    """
    recorded = instance.disk or instance.next_disk
    spec = recorded.spec if recorded else DiskSpec(0)
    disks = {disk.cid: disk for disk in (*instance.old_disks, instance.next_disk, instance.disk) if disk and disk.cid}
    orphaned = {orphan.disk.cid: orphan.disk for orphan in orphans}
    for cid in (store, *others):
        if cid and cid not in disks:
            disks[cid] = orphaned.get(cid) or Disk(new_id(), spec, cid, cpi=cpi_of(instance))

    def as_found(disk: Disk) -> Disk:
        stays_mounted = disk is instance.disk and disk.cid == store and disk.attachment is Attachment.MOUNTED
        attachment = Attachment.UNSURE if instance.vm else Attachment.DETACHED
        return replace(disk, attachment=disk.attachment if stays_mounted else attachment)

    found = {cid: as_found(disk) for cid, disk in disks.items()}
    kept = found.pop(store) if store else None
    return replace(instance, disk=kept, next_disk=None, old_disks=tuple(found.values()), has_unconfirmed_disk=False)


def cpi_of(instance: Instance) -> str | None:
    """The CPI that has the instance's disks, or would have them."""
    if disk := instance.disk or instance.next_disk:
        return disk.cpi
    return instance.vm.spec.cpi if instance.vm else instance.applied.vm.cpi if instance.applied else None


def refuse_to_share(adopters: Mapping[str, str | None], deployments: Iterable[DeploymentState]) -> None:
    """Refuses to give an instance a disk that the records give to another, which could orphan and delete it.

    `adopters` has the id of the instance that is to get each disk, by the disk's cloud id.
    """
    for state in deployments:
        for instance in state.instances:
            cids = [disk.cid for disk in (instance.disk, *instance.old_disks) if disk and disk.cid]
            if cid := next((cid for cid in cids if adopters.get(cid, instance.id) != instance.id), None):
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
