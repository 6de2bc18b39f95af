"""What an operation may ask of the client for which a server runs it."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Protocol

from director.artifacts.opened import OpenedRelease, OpenedStemcell
from models.tasks import Viewer
from planners.manifests.sources import ReleaseRef


class RemoteClient(Protocol):
    """The other end of `director -e`. Every path that an operation is given is one of the client's."""

    taken_over: int | None
    """The task that a worker has taken over, and for which it makes the call anew."""

    @property
    def teams(self) -> tuple[str, ...]:
        """The teams that own the deployment or config which the call is about, or will once it exists."""

    @property
    def may_upload(self) -> bool:
        """Whether a manifest may bring releases with it."""

    @property
    def viewer(self) -> Viewer | None:
        """The limit on the tasks and events that the caller sees, if there is one."""

    def planning(self, deployment: str, secrets: Callable[[], object], given: object) -> None:
        """Learns of a draft: `secrets` returns the values that it has read, among them those that were `given`."""

    def task(self, description: str, deployment: str | None) -> AbstractContextManager[int | None]:
        """Yields the id of a queued task to run as, or None for a task within a task."""

    def exists(self, path: str, base: str | None) -> bool: ...

    def release(
        self, source: str, scratch: Path, digest: str | None, base: str | None, wanted: ReleaseRef | None
    ) -> OpenedRelease: ...

    def stemcell(self, scratch: Path, digest: str | None) -> OpenedStemcell: ...
