"""The cloud's own records, in SQLite. Whoever uses a `Store` holds the lock of its `Journal`."""

import sqlite3
import time
from enum import IntEnum
from pathlib import Path
from typing import Any, NamedTuple

from director.clouds.sim.vm_updates import VmUpdates

_SETUP = """
PRAGMA page_size = 1024;
PRAGMA journal_mode = WAL;
PRAGMA synchronous = OFF;
PRAGMA cache_size = 200; -- A commit that has split a page walks the whole cache.
CREATE TABLE IF NOT EXISTS vms (
    cid TEXT UNIQUE, agent_id TEXT, deployment TEXT, instance TEXT,
    ready_at REAL, silent INTEGER DEFAULT 0, failing INTEGER DEFAULT 0, ips TEXT, spec TEXT DEFAULT '{}'
);
CREATE INDEX IF NOT EXISTS vms_by_agent ON vms (agent_id);
CREATE TABLE IF NOT EXISTS addresses (ip TEXT PRIMARY KEY, vm TEXT) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS disks (
    cid TEXT UNIQUE, size INTEGER, contents TEXT, vm TEXT, use INTEGER DEFAULT 0, request_id TEXT
);
CREATE INDEX IF NOT EXISTS disks_by_vm ON disks (vm);
CREATE INDEX IF NOT EXISTS disks_by_request ON disks (request_id);
CREATE TABLE IF NOT EXISTS labels (disk TEXT UNIQUE, instance_id TEXT, at REAL);
CREATE TABLE IF NOT EXISTS disk_names (disk TEXT PRIMARY KEY, name TEXT) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS snapshots (cid TEXT UNIQUE, disk TEXT, contents TEXT, request_id TEXT);
CREATE TABLE IF NOT EXISTS stemcells (cid TEXT PRIMARY KEY) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS faults (key TEXT PRIMARY KEY, fired INTEGER) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS last_change (id INTEGER PRIMARY KEY, ticket INTEGER, line BLOB);
"""
_VMS = "SELECT cid, agent_id, deployment, instance, ready_at, silent, failing, spec FROM vms"
_UPDATE_VM = "UPDATE vms SET instance = ?, ready_at = ?, silent = ?, failing = ?, spec = ? WHERE cid = ?"
_DISKS = "SELECT cid, size, contents, vm, use FROM disks"
_VMS_READ_FOR_THE_COST_OF_ONE = 10


class Vm(NamedTuple):
    """The record of a simulated VM."""

    cid: str
    agent_id: str
    deployment: str | None
    instance: str | None
    ready_at: float | None
    """The time from which the VM's jobs count as running, or None while they are stopped."""
    silent: bool = False
    failing: bool = False
    spec: str = "{}"
    """What is kept of the last apply spec, as JSON."""

    def job_state(self, now: float) -> str:
        if self.ready_at is None:
            return "stopped"
        if now < self.ready_at:
            return "starting"
        return "failing" if self.failing else "running"


class DiskUse(IntEnum):
    """What the agent of its VM has done with a disk."""

    NONE = 0
    ADDED = 1
    MOUNTED = 2


class Disk(NamedTuple):
    cid: str
    size: int
    contents: str
    """A token that stands for the data. Each new disk has its own, and only migrations and snapshots copy it."""
    vm: str | None
    use: DiskUse


class DiskSnapshot(NamedTuple):
    """The record of a simulated snapshot."""

    cid: str
    disk: str
    contents: str


class Store:
    """The SQLite tables of the sim cloud's VMs, disks, stemcells and fault counts.

    The first write opens a transaction, so a call that changes nothing pays for none. Most other calls only update a
    VM. That goes to `VmUpdates` and to the VMs in memory, and reaches the table with many others in `catch_up`.
    """

    def __init__(self, path: Path) -> None:
        path.touch(0o600)  # It holds what each VM was told, secrets included.
        self._db = sqlite3.connect(path)
        self._db.executescript(_SETUP)
        self._updates = VmUpdates(path.with_name("vm-updates"))
        self._updated: Vm | None = None
        """The VM that the call in progress has updated."""
        self._vms: dict[str, Vm] = {}
        """The VMs that have been used since `catch_up`, by cloud id. They may be newer than the table's."""
        self._cids: dict[str, str] = {}
        """The cloud ids of some of those, by agent id."""
        self._stemcells: set[str] = set()
        """The stemcells that have been found since `catch_up`."""
        self._misses = self._most_misses = 0

    @property
    def changed(self) -> bool:
        return self._updated is not None or self._db.in_transaction

    @property
    def updates(self) -> int:
        """How many updates of VMs this `Store` has made since `catch_up`."""
        return self._updates.appended

    def commit(self, ticket: int, line: bytes) -> None:
        """Commit the changes together with the line that tells of them."""
        if self._updated:
            assert not self._db.in_transaction, "a call that updates a VM changes nothing else"
            self._updates.append((ticket, line, self._updated))
            self._updated = None
        else:
            self._db.execute("REPLACE INTO last_change VALUES (1, ?, ?)", (ticket, line))
            self._db.commit()

    def committed_line(self, ticket: int) -> bytes:
        return self._value("SELECT line FROM last_change WHERE ticket = ?", ticket) or b""

    def rollback(self) -> None:
        """Undoes the changes in the tables. Those in memory last until `catch_up`."""
        self._db.rollback()
        self._updated = None

    def catch_up(self, last_ticket: int = 0) -> None:
        """Moves the updates into the table, with the line of `last_ticket` if it is theirs, and forgets all VMs.

        Doing it twice does no harm. Call it when another `Store` may have written.
        """
        self._vms, self._cids, self._stemcells = {}, {}, set()
        if entries := self._updates.read():
            latest = {cid: (*columns, cid) for _, _, (cid, _, _, *columns) in entries}
            self._db.executemany(_UPDATE_VM, latest.values())
            if (last := entries[-1])[0] == last_ticket:
                self._db.execute("REPLACE INTO last_change VALUES (1, ?, ?)", last[:2])
            self._db.commit()
        self._updates.clear()
        [(rows,)] = self._db.execute("SELECT coalesce(max(rowid), 0) FROM vms")
        self._misses, self._most_misses = 0, 2 + rows // _VMS_READ_FOR_THE_COST_OF_ONE

    def close(self) -> None:
        self._updates.close()
        self._db.close()

    def vms(self) -> list[Vm]:
        return [self._vms.get(row[0]) or Vm._make(row) for row in self._db.execute(f"{_VMS} ORDER BY rowid")]

    def vm(self, cid: str) -> Vm | None:
        return self._vms.get(cid) or self._find_vm(f"{_VMS} WHERE cid = ?", cid)

    def vm_of_agent(self, agent_id: str) -> Vm | None:
        """Finds an agent's VM. If a repeated `create_vm` gave it two, as on a real cloud, this is the newer."""
        if agent_id not in self._cids:
            self._read_all_if_due()
        if cid := self._cids.get(agent_id):
            return self._vms[cid]
        if vm := self._find_vm(f"{_VMS} WHERE agent_id = ? ORDER BY rowid DESC LIMIT 1", agent_id):
            self._cids[agent_id] = vm.cid
        return vm

    def add_vm(self, cid: str, agent_id: str, deployment: str | None, instance: str | None, ips: list[str]) -> None:
        self._db.execute(
            "INSERT INTO vms (cid, agent_id, deployment, instance, ips) VALUES (?, ?, ?, ?, ?)",
            (cid, agent_id, deployment, instance, " ".join(ips)),
        )
        self._vms[cid], self._cids[agent_id] = Vm(cid, agent_id, deployment, instance, None), cid
        self._db.executemany("INSERT INTO addresses VALUES (?, ?)", [(ip, cid) for ip in ips])

    def update_vm(self, vm: Vm, **columns: Any) -> None:
        self._vms[vm.cid] = self._updated = vm._replace(**columns)

    def remove_vm(self, vm: Vm) -> None:
        self._vms.pop(vm.cid, None)
        self._cids.pop(vm.agent_id, None)
        self._db.executemany("DELETE FROM addresses WHERE ip = ?", [(ip,) for ip in self.ips(vm.cid)])
        self._db.execute("UPDATE disks SET vm = NULL, use = 0 WHERE vm = ?", (vm.cid,))
        self._db.execute("DELETE FROM vms WHERE cid = ?", (vm.cid,))

    def ips(self, vm: str) -> list[str]:
        return (self._value("SELECT ips FROM vms WHERE cid = ?", vm) or "").split()

    def holder(self, ip: str) -> str | None:
        return self._value("SELECT vm FROM addresses WHERE ip = ?", ip) or None

    def disks(self) -> list[Disk]:
        return self._disks("")

    def disk(self, cid: str) -> Disk | None:
        return next(iter(self._disks("WHERE cid = ?", cid)), None)

    def disks_of(self, vm: str) -> list[Disk]:
        return self._disks("WHERE vm = ?", vm)

    def disk_of_request(self, request_id: str) -> Disk | None:
        return next(reversed(self._disks("WHERE request_id = ?", request_id)), None)

    def add_disk(self, cid: str, size: int, contents: str, request_id: str | None) -> None:
        self._db.execute(
            "INSERT INTO disks (cid, size, contents, request_id) VALUES (?, ?, ?, ?)", (cid, size, contents, request_id)
        )

    def update_disk(self, cid: str, **columns: object) -> None:
        self._db.execute(f"UPDATE disks SET {' = ?, '.join(columns)} = ? WHERE cid = ?", (*columns.values(), cid))

    def detach_disk(self, cid: str) -> None:
        self.update_disk(cid, vm=None, use=DiskUse.NONE)

    def remove_disk(self, cid: str) -> None:
        self._db.execute("DELETE FROM disks WHERE cid = ?", (cid,))
        self._db.execute("DELETE FROM labels WHERE disk = ?", (cid,))
        self._db.execute("DELETE FROM disk_names WHERE disk = ?", (cid,))

    def label_disk(self, cid: str, instance_id: str | None, name: str) -> None:
        self._db.execute("REPLACE INTO labels VALUES (?, ?, ?)", (cid, instance_id, time.time()))
        self._db.execute("REPLACE INTO disk_names VALUES (?, ?)", (cid, name))

    def label_of(self, cid: str) -> dict[str, Any] | None:
        row = self._db.execute("SELECT instance_id, at FROM labels WHERE disk = ?", (cid,)).fetchone()
        return {"instance_id": row[0], "at": row[1]} if row else None

    def last_disks_of(self, instance_id: str) -> dict[str, str]:
        query = (
            "SELECT coalesce(name, ''), disk FROM labels LEFT JOIN disk_names USING (disk) "
            "WHERE instance_id = ? ORDER BY labels.rowid"
        )
        return dict(self._db.execute(query, (instance_id,)))

    def snapshots(self) -> list[DiskSnapshot]:
        rows = self._db.execute("SELECT cid, disk, contents FROM snapshots ORDER BY rowid")
        return list(map(DiskSnapshot._make, rows))

    def snapshot_contents(self, cid: str) -> str | None:
        return self._value("SELECT contents FROM snapshots WHERE cid = ?", cid) or None

    def snapshot_of_request(self, request_id: str) -> str | None:
        return self._value("SELECT cid FROM snapshots WHERE request_id = ?", request_id) or None

    def add_snapshot(self, cid: str, disk: Disk, request_id: str | None) -> None:
        self._db.execute("INSERT INTO snapshots VALUES (?, ?, ?, ?)", (cid, disk.cid, disk.contents, request_id))

    def remove_snapshot(self, cid: str) -> None:
        self._db.execute("DELETE FROM snapshots WHERE cid = ?", (cid,))

    def has_stemcell(self, cid: str) -> bool:
        if cid not in self._stemcells and self._value("SELECT 1 FROM stemcells WHERE cid = ?", cid):
            self._stemcells.add(cid)
        return cid in self._stemcells

    def add_stemcell(self, cid: str) -> None:
        self._db.execute("INSERT INTO stemcells VALUES (?)", (cid,))

    def remove_stemcell(self, cid: str) -> None:
        self._stemcells.discard(cid)
        self._db.execute("DELETE FROM stemcells WHERE cid = ?", (cid,))

    def spend_fault(self, key: str, times: int) -> bool:
        """Count one firing of a fault, unless it has fired `times` times already."""
        fired = self._value("SELECT fired FROM faults WHERE key = ?", key) or 0
        if fired >= times:
            return False
        self._db.execute("REPLACE INTO faults VALUES (?, ?)", (key, fired + 1))
        return True

    def _read_all_if_due(self) -> None:
        """Reads all VMs at once, when reading them one by one has come to cost as much. A scan asks every agent."""
        self._misses += 1
        if self._misses == self._most_misses:
            self._vms = {vm.cid: vm for vm in self.vms()}
            self._cids = {vm.agent_id: vm.cid for vm in self._vms.values()}

    def _find_vm(self, query: str, key: str) -> Vm | None:
        row = self._db.execute(query, (key,)).fetchone()
        return self._vms.setdefault(row[0], Vm._make(row)) if row else None

    def _value(self, query: str, key: object) -> Any:
        row = self._db.execute(query, (key,)).fetchone()
        return row[0] if row else None

    def _disks(self, where: str, *keys: str) -> list[Disk]:
        rows = self._db.execute(f"{_DISKS} {where} ORDER BY rowid", keys)
        return [Disk(cid, size, contents, vm, DiskUse(use)) for cid, size, contents, vm, use in rows]
