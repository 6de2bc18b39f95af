"""Keeps the records and `calls.jsonl` in step, between processes that may be killed at any instant.

A call runs under an exclusive lock on the file `lock`. One that changes nothing then appends its line, and any other
ends in four steps:

1. note a ticket and the length of `calls.jsonl` in the lock file;
2. commit the changes together with the ticket and the line;
3. append the line;
4. mark the note as done.

Whoever takes the lock and finds an open note finishes the dead process's steps 3 and 4. Whoever finds their own last
note knows that nobody else has changed anything since.
"""

import fcntl
import mmap
import os
import sqlite3
import struct
import time
from collections.abc import Callable, Mapping
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from typing import Any, TypeVar

from director.clouds.sim.store import Store
from director.system.json_lines import json_line
from planners.codes import Code
from planners.errors import DirectorError, Location

T = TypeVar("T")

CALLS_FILE = "calls.jsonl"
RECORDS_FILE = "records.db"

_NOTE = struct.Struct("qq")
_DONE = -1
_MOST_UPDATES = 5000


class Journal:
    """Runs each call as one transaction over the records and `calls.jsonl`. It opens the files on first use."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self._opened: ExitStack | None = None
        self._own_note: bytes | None = None

    def run(self, work: Callable[[Store], T], line: Mapping[str, Any] | None = None) -> T:
        """Runs `work` atomically under the lock, and logs `line` as `work` leaves it."""
        try:
            if self._opened is None:
                self._open()
            return self._transact(work, line)
        except (OSError, sqlite3.DatabaseError) as error:
            cause = f"the sim cloud cannot keep its records: {error}"
            fix = "check the folder's permissions and free space, and that its files are intact"
            raise DirectorError(Code.StateUnusable, cause, fix, Location(str(self._root))) from error

    def close(self) -> None:
        if self._opened:
            if self._store.updates:
                self._own_note = None
                with suppress(DirectorError):  # The next process catches up otherwise.
                    self.run(lambda store: None)
            self._opened.close()
            self._opened = None

    def _open(self) -> None:
        self._own_note = None
        self._root.mkdir(parents=True, exist_ok=True)
        with ExitStack() as opened:
            self._lock = os.open(self._root / "lock", os.O_RDWR | os.O_CREAT, 0o600)
            opened.callback(os.close, self._lock)
            fcntl.flock(self._lock, fcntl.LOCK_EX)
            if os.fstat(self._lock).st_size < _NOTE.size:
                self._note(0, _DONE)
            self._last_note = opened.enter_context(mmap.mmap(self._lock, _NOTE.size, access=mmap.ACCESS_READ))
            self._store: Store = opened.enter_context(closing(Store(self._root / RECORDS_FILE)))
            self._log = opened.enter_context(closing(_Log(self._root / CALLS_FILE)))
            fcntl.flock(self._lock, fcntl.LOCK_UN)
            self._opened = opened.pop_all()

    def _transact(self, work: Callable[[Store], T], line: Mapping[str, Any] | None) -> T:
        store = self._store
        try:
            fcntl.flock(self._lock, fcntl.LOCK_EX)
            note = self._last_note[:]
            if note != self._own_note:
                self._catch_up(*_NOTE.unpack(note))
            result = work(store)
            if store.changed:
                self._commit(json_line(line) if line else b"")
            else:
                self._log.length()
                self._log.append(json_line(line) if line else b"")
            return result
        except BaseException:
            if store.changed:
                store.rollback()
                self._own_note = None
            raise
        finally:
            fcntl.flock(self._lock, fcntl.LOCK_UN)

    def _commit(self, line: bytes) -> None:
        ticket = time.time_ns()
        self._note(ticket, self._log.length())
        self._store.commit(ticket, line)
        self._log.append(line)
        note = self._note(ticket, _DONE)
        self._own_note = None if self._store.updates > _MOST_UPDATES else note

    def _catch_up(self, ticket: int, offset: int) -> None:
        self._store.catch_up(ticket)
        if offset != _DONE and self._log.length() <= offset:
            self._log.append(self._store.committed_line(ticket))
        self._own_note = self._note(ticket, _DONE)

    def _note(self, ticket: int, offset: int) -> bytes:
        note = _NOTE.pack(ticket, offset)
        os.pwrite(self._lock, note, 0)
        return note


class _Log:
    """The file `calls.jsonl`, which is reopened if a user moves or deletes it. A user may also truncate it."""

    def __init__(self, path: Path) -> None:
        self._path = str(path)
        self._fd, self._inode = self._open()
        self._end = 0
        """The length at which this process left the file."""

    def length(self) -> int:
        """The length of the file that now has this name, to which `append` then writes. A part of a line is cut off."""
        try:
            status = os.stat(self._path)  # noqa: PTH116 - on every call's path, where pathlib costs too much
        except FileNotFoundError:
            status = None
        if status is None or status.st_ino != self._inode:
            stale = self._fd
            self._fd, self._inode = self._open()
            os.close(stale)
            status = os.fstat(self._fd)
        if (end := status.st_size) != self._end:
            while end and os.pread(self._fd, 1, end - 1) != b"\n":
                end -= 1
            if end < status.st_size:
                os.ftruncate(self._fd, end)
            self._end = end
        return end

    def append(self, line: bytes) -> None:
        self._end += len(line)
        while line:
            line = line[os.write(self._fd, line) :]

    def close(self) -> None:
        os.close(self._fd)

    def _open(self) -> tuple[int, int]:
        fd = os.open(self._path, os.O_RDWR | os.O_CREAT | os.O_APPEND, 0o644)
        return fd, os.fstat(fd).st_ino
