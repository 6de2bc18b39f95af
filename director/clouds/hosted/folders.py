"""The cloud's records are folders. Several processes share them, and any of those may be killed at any moment."""

import hashlib
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from director.system import files


class RecordFolder:
    """The folders of one kind, each named by its cloud id."""

    def __init__(self, root: Path, kind: str) -> None:
        self.folder = root / f"{kind}s"
        self._kind = kind

    def cid_for(self, key: str | None) -> str:
        """Derives a cloud id from a key, so that the folder can be found again without a record.

        None gives a random id.
        """
        digest = os.urandom(8).hex() if key is None else hashlib.sha256(key.encode()).hexdigest()[:16]
        return f"{self._kind}-{digest}"

    def find(self, cid: object) -> Path | None:
        if isinstance(cid, str) and re.fullmatch(rf"{self._kind}-[0-9a-f]+", cid) and (self.folder / cid).is_dir():
            return self.folder / cid
        return None

    def all(self) -> list[Path]:
        return sorted(self.folder.glob(f"{self._kind}-*"))

    @contextmanager
    def locked(self) -> Iterator[None]:
        for folder in (self.folder.parent, self.folder):
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        with files.locked(self.folder):
            yield

    @contextmanager
    def adding(self, cid: str) -> Iterator[Path]:
        """Yields a folder to fill, which appears under its id when the block ends. The caller must hold `locked`."""
        partial = files.fresh_folder(self.folder / ".partial")
        partial.chmod(0o700)
        yield partial
        partial.rename(self.folder / cid)
