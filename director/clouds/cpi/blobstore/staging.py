"""Stages the blobs on their way to or from each agent, in the blob folder, so that any process can serve them."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO
from uuid import uuid4

from director.blobs import BlobFolder

_GRANTED, _HELD, _EXPECTED, _ARRIVED = "granted", "held", "expected", "arrived"


class UnexpectedUploadError(Exception):
    """An agent tried to upload something that the director had not asked for."""


class BlobStaging:
    """The staging folder of one agent, which records what it may download and upload.

    An upload gets its blob id from the director, never from the agent.

    Each method raises `ValueError` for a malformed id.
    """

    def __init__(self, blobs: BlobFolder, agent_id: str) -> None:
        self._blobs = blobs
        self._folder = BlobFolder(blobs.root / ".agents").path(agent_id)

    def grant(self, blob_id: str) -> Path:
        """Let the agent read a blob through dav, for as long as the returned file exists."""
        return self._put(_GRANTED, blob_id, b"")

    def is_granted(self, blob_id: str) -> bool:
        return self._path(_GRANTED, blob_id).exists()

    def hold(self, blob_id: str, content: bytes) -> Path:
        """Keep something for this agent alone, in the returned file."""
        return self._put(_HELD, blob_id, content)

    def held(self, blob_id: str) -> bytes | None:
        with suppress(FileNotFoundError):
            return self._path(_HELD, blob_id).read_bytes()
        return None

    def expect(self, upload_id: str) -> Path:
        """Allow one upload, for as long as the returned file exists."""
        return self._put(_EXPECTED, upload_id, b"")

    @contextmanager
    def receiving(self, blob_id: str, *, named_by_agent: bool) -> Iterator[IO[bytes]]:
        """Opens the file for an upload that the director expects.

        An upload uses up its allowance, unless it fails, so an agent cannot send more than it was asked for.
        """
        target = self._path(_ARRIVED, blob_id)
        candidates = (self._folder / _EXPECTED).glob("*") if named_by_agent else [self._path(_EXPECTED, blob_id)]
        allowance = None if target.exists() else next(filter(_take, candidates), None)
        if allowance is None:
            raise UnexpectedUploadError
        try:
            with BlobFolder(target.parent).writing(blob_id) as file:
                yield file
        except BaseException:
            with suppress(OSError):
                allowance.touch()
            raise

    def collect(self, blob_id: str) -> str | None:
        """Make an upload a blob, and return its new id. None if the agent has uploaded nothing by that name."""
        new_id = str(uuid4())
        try:
            self._path(_ARRIVED, blob_id).rename(self._blobs.path(new_id))
        except (FileNotFoundError, ValueError):
            return None
        return new_id

    def remove(self) -> None:
        shutil.rmtree(self._folder, ignore_errors=True)

    def _path(self, kind: str, blob_id: str) -> Path:
        return BlobFolder(self._folder / kind).path(blob_id)

    def _put(self, kind: str, blob_id: str, content: bytes) -> Path:
        path = self._path(kind, blob_id)
        self._blobs.root.mkdir(mode=0o700, exist_ok=True)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
        return path


def _take(allowance: Path) -> bool:
    """Uses up an allowance, and returns whether it was still there. Of several processes that try, one succeeds."""
    with suppress(FileNotFoundError):
        allowance.unlink()
        return True
    return False
