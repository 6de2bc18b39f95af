"""Writes files that may hold secrets, so that only their owner can read them. Agents import this too."""

import os
import shutil
import stat
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO


@contextmanager
def atomic_write(path: Path) -> Iterator[IO[bytes]]:
    """Yields a private file that replaces `path` when the block ends. It is then whole and on disk, or not there."""
    descriptor, partial = tempfile.mkstemp(dir=path.parent, prefix=".partial-")
    try:
        with os.fdopen(descriptor, "wb") as file:
            yield file
            file.flush()
            os.fsync(descriptor)
        replace_durably(Path(partial), path)
    finally:
        Path(partial).unlink(missing_ok=True)


def replace_durably(source: Path, target: Path) -> None:
    """Renames a file and syncs its folder, without which a power cut could undo the rename."""
    source.replace(target)
    try:
        folder = os.open(target.parent, os.O_RDONLY)
    except PermissionError:  # A folder that can be written to but not listed cannot be synced.
        return
    try:
        os.fsync(folder)
    finally:
        os.close(folder)


def exists(path: Path) -> bool:
    """Whether a path exists. It raises if that cannot be told, where `Path.exists` says no from Python 3.14 on."""
    try:
        path.stat()
    except (FileNotFoundError, NotADirectoryError, ValueError):
        return False
    return True


def write_private(path: Path, text: str) -> None:
    """Replaces a file with text, atomically."""
    with atomic_write(path) as file:
        file.write(text.encode())


def private(path: str | Path, flags: int) -> int:
    """An `opener` for a file that may hold a secret. Only its owner can read it, also if it existed before."""
    descriptor = os.open(path, flags, 0o600)
    status = os.fstat(descriptor)
    if stat.S_ISREG(status.st_mode) and status.st_mode & 0o077 and status.st_uid == os.geteuid():
        os.fchmod(descriptor, 0o600)
    return descriptor


def copy_private(source: Path, target: Path) -> Path:
    """Copy a file that may hold a secret."""
    with source.open("rb") as original, open(target, "wb", opener=private) as copy:
        shutil.copyfileobj(original, copy)
    return target
