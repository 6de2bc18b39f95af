"""Finds the orphaned disks of a restored director that an instance may have used again since the backup."""

from collections.abc import Sequence

from director.clouds.base import Context
from director.clouds.drivers import traits_of
from director.clouds.session import cloud_session, for_each
from director.workspace import Workspace
from planners.domain.disks import OrphanedDisk

RESTORED_AT = "restored_at"
"""The setting that says when the director was last restored from a backup."""


def doubtful_orphans(workspace: Workspace, orphans: Sequence[OrphanedDisk]) -> list[OrphanedDisk]:
    """A built-in cloud knows when it last attached a disk. With a CPI, every orphan of the backup is in doubt."""
    restored_at = workspace.store.settings().get(RESTORED_AT) if orphans else None
    if restored_at is None:
        return []
    if not traits_of(workspace).finds_unacknowledged:
        return [orphan for orphan in orphans if orphan.orphaned_at < float(restored_at)]
    with cloud_session(workspace) as session:
        find = session.cloud.find_last_use
        uses = session.run(for_each(orphans, lambda o: find(str(o.disk.cid), Context(o.deployment, cpi=o.disk.cpi))))
    return [
        orphan
        for orphan, use in zip(orphans, uses, strict=True)
        if use and (use["instance_id"] != orphan.instance_id or use["at"] > orphan.orphaned_at)
    ]
