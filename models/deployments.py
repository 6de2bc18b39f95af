"""Reads deployments as the planner's values, in a number of queries that does not grow with their size."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from models import rows, tables
from models.database import Database
from models.encryption import Cipher, UndecryptableError
from models.ip_repository import DatabaseIpRepository
from planners.codes import Code
from planners.domain.specs import Software, VmSpec
from planners.domain.state import (
    DeploymentRecord,
    DeploymentState,
    Disk,
    OrphanedDisk,
    State,
    StrayVm,
    UnassignedVm,
    Vm,
)
from planners.errors import DirectorError, suggest

VM_SPEC, SOFTWARE, FILES = "vm", "software", "files"
_OWNERLESS = [rows.ORPHANED, rows.DOOMED]


@dataclass(frozen=True)
class Snapshot:
    state: State
    stamps: Mapping[str, str]
    """Of every deployment; one changes whenever anything of its deployment does."""


class Deployments:
    def __init__(self, database: Database, cipher: Cipher) -> None:
        self._database = database
        self._cipher = cipher

    def records(self) -> dict[str, DeploymentRecord]:
        return {name: record for name, _, record in self._records()}

    def record(self, name: str) -> DeploymentRecord:
        table = tables.Deployment
        for (sealed,) in self._database.rows(table.select(table.sealed).where(table.name == name)):
            return self._cipher.open(sealed, DeploymentRecord)
        raise not_found(name, self.stamps())

    def readable_records(self) -> dict[str, DeploymentRecord]:
        """The records that are not damaged, for listings."""
        records = {}
        for name, _, sealed in sorted(self._database.rows(tables.Deployment.select()), key=lambda row: row[0]):
            with suppress(UndecryptableError):
                records[name] = self._cipher.open(sealed, DeploymentRecord)
        return records

    def stamps(self) -> dict[str, str]:
        return dict(self._database.rows(tables.Deployment.select(tables.Deployment.name, tables.Deployment.stamp)))

    def get(self, name: str) -> DeploymentState:
        with self._database.reading():
            return self._load({name: self.record(name)})[name]

    def all(self) -> dict[str, DeploymentState]:
        with self._database.reading():
            return self._load(self.records())

    def readable(self) -> dict[str, DeploymentState]:
        """The deployments that are not damaged, for listings. Whatever changes anything must use `all`."""
        states: dict[str, DeploymentState] = {}
        with self._database.reading():
            for name, record in self.readable_records().items():
                with suppress(UndecryptableError):
                    states |= self._load({name: record})
        return states

    def snapshot(self, name: str) -> Snapshot:
        """The state, with the instances of one deployment and of those nested in it."""
        with self._database.reading():
            found = self._records()
            records = {other: record for other, _, record in found}
            tree = {other: record for other, record in records.items() if name in lineage(other, records)}
            deployments = {other: DeploymentState(record) for other, record in records.items()} | self._load(tree)
            compiled = tables.CompiledPackage.select(tables.CompiledPackage.key, tables.CompiledPackage.platform)
            state = State(
                deployments,
                DatabaseIpRepository(self._database).holders(),
                frozenset(self._database.rows(compiled)),
                self.orphaned_disks(with_doomed=False),
                self.stray_vms(),
                self._disks_in([rows.DOOMED, rows.DELETED]),
            )
        return Snapshot(state, {other: stamp for other, stamp, _ in found})

    def orphaned_disks(self, with_doomed: bool = True) -> tuple[OrphanedDisk, ...]:
        return self._disks_in(_OWNERLESS if with_doomed else [rows.ORPHANED])

    def _disks_in(self, roles: list[str]) -> tuple[OrphanedDisk, ...]:
        found = self._database.rows(tables.Disk.select().where(tables.Disk.role.in_(roles)))
        return tuple(sorted(map(rows.read_orphaned_disk, found), key=lambda orphan: orphan.orphaned_at))

    def doom_orphaned_disk(self, disk_id: str) -> bool:
        """From now on no instance can get it. False if one just has."""
        query = tables.Disk.update(role=rows.DOOMED).where(tables.Disk.id == disk_id, tables.Disk.role.in_(_OWNERLESS))
        return bool(self._database.change(query))

    def record_disk_deletion(self, orphan: OrphanedDisk) -> None:
        """Drops a deleted disk's row, unless it held an instance's data: a later plan must know that this is gone."""
        if orphan.held_data:
            self._database.change(tables.Disk.update(role=rows.DELETED).where(tables.Disk.id == orphan.disk.id))
        else:
            self._database.remove(tables.Disk, [(orphan.disk.id,)])

    def doubt_disks(self) -> None:
        """Marks the disk of each instance as unconfirmed. No stamp changes.

        One that has given up its disk is spared, since the cloud would name that orphan as the last that it had.
        """
        disks = self._database.rows(tables.Disk.select(tables.Disk.instance_id, tables.Disk.role))
        owners = {instance_id for instance_id, role in disks if role in (rows.CURRENT, rows.NEXT)}
        spared = {instance_id for instance_id, _ in disks} - owners
        found = (row for row in self._database.rows(tables.Instance.select()) if row[0] not in spared)
        self._database.put(tables.Instance, [rows.with_unconfirmed_disk(row, True) for row in found])

    def confirm_disk(self, instance_id: str) -> None:
        """Marks an instance's disk as confirmed. No stamp changes."""
        found = self._database.rows(tables.Instance.select().where(tables.Instance.id == instance_id))
        self._database.put(tables.Instance, [rows.with_unconfirmed_disk(row, False) for row in found])

    def with_unconfirmed_disks(self) -> set[str]:
        """The names of the deployments that have any."""
        table = tables.Instance
        query = table.select(table.deployment).where(table.details.contains('"has_unconfirmed_disk":true'))
        return {name for (name,) in self._database.rows(query.distinct())}

    def stray_vms(self) -> tuple[StrayVm, ...]:
        found = self._database.rows(tables.Vm.select().where(tables.Vm.role == rows.STRAY))
        return tuple(map(rows.read_stray_vm, sorted(found)))

    def forget_stray_vm(self, agent_id: str) -> None:
        with self._database.writing():
            self._database.remove(tables.Vm, [(agent_id,)])
            self._database.change(tables.Address.delete().where(tables.Address.holder == agent_id))

    def rendered_files(self, deployment: str, digest: str) -> Mapping[str, str]:
        table = tables.Document
        [(sealed,)] = self._database.rows(
            table.select(table.sealed).where(table.deployment == deployment, table.key == digest)
        )
        files: Mapping[str, str] = self._cipher.open_plain(sealed)
        return files

    def _records(self) -> list[tuple[str, str, DeploymentRecord]]:
        found = self._database.rows(tables.Deployment.select())
        return sorted((name, stamp, self._cipher.open(sealed, DeploymentRecord)) for name, stamp, sealed in found)

    def _load(self, records: Mapping[str, DeploymentRecord]) -> dict[str, DeploymentState]:
        def select(table: Any, *conditions: Any) -> list[tuple[Any, ...]]:
            return self._database.rows(table.select().where(table.deployment.in_(list(records)), *conditions))

        documents = select(tables.Document, tables.Document.kind != FILES)
        shared = rows.Shared(
            {key: self._cipher.open(sealed, VmSpec) for _, key, kind, sealed in documents if kind == VM_SPEC},
            {key: self._cipher.open(sealed, Software) for _, key, kind, sealed in documents if kind == SOFTWARE},
        )
        vms: dict[str, dict[str, Vm]] = defaultdict(dict)
        unassigned: dict[str, list[UnassignedVm]] = defaultdict(list)
        for row in sorted(select(tables.Vm, tables.Vm.role != rows.STRAY)):
            _, deployment, instance_id, role, *_ = row
            if instance_id is None:
                unassigned[deployment].append(rows.read_unassigned_vm(row, shared))
            else:
                vms[instance_id][role] = rows.read_vm(row, shared)
        disks: dict[str, dict[str, list[Disk]]] = defaultdict(dict)
        for row in select(tables.Disk, tables.Disk.role.in_([rows.CURRENT, rows.NEXT, rows.OLD])):
            _, _, instance_id, role, *_ = row
            disks[instance_id].setdefault(role, []).append(rows.read_disk(row))
        instances = defaultdict(list)
        for row in sorted(select(tables.Instance), key=lambda row: row[2:4]):
            instance_id, deployment, *_ = row
            instances[deployment].append(rows.read_instance(row, shared, vms[instance_id], disks[instance_id]))
        return {
            name: DeploymentState(record, tuple(instances[name]), tuple(unassigned[name]))
            for name, record in records.items()
        }


def lineage(name: str, records: Mapping[str, DeploymentRecord]) -> list[str]:
    """The deployment, its parent, and so on up to the root."""
    parent = records[name].parent if name in records else None
    return [name, *lineage(parent, records)] if parent else [name]


def not_found(name: str, known: Collection[str]) -> DirectorError:
    return DirectorError(
        Code.DeploymentNotFound, f"there is no deployment {name!r}", suggest(name, known, "deploy it first")
    )
