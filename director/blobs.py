"""The blob folder: files that never change, each under its id."""

import hashlib
import re
import shutil
from contextlib import AbstractContextManager
from pathlib import Path
from typing import IO

from director.system.checksums import ExpectedDigest
from models.blob import Blob
from models.files import atomic_write
from planners.codes import Code
from planners.errors import DirectorError

_ID = re.compile(r"[0-9A-Za-z][0-9A-Za-z-]{7,127}")


class BlobFolder:
    """Stores, finds, verifies and deletes the blobs in one folder."""

    def __init__(self, root: Path) -> None:
        self.root = root

    @staticmethod
    def is_id(text: str) -> bool:
        return bool(_ID.fullmatch(text))

    def path(self, blob_id: str) -> Path:
        if not self.is_id(blob_id):
            raise ValueError(f"{blob_id!r} is not a blob id")
        return self.root / blob_id

    def add(self, source: Path) -> Blob:
        """Copy a file in under its content's digest, so that adding it again costs no space and mends it."""
        with source.open("rb") as file:
            sha256 = hashlib.file_digest(file, "sha256").hexdigest()
            blob = Blob(sha256, f"sha256:{sha256}")
            if self.fault_of(blob):
                file.seek(0)
                with self.writing(sha256) as target:
                    shutil.copyfileobj(file, target)
            else:
                self.path(sha256).touch()  # A clean-up spares young blobs, whose rows may be yet to come.
        return blob

    def fault_of(self, blob: Blob) -> str | None:
        """Returns "missing" or "damaged", or None if the blob's file matches its digest."""
        try:
            ExpectedDigest.parse(blob.digest, blob.id, Code.StateUnusable).verify(self.path(blob.id))
        except (FileNotFoundError, IsADirectoryError):
            return "missing"
        except DirectorError:
            return "damaged"
        return None

    def writing(self, blob_id: str) -> AbstractContextManager[IO[bytes]]:
        """Opens a blob for writing. It appears whole and synced to disk when the block ends, or not at all."""
        target = self.path(blob_id)
        self.root.mkdir(mode=0o700, parents=True, exist_ok=True)
        return atomic_write(target)

    def delete(self, blob_id: str) -> None:
        self.path(blob_id).unlink(missing_ok=True)

    def ids(self) -> list[str]:
        return [path.name for path in self.root.glob("[!.]*")]
