"""Queued tasks that store and delete releases and stemcells, and clear away what is unused."""

from dataclasses import dataclass, field
from functools import partial
from typing import Literal

from director.operations import clean_up
from director.operations.uploads import upload_release, upload_stemcell
from director.server.task_types.base import ClaimedTask, QueuedTask
from director.server.uploads import upload_of

Artifact = Literal["release", "stemcell"]


@dataclass(frozen=True, kw_only=True)
class Upload(QueuedTask):
    """A task that stores a release or a stemcell."""

    what: Artifact
    location: str | None = field(default=None, repr=False)
    """The URL to download, or None for the file that came with the request."""
    digest: str | None = None
    fix: bool = False
    rebase: bool = False

    @property
    def description(self) -> str:
        return f"create {self.what}"

    def run(self, claimed: ClaimedTask) -> None:
        upload = partial(upload_release, rebase=self.rebase) if self.what == "release" else upload_stemcell
        source = upload_of(claimed.workspace, claimed.task) if self.location is None else self.location
        name = f"the uploaded {self.what}" if self.location is None else None
        upload(claimed.workspace, claimed.operator, source, self.digest, self.fix, name)


@dataclass(frozen=True, kw_only=True)
class DeleteArtifact(QueuedTask):
    """A task that deletes a release or a stemcell."""

    what: Artifact
    name: str
    version: str | None
    force: bool
    """Whether it is only a warning that a stemcell's image, or a release's file, cannot be deleted."""

    @property
    def description(self) -> str:
        return f"delete {self.what}: {self.name}" + (f"/{self.version}" if self.what == "stemcell" else "")

    def run(self, claimed: ClaimedTask) -> None:
        if self.what == "release":
            clean_up.delete_release(claimed.workspace, claimed.operator, self.name, self.version, self.force)
        else:
            clean_up.delete_stemcell(claimed.workspace, claimed.operator, self.name, self.version, self.force)


@dataclass(frozen=True, kw_only=True)
class DeleteDisk(QueuedTask):
    """A task that deletes an orphaned disk."""

    cid: str

    @property
    def description(self) -> str:
        return f"delete orphan disk {self.cid}"

    def run(self, claimed: ClaimedTask) -> None:
        clean_up.delete_disk(claimed.workspace, claimed.operator, self.cid)


@dataclass(frozen=True, kw_only=True)
class CleanUp(QueuedTask):
    """A task that deletes unused releases, stemcells and orphans, as `bosh clean-up` asks."""

    everything: bool
    keep_orphaned_disks: bool

    @property
    def description(self) -> str:
        return "clean up all" if self.everything else "clean up"

    def run(self, claimed: ClaimedTask) -> None:
        clean_up.clean_up(claimed.workspace, claimed.operator, self.everything, self.keep_orphaned_disks, dry_run=False)
