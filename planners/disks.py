"""Disks that leave an instance, and orphaned ones that come back to one."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace

from planners.codes import Code
from planners.desired import DiskSpec
from planners.errors import DirectorError, Findings
from planners.placement import Member, Placement
from planners.plan import Change, DeploymentPlan, DiskChange, VmChange
from planners.run import Run
from planners.state import Attachment, Disk, Instance, InstanceState, OrphanedDisk
from planners.wording import command

_MOST_DISKS_NAMED = 5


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


def restore_disks(deployment: str, placement: Placement, run: Run) -> Sequence[Member]:
    """In a rollback, an instance without a disk gets back the one that was orphaned from its place since."""
    since = run.circumstances.restores_disks_since
    if since is None or placement.group.disk is None:
        return placement.members
    orphans = [
        orphan
        for orphan in sorted(run.state.orphaned_disks, key=lambda orphan: orphan.orphaned_at)
        if (orphan.deployment, orphan.group) == (deployment, placement.group.name)
        and orphan.held_data
        and orphan.orphaned_at >= since
    ]
    members = list(placement.members)
    # Placement may number an instance otherwise than it was. A disk of its AZ is then better than an empty one.
    for needs_same_index in (True, False):
        for position, member in enumerate(members):
            instance = member.instance
            fitting = (
                o for o in orphans if o.az == instance.az and (o.index == instance.index or not needs_same_index)
            )
            if not (instance.disk or instance.ignored) and (orphan := next(fitting, None)):
                orphans.remove(orphan)
                run.findings.warn(f"{instance.name} gets back the orphaned disk {orphan.disk.cid}")
                members[position] = replace(member, instance=replace(instance, disk=orphan.disk))
    for orphan in orphans:
        run.findings.warn(
            f"disk {orphan.disk.cid}, which {orphan.group}/{orphan.index} has given up since, stays orphaned: "
            f"no instance in AZ {orphan.az!r} lacks one; see 'director attach-disk'"
        )
    return members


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


def with_adopted(instance: Instance, ids: Mapping[str, str]) -> Instance:
    """The first of the disks that its VM was found to have, given as a new id by cloud id, becomes its store.

    The others are orphaned, and so is the disk that it had. No cloud tells a disk's size, so that one's is assumed.
    """
    assert instance.vm is not None
    spec = instance.disk.spec if instance.disk else DiskSpec(0)
    store, *others = (Disk(id, spec, cid, Attachment.UNSURE, instance.vm.spec.cpi) for cid, id in ids.items())
    recorded = [replace(instance.disk, attachment=Attachment.UNSURE)] if instance.disk else []
    return replace(instance, disk=store, old_disks=(*instance.old_disks, *recorded, *others))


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
