"""Writes the records of a run: changes gather in memory, and `flush` commits them as one."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from functools import cached_property
from typing import Any, TypeVar
from uuid import uuid4

from peewee import Model

from models import rows, tables
from models.database import ConflictError, Database, Row
from models.deployments import SOFTWARE, VM_SPEC
from models.encryption import Cipher, UndecryptableError
from models.ip_repository import DatabaseIpRepository
from models.rendered_files import FILES, TEXT, LongTexts, is_text_key, texts_named
from planners.domain.disks import OrphanedDisk
from planners.domain.ip import parse_ip
from planners.domain.state import DeploymentRecord, DeploymentState, Instance
from planners.domain.vms import UnassignedVm

T = TypeVar("T")
Files = Mapping[str, Mapping[str, str]]
Conceal = Callable[[Any], Any]
"""Returns a record as it is to be stored, with pins in place of a config server's values."""

_VM_FIELDS, _JOB_FIELDS = {"vm", "next_vm"}, {"jobs", "applied", "pending_actions"}
"""The fields of an instance that an update changes again and again, each time without the others."""
_PROGRESS_FIELDS = _JOB_FIELDS - {"applied"}
"""Those of them that refer to no document."""


class _Batch:
    """The rows that one commit removes and writes, by table."""

    def __init__(self) -> None:
        self.removed: dict[type[Model], list[Row]] = defaultdict(list)
        self.written: dict[type[Model], list[Row]] = defaultdict(list)


class WorkingCopy:
    """One deployment's records. It keeps the address table in step with them, so no caller frees an address."""

    def __init__(
        self,
        name: str,
        stored: DeploymentState | None,
        documents: set[str],
        cipher: Cipher,
        files: Files,
        conceal: Conceal,
    ) -> None:
        self.name = name
        self._conceal = conceal
        self.exists = stored is not None
        self.record = stored.record if stored else DeploymentRecord(name)
        self.instances = {instance.id: instance for instance in stored.instances} if stored else {}
        self.unassigned_vms = (
            {unassigned.vm.agent_id: unassigned for unassigned in stored.unassigned_vms} if stored else {}
        )
        self.is_dirty = False
        self._cipher, self._files, self._documents = cipher, files, documents
        self._long_texts = LongTexts(cipher)
        self._first_holders: list[_Holder] = [self.record, *self.instances.values(), *self.unassigned_vms.values()]
        # What the database has of each thing that has changed since the last flush.
        self._stored_record = self.record
        self._stored_instances: dict[str, Instance | None] = {}
        self._stored_unassigned: dict[str, UnassignedVm | None] = {}
        self._orphans: list[OrphanedDisk] = []
        self._strays: list[UnassignedVm] = []
        self._sweeps = False
        if conceal is not _as_it_is:  # A row refers to documents by their keys, which concealing may change.
            self._stored_instances |= self.instances
            self._stored_unassigned |= self.unassigned_vms

    @cached_property
    def _mentions(self) -> Counter[str]:
        """How often the stored records name each address. A run that changes no address never counts them."""
        return Counter(_ips_of(self._first_holders))

    @property
    def state(self) -> DeploymentState:
        return DeploymentState(self.record, tuple(self.instances.values()), tuple(self.unassigned_vms.values()))

    def put_record(self, record: DeploymentRecord) -> None:
        self.record, self.exists, self.is_dirty = record, True, True

    def put_instance(self, instance_id: str, instance: Instance | None) -> None:
        self._put(self.instances, self._stored_instances, instance_id, instance)

    def put_unassigned_vm(self, agent_id: str, unassigned: UnassignedVm | None) -> None:
        self._put(self.unassigned_vms, self._stored_unassigned, agent_id, unassigned)

    def put_orphaned_disk(self, orphan: OrphanedDisk) -> None:
        self._orphans.append(orphan)
        self.is_dirty = True

    def put_state(self, state: DeploymentState | None) -> None:
        """Replace everything, and drop the documents that nothing refers to any more. None deletes the deployment.

        The unassigned VMs that a deleted deployment still has stay on record, with their addresses.
        """
        if state is None:
            self._strays += self.unassigned_vms.values()
        self.put_record(state.record if state else DeploymentRecord(self.name))
        instances = {instance.id: instance for instance in state.instances} if state else {}
        unassigned_vms = {unassigned.vm.agent_id: unassigned for unassigned in state.unassigned_vms} if state else {}
        for instance_id in {**self.instances, **instances}:
            self.put_instance(instance_id, instances.get(instance_id))
        for agent_id in {**self.unassigned_vms, **unassigned_vms}:
            self.put_unassigned_vm(agent_id, unassigned_vms.get(agent_id))
        self.exists, self._sweeps = state is not None, True

    def _put(self, current: dict[str, T], stored: dict[str, T | None], key: str, value: T | None) -> None:
        if current.get(key) is not value:
            stored.setdefault(key, current.get(key))
            self.is_dirty = True
            if value is None:
                del current[key]
            else:
                current[key] = value

    def write(self, database: Database) -> None:
        batch = _Batch()
        conceal = self._conceal
        before: list[_Holder] = [self._stored_record, *self._stored_unassigned.values()]
        after: list[_Holder] = [self.record, *map(self.unassigned_vms.get, self._stored_unassigned)]
        with_documents = [*map(conceal, after)]
        for instance_id, stored in self._stored_instances.items():
            instance = self.instances.get(instance_id)
            concealed = conceal(instance)
            changed = _changed_fields(stored, concealed)
            self._write_instance(batch, instance_id, stored, concealed, changed)
            if not changed <= _JOB_FIELDS:
                before.append(stored)
                after.append(instance)
            if not changed <= _PROGRESS_FIELDS:
                with_documents.append(concealed)
        self._write_addresses(DatabaseIpRepository(database), before, after)
        for agent_id in self._stored_unassigned:
            if unassigned := self.unassigned_vms.get(agent_id):
                batch.written[tables.Vm].append(rows.unassigned_vm_row(self.name, conceal(unassigned)))
            else:
                batch.removed[tables.Vm].append((agent_id,))
        batch.written[tables.Disk] += map(rows.orphaned_disk_row, self._orphans)
        for stray in self._strays:
            DatabaseIpRepository(database).claim(map(parse_ip, stray.vm.ips.values()), stray.vm.agent_id)
            batch.written[tables.Vm].append(rows.stray_vm_row(self.name, stray))
        self._write_documents(batch, with_documents)
        self._write_record(batch, database)
        for table, keys in batch.removed.items():
            database.remove(table, keys)
        for table, written in batch.written.items():
            database.put(table, written)
        if batch.removed.get(tables.Document):
            self._sweep_texts(database)
        self._stored_record, self._stored_instances, self._stored_unassigned = self.record, {}, {}
        self._orphans, self._strays, self.is_dirty, self._sweeps = [], [], False, False

    def _write_record(self, batch: _Batch, database: Database) -> None:
        table = tables.Deployment
        if not self.exists:
            batch.removed[table].append((self.name,))
        elif self.record is not self._stored_record:
            batch.written[table].append(
                (self.name, uuid4().hex, self.record.parent, self._cipher.seal(self._conceal(self.record)))
            )
        else:
            database.assign(table.stamp, uuid4().hex, table.name, self.name)

    def _write_addresses(
        self, repository: DatabaseIpRepository, before: list["_Holder"], after: list["_Holder"]
    ) -> None:
        had, has = _ips_of(before), _ips_of(after)
        if had == has:
            return
        difference = Counter(has)
        difference.subtract(had)
        repository.claim(
            [parse_ip(ip) for ip, more in difference.items() if more and not self._mentions[ip]], self.name
        )
        self._mentions.update(difference)
        repository.release([parse_ip(ip) for ip, more in difference.items() if more and not self._mentions[ip]])

    def _write_instance(
        self, batch: _Batch, instance_id: str, old: Instance | None, new: Instance | None, changed: set[str]
    ) -> None:
        if new is None:
            batch.removed[tables.Instance].append((instance_id,))
        elif changed - _VM_FIELDS:
            batch.written[tables.Instance].append(rows.instance_row(self.name, new))
        if changed & _VM_FIELDS:
            self._write_vms(batch, instance_id, old, new)
        if changed - _VM_FIELDS - _JOB_FIELDS:
            self._write_disks(batch, instance_id, old, new)

    def _write_vms(self, batch: _Batch, instance_id: str, old: Instance | None, new: Instance | None) -> None:
        old_vms = {vm.agent_id: (role, vm) for role, vm in rows.vms_of(old)}
        for role, vm in rows.vms_of(new):
            if old_vms.pop(vm.agent_id, None) != (role, vm):
                batch.written[tables.Vm].append(rows.vm_row(self.name, instance_id, role, vm))
        batch.removed[tables.Vm] += ((agent_id,) for agent_id in old_vms)

    def _write_disks(self, batch: _Batch, instance_id: str, old: Instance | None, new: Instance | None) -> None:
        old_disks = {disk.id: (role, disk) for role, disk in rows.disks_of(old)}
        for role, disk in rows.disks_of(new):
            if old_disks.pop(disk.id, None) != (role, disk):
                batch.written[tables.Disk].append(rows.disk_row(self.name, instance_id, role, disk))
        batch.removed[tables.Disk] += ((disk_id,) for disk_id in old_disks)

    def _write_documents(self, batch: _Batch, changed: Iterable["_Holder"]) -> None:
        for key, kind, value in _documents_of(changed):
            if key not in self._documents:
                if kind == FILES:
                    value, texts = self._long_texts.split(self._files[key])
                    for text_key in (new for new in texts if new not in self._documents):
                        self._add_document(batch, text_key, TEXT, texts[text_key])
                self._add_document(batch, key, kind, value)
        if self._sweeps:
            holders = map(self._conceal, [*self.instances.values(), *self.unassigned_vms.values()])
            used = {key for key, _, _ in _documents_of(holders)}
            unused = {key for key in self._documents - used if not is_text_key(key)}
            batch.removed[tables.Document] += ((self.name, key) for key in unused)
            self._documents -= unused

    def _add_document(self, batch: _Batch, key: str, kind: str, value: object) -> None:
        self._documents.add(key)
        batch.written[tables.Document].append((self.name, key, kind, self._cipher.seal(value)))

    def _sweep_texts(self, database: Database) -> None:
        """Drops the long texts that no set of files has any more. While a set is damaged, all stay."""
        if texts := set(filter(is_text_key, self._documents)):
            with suppress(UndecryptableError):
                unused = texts - texts_named(database, self._cipher, self.name)
                database.remove(tables.Document, [(self.name, key) for key in unused])
                self._documents -= unused


_Holder = DeploymentRecord | Instance | UnassignedVm | None


def _changed_fields(old: Instance | None, new: Instance | None) -> set[str]:
    if old is None or new is None:
        return set(Instance.__dataclass_fields__)
    before = vars(old)
    return {name for name, value in vars(new).items() if value is not before[name]}


def _as_it_is(holder: _Holder) -> _Holder:
    return holder


def _ips_of(holders: Iterable[_Holder]) -> list[str]:
    ips: list[str] = []
    for holder in holders:
        if isinstance(holder, Instance):
            ips += [ip for _, ip in holder.held()]
        elif isinstance(holder, UnassignedVm):
            ips += holder.vm.ips.values()
        elif holder:
            ips += holder.compilation_ips
    return ips


def _documents_of(holders: Iterable[_Holder]) -> Iterator[tuple[str, str, object]]:
    for holder in holders:
        if isinstance(holder, UnassignedVm):
            yield holder.vm.spec.key, VM_SPEC, holder.vm.spec
        elif isinstance(holder, Instance):
            for vm in (holder.vm, holder.next_vm):
                if vm:
                    yield vm.spec.key, VM_SPEC, vm.spec
            if spec := holder.applied:
                yield spec.vm.key, VM_SPEC, spec.vm
                yield spec.software.stored_key, SOFTWARE, spec.software
                for job, digest in zip(spec.software.jobs, spec.rendered, strict=True):
                    if not job.has_pins:
                        yield digest, FILES, None


class UnitOfWork:
    """Gathers one run's changes to its deployments, and commits them together.

    After a failed `flush` it no longer matches the database.
    """

    def __init__(
        self,
        database: Database,
        cipher: Cipher,
        stored: Mapping[str, DeploymentState | None],
        files: Files,
        fence: Callable[[], None],
        conceal: Conceal | None = None,
    ) -> None:
        """Start from the `stored` state of the deployments that the run may write.

        `files` has rendered files by digest. `fence` runs in each transaction, and raises if the lease is lost.
        """
        self._database = database
        self._fence = fence
        self._in_transaction: list[Callable[[], object]] = []
        documents: dict[str, set[str]] = defaultdict(set)
        table = tables.Document
        for name, key in database.rows(
            table.select(table.deployment, table.key).where(table.deployment.in_(list(stored)))
        ):
            documents[name].add(key)
        self.deployments = {
            name: WorkingCopy(name, state, documents[name], cipher, files, conceal or _as_it_is)
            for name, state in stored.items()
        }

    def in_transaction(self, write: Callable[[], object]) -> None:
        """Make another write part of the next commit."""
        self._in_transaction.append(write)

    def flush(self) -> None:
        dirty = [working_copy for working_copy in self.deployments.values() if working_copy.is_dirty]
        if not dirty and not self._in_transaction:
            return
        writes, self._in_transaction = self._in_transaction, []
        with self._database.writing():
            self._fence()
            for write in writes:
                write()
            for working_copy in dirty:
                working_copy.write(self._database)

    def claim_orphan(self, disk_id: str) -> None:
        """In the next commit, make sure that no other run has taken or deleted a disk that an instance gets back."""

        def claim() -> None:
            table = tables.Disk
            if not self._database.change(table.delete().where(table.id == disk_id, table.role == rows.ORPHANED)):
                raise ConflictError.about("an orphaned disk")

        self.in_transaction(claim)
