"""BOSH's persistent disks, orphaned disks and snapshots. Every one is kept."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from hashlib import sha256
from typing import Any
from uuid import UUID

from planners.adoption.rows import BoshRows, Row
from planners.domain.desired import DiskSpec
from planners.domain.disks import Attachment, Disk, OrphanedDisk
from planners.domain.snapshots import DiskSnapshot, SnapshotCause
from planners.domain.state import Instance

UNKNOWN_INDEX = -1
"""The index of an orphan's instance if that has been deleted, since BOSH keeps only its group and its id."""


def id_for(table: str, row: Row) -> str:
    """Returns an id for something that BOSH knows only by its row."""
    return str(UUID(bytes=sha256(f"{table}/{row['id']}".encode()).digest()[:16], version=4))


def with_disks(instance: Instance, bosh: BoshRows, row: Row, fill: Callable[[Any], Any]) -> Instance:
    """Gives an instance its disks. After interrupted work, each is attached afresh before it is used.

    An inactive disk is one end of a migration. If it is newer than the active disk it is the unfinished copy, which
    the agent may have mounted already. Any other has been copied from, and is to be orphaned.
    """
    rows = bosh.where("persistent_disks", "instance_id", row["id"])
    active = {each["name"] or "": each["id"] for each in rows if each["active"]}
    copies = [each for each in rows if not each["active"] and each["id"] > active.get(each["name"] or "", 0)]
    is_settled = row["update_completed"] and not copies
    for each in rows:
        disk = _disk("persistent_disks", each)
        spec = replace(disk.spec, cloud_properties=fill(disk.spec.cloud_properties))
        disk = replace(disk, spec=spec, attachment=Attachment.UNSURE if instance.vm else Attachment.DETACHED)
        if each["active"]:
            instance = instance.with_disk(disk.in_use() if instance.vm and is_settled else disk)
        elif copies and each is copies[-1]:
            instance = replace(instance, next_disk=disk)
        else:
            instance = replace(instance, old_disks=(*instance.old_disks, disk))
    return instance


def orphaned_disks(bosh: BoshRows) -> Iterator[OrphanedDisk]:
    """Yields the orphans. BOSH does not say which held their instance's last data, so none comes back unasked."""
    for row in bosh["orphan_disks"]:
        disk, az = _disk("orphan_disks", row), row["availability_zone"]
        yield OrphanedDisk(
            disk, row["deployment_name"], *former_instance(bosh, row), az, row["created_at"], held_data=False
        )


def former_instance(bosh: BoshRows, orphan: Row) -> tuple[str, int, str]:
    """Returns the group, index and id of the instance that a disk or a VM was orphaned by."""
    group, _, instance_id = (orphan["instance_name"] or "").partition("/")
    rows = bosh.where("instances", "uuid", instance_id)
    return group, rows[0]["index"] if rows else UNKNOWN_INDEX, instance_id


def snapshots(bosh: BoshRows) -> Iterator[DiskSnapshot]:
    """Yields the snapshots. Each counts as one that an operator asked for, so that none expires."""
    for row in bosh["snapshots"]:
        disk = bosh.get("persistent_disks", row["persistent_disk_id"])
        instance = bosh.get("instances", disk["instance_id"])
        deployment = bosh.get("deployments", instance["deployment_id"])["name"]
        owner = instance["job"], instance["index"], instance["uuid"]
        yield _snapshot(id_for("snapshots", row), row, _disk("persistent_disks", disk), deployment, owner)
    for row in bosh["orphan_snapshots"]:
        disk = bosh.get("orphan_disks", row["orphan_disk_id"])
        taken = {**row, "created_at": row["snapshot_created_at"] or row["created_at"]}
        orphan, owner = _disk("orphan_disks", disk), former_instance(bosh, disk)
        yield _snapshot(id_for("orphan_snapshots", row), taken, orphan, disk["deployment_name"], owner)


def _snapshot(snapshot_id: str, row: Row, disk: Disk, deployment: str, owner: tuple[str, int, str]) -> DiskSnapshot:
    of_disk = disk.id, str(disk.cid), disk.name, disk.spec, disk.cpi
    taken = row["created_at"], bool(row["clean"]), SnapshotCause.REQUEST
    return DiskSnapshot(snapshot_id, row["snapshot_cid"], *of_disk, deployment, *owner, *taken)


def _disk(table: str, row: Row) -> Disk:
    spec = DiskSpec(row["size"] or 0, row["cloud_properties_json"] or {})
    return Disk(id_for(table, row), spec, row["disk_cid"], cpi=row["cpi"] or None, name=row.get("name") or "")
