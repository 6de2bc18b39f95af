"""Lists, takes, deletes and restores the snapshots of persistent disks."""

import time
from collections.abc import Sequence
from dataclasses import replace
from itertools import count
from uuid import uuid4

from director.clouds.base import Context
from director.clouds.drivers import traits_of
from director.clouds.session import for_each
from director.operations.instances import rewrite
from director.options import Operator
from director.pipeline.drafted_plan import DraftedPlan
from director.pipeline.redrafting import drafting_state
from director.pipeline.rules import permit
from director.pipeline.runner import Operation, Result, operating
from director.updater.snapshots import Snapshotter
from director.workspace import Workspace
from models.snapshots import HeldSnapshot
from planners.checks.disks import unconfirmed_disk
from planners.codes import Code
from planners.domain.disks import Disk
from planners.domain.request import Request, Verb, select
from planners.domain.snapshots import DiskSnapshot, SnapshotCause
from planners.domain.state import Instance
from planners.errors import DirectorError, ProblemCollector, errors_about
from planners.frozen import frozen
from planners.repair.attached_disks import name_to_restore_as
from planners.repair.disks import orphaned
from planners.wording import command, counted


@frozen
class SnapshotInfo:
    """One snapshot as a listing shows it, under the instance that has its disk now or had it last."""

    cid: str
    deployment: str
    group: str
    index: int
    instance_id: str
    disk_cid: str
    disk_name: str
    disk_mb: int
    created_at: float
    clean: bool
    """Whether the instance's jobs were stopped."""
    cause: str
    """Why it was taken: request, update or schedule."""
    orphaned: bool
    """Whether its disk is an orphan, or its instance is gone."""


def snapshots(workspace: Workspace, deployment: str | None, target: str | None = None) -> list[SnapshotInfo]:
    """Lists the snapshots of one deployment, which may have been deleted, or of all. The oldest come first."""
    deployments = workspace.store.deployments
    found = [held for held in workspace.store.disk_snapshots.of(deployment) if held.snapshot.cid]
    if deployment and (target or not found):
        stored = deployments.get(deployment)
        ids = {instance.id for instance in select(stored.instances, target, list(stored.record.groups))}
        found = [held for held in found if held.instance_id in ids]
    states = deployments.readable({held.deployment for held in found}).values() if found else ()
    instances = {instance.id: instance for state in states for instance in state.instances}
    return [_info(held, instances.get(held.instance_id)) for held in found]


def _info(held: HeldSnapshot, instance: Instance | None) -> SnapshotInfo:
    snapshot, named = held.snapshot, instance or held.snapshot
    return SnapshotInfo(
        str(snapshot.cid),
        held.deployment,
        named.group,
        named.index,
        held.instance_id,
        snapshot.disk_cid,
        snapshot.disk_name,
        snapshot.spec.size_mb,
        snapshot.created_at,
        snapshot.clean,
        snapshot.cause.value,
        held.is_disk_orphaned or instance is None,
    )


def take_snapshots(
    workspace: Workspace,
    operator: Operator,
    deployment: str,
    target: str | None = None,
    cause: SnapshotCause = SnapshotCause.REQUEST,
    may_take_none: bool = False,
) -> list[SnapshotInfo]:
    """Takes a snapshot of each disk of the target's instances, whose jobs run on. One failure holds up no other.

    Taking none is an error, or with `may_take_none` a warning, since BOSH's own task succeeds then.
    """
    _with_disks(workspace, deployment, target)
    with operating(workspace, operator, deployment, snapshot_task(target)) as operation:
        try:
            cids = _take(operation, target, cause)
        except _NoneTakenError as error:
            if not may_take_none:
                raise
            operation.task.note(f"Warning: {error.problems[0].cause}")
            operation.task.result = error.problems[0].cause
            return []
        operation.task.result = f"{counted(len(cids), 'snapshot')} of deployment '{deployment}' created"
    return [info for info in snapshots(workspace, deployment) if info.cid in cids]


class _NoneTakenError(DirectorError):
    """No snapshot was taken, although nothing failed."""

    @classmethod
    def since(cls, why: str, fix: str) -> DirectorError:
        return cls(Code.NotSupported, f"no snapshot was taken: {why}", fix)


def _with_disks(workspace: Workspace, deployment: str, target: str | None) -> list[Instance]:
    stored = workspace.store.deployments.get(deployment)
    return [instance for instance in select(stored.instances, target, list(stored.record.groups)) if instance.disks]


def _take(operation: Operation, target: str | None, cause: SnapshotCause) -> set[str | None]:
    workspace, deployment, settings = operation.workspace, operation.deployment, operation.workspace.settings()
    if not settings.takes_snapshots:
        raise _NoneTakenError.since("snapshots are turned off", "set snapshots.enabled with 'director update-settings'")
    session, task, failures = operation.session, operation.task, ProblemCollector()
    # The data of an instance without a VM does not change, so the schedule passes over it.
    chosen = [i for i in _with_disks(workspace, deployment, target) if i.vm or cause is not SnapshotCause.SCHEDULE]
    if not chosen:
        raise _NoneTakenError.since(
            f"{target or deployment!r} uses no persistent disk", "run 'director disks' to see them"
        )
    snapshotter, groups = Snapshotter(session, task, settings), workspace.store.deployments.record(deployment).groups

    async def take(instance: Instance) -> Sequence[DiskSnapshot]:
        task.raise_if_cancelled()
        tags = groups[instance.group].tags if instance.group in groups else {}
        with failures.collecting(), task.step("Taking snapshot", instance.name), errors_about(instance.name):
            return await snapshotter.take(deployment, instance, tags, cause)
        return ()

    cids = {snapshot.cid for taken in session.run(for_each(chosen, take)) for snapshot in taken}
    failures.raise_errors()
    if not cids:
        raise _NoneTakenError.since("this cloud takes none", "back the data up from within the jobs")
    return cids


def snapshot_task(target: str | None) -> str:
    """Returns BOSH's description of the task that takes snapshots."""
    return "create snapshot" if target else "snapshot deployment"


def delete_snapshot(workspace: Workspace, operator: Operator, deployment: str | None, cid: str) -> None:
    """Deletes one snapshot, which must be of the `deployment` if one is given."""
    held = find_snapshot(workspace, deployment, cid)
    with operating(workspace, operator, held.deployment, "delete snapshot") as operation:
        _delete(operation, [held.snapshot])


def delete_snapshots(workspace: Workspace, operator: Operator, deployment: str) -> list[str]:
    """Deletes the snapshots of a deployment's instances, and returns their cloud ids. Those of orphans stay."""
    workspace.store.deployments.record(deployment)
    with operating(workspace, operator, deployment, "delete deployment snapshots") as operation:
        operation.lock()
        ids = {instance.id for instance in workspace.store.deployments.get(deployment).instances}
        found = workspace.store.disk_snapshots.of(deployment)
        own = [held.snapshot for held in found if held.instance_id in ids and not held.is_disk_orphaned]
        _delete(operation, own)
    return [snapshot.cid for snapshot in own if snapshot.cid]


def _delete(operation: Operation, doomed: Sequence[DiskSnapshot]) -> None:
    session, task = operation.session, operation.task
    snapshotter = Snapshotter(session, task, operation.workspace.settings())

    async def delete(snapshot: DiskSnapshot) -> None:
        task.raise_if_cancelled()
        with task.step("Deleting snapshot", snapshot.cid or snapshot.id):
            await snapshotter.delete(snapshot)

    session.run(for_each(doomed, delete))
    task.result = f"{counted(len(doomed), 'snapshot')} deleted"


def find_snapshot(workspace: Workspace, deployment: str | None, cid: str, with_orphans: bool = True) -> HeldSnapshot:
    """Finds a snapshot. An orphaned one may be of an earlier deployment of that name, which another team had."""
    held = workspace.store.disk_snapshots.find(cid)
    if not with_orphans and all(info.orphaned for info in snapshots(workspace, deployment) if info.cid == cid):
        held = None
    if held is None or deployment not in (None, held.deployment):
        cause = f"snapshot {cid} not found" + (f" in deployment {deployment}" if held else "")
        raise DirectorError(Code.SnapshotNotFound, cause, "run 'director snapshots' to see them")
    return held


def restore_snapshot(
    workspace: Workspace,
    operator: Operator,
    deployment: str,
    cid: str,
    target: str | None = None,
    disk_name: str | None = None,
) -> Result:
    """Gives an instance a new disk with a snapshot's data, by default the instance that it is listed under.

    Running jobs are stopped for it. The disk that the instance had is orphaned, and the snapshot stays.
    """
    held = find_snapshot(workspace, None, cid)
    snapshot = held.snapshot
    if not traits_of(workspace).restores_snapshots:
        name = _instance_for(workspace, deployment, held, target).name
        like = ("--disk-name", snapshot.disk_name) if snapshot.disk_name else ("--disk-properties", "copy")
        raise DirectorError(
            Code.NotSupported,
            "a CPI has no method that makes a disk from a snapshot; nothing was changed",
            f"make a disk from {cid} with the cloud's own tools, in the AZ of {name}, and run "
            f"'{command('-d', deployment, 'attach-disk', name, 'DISK-CID', *like)}'",
        )
    with (
        operating(workspace, operator, deployment, f"restore snapshot {cid}") as operation,
        drafting_state(workspace, deployment) as draft_from_state,
    ):

        def make_plan(disk_cid: str) -> DraftedPlan:
            instance = _instance_for(workspace, deployment, held, target)
            request = Request(Verb.REPAIR, f"{instance.group}/{instance.id}", converge=False)
            name = disk_name or name_to_restore_as(instance, snapshot)
            return draft_from_state(replace(request, attach={instance.id: disk_cid}, disk_name=name))

        # The operator is shown the plan before the disk is made, so the snapshot's id stands for that disk.
        doubts = operation.confirm_disks()
        instance = _instance_for(workspace, deployment, held, target)
        unfinished = next((d.cid for d in instance.disks if instance.old_disks and d.id.startswith(snapshot.id)), None)
        if instance.has_unconfirmed_disk:
            raise unconfirmed_disk(deployment, instance, doubts.get(instance.id))
        shown, _ = permit(workspace, make_plan(unfinished or cid).plan, operation.authority)
        if not operator.confirm(shown):
            raise DirectorError(Code.TaskCancelled, "stopped; nothing was changed")
        disk_cid = unfinished or _new_orphan_from(operation, snapshot, instance)
        return operation.carry_out(lambda: make_plan(disk_cid), ask=False)


def _instance_for(workspace: Workspace, deployment: str, held: HeldSnapshot, target: str | None) -> Instance:
    instances = workspace.store.deployments.get(deployment).instances
    chosen = select(instances, target) if target else [i for i in instances if i.id == held.instance_id]
    if len(chosen) != 1:
        cause = f"{target!r} is not one instance" if target else f"the snapshot is of no instance of {deployment!r}"
        raise DirectorError(Code.AttachDiskErrorUnknownInstance, cause, "name the one to get it, as GROUP/INDEX")
    return chosen[0]


def _new_orphan_from(operation: Operation, snapshot: DiskSnapshot, instance: Instance) -> str:
    """Has the cloud make a disk from a snapshot, records it as an orphan, and returns its cloud id.

    The request ids are numbered, so that a rerun gets the disk which a killed run did not record, and no other.
    """
    session, deployments = operation.session, operation.workspace.store.deployments
    instances = [each for state in deployments.readable().values() for each in state.instances]
    recorded = {disk.cid for each in instances for disk in (*each.disks, *each.old_disks)}
    recorded.update(orphan.disk.cid for orphan in deployments.orphaned_disks())
    with operation.task.step("Restoring snapshot", str(snapshot.cid)):
        for number in count():
            context = Context(operation.deployment, instance.name, f"{snapshot.id}-{number}", snapshot.cpi)
            cid = session.run(session.cloud.restore_snapshot(str(snapshot.cid), snapshot.spec.size_mb, context))
            if cid not in recorded:
                break
        disk = Disk(f"{snapshot.id}-{uuid4()}", snapshot.spec, cid, cpi=snapshot.cpi, name=snapshot.disk_name)
        stored = deployments.get(operation.deployment)
        orphan = orphaned(stored.name, instance, disk, time.time(), held_data=False)
        rewrite(operation, stored, stored, ("create", "disk", cid), orphan=orphan)
    return cid
