"""Finds the stored jobs, packages and compiled packages whose files are missing or damaged."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from director.blobs import BlobFolder
from director.clouds.sim.agent import is_simulated
from director.workspace import Workspace
from models.artifacts import JOB, PACKAGE
from models.blob import Blob
from models.encryption import UndecryptableError
from planners.deployments.compilation import package_key
from planners.deployments.history import still_needed
from planners.domain.catalog import Release
from planners.repair.problems import Fault, Finding


def damaged_blobs(workspace: Workspace, deployment: str | None = None) -> list[Finding]:
    """Checks the blobs of the releases that a deployment and those nested in it use, or else all blobs."""
    blobs = _blobs_of(workspace, deployment) if deployment else workspace.store.artifacts.blobs()
    return [
        Finding(deployment or "", Fault.DAMAGED_BLOB, what, None, blob.id)
        for blob, what in blobs.items()
        if not (is_simulated(blob) or _is_whole(workspace.blobs, blob))
    ]


def _blobs_of(workspace: Workspace, deployment: str) -> Mapping[Blob, str]:
    artifacts = workspace.store.artifacts
    jobs, sources, compiled = artifacts.archives(JOB), artifacts.archives(PACKAGE), artifacts.compiled()
    found: dict[Blob | None, str] = {}
    for release in _releases_of(workspace, deployment):
        keys = {package_key(release, name) for name in release.packages}
        found |= {jobs.get((name, job.fingerprint)): f"job {name!r}" for name, job in release.jobs.items()}
        found |= {sources.get((name, p.fingerprint)): f"package {name!r}" for name, p in release.packages.items()}
        found |= {blob: f"compiled package {p.name!r}" for p, blob in compiled.items() if p.key in keys}
    return {blob: what for blob, what in found.items() if blob}


def _releases_of(workspace: Workspace, deployment: str) -> Iterator[Release]:
    store = workspace.store
    versions: set[tuple[str, str]] = set()
    for revision in still_needed(store.revisions.of(deployment), for_rollback=False):
        with suppress(UndecryptableError):  # A damaged manifest is no reason to leave the VMs unchecked.
            versions.update(*(pins.releases.items() for pins in store.revisions.inputs(revision).pins.values()))
    return filter(None, (store.artifacts.release(*version) for version in sorted(versions)))


def _is_whole(folder: BlobFolder, blob: Blob) -> bool:
    try:
        file = folder.path(blob.id).stat()
    except FileNotFoundError:
        return False
    return _matches(folder.root, blob, (file.st_ino, file.st_size, file.st_ctime_ns))


@lru_cache(maxsize=10_000)
def _matches(root: Path, blob: Blob, version: object) -> bool:
    """Whether a blob matches its digest. Many deployments share it, so each `version` of its file is read once."""
    return BlobFolder(root).fault_of(blob) is None
