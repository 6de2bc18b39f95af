"""BOSH's blobstore, and the jobs and packages in it."""

from collections.abc import Iterator
from contextlib import AbstractContextManager
from hashlib import sha1
from pathlib import Path
from typing import IO

from director.artifacts.jobs import read_job_files
from director.blobs import BlobFolder
from models.blob import Blob
from planners.adoption.artifacts import fingerprint_of
from planners.adoption.rows import BoshRows
from planners.codes import Code
from planners.domain.catalog import SCHEMA_FILE, JobSpec
from planners.errors import DirectorError, ProblemCollector
from planners.manifests.job_specs import load_job_spec, read_job_spec
from planners.wording import listed

_MOST_NAMED = 20


class BoshBlobs(BlobFolder):
    """A blobstore that is only read. A blob is `ID`, `XX/ID` or `store/XX/ID`, as BOSH's kinds of store have it."""

    def path(self, blob_id: str) -> Path:
        flat, bucket = super().path(blob_id), sha1(blob_id.encode(), usedforsecurity=False).hexdigest()[:2]
        nested = (self.root / folder / bucket / blob_id for folder in ("", "store"))
        return next((path for path in nested if path.is_file()), flat)

    def writing(self, blob_id: str) -> AbstractContextManager[IO[bytes]]:
        raise AssertionError("BOSH's blobstore is never written to")

    def delete(self, blob_id: str) -> None:
        raise AssertionError("BOSH's blobstore is never written to")

    def check(self, bosh: BoshRows) -> None:
        """Raises an error that names each job or package whose blob is missing or does not match its digest."""
        found = ((what, blob, self.fault_of(blob) if self.is_id(blob.id) else "missing") for what, blob in _named(bosh))
        if faults := [f"{what} ({blob.id}) is {fault}" for what, blob, fault in found if fault]:
            cause = f"BOSH's blobstore is not whole: {listed(faults, _MOST_NAMED)}"
            fix = "check --blobstore; BOSH mends a release with 'bosh upload-release --fix'"
            raise DirectorError(Code.FileUnreadable, cause, fix)

    def job_specs(self, bosh: BoshRows) -> dict[int, JobSpec]:
        """Reads the spec in each job's archive, and returns them by the ids of their rows."""
        specs, problems = {}, ProblemCollector()
        for row in bosh["templates"]:
            name = f"job {row['name']}/{row['version']}"
            with problems.collecting():
                files = read_job_files(self.path(row["blobstore_id"]), name)
                document = load_job_spec(files.get("job.MF", b""), name)
                specs[row["id"]] = read_job_spec(document, fingerprint_of(row), SCHEMA_FILE in files)
        problems.raise_errors()
        return specs


def _named(bosh: BoshRows) -> Iterator[tuple[str, Blob]]:
    for table, kind in (("templates", "job"), ("packages", "package"), ("compiled_packages", "compiled package")):
        for row in (row for row in bosh[table] if row["blobstore_id"]):  # A compiled release has no sources.
            name = row.get("name") or bosh.get("packages", row["package_id"])["name"]
            yield f"{kind} {name!r}", Blob(row["blobstore_id"], row["sha1"] or "")
