"""Takes and deletes the snapshots of persistent disks, for updates and for the operator's commands alike."""

import time
from collections.abc import Mapping
from dataclasses import replace
from uuid import uuid4

from director.clouds.base import Context
from director.clouds.client import CloudCallError
from director.clouds.session import Session
from director.tasks.running import RunningTask
from planners.domain.disks import Disk
from planners.domain.settings import Settings
from planners.domain.snapshots import DiskSnapshot, SnapshotCause, expired
from planners.domain.state import Instance, JobState


class Snapshotter:
    """Keeps the records of snapshots in step with the cloud. The caller holds the lock of whoever has the disk.

    A snapshot is recorded before the cloud is asked for it, and forgotten only once the cloud has deleted it.
    """

    def __init__(self, session: Session, task: RunningTask, settings: Settings) -> None:
        self._session = session
        self._task = task
        self._settings = settings
        self._store = session.workspace.store

    async def take(
        self, deployment: str, instance: Instance, tags: Mapping[str, str], cause: SnapshotCause
    ) -> list[DiskSnapshot]:
        """Takes a snapshot of each of an instance's disks, and deletes those that have expired.

        If the cloud takes no snapshots, it warns and returns none. Nor does a disk that is gone hold up an update.
        """
        metadata = {
            **tags,
            "deployment": deployment,
            "job": instance.group,
            "index": instance.index,
            "director_name": self._settings.name,
            "director_uuid": self._session.workspace.setting("uuid"),
            "agent_id": instance.vm.agent_id if instance.vm else None,
            "instance_id": instance.id,
        }
        taken = []
        for disk in instance.disks:
            earlier = await self._settled(disk.id)
            try:
                taken.append(await self._take(_intended(deployment, instance, disk, cause), metadata))
            except CloudCallError as error:
                if not (error.is_declined or (error.type == "DiskNotFound" and cause is SnapshotCause.UPDATE)):
                    raise
                self._task.note(f"Warning: no snapshot of {instance.name} was taken: {error.problems[0].cause}")
                continue
            for old in expired([*earlier, taken[-1]], self._settings.snapshots_to_keep, time.time()):
                try:
                    await self.delete(old)
                except CloudCallError as error:
                    self._task.note(f"Warning: the expired snapshot {old.cid} stays: {error.problems[0].cause}")
        return taken

    async def delete(self, snapshot: DiskSnapshot) -> None:
        if cid := snapshot.cid or await self._find(snapshot):
            await self._session.cloud.delete_snapshot(cid, _context(snapshot))
            self._record_event("delete", replace(snapshot, cid=cid))
        self._store.disk_snapshots.remove(snapshot)

    async def _take(self, snapshot: DiskSnapshot, metadata: Mapping[str, object]) -> DiskSnapshot:
        records = self._store.disk_snapshots
        records.put(snapshot)
        try:
            cid = await self._session.cloud.snapshot_disk(snapshot.disk_cid, metadata, _context(snapshot))
        except CloudCallError as error:
            if error.is_declined or (error.is_answer and not self._session.can_find_disks):
                records.remove(snapshot)
            raise
        records.put(snapshot := replace(snapshot, cid=cid))
        self._record_event("create", snapshot)
        return snapshot

    async def _settled(self, disk_id: str) -> list[DiskSnapshot]:
        """Returns a disk's snapshots, after finding out what came of those that the cloud never acknowledged."""
        records = self._store.disk_snapshots
        for snapshot in (each for each in records.of_disk(disk_id) if each.cid is None):
            if cid := await self._find(snapshot):
                records.put(replace(snapshot, cid=cid))
            else:
                records.remove(snapshot)
        return records.of_disk(disk_id)

    async def _find(self, snapshot: DiskSnapshot) -> str | None:
        if self._session.can_find_disks:
            return await self._session.cloud.find_snapshot(snapshot.id, _context(snapshot))
        self._task.note(
            f"Warning: the cloud may have made a snapshot of disk {snapshot.disk_cid} without saying so; look there"
        )
        return None

    def _record_event(self, action: str, snapshot: DiskSnapshot) -> None:
        about = {"deployment": snapshot.deployment, "instance": f"{snapshot.group}/{snapshot.instance_id}"}
        self._store.events.add([self._task.event(action, "snapshot", str(snapshot.cid), **about)])


def _intended(deployment: str, instance: Instance, disk: Disk, cause: SnapshotCause) -> DiskSnapshot:
    of_disk = disk.id, str(disk.cid), disk.name, disk.spec, disk.cpi
    owner = deployment, instance.group, instance.index, instance.id
    return DiskSnapshot(str(uuid4()), None, *of_disk, *owner, time.time(), instance.jobs is JobState.STOPPED, cause)


def _context(snapshot: DiskSnapshot) -> Context:
    return Context(snapshot.deployment, f"{snapshot.group}/{snapshot.index}", snapshot.id, snapshot.cpi)
