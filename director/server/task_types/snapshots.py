"""The tasks that take and delete the snapshots of persistent disks."""

from dataclasses import dataclass

from director.operations import snapshots
from director.server.task_types.base import ClaimedTask, QueuedTask
from planners.domain.snapshots import SnapshotCause


@dataclass(frozen=True, kw_only=True)
class TakeSnapshots(QueuedTask):
    """A task that takes a snapshot of each disk of a deployment, or of one instance."""

    deployment: str
    target: str | None
    cause: SnapshotCause

    @property
    def description(self) -> str:
        return snapshots.snapshot_task(self.target)

    def run(self, claimed: ClaimedTask) -> None:
        snapshots.take_snapshots(
            claimed.workspace, claimed.operator, self.deployment, self.target, self.cause, may_take_none=True
        )


@dataclass(frozen=True, kw_only=True)
class DeleteSnapshots(QueuedTask):
    """A task that deletes one snapshot, or without a `cid` all those of a deployment's instances."""

    deployment: str
    cid: str | None

    @property
    def description(self) -> str:
        return "delete snapshot" if self.cid else "delete deployment snapshots"

    def run(self, claimed: ClaimedTask) -> None:
        if self.cid:
            snapshots.delete_snapshot(claimed.workspace, claimed.operator, self.deployment, self.cid)
        else:
            snapshots.delete_snapshots(claimed.workspace, claimed.operator, self.deployment)
