"""Orders that store and delete releases and stemcells, and clear away what is unused."""

from dataclasses import dataclass, field
from typing import Literal

from director.operations import housekeeping
from director.operations.releases import upload_release
from director.operations.stemcells import upload_stemcell
from director.server.orders.base import Job, Order
from director.server.uploads import upload_of

Artifact = Literal["release", "stemcell"]


@dataclass(frozen=True, kw_only=True)
class Upload(Order):
    what: Artifact
    location: str | None = field(default=None, repr=False)
    """None for the file that came with the request."""
    digest: str | None = None
    fix: bool = False

    @property
    def description(self) -> str:
        return f"create {self.what}"

    def run(self, job: Job) -> None:
        upload = upload_release if self.what == "release" else upload_stemcell
        source = upload_of(job.workspace, job.task) if self.location is None else self.location
        name = f"the uploaded {self.what}" if self.location is None else None
        upload(job.workspace, job.operator, source, self.digest, self.fix, name)


@dataclass(frozen=True, kw_only=True)
class DeleteArtifact(Order):
    what: Artifact
    name: str
    version: str | None

    @property
    def description(self) -> str:
        return f"delete {self.what}: {self.name}"

    def run(self, job: Job) -> None:
        delete = housekeeping.delete_release if self.what == "release" else housekeeping.delete_stemcell
        delete(job.workspace, job.operator, self.name, self.version)


@dataclass(frozen=True, kw_only=True)
class DeleteDisk(Order):
    cid: str

    @property
    def description(self) -> str:
        return f"delete orphan disk {self.cid}"

    def run(self, job: Job) -> None:
        housekeeping.delete_disk(job.workspace, job.operator, self.cid)


@dataclass(frozen=True, kw_only=True)
class CleanUp(Order):
    everything: bool
    keep_orphaned_disks: bool

    @property
    def description(self) -> str:
        return "clean up all" if self.everything else "clean up"

    def run(self, job: Job) -> None:
        housekeeping.clean_up(job.workspace, job.operator, self.everything, self.keep_orphaned_disks, dry_run=False)
