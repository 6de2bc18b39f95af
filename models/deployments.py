"""Reads deployments as the planner's values, in a number of queries that does not grow with their size."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

from peewee import fn

from models import rows, tables
from models.dns import DnsStore
from models.encryption import UndecryptableError
from models.ip_repository import DatabaseIpRepository
from models.rendered_files import read_file_sets
from models.repository import SealedRepository
from planners.bosh_errors import BoshError
from planners.codes import Code
from planners.domain.disks import Disk, OrphanedDisk
from planners.domain.lazy_deployments import LazyDeployments
from planners.domain.specs import Software, VmSpec
from planners.domain.state import DeploymentRecord, DeploymentState, Instance, State
from planners.domain.vms import StrayVm, UnassignedReason, UnassignedVm, Vm, VmStatus
from planners.errors import DirectorError, suggest
from planners.frozen import frozen

VM_SPEC, SOFTWARE = "vm", "software"
_OWNERLESS = [rows.ORPHANED, rows.DOOMED]


@frozen
class Snapshot:
    """The state that a plan is made from, with the stamps that tell whether it has changed since."""

    state: State
    stamps: Mapping[str, str]
    """The stamp of every deployment, by name. A stamp changes whenever anything of its deployment does."""
    tree: Mapping[str, DeploymentState]
    """The planned deployment, if it is stored, and those nested in it. No other has its instances in `state`."""


class InstancePlace(NamedTuple):
    """An instance's place in its deployment, which is much quicker to read than its record."""

    id: str
    group: str
    number: int
    az: str | None

    @property
    def name(self) -> str:
        return f"{self.group}/{self.number}"


class Deployments(SealedRepository):
    """The stored deployments, with their instances, VMs and disks."""

    def records(self) -> dict[str, DeploymentRecord]:
        return {name: self._open(sealed) for name, sealed in self._sealed()}

    def find(self, name: str) -> DeploymentRecord | None:
        """Returns a deployment's record, if there is one, without decrypting any other."""
        found = self._sealed(tables.Deployment.name == name)
        return self._open(found[0][1]) if found else None

    def record(self, name: str) -> DeploymentRecord:
        if record := self.find(name):
            return record
        raise not_found(name, self.stamps())

    def readable_records(self, names: Collection[str] | None = None) -> dict[str, DeploymentRecord]:
        """The records that are not damaged, for listings."""
        records = {}
        for name, sealed in self._sealed(names is None or self._database.among(tables.Deployment.name, names)):
            with suppress(UndecryptableError):
                records[name] = self._open(sealed)
        return records

    def root(self, name: str) -> str:
        """Returns the outermost deployment that this one is nested in, or else its own name."""
        table = tables.Deployment
        found = self._database.rows(table.select(table.parent).where(table.name == name, table.parent.is_null(False)))
        return self.root(found[0][0]) if found else name

    def tree(self, name: str) -> list[str]:
        """Returns the names of a stored deployment and of all that are nested in it, sorted."""
        table = tables.Deployment
        names: list[str] = []
        level = table.name == name
        while found := [other for (other,) in self._database.rows(table.select(table.name).where(level))]:
            names += found
            level = table.parent.in_(found)
        return sorted(names)

    def parents(self) -> dict[str, str | None]:
        """Returns the deployment that each is nested in, or None, by name."""
        table = tables.Deployment
        return dict(self._database.many_rows(table.select(table.name, table.parent)))

    def sizes(self) -> dict[str, int]:
        """Returns the number of instances of each deployment that has any."""
        table = tables.Instance
        query = table.select(table.deployment, fn.COUNT(table.id)).group_by(table.deployment)
        return dict(self._database.many_rows(query))

    def roots(self) -> dict[str, str]:
        """Returns the outermost deployment of each, by name."""
        parents = self.parents()

        def root_of(name: str) -> str:
            return root_of(parent) if (parent := parents.get(name)) else name

        return {name: root_of(name) for name in parents}

    def of_tree(self, name: str) -> dict[str, DeploymentState]:
        """The states of a deployment, if it is stored, and of those nested in it. No other is decrypted."""
        with self._database.reading():
            found = self._sealed(tables.Deployment.name.in_(self.tree(name)))
            return self._load({other: self._open(sealed) for other, sealed in found})

    def stamps(self, names: Collection[str] | None = None) -> dict[str, str]:
        """Returns the stamp of every deployment, or of those among `names` that exist."""
        table = tables.Deployment
        query = table.select(table.name, table.stamp).where(names is None or self._database.among(table.name, names))
        return dict(self._database.rows(query))

    def get(self, name: str) -> DeploymentState:
        with self._database.reading():
            return self._load({name: self.record(name)})[name]

    def placements(self, name: str) -> list[InstancePlace]:
        table = tables.Instance
        query = table.select(table.id, table.group, table.number, table.az).where(table.deployment == name)
        return list(map(InstancePlace._make, self._database.many_rows(query)))

    def instances(self, name: str, ids: Collection[str]) -> dict[str, Instance]:
        """Returns some of a deployment's instances by their ids, without reading the others."""
        with self._database.reading():
            return {instance.id: instance for instance in self._load({name: self.record(name)}, ids)[name].instances}

    def all(self) -> dict[str, DeploymentState]:
        with self._database.reading():
            return self._load(self.records())

    def readable(self, names: Collection[str] | None = None) -> dict[str, DeploymentState]:
        """All or some deployments, less the damaged ones, for listings. Whatever changes anything must use `all`."""
        with self._database.reading():
            return self._load_readable(list(self.readable_records(names).items()))

    def _load_readable(self, records: list[tuple[str, DeploymentRecord]]) -> dict[str, DeploymentState]:
        """Loads deployments together, and if one is damaged, each half by itself."""
        try:
            return self._load(dict(records))
        except UndecryptableError:
            half = len(records) // 2
            return self._load_readable(records[:half]) | self._load_readable(records[half:]) if half else {}

    def snapshot(self, name: str) -> Snapshot:
        """The state, with the instances of one deployment and of those nested in it.

        The record of any other deployment is read now, but decrypted only if the plan asks for it.
        """
        table = tables.Deployment

        def decode(other: str) -> DeploymentState:
            return tree.get(other) or DeploymentState(self._open(sealed[other]))

        with self._database.reading():
            found = sorted(self._database.rows(table.select(table.name, table.parent, table.stamp, table.sealed)))
            sealed = {row[0]: row[3] for row in found}
            tree = self._load({other: self._open(sealed[other]) for other in self.tree(name)})
            compiled = tables.CompiledPackage.select(tables.CompiledPackage.key, tables.CompiledPackage.platform)
            state = State(
                LazyDeployments({row[0]: row[1] for row in found}, decode),
                DatabaseIpRepository(self._database).holders(),
                frozenset(self._database.rows(compiled)),
                self.orphaned_disks(with_doomed=False),
                self.stray_vms(),
                self._disks_in([rows.DOOMED, rows.DELETED]),
                dns_ids=DnsStore(self._database, self._cipher).ids(),
            )
            return Snapshot(state, {row[0]: row[2] for row in found}, tree)

    def orphaned_disks(self, with_doomed: bool = True) -> tuple[OrphanedDisk, ...]:
        return self._disks_in(_OWNERLESS if with_doomed else [rows.ORPHANED])

    def _disks_in(self, roles: list[str]) -> tuple[OrphanedDisk, ...]:
        found = self._database.rows(tables.Disk.select().where(tables.Disk.role.in_(roles)))
        return tuple(sorted(map(rows.read_orphaned_disk, found), key=lambda orphan: orphan.orphaned_at))

    def doom_orphaned_disk(self, disk_id: str) -> bool:
        """Mark an orphaned disk for deletion, so that no instance can get it. Returns False if one just has."""
        query = tables.Disk.update(role=rows.DOOMED).where(tables.Disk.id == disk_id, tables.Disk.role.in_(_OWNERLESS))
        return bool(self._database.change(query))

    def release_orphaned_disk(self, orphan: OrphanedDisk, vm_cid: str) -> None:
        """Records that a stray VM no longer has an orphaned disk attached."""
        *_, details = rows.orphaned_disk_row(replace(orphan, held_by=tuple(set(orphan.held_by) - {vm_cid})))
        table = tables.Disk
        self._database.change(
            table.update(details=details).where(table.id == orphan.disk.id, table.role.in_(_OWNERLESS))
        )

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
        table, had_disks = tables.Instance, tables.Disk.select(tables.Disk.instance_id)
        owners = had_disks.where(tables.Disk.role.in_([rows.CURRENT, rows.NEXT]))
        doubted = table.id.in_(owners) | table.id.not_in(had_disks)
        self._database.change(table.update(has_unconfirmed_disk=True).where(doubted))

    def confirm_disk(self, instance_id: str) -> None:
        """Marks an instance's disk as confirmed. No stamp changes."""
        table = tables.Instance
        self._database.change(table.update(has_unconfirmed_disk=False).where(table.id == instance_id))

    def with_unconfirmed_disks(self) -> set[str]:
        """The names of the deployments that have an instance whose disk is unconfirmed."""
        table = tables.Instance
        query = table.select(table.deployment).where(table.has_unconfirmed_disk)
        return {name for (name,) in self._database.rows(query.distinct())}

    def vm_statuses(self, agent_id: str | None = None) -> dict[str, VmStatus]:
        """Returns the status of every VM, or of one, by agent id. Suspect and stray VMs are left out."""
        table = tables.Vm
        query = table.select(table.agent_id, table.status)
        query = query.where(table.role.not_in([UnassignedReason.SUSPECT.value, rows.STRAY]))
        found = self._database.rows(query if agent_id is None else query.where(table.agent_id == agent_id))
        return {agent: VmStatus(status) for agent, status in found}

    def stray_vms(self) -> tuple[StrayVm, ...]:
        found = self._database.rows(tables.Vm.select().where(tables.Vm.role == rows.STRAY))
        return tuple(map(rows.read_stray_vm, sorted(found)))

    def forget_stray_vm(self, agent_id: str) -> None:
        with self._database.writing():
            self._database.remove(tables.Vm, [(agent_id,)])
            self._database.change(tables.Address.delete().where(tables.Address.holder == agent_id))

    def rendered_files(self, deployment: str, digest: str) -> Mapping[str, str]:
        return self.rendered_file_sets(deployment, [digest])[digest]

    def rendered_file_sets(self, deployment: str, digests: Collection[str]) -> Mapping[str, Mapping[str, str]]:
        """Returns the files of jobs by their digest, for those of the digests that are stored."""
        return read_file_sets(self._database, self._cipher, deployment, digests)

    def _open(self, sealed: bytes) -> DeploymentRecord:
        return self._cipher.open(sealed, DeploymentRecord)

    def _sealed(self, condition: Any = True) -> list[tuple[str, bytes]]:
        query = tables.Deployment.select(tables.Deployment.name, tables.Deployment.sealed).where(condition)
        return sorted(self._database.rows(query))

    def _load(
        self, records: Mapping[str, DeploymentRecord], ids: Collection[str] | None = None
    ) -> dict[str, DeploymentState]:
        """Reads deployments whole or, with `ids`, with only those instances and their VMs and disks."""

        def wanted(instance_id: Any) -> Any:
            return ids is None or self._database.among(instance_id, ids)

        def select(table: Any, *conditions: Any) -> list[tuple[Any, ...]]:
            return self._database.rows(
                table.select().where(self._database.among(table.deployment, records), *conditions)
            )

        documents = select(tables.Document, tables.Document.kind.in_([VM_SPEC, SOFTWARE]))
        shared = rows.Shared(
            {key: self._cipher.open(sealed, VmSpec) for _, key, kind, sealed in documents if kind == VM_SPEC},
            {key: self._cipher.open(sealed, Software) for _, key, kind, sealed in documents if kind == SOFTWARE},
        )
        vms: dict[str, dict[str, Vm]] = defaultdict(dict)
        unassigned: dict[str, list[UnassignedVm]] = defaultdict(list)
        for row in sorted(select(tables.Vm, tables.Vm.role != rows.STRAY, wanted(tables.Vm.instance_id))):
            _, deployment, instance_id, role, *_ = row
            if instance_id is None:
                unassigned[deployment].append(rows.read_unassigned_vm(row, shared))
            else:
                vms[instance_id][role] = rows.read_vm(row, shared)
        disks: dict[str, dict[str, list[Disk]]] = defaultdict(dict)
        in_use = tables.Disk.role.in_([rows.CURRENT, rows.NEXT, rows.OLD])
        for row in select(tables.Disk, in_use, wanted(tables.Disk.instance_id)):
            _, _, instance_id, role, *_ = row
            disks[instance_id].setdefault(role, []).append(rows.read_disk(row))
        instances = defaultdict(list)
        for row in sorted(select(tables.Instance, wanted(tables.Instance.id)), key=lambda row: row[2:4]):
            instance_id, deployment, *_ = row
            instances[deployment].append(rows.read_instance(row, shared, vms[instance_id], disks[instance_id]))
        return {
            name: DeploymentState(record, tuple(instances[name]), tuple(unassigned[name]))
            for name, record in records.items()
        }


def not_found(name: str, known: Collection[str]) -> DirectorError:
    return DirectorError(
        Code.DeploymentNotFound,
        f"there is no deployment {name!r}",
        suggest(name, known, "deploy it first"),
        in_bosh=BoshError.NOT_FOUND.of(noun="Deployment", name=name),
    )
