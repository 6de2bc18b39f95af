"""How the agent gets and delivers blobs."""

from contextlib import suppress
from pathlib import Path
from typing import Protocol

from director.blobs import BlobFolder
from director.system.checksums import ExpectedDigest
from director.vm_agent.errors import RequestError
from models.blob import Blob
from planners.codes import Code


class BlobSource(Protocol):
    """The director's side, however it is reached."""

    def path(self, blob_id: str) -> Path:
        """A file on this machine with the blob's content, if there is such a blob."""

    def add(self, source: Path) -> Blob: ...


class SharedBlobFolder(BlobFolder):
    """A folder that the VM shares with a director who is another user."""

    def add(self, source: Path) -> Blob:
        blob = super().add(source)
        with suppress(PermissionError):  # The director has put the same blob there.
            self.path(blob.id).chmod(0o644)
        return blob


class BlobAccess:
    """Blobs that came in a message stay on the VM and go with it; all others are the director's."""

    def __init__(self, director: BlobSource, received: Path) -> None:
        self._director = director
        self._received = BlobFolder(received)

    def receive(self, blob: Blob, content: bytes) -> None:
        with self._received.writing(blob.id) as file:
            file.write(content)
            file.flush()
            _verify(blob, Path(f"/dev/fd/{file.fileno()}"))

    def fetch(self, blob: Blob) -> Path:
        path = self._received.path(blob.id)
        if not path.exists():
            path = self._director.path(blob.id)
        if not path.exists():
            raise RequestError(f"the blob {blob.id} does not exist")
        _verify(blob, path)
        return path

    def deliver(self, source: Path) -> dict[str, str]:
        blob = self._director.add(source)
        return {"blobstore_id": blob.id, "sha1": blob.digest}


def _verify(blob: Blob, path: Path) -> None:
    ExpectedDigest.parse(blob.digest, f"the blob {blob.id}", Code.FileUnreadable).verify(path)
