"""Keeps the records and `calls.jsonl` in step, between processes that may be killed at any instant.

A call runs under an exclusive lock on the file `lock`, and ends in four steps:

1. note a ticket and the length of `calls.jsonl` in the lock file;
2. commit the changes, if any, together with the ticket and the line;
3. append the line;
4. mark the note as done.

Whoever takes the lock and finds an open note finishes the dead process's steps 3 and 4. A call that changes nothing
skips step 4, since finishing it again does no harm. Whoever finds their own last note knows that nobody else has
written since.
"""

import fcntl
import os
import sqlite3
import struct
import time
from collections.abc import Callable, Mapping
from contextlib import ExitStack, closing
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


class Journal:
    """Runs each call as one transaction over the records and `calls.jsonl`. It opens the files on first use."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self._opened: ExitStack | None = None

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
            self._opened.close()
            self._opened = None

    def _open(self) -> None:
        self._own_note = b""
        self._root.mkdir(parents=True, exist_ok=True)
        with ExitStack() as opened:
            self._lock = os.open(self._root / "lock", os.O_RDWR | os.O_CREAT, 0o600)
            opened.callback(os.close, self._lock)
            fcntl.flock(self._lock, fcntl.LOCK_EX)
            self._store = opened.enter_context(closing(Store(self._root / RECORDS_FILE)))
            self._log = opened.enter_context(closing(_Log(self._root / CALLS_FILE)))
            fcntl.flock(self._lock, fcntl.LOCK_UN)
            self._opened = opened.pop_all()

    def _transact(self, work: Callable[[Store], T], line: Mapping[str, Any] | None) -> T:
        try:
            fcntl.flock(self._lock, fcntl.LOCK_EX)
            note = os.pread(self._lock, _NOTE.size, 0)
            if note != self._own_note:
                self._catch_up(*_NOTE.unpack(note))
            result = work(self._store)
            self._record(json_line(line) if line else b"")
            return result
        except BaseException:
            self._store.rollback()
            raise
        finally:
            fcntl.flock(self._lock, fcntl.LOCK_UN)

    def _record(self, line: bytes) -> None:
        ticket = time.time_ns()
        note = self._note(ticket, self._log.length())
        if changed := self._store.changed:
            self._store.commit(ticket, line)
        self._log.append(line)
        self._own_note = self._note(ticket, _DONE) if changed else note

    def _catch_up(self, ticket: int, offset: int) -> None:
        self._store.drop_cache()
        if offset == _DONE:
            return
        if not self._log.keep_whole_line(offset):
            self._log.append(self._store.committed_line(ticket))
        self._note(ticket, _DONE)

    def _note(self, ticket: int, offset: int) -> bytes:
        note = _NOTE.pack(ticket, offset)
        os.pwrite(self._lock, note, 0)
        return note


class _Log:
    """The file `calls.jsonl`, which is reopened if a user moves or deletes it. A user may also truncate it."""

    def __init__(self, path: Path) -> None:
        self._path = str(path)
        self._fd, self._inode = self._open()

    def length(self) -> int:
        """The length of the file that now has this name, to which `append` then writes."""
        try:
            status = os.stat(self._path)  # noqa: PTH116 - on every call's path, where pathlib costs too much
            if status.st_ino == self._inode:
                return status.st_size
        except FileNotFoundError:
            pass
        stale = self._fd
        self._fd, self._inode = self._open()
        os.close(stale)
        return os.fstat(self._fd).st_size

    def append(self, line: bytes) -> None:
        while line:
            line = line[os.write(self._fd, line) :]

    def keep_whole_line(self, offset: int) -> bool:
        """Whether a whole line follows `offset`. A part of one is cut off."""
        length = self.length()
        if length <= offset:
            return False
        if os.pread(self._fd, 1, length - 1) == b"\n":
            return True
        os.ftruncate(self._fd, offset)
        return False

    def close(self) -> None:
        os.close(self._fd)

    def _open(self) -> tuple[int, int]:
        fd = os.open(self._path, os.O_RDWR | os.O_CREAT | os.O_APPEND, 0o644)
        return fd, os.fstat(fd).st_ino
