"""The methods of `Director` that act on disks and their snapshots."""

from __future__ import annotations

from typing import TYPE_CHECKING

from director.api.base import MethodGroup

if TYPE_CHECKING:
    from director.operations.snapshots import SnapshotInfo
    from director.pipeline.runner import Result
    from planners.domain.disks import OrphanedDisk


class DiskMethods(MethodGroup):
    def orphaned_disks(self) -> list[OrphanedDisk]:
        return list(self._workspace.store.deployments.orphaned_disks())

    def attach_disk(
        self,
        deployment: str,
        instance: str,
        disk_cid: str,
        *,
        disk_properties: str | None = None,
        disk_name: str | None = None,
    ) -> Result:
        from director.operations import disks

        return disks.attach_disk(
            self._workspace, self._operator, deployment, instance, disk_cid, disk_properties, disk_name
        )

    def delete_disk(self, disk_cid: str, *, force: bool = False) -> None:
        """Deletes an orphaned disk. One that may have been used again since a restored backup needs `force`."""
        from director.operations import clean_up

        clean_up.delete_disk(self._workspace, self._operator, disk_cid, force)

    def snapshots(self, deployment: str | None = None, target: str | None = None) -> list[SnapshotInfo]:
        from director.operations import snapshots

        return snapshots.snapshots(self._workspace, deployment, target)

    def take_snapshot(self, deployment: str, target: str | None = None) -> list[SnapshotInfo]:
        """Takes a snapshot of each disk of the target's instances, or of all, and raises an error if it takes none."""
        from director.operations import snapshots

        return snapshots.take_snapshots(self._workspace, self._operator, deployment, target)

    def restore_snapshot(
        self, deployment: str, snapshot_cid: str, instance: str | None = None, *, disk_name: str | None = None
    ) -> Result:
        """Gives an instance a new disk with a snapshot's data, and orphans the disk that it had."""
        from director.operations import snapshots

        return snapshots.restore_snapshot(
            self._workspace, self._operator, deployment, snapshot_cid, instance, disk_name
        )

    def delete_snapshot(self, snapshot_cid: str, deployment: str | None = None) -> None:
        from director.operations import snapshots

        snapshots.delete_snapshot(self._workspace, self._operator, deployment, snapshot_cid)

    def delete_snapshots(self, deployment: str) -> list[str]:
        """Deletes the snapshots of a deployment's instances, and returns their cloud ids. Those of orphans stay."""
        from director.operations import snapshots

        return snapshots.delete_snapshots(self._workspace, self._operator, deployment)
