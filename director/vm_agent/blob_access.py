"""How the agent gets and delivers blobs."""

import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Protocol

from director.blobs import Blob, BlobFolder
from director.vm_agent.errors import RequestError

_ALGORITHMS = ("sha1", "sha256", "sha512")


class BlobSource(Protocol):
    """The director's side, however it is reached."""

    def path(self, blob_id: str) -> Path:
        """A file on this machine with the blob's content, if there is such a blob."""

    def add(self, source: Path) -> Blob: ...


class BlobAccess:
    """Blobs that came in a message stay on the VM and go with it; all others are the director's."""

    def __init__(self, director: BlobSource, received: Path) -> None:
        self._director = director
        self._received = BlobFolder(received)

    def receive(self, blob: Blob, content: bytes) -> None:
        _check(blob, lambda algorithm: hashlib.new(algorithm, content).hexdigest())
        with self._received.writing(blob.id) as file:
            file.write(content)

    def fetch(self, blob: Blob) -> Path:
        path = self._received.path(blob.id)
        if not path.exists():
            path = self._director.path(blob.id)
        if not path.exists():
            raise RequestError(f"the blob {blob.id} does not exist")
        _check(blob, lambda algorithm: _file_digest(path, algorithm))
        return path

    def deliver(self, source: Path) -> dict[str, str]:
        blob = self._director.add(source)
        return {"blobstore_id": blob.id, "sha1": blob.digest}


def _file_digest(path: Path, algorithm: str) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, algorithm).hexdigest()


def _check(blob: Blob, digest_by: Callable[[str], str]) -> None:
    """A digest is bare SHA-1 hex or `ALGORITHM:HEX`; of several joined by `;`, each must match."""
    for digest in blob.digest.split(";"):
        algorithm, _, expected = digest.strip().lower().rpartition(":")
        algorithm = algorithm or "sha1"
        if algorithm not in _ALGORITHMS:
            raise RequestError(f"the digest of blob {blob.id} uses the unknown algorithm {algorithm!r}")
        if (actual := digest_by(algorithm)) != expected:
            raise RequestError(f"the blob {blob.id} has the {algorithm} digest {actual}, not {expected}")
