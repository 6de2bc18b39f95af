"""The record of a persistent disk's snapshot, and the rule for how many are kept."""

from collections.abc import Sequence
from enum import StrEnum

from planners.domain.desired import DiskSpec
from planners.frozen import frozen

_GRACE_SECONDS = 24 * 3600


class SnapshotCause(StrEnum):
    """Why a snapshot was taken."""

    REQUEST = "request"
    UPDATE = "update"
    SCHEDULE = "schedule"


@frozen
class DiskSnapshot:
    """A snapshot of a persistent disk. It belongs to the disk, and names the instance that had the disk at the time."""

    id: str
    cid: str | None
    """The snapshot's cloud id, which is None from the request until the cloud's answer."""
    disk_id: str
    disk_cid: str
    disk_name: str
    spec: DiskSpec
    cpi: str | None
    deployment: str
    group: str
    index: int
    instance_id: str
    created_at: float
    clean: bool
    """Whether the instance's jobs were stopped."""
    cause: SnapshotCause


def expired(snapshots: Sequence[DiskSnapshot], keep: int, now: float) -> list[DiskSnapshot]:
    """Returns those of one disk's snapshots that are due for deletion. With a `keep` of 0 none ever is.

    What an operator asked for stays, and so do the newest of each other cause. So does a whole day's worth, since the
    retries of a failing deploy must not push out the snapshot from before it.
    """
    due: list[DiskSnapshot] = []
    for cause in (SnapshotCause.UPDATE, SnapshotCause.SCHEDULE) if keep else ():
        own = sorted((each for each in snapshots if each.cause is cause and each.cid), key=lambda each: each.created_at)
        due += (each for each in own[:-keep] if now - each.created_at > _GRACE_SECONDS)
    return due
