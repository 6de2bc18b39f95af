"""How many of a task's steps are done, in a small file that other processes can read at any moment."""

import os
from contextlib import suppress
from pathlib import Path

from models.files import private

FILE = "progress"


def write_count(path: Path, done: int, total: int) -> None:
    """Overwrites the file in one write of a fixed length, so that a reader never finds it empty or half written."""
    with suppress(OSError):  # The run meets the same fault at its next event, and reports it.
        descriptor = private(str(path), os.O_WRONLY | os.O_CREAT)
        try:
            os.write(descriptor, b"%10d %10d\n" % (done, total))
        finally:
            os.close(descriptor)


def read_count(path: Path) -> tuple[int, int]:
    """Returns the steps that are done, and all steps. Both are 0 until the task has begun to carry out a plan."""
    with suppress(OSError, ValueError):
        done, total = map(int, path.read_bytes().split())
        return done, total
    return 0, 0
