"""The snapshots of persistent disks."""

import json
from typing import Any, NamedTuple

from peewee import JOIN

from models import rows, tables
from models.codec import decode, to_text
from models.repository import Repository
from planners.domain.snapshots import DiskSnapshot


class HeldSnapshot(NamedTuple):
    """A snapshot, with the instance that has its disk now or had it last."""

    snapshot: DiskSnapshot
    deployment: str
    instance_id: str
    is_disk_orphaned: bool


class DiskSnapshots(Repository):
    """The stored snapshots, oldest first. One whose disk the cloud has lost stays, since it may be all that is left."""

    def put(self, snapshot: DiskSnapshot) -> None:
        row = snapshot.id, snapshot.disk_id, snapshot.deployment, snapshot.cid, to_text(snapshot)
        self._database.put(tables.DiskSnapshot, [row])

    def remove(self, snapshot: DiskSnapshot) -> None:
        self._database.remove(tables.DiskSnapshot, [(snapshot.id,)])

    def of_disk(self, disk_id: str) -> list[DiskSnapshot]:
        return [held.snapshot for held in self._where(tables.DiskSnapshot.disk_id == disk_id)]

    def of(self, deployment: str | None) -> list[HeldSnapshot]:
        """The snapshots of one deployment's disks, or of all."""
        owner = tables.Disk.deployment
        is_own = (owner == deployment) | (owner.is_null() & (tables.DiskSnapshot.deployment == deployment))
        return self._where(is_own if deployment else True)

    def find(self, cid: str) -> HeldSnapshot | None:
        return next(iter(self._where(tables.DiskSnapshot.cid == cid)), None)

    def deployments_with_disks(self) -> list[str]:
        query = tables.Disk.select(tables.Disk.deployment).where(tables.Disk.role == rows.CURRENT).distinct()
        return sorted(name for (name,) in self._database.rows(query))

    def _where(self, condition: Any) -> list[HeldSnapshot]:
        table, disk = tables.DiskSnapshot, tables.Disk
        query = table.select(table.details, disk.deployment, disk.instance_id, disk.role)
        found = []
        for details, deployment, instance_id, role in self._database.rows(
            query.join(disk, JOIN.LEFT_OUTER, on=table.disk_id == disk.id).where(condition)
        ):
            snapshot = decode(json.loads(details), DiskSnapshot)
            holder = deployment or snapshot.deployment, instance_id or snapshot.instance_id
            found.append(HeldSnapshot(snapshot, *holder, role not in (None, rows.CURRENT)))
        return sorted(found, key=lambda held: held.snapshot.created_at)
