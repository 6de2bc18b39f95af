"""The updates of VMs that are not yet in the sim cloud's database. Appending one costs a fifth of a commit."""

import os
from pathlib import Path
from typing import Any

import msgspec

_LENGTH_BYTES = 4


class VmUpdates:
    """A file of entries, each of which counts once it is there whole."""

    def __init__(self, path: Path) -> None:
        self._fd = os.open(path, os.O_RDWR | os.O_CREAT | os.O_APPEND, 0o600)
        self.appended = 0
        """How many entries this process has appended since it last cleared the file."""

    def append(self, entry: object) -> None:
        packed = msgspec.msgpack.encode(entry)
        left = len(packed).to_bytes(_LENGTH_BYTES) + packed
        while left:
            left = left[os.write(self._fd, left) :]
        self.appended += 1

    def read(self) -> list[Any]:
        data, entries, end = os.pread(self._fd, os.fstat(self._fd).st_size, 0), [], 0
        while (start := end + _LENGTH_BYTES) < len(data):
            if (end := start + int.from_bytes(data[end:start])) <= len(data):
                entries.append(msgspec.msgpack.decode(data[start:end]))
        return entries

    def clear(self) -> None:
        os.ftruncate(self._fd, 0)
        self.appended = 0

    def close(self) -> None:
        os.close(self._fd)
