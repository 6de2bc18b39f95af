"""The queued task that exports a release."""

from director.operations.exports import ExportRequest, export_to_blob
from director.server.task_types.base import ClaimedTask, QueuedTask
from models.blob import Blob
from planners.frozen import frozen


@frozen(kw_only=True)
class ExportRelease(QueuedTask):
    """A task that compiles a release and stores its tarball as a blob, whose id and digest are its result."""

    deployment: str
    export: ExportRequest
    sha2: bool

    @property
    def description(self) -> str:
        return self.export.description

    def run(self, claimed: ClaimedTask) -> None:
        def record(blob: Blob) -> None:
            claimed.write_result([{"blobstore_id": blob.id, "sha1": blob.digest}])

        algorithm = "sha256" if self.sha2 else "sha1"
        export_to_blob(claimed.workspace, claimed.operator, self.deployment, self.export, algorithm, record)
