"""Decides which disk has an instance's data when its records, its agent and the cloud may disagree.

Jobs never run on a new disk before the old one is detached. So a recorded disk that its VM still has is the newest.
An agent reports only what is mounted, so for a named disk the cloud is the one witness.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import field, replace

from planners.codes import Code
from planners.domain.desired import DiskSpec
from planners.domain.disks import Attachment, Disk, OrphanedDisk
from planners.domain.state import DeploymentState, Instance, InstanceState, JobState
from planners.errors import DirectorError
from planners.frozen import frozen
from planners.wording import command


@frozen
class DiskCheck:
    """The verdict on an instance whose disk is unconfirmed."""

    instance: Instance
    """Its record, corrected by the agent's and the cloud's answers. It is confirmed unless they leave a doubt."""
    mounted: tuple[str, ...] = ()
    """The disks that its VM uses in place of the recorded one."""
    later: str | None = None
    """A disk that the cloud attached after the recorded one. It has the newest data, or an unfinished copy."""
    later_named: Mapping[str, str] = field(default_factory=dict)
    """The named disks that the cloud attached after the recorded ones, by name."""


@frozen
class DiskReport:
    """What the agent and the cloud say of an instance whose disk is unconfirmed."""

    mounted: Sequence[str] | None = None
    """The disks that its agent lists, or None if no agent answers."""
    is_stopped: bool = True
    """False if its agent reports jobs that are not stopped."""
    others: Sequence[str] = ()
    """The mounted disks that exist in the cloud, apart from the recorded one."""
    attached: Sequence[str] | None = None
    """The disks that the cloud has attached to its VM, if it can tell."""
    last: str | None = None
    """The disk that the cloud last gave the instance, if it can tell."""
    last_named: Mapping[str, str] = field(default_factory=dict)
    """The same for each of its named disks, by name."""


def has_recorded_disk(instance: Instance, report: DiskReport) -> bool:
    """Whether the VM has the recorded disk while no job runs on another, or rightly has no disk."""
    if instance.disk is None:
        return report.mounted == [] and instance.next_disk is None
    is_there = instance.disk.cid in (*(report.mounted or ()), *(report.attached or ()))
    return is_there and (report.is_stopped or not report.others)


def judge_disk(instance: Instance, report: DiskReport, new_id: Callable[[], object]) -> DiskCheck:
    """Confirms the disks that have a restored instance's data, or says what doubt is left."""
    check = _judge_unnamed(instance, report, new_id)
    unseen = {disk.name: disk.cid for disk in instance.named_disks if disk.cid not in (report.attached or ())}
    seen = {disk.name for disk in instance.named_disks} - unseen.keys()
    later = {name: cid for name, cid in report.last_named.items() if name not in seen and cid != unseen.get(name)}
    if not later and unseen.keys() <= report.last_named.keys():
        return check
    return replace(check, instance=replace(check.instance, has_unconfirmed_disk=True), later_named=later)


def with_named_disk_finished(instance: Instance) -> Instance:
    """A restored instance with the named disk that it was being given, which jobs may have written to since."""
    spare = instance.next_disk
    if spare is None or not spare.name:
        return instance
    instance = replace(instance, next_disk=None)
    attachment = Attachment.UNSURE if instance.vm else Attachment.DETACHED
    return with_disk_replaced(instance, replace(spare, attachment=attachment)) if spare.cid else instance


def _judge_unnamed(instance: Instance, report: DiskReport, new_id: Callable[[], object]) -> DiskCheck:
    disk, spare, others = instance.disk, instance.next_disk, tuple(report.others)
    if not report.is_stopped and instance.jobs is JobState.STOPPED:
        instance = replace(instance, jobs=JobState.UNSETTLED)

    def confirmed(kept: Disk | None, others: Sequence[str] = ()) -> DiskCheck:
        return DiskCheck(with_confirmed_disk(instance, kept.cid if kept else None, others, new_id))

    if has_recorded_disk(instance, report):
        return confirmed(disk, others)
    if spare and others == (spare.cid,) and report.is_stopped and (disk is None or report.attached is not None):
        return confirmed(spare)  # The migration that the backup caught has finished.
    if others:
        return DiskCheck(instance, mounted=others)
    if spare and spare.cid in (report.attached or ()):
        return DiskCheck(instance, later=spare.cid) if disk else confirmed(spare)
    recorded = disk or spare
    if report.last is None:
        has_none = recorded is None or (disk is None and report.mounted is not None)
        return confirmed(None) if has_none else DiskCheck(instance)
    return confirmed(recorded) if recorded and report.last == recorded.cid else DiskCheck(instance, later=report.last)


def has_only_copy_mounted(instance: Instance, mounted: Sequence[str]) -> bool:
    """Whether the VM has the target of a migration mounted, and no longer its source."""
    disk, copy = instance.disk, instance.next_disk
    return bool(disk and copy and not instance.has_unconfirmed_disk and disk.cid not in mounted and copy.cid in mounted)


def unrecorded(instance: Instance, mounted: Sequence[str], jobs_use_copy: bool) -> list[str]:
    """Returns those of `mounted` that may have newer data than the records know of.

    Jobs stay stopped until a copy is on record, so a copy that they run on is newer than the records. After a restore,
    so may any disk be but the recorded one.
    """
    known: list[Disk | None] = [*instance.disks]
    if not instance.has_unconfirmed_disk:
        known += [*instance.old_disks, None if jobs_use_copy else instance.next_disk]
    return [cid for cid in mounted if not any(disk and disk.cid == cid for disk in known)]


def unknown_disk(deployment: str, cid: str) -> DirectorError:
    """Returns the refusal to update an instance whose VM has mounted a disk that the records lack."""
    adopt = command("-d", deployment, "cloud-check", "--resolution", "adopt_disk")
    return DirectorError(
        Code.AgentDiskOutOfSync,
        f"its VM has mounted a disk ({cid}) that the records do not have; going on would abandon it",
        f"make that its persistent disk with '{adopt}', which orphans the recorded disk; then run this again",
    )


def lost_disk(deployment: str, cause: str) -> DirectorError:
    """Returns the refusal to go on without a disk that the cloud has lost. Only an operator gives one up."""
    give_up = command("-d", deployment, "cloud-check", "--resolution", "delete_disk_reference")
    return DirectorError(Code.CloudDiskMissing, cause, f"restore it, or give it up with '{give_up}'")


def with_named_adopted(
    instance: Instance, name: str, cid: str, orphans: Sequence[OrphanedDisk], new_id: Callable[[], object]
) -> Instance:
    """A restored instance with the disk that the cloud last gave it under a name. The recorded one is orphaned.

    A disk that is in no record is assumed to have the size of the recorded one.
    """
    recorded = instance.disk_named(name)
    unrecorded = Disk(str(new_id()), recorded.spec if recorded else DiskSpec(0), cid, cpi=cpi_of(instance))
    disk = next((orphan.disk for orphan in orphans if orphan.disk.cid == cid), unrecorded)
    attachment = Attachment.UNSURE if instance.vm else Attachment.DETACHED
    return with_disk_replaced(instance, replace(disk, name=name, attachment=attachment))


def with_replacements(instance: Instance, replaced: Mapping[str, tuple[str, str]]) -> Instance:
    """The instance with the disks that `update_disk` put in place of its own, in answer to a run that was killed.

    `replaced` has the old and the new cloud id of each, by its stored id.
    """
    for disk in instance.disks:
        if disk.id in replaced and disk.cid == replaced[disk.id][0]:
            instance = instance.with_disk(replace(disk, cid=replaced[disk.id][1]))
    return instance


def with_disk_replaced(instance: Instance, disk: Disk) -> Instance:
    """The instance with a disk in place of the one that has its name, which is then to be orphaned."""
    old_disks = (*instance.old_disks, *filter(None, [instance.disk_named(disk.name)]))
    return replace(instance.with_disk(disk), old_disks=old_disks)


def with_adopted(
    instance: Instance, cids: Sequence[str], orphans: Sequence[OrphanedDisk], new_id: Callable[[], object]
) -> Instance:
    """The instance with the first of the disks that its VM was found to have as its persistent disk.

    That disk keeps its record if it has one. The others are orphaned, and so is the disk that the instance had. No
    cloud tells a disk's size, so a disk without a record is assumed to have the size of that earlier one.
    """
    if instance.has_unconfirmed_disk:
        return with_confirmed_disk(instance, next(iter(cids), None), cids[1:], new_id, orphans)
    assert instance.vm is not None
    spec = instance.disk.spec if instance.disk else DiskSpec(0)
    known = {disk.cid: disk for disk in (instance.next_disk, *(orphan.disk for orphan in orphans)) if disk}
    found = [known.get(cid) or Disk(str(new_id()), spec, cid, cpi=instance.vm.spec.cpi) for cid in cids]
    adopted, *others = (replace(disk, attachment=Attachment.UNSURE) for disk in (*found, instance.disk) if disk)
    spare = None if instance.next_disk in found else instance.next_disk
    return replace(instance, disk=replace(adopted, name=""), next_disk=spare, old_disks=(*instance.old_disks, *others))


def with_confirmed_disk(
    instance: Instance,
    adopted: str | None,
    others: Sequence[str],
    new_id: Callable[[], object],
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
            disks[cid] = orphaned.get(cid) or Disk(str(new_id()), spec, cid, cpi=cpi_of(instance))

    def as_found(disk: Disk) -> Disk:
        stays_mounted = disk is instance.disk and disk.cid == adopted and disk.attachment is Attachment.MOUNTED
        attachment = Attachment.UNSURE if instance.vm else Attachment.DETACHED
        return replace(disk, attachment=disk.attachment if stays_mounted else attachment)

    found = {cid: as_found(disk) for cid, disk in disks.items()}
    kept = replace(found.pop(adopted), name="") if adopted else None
    return replace(instance, disk=kept, next_disk=None, old_disks=tuple(found.values()), has_unconfirmed_disk=False)


def cpi_of(instance: Instance) -> str | None:
    """The CPI that has the instance's disks, or would have them."""
    if disk := next(iter(instance.disks), instance.next_disk):
        return disk.cpi
    return instance.vm.spec.cpi if instance.vm else instance.applied.vm.cpi if instance.applied else None


def refuse_to_share(adopters: Mapping[str, str | None], deployments: Iterable[DeploymentState]) -> None:
    """Refuses to give an instance a disk that the records give to another, which could orphan and delete it.

    `adopters` has the id of the instance that is to get each disk, by the disk's cloud id.
    """
    for state in deployments:
        for instance in state.instances:
            cids = [
                disk.cid for disk in (*instance.disks, instance.next_disk, *instance.old_disks) if disk and disk.cid
            ]
            if cid := next((cid for cid in cids if adopters.get(cid, instance.id) != instance.id), None):
                raise DirectorError(
                    Code.AgentDiskOutOfSync,
                    f"disk {cid} cannot be adopted: the records give it to {instance.name} of {state.name!r}",
                    "settle that instance first, by adopting the disk that it has mounted or by deleting it",
                )


def orphan_of(deployment: str, instance: Instance, disk: Disk, now: float) -> OrphanedDisk:
    """The record of an instance's persistent disk once the operator has orphaned it. A disk in use is refused."""
    if instance.state is not InstanceState.DETACHED or disk.attachment is not Attachment.DETACHED:
        raise DirectorError(
            Code.DeletingPersistentDiskError,
            f"disk {disk.cid} is in use by {instance.name} of deployment {deployment!r}",
            f"run '{command('-d', deployment, 'stop', instance.name, '--hard')}' first",
        )
    return orphaned(deployment, instance, disk, now, held_data=False)


def orphaned(deployment: str, instance: Instance, disk: Disk, now: float, held_data: bool) -> OrphanedDisk:
    """Returns the record of a disk that an instance has given up."""
    origin = deployment, instance.group, instance.index, instance.id, instance.az
    return OrphanedDisk(replace(disk, attachment=Attachment.DETACHED), *origin, now, held_data, instance.former_names)
