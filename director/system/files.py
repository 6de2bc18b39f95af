"""File operations that leave a usable state wherever their process is killed."""

import fcntl
import json
import os
import shutil
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any

from models.files import write_private

_MOST_TAIL_BYTES = 8000
_MOST_TAIL_LINES = 30


def read_json(path: Path, default: Any = None) -> Any:
    try:
        return json.loads(path.read_bytes())
    except FileNotFoundError:
        return default


def write_json(path: Path, value: object) -> None:
    """Replace the file whole. A path may have only one writer at a time. No symlink in its folder is followed."""
    write_private(path, json.dumps(value))


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Excludes other threads and processes. The kernel lets go when the holder dies."""
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)


def relink(link: Path, target: Path | str) -> None:
    """Point a symlink at `target`, with no moment at which it is missing."""
    partial = link.with_name(f".{link.name}.partial")
    partial.unlink(missing_ok=True)
    partial.symlink_to(target)
    partial.replace(link)


def install(path: Path, text: str, mode: int = 0o644) -> None:
    """Replaces whatever is at the path with a file, even a link such as an image has for /etc/resolv.conf."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.partial")
    partial.write_bytes(os.fsencode(text))
    partial.chmod(mode)
    partial.replace(path)


def remove(path: Path) -> None:
    """Remove whatever is there, read-only folders included. Symlinks are never followed."""
    if path.is_symlink() or not path.is_dir():
        path.unlink(missing_ok=True)
        return
    shutil.rmtree(path, ignore_errors=True)
    if path.exists():
        _make_writable(path)
        shutil.rmtree(path)


def _make_writable(folder: Path) -> None:
    with suppress(PermissionError):  # Someone else's: the removal will say so.
        folder.chmod(stat.S_IRWXU)
        for child in folder.iterdir():
            if child.is_dir() and not child.is_symlink():
                _make_writable(child)


def fresh_folder(path: Path) -> Path:
    remove(path)
    path.mkdir(parents=True)
    return path


def read_end(path: Path, start: int, most_bytes: int) -> str:
    """The text from offset `start` on, cut at the front to `most_bytes`."""
    try:
        with path.open("rb") as file:
            file.seek(max(start, file.seek(0, os.SEEK_END) - most_bytes))
            return file.read(most_bytes).decode(errors="replace")
    except FileNotFoundError:
        return ""


def tail(path: Path, start: int = 0) -> str:
    """As much of a log's end as suits an error message."""
    try:
        with path.open("rb") as file:
            return "\n".join(last_lines(file, _MOST_TAIL_BYTES, start).splitlines()[-_MOST_TAIL_LINES:])
    except FileNotFoundError:
        return ""


def last_lines(file: IO[bytes], most_bytes: int, start: int = 0) -> str:
    """The whole lines in the last `most_bytes` after offset `start`.

    A line that is cut is left out, since nobody could recognise the rest of a secret in it.
    """
    cut = file.seek(0, os.SEEK_END) - most_bytes - 1
    file.seek(max(start, cut))
    end = file.read(most_bytes + 1)
    return (end if cut < start else b"".join(end.splitlines(keepends=True)[1:])).decode(errors="replace")
