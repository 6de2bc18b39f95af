"""Scratch folders for secrets, which do not stay behind when their process is ended."""

import fcntl
import os
import signal
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from tempfile import gettempdir, mkdtemp

from director.system.files import remove

_MARK = ".director-scratch"
"""The file that tells a scratch folder from a user's folder of a like name. It is made once the folder is locked."""
_in_use: set[Path] = set()
"""This process's scratch folders, all of which a signal must remove."""


@contextmanager
def scratch_folder(parent: Path | None = None, prefix: str = "director-") -> Iterator[Path]:
    """Yields a private folder, by default in TMPDIR, that goes when the block ends or at SIGTERM or SIGHUP.

    It first removes the folders that killed processes have left in the same place.
    """
    parent = parent or Path(gettempdir())
    for mark in parent.glob(f"{prefix}*/{_MARK}"):
        with suppress(OSError), _held(mark.parent, fcntl.LOCK_NB):
            if mark.parent.stat().st_uid == os.geteuid():
                _remove(mark.parent)
    folder = Path(mkdtemp(dir=parent, prefix=prefix))
    with _held(folder), _removing_at_signals():
        _in_use.add(folder)
        try:
            (folder / _MARK).touch()
            yield folder
        finally:
            _remove(folder)
            _in_use.discard(folder)


@contextmanager
def _held(folder: Path, flags: int = 0) -> Iterator[None]:
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | flags)
        except OSError:  # Where folders cannot be locked, as on NFS, one can be used but is never taken for abandoned.
            if flags:
                raise
        yield
    finally:
        os.close(descriptor)


def _remove(folder: Path) -> None:
    """Removes a folder, and its mark last, so that another run can finish a removal that was cut short."""
    for entry in folder.glob("*"):
        if entry.name != _MARK:
            remove(entry)
    remove(folder)


@contextmanager
def _removing_at_signals() -> Iterator[None]:
    """Has a signal that would end the process on the spot remove its folders first. Other handlers stay as they are."""

    def end(number: int, _: object) -> None:
        for folder in _in_use.copy():
            with suppress(OSError):
                _remove(folder)
        signal.signal(number, signal.SIG_DFL)
        signal.raise_signal(number)

    with ExitStack() as stack:
        for number in (signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT):
            if threading.current_thread() is threading.main_thread() and signal.getsignal(number) is signal.SIG_DFL:
                stack.callback(signal.signal, number, signal.signal(number, end))
        yield
