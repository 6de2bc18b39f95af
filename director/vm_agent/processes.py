"""Finding and ending processes through /proc, never by a remembered pid alone.

A *mark* is an environment variable that a process passes on to all it starts. It finds a daemon that has left its
session and its parent, and it cannot outlive a reboot as a stored pid does.
"""

import os
import signal
import time
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self

VM_MARK = "VCAP_VM_MARK"
RUN_MARK = "VCAP_RUN_MARK"
_KILL_SECONDS = 20
_PROC = Path("/proc")


@dataclass(frozen=True, slots=True)
class Status:
    parent: int
    started: int
    """When the process started, in clock ticks since the host booted."""
    cpu_ticks: int
    resident_pages: int


def status_of(pid: int) -> Status | None:
    """Reads a process's status from /proc. Returns None if it has ended, even if it is still a zombie."""
    fields = _read(pid, "stat").rpartition(b")")[2].split()
    if not fields or (fields[0] in (b"Z", b"X") and int(fields[17]) <= 1):
        return None
    return Status(int(fields[1]), int(fields[19]), int(fields[11]) + int(fields[12]), int(fields[21]))


@dataclass(frozen=True, slots=True)
class Process:
    """A process, identified by its pid and its start time, since a pid alone may be given out again."""

    pid: int
    started: int

    @classmethod
    def at(cls, pid: int) -> Self | None:
        status = status_of(pid)
        return cls(pid, status.started) if status else None

    def is_alive(self) -> bool:
        return Process.at(self.pid) == self

    def signal(self, number: int) -> None:
        if self.is_alive():
            with suppress(ProcessLookupError, PermissionError):
                os.kill(self.pid, number)

    def command_line(self) -> str:
        return _read(self.pid, "cmdline").replace(b"\0", b" ").decode(errors="replace").strip()

    def is_under(self, mark: str, value: str) -> bool:
        """Whether it or one of its ancestors has the mark."""
        pid = self.pid
        while status := status_of(pid):
            if _has_mark(pid, mark, value):
                return True
            pid = status.parent
        return False


def find(mark: str, value: str, also: Iterable[Process] = ()) -> list[Process]:
    """The marked processes, those in `also`, and all their descendants, oldest first. Never the caller."""
    statuses = {int(path.name): status for path in _PROC.glob("[0-9]*") if (status := status_of(int(path.name)))}
    children = defaultdict(list)
    for pid, status in statuses.items():
        children[status.parent].append(pid)
    pending = [pid for pid in statuses if _has_mark(pid, mark, value)]
    pending += [process.pid for process in also if process.pid in statuses and process.is_alive()]
    found = set()
    while pending:
        found.add(pid := pending.pop())
        pending += children.pop(pid, [])
    processes = (Process(pid, statuses[pid].started) for pid in found - {os.getpid()})
    return sorted(processes, key=lambda process: (process.started, process.pid))


def kill_all(mark: str, value: str, also: Iterable[Process] = ()) -> None:
    """End everything that `find` finds, and wait until it is gone. Raises `TimeoutError` if some of it stays.

    All are frozen first, so that none can start a child that would be out of reach once its ancestors are dead.
    """
    deadline = time.monotonic() + _KILL_SECONDS
    found = find(mark, value, also)
    while found:
        frozen: set[Process] = set()
        while (running := set(found) - frozen) and time.monotonic() < deadline:
            for process in running:
                process.signal(signal.SIGSTOP)
            frozen |= running
            found = find(mark, value, frozen)
        for process in reversed(found):
            process.signal(signal.SIGKILL)
        if time.monotonic() > deadline:
            raise TimeoutError(f"cannot end the processes {', '.join(str(process.pid) for process in found)}")
        time.sleep(0.01)
        found = find(mark, value, found)


def _has_mark(pid: int, mark: str, value: str) -> bool:
    return os.fsencode(f"{mark}={value}") in _read(pid, "environ").split(b"\0")


def _read(pid: int, name: str) -> bytes:
    try:
        return (_PROC / str(pid) / name).read_bytes()
    except OSError:
        return b""
