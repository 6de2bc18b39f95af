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
    """The director's blobstore as the agent sees it, whether it is a shared folder or reached over HTTPS."""

    def path(self, blob_id: str) -> Path:
        """Returns the path on this machine of the blob's content. No file is there if the blob does not exist."""

    def add(self, source: Path) -> Blob: ...


class SharedBlobFolder(BlobFolder):
    """A folder that the VM shares with a director who is another user."""

    def add(self, source: Path) -> Blob:
        blob = super().add(source)
        with suppress(PermissionError):  # The director has put the same blob there.
            self.path(blob.id).chmod(0o644)
        return blob


class BlobAccess:
    """Fetches and verifies the blobs that the agent needs, and delivers those that it makes.

    A blob that came in a message is kept on the VM and is deleted with it. All others are in the director's blobstore.
    """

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
