"""Disks that leave an instance, and orphaned ones that come back to one."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial

from planners.codes import Code
from planners.digests import digest
from planners.domain.change import Change, DiskChange, VmChange
from planners.domain.desired import DiskSpec
from planners.domain.plan import DeploymentPlan
from planners.domain.state import (
    Attachment,
    DeploymentState,
    Disk,
    Instance,
    InstanceState,
    OrphanedDisk,
    State,
    StrayVm,
)
from planners.errors import DirectorError, ProblemCollector
from planners.wording import command

_MOST_DISKS_NAMED = 5


def warn_of_orphans(root: DeploymentPlan, problems: ProblemCollector) -> None:
    """A deployment that is being deleted needs no warning of it."""
    for part in root.walk() if root.outcome else ():
        where = "" if part is root else f" in {part.deployment!r}"
        losing = [change for change in part.instances if change.disk is DiskChange.ORPHAN]
        counts = Counter(change.group for change in losing)
        for change in losing:
            if counts[change.group] > _MOST_DISKS_NAMED:
                problems.warn(
                    f"{counts[change.group]} disks of instance group {change.group!r}{where} will be orphaned: "
                    "their data is kept, but no instance will use them"
                )
            elif disk := change.instance.disk:
                problems.warn(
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


def with_attached(instance: Instance, cid: str, orphans: Sequence[OrphanedDisk]) -> Instance:
    """The instance with an orphaned disk as its persistent disk. The disk that it had is orphaned in turn.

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
    """The first of the disks that its VM was found to have becomes its persistent disk, under its record if it has one.

    The others are orphaned, and so is the disk that it had. No cloud tells a disk's size, so that one's is assumed.
    """
    if instance.has_unconfirmed_disk:
        return with_confirmed_store(instance, next(iter(cids), None), cids[1:], new_id, orphans)
    assert instance.vm is not None
    spec = instance.disk.spec if instance.disk else DiskSpec(0)
    known = {disk.cid: disk for disk in (instance.next_disk, *(orphan.disk for orphan in orphans)) if disk}
    found = [known.get(cid) or Disk(new_id(), spec, cid, cpi=instance.vm.spec.cpi) for cid in cids]
    adopted, *others = (replace(disk, attachment=Attachment.UNSURE) for disk in (*found, instance.disk) if disk)
    spare = None if instance.next_disk in found else instance.next_disk
    return replace(instance, disk=adopted, next_disk=spare, old_disks=(*instance.old_disks, *others))


def with_confirmed_store(
    instance: Instance,
    adopted: str | None,
    others: Sequence[str],
    new_id: Callable[[], str],
    orphans: Sequence[OrphanedDisk] = (),
) -> Instance:
    """A restored instance, once it is known that the disk `adopted` has its data, or with None that no disk has.

    All its other disks, and those in `others`, are to be orphaned. That includes the target of a migration, which jobs
    may have written to since the backup. A disk that is in no record is assumed to have the size of the recorded one.
    """
    recorded = instance.disk or instance.next_disk
    spec = recorded.spec if recorded else DiskSpec(0)
    disks = {disk.cid: disk for disk in (*instance.old_disks, instance.next_disk, instance.disk) if disk and disk.cid}
    orphaned = {orphan.disk.cid: orphan.disk for orphan in orphans}
    for cid in (adopted, *others):
        if cid and cid not in disks:
            disks[cid] = orphaned.get(cid) or Disk(new_id(), spec, cid, cpi=cpi_of(instance))

    def as_found(disk: Disk) -> Disk:
        stays_mounted = disk is instance.disk and disk.cid == adopted and disk.attachment is Attachment.MOUNTED
        attachment = Attachment.UNSURE if instance.vm else Attachment.DETACHED
        return replace(disk, attachment=disk.attachment if stays_mounted else attachment)

    found = {cid: as_found(disk) for cid, disk in disks.items()}
    kept = found.pop(adopted) if adopted else None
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
    """Its persistent disk, once the operator has orphaned that. No job may be using it."""
    disk = instance.disk
    assert disk is not None
    if instance.state is not InstanceState.DETACHED or disk.attachment is not Attachment.DETACHED:
        raise DirectorError(
            Code.DeletingPersistentDiskError,
            f"disk {disk.cid} is in use by {instance.name} of deployment {deployment!r}",
            f"run '{command('-d', deployment, 'stop', instance.name, '--hard')}' first",
        )
    return OrphanedDisk(disk, deployment, instance.group, instance.index, instance.id, instance.az, now, False)
