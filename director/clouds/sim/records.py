"""Lets tests and rehearsals inspect the sim cloud and damage it."""

import json
import time
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import Any, TypeVar

from director.clouds.sim.journal import CALLS_FILE, RECORDS_FILE, Journal
from director.clouds.sim.store import Disk, DiskSnapshot, DiskUse, Store, Vm
from planners.frozen import frozen

T = TypeVar("T")


@frozen
class VmView:
    cid: str
    agent_id: str
    deployment: str | None
    instance: str | None
    ips: tuple[str, ...]
    job_state: str
    disks: tuple[str, ...]
    mounted: tuple[str, ...]


class SimRecords:
    """Lists the sim cloud's VMs, disks and calls, and damages them on request.

    It needs no event loop and no closing, and may be used during a run. Lists are oldest first.

    Damage leaves no line in `calls.jsonl`. Naming a VM or disk that does not exist raises `KeyError`.
    """

    def __init__(self, root: Path) -> None:
        self._root = root

    def vms(self) -> list[VmView]:
        return self._list(lambda store: [_view(store, vm) for vm in store.vms()])

    def disks(self) -> list[Disk]:
        return self._list(Store.disks)

    def snapshots(self) -> list[DiskSnapshot]:
        return self._list(Store.snapshots)

    def calls(self) -> list[dict[str, Any]]:
        path = self._root / CALLS_FILE
        return [json.loads(line) for line in self._list(lambda _: path.read_bytes().splitlines())]

    def lose_vm(self, cid: str) -> None:
        self._damage(cid, Store.vm, Store.remove_vm)

    def silence_agent(self, vm: str) -> None:
        """Makes a VM's agent answer nothing until `reboot_vm`."""
        self._set(vm, silent=True)

    def fail_jobs(self, vm: str) -> None:
        """Makes a VM report `failing` instead of `running`, also after a restart, until `heal_jobs`."""
        self._set(vm, failing=True)

    def heal_jobs(self, vm: str) -> None:
        self._set(vm, failing=False)

    def lose_disk(self, cid: str) -> None:
        self._damage(cid, Store.disk, lambda store, _: store.remove_disk(cid))

    def write_disk(self, cid: str, contents: str) -> None:
        """Gives a disk other data, as a job would."""
        self._damage(cid, Store.disk, lambda store, _: store.update_disk(cid, contents=contents))

    def detach_disk(self, cid: str) -> None:
        self._damage(cid, Store.disk, lambda store, _: store.detach_disk(cid))

    def _set(self, vm: str, **columns: bool) -> None:
        self._damage(vm, Store.vm, lambda store, found: store.update_vm(found, **columns))

    def _damage(self, cid: str, find: Callable[[Store, str], T | None], change: Callable[[Store, T], None]) -> None:
        def work(store: Store) -> None:
            found = find(store, cid)
            if found is None:
                raise KeyError(cid)
            change(store, found)

        self._run(work)

    def _list(self, read: Callable[[Store], list[T]]) -> list[T]:
        return self._run(read) if (self._root / RECORDS_FILE).exists() else []

    def _run(self, work: Callable[[Store], T]) -> T:
        with closing(Journal(self._root)) as journal:
            return journal.run(work)


def _view(store: Store, vm: Vm) -> VmView:
    disks = store.disks_of(vm.cid)
    return VmView(
        cid=vm.cid,
        agent_id=vm.agent_id,
        deployment=vm.deployment,
        instance=vm.instance,
        ips=tuple(store.ips(vm.cid)),
        job_state=vm.job_state(time.time()),
        disks=tuple(disk.cid for disk in disks),
        mounted=tuple(disk.cid for disk in disks if disk.use is DiskUse.MOUNTED),
    )
