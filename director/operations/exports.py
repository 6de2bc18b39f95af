"""Compiles a release of a deployment for a stemcell, and packs it with its compiled packages."""

import hashlib
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any
from uuid import uuid4

from director.artifacts.archives import pack
from director.artifacts.compiled_releases import COMPILED_PACKAGES, JOBS, SIMULATED, writing_release
from director.clouds.sim.agent import is_simulated
from director.clouds.stemcells import available_stemcells, stand_in
from director.options import Operator
from director.pipeline.damaged_packages import forget_damaged_packages
from director.pipeline.drafted_plan import DraftedPlan
from director.pipeline.planning import drafting_revision
from director.pipeline.runner import Operation, operating
from director.progress import BoshStep
from director.system.folders import refuse_unwritable_folder
from director.system.scratch import scratch_folder
from director.tasks.bosh_steps import PREPARING
from director.workspace import Workspace
from models.artifacts import EXPORT, JOB
from models.blob import Blob
from models.files import atomic_write
from planners.codes import Code
from planners.deployments.compilation import package_key
from planners.deployments.exports import Export, choose_jobs
from planners.deployments.history import Revision
from planners.documents import dump
from planners.domain.catalog import Release, Stemcell
from planners.domain.specs import PackageRef
from planners.errors import DirectorError
from planners.frozen import frozen
from planners.manifests.sources import ReleaseRef, StemcellRef, choose_release, choose_stemcell
from planners.manifests.versions import choose_version


@frozen
class ExportRequest:
    """What an operator asks to export. Without `jobs` it is the whole release."""

    release: str
    version: str
    os: str
    stemcell_version: str
    jobs: tuple[str, ...] = ()

    @classmethod
    def parse(cls, release: str, stemcell: str, jobs: Sequence[str]) -> "ExportRequest":
        return cls(*_pair(release, "NAME/VERSION"), *_pair(stemcell, "OS/VERSION"), tuple(jobs))

    @property
    def description(self) -> str:
        return f"export release: '{self.release}/{self.version}' for '{self.os}/{self.stemcell_version}'"


def export_to_folder(
    workspace: Workspace, operator: Operator, deployment: str, request: ExportRequest, folder: Path
) -> Path:
    """Writes an export into a folder, under the name that the `bosh` CLI would give it, and returns its path."""
    refuse_unwritable_folder(folder)
    with _compiled(workspace, operator, deployment, request) as (export, write):
        parts = export.release.name, export.release.version, export.stemcell.os, export.stemcell.version
        path = folder / f"{'-'.join(parts)}-{time.strftime('%Y%m%d-%H%M%S')}-{time.time_ns() % 10**9}.tgz"
        with atomic_write(path) as file:
            write(file)
    return path


def export_to_blob(
    workspace: Workspace,
    operator: Operator,
    deployment: str,
    request: ExportRequest,
    algorithm: str,
    record: Callable[[Blob], None],
) -> None:
    """Stores an export as a blob, which stays until a clean-up. `record` is called before the task ends."""
    with _compiled(workspace, operator, deployment, request) as (export, write):
        blob_id = str(uuid4())
        with workspace.blobs.writing(blob_id) as file:
            write(file)
        with workspace.blobs.path(blob_id).open("rb") as file:
            digest = hashlib.file_digest(file, algorithm).hexdigest()
        blob = Blob(blob_id, digest if algorithm == "sha1" else f"{algorithm}:{digest}")
        name = f"{export.release} for {export.stemcell.platform}"
        workspace.store.artifacts.add_archives(EXPORT, {(name, blob_id): blob})
        record(blob)


@contextmanager
def _compiled(
    workspace: Workspace, operator: Operator, deployment: str, request: ExportRequest
) -> Iterator[tuple[Export, Callable[[IO[bytes]], None]]]:
    """Compiles what an export lacks, and yields it with a function that writes its tarball, still under the lock."""
    with operating(workspace, operator, deployment, request.description) as operation:
        operation.wait_for_other_runs()
        _, export = _look_up(workspace, deployment, request)
        operation.lock()
        revision, export = _look_up(workspace, deployment, request)
        forget_damaged_packages(workspace, {package_key(export.release, name) for name in export.release.packages})
        packages: Sequence[PackageRef] = ()
        with drafting_revision(workspace, revision) as draft:

            def make_plan() -> DraftedPlan:
                nonlocal packages
                drafted, packages = draft.draft_export(export)
                return drafted

            operation.task.bosh_steps_done(PREPARING[-1])
            operation.carry_out(make_plan, ask=False)
        yield export, lambda file: _write(operation, export, packages, file)
        task = operation.task
        workspace.store.events.add([task.event("export", "release", str(export.release), deployment=deployment)])
        task.result = f"Exported release: {export.release} for {export.stemcell.platform}"


def _look_up(workspace: Workspace, deployment: str, request: ExportRequest) -> tuple[Revision, Export]:
    store = workspace.store
    store.deployments.record(deployment)
    stored = (Release(found.name, found.version) for found in store.artifacts.release_versions())
    named = choose_release(ReleaseRef(request.release, request.version), stored)
    revision = store.revisions.in_force(deployment)
    used = store.revisions.inputs(revision).pins[deployment].releases.get(named.name) if revision else None
    if revision is None or used != named.version:
        raise DirectorError(
            Code.ReleaseNotMatchingManifest,
            f"Release version '{named}' not found in deployment '{deployment}' manifest",
            f"export {named.name}/{used}, or deploy this version" if used else "list it under 'releases', and deploy",
        )
    release = store.artifacts.release(named.name, named.version) or named
    return revision, Export(release, choose_jobs(release, request.jobs), _stemcell(workspace, request))


def _stemcell(workspace: Workspace, request: ExportRequest) -> Stemcell:
    """Finds the stemcell. An image that stands in for one goes only by its own version, so no export is mislabelled."""
    ref = StemcellRef("", None, request.os, request.stemcell_version)
    try:
        return choose_stemcell(ref, {uploaded.stemcell for uploaded in available_stemcells(workspace)})
    except DirectorError as error:
        if (image := stand_in(workspace, ref)) is None:
            raise
        if choose_version(ref.version, [image.version]):
            return image
        fix = f"upload it, or export for the image that stands in for it, {image.platform}"
        raise DirectorError(Code.StemcellNotFound, error.problems[0].cause, fix) from None


def _write(operation: Operation, export: Export, packages: Sequence[PackageRef], file: IO[bytes]) -> None:
    workspace, task, release = operation.workspace, operation.task, export.release
    artifacts = workspace.store.artifacts
    compiled, sources = artifacts.compiled(), artifacts.archives(JOB)
    jobs = {job.name: sources[job.name, job.fingerprint] for job in export.jobs}
    for name, blob in jobs.items():
        if fault := workspace.blobs.fault_of(blob):
            cause = f"the stored archive of job {name!r} is {fault}"
            raise DirectorError(Code.StateUnusable, cause, f"upload release {release} again")
    blobs = {package.name: compiled[package] for package in packages}
    origin = next(v for v in artifacts.release_versions() if (v.name, v.version) == (release.name, release.version))
    marks = {}
    if pretended := [name for name, blob in blobs.items() if is_simulated(blob)]:
        task.note("Warning: the sim cloud compiles nothing, so these packages are empty and only it will take them")
        blobs |= dict.fromkeys(pretended, _empty_package(workspace))
        marks[SIMULATED] = True
    manifest: Mapping[str, Any] = {
        "name": release.name,
        "version": release.version,
        "commit_hash": origin.commit_hash,
        "uncommitted_changes": origin.uncommitted_changes,
        JOBS: [_entry(job.name, job.fingerprint, jobs[job.name]) for job in export.jobs],
        COMPILED_PACKAGES: [
            _entry(package.name, package.fingerprint, blobs[package.name])
            | {"stemcell": package.platform, "dependencies": list(release.packages[package.name].dependencies)}
            for package in packages
        ],
        **marks,
    }
    task.log(f"release.MF contents of {release} compiled release tarball:", text=dump(manifest))
    with writing_release(file, manifest) as writer:
        for folder, noun, archives in ((COMPILED_PACKAGES, "package", blobs), (JOBS, "job", jobs)):
            for number, entry in enumerate(manifest[folder], 1):
                task.raise_if_cancelled()
                name, total = entry["name"], len(archives)
                in_bosh = BoshStep(f"copying {noun}s", f"{name}/{entry['version']}", number, total)
                with task.step(f"Packing {noun}", name, number, total, in_bosh):
                    writer.add(folder, name, workspace.blobs.path(archives[name].id))


def _entry(name: str, fingerprint: str, blob: Blob) -> dict[str, Any]:
    return {"name": name, "version": fingerprint, "fingerprint": fingerprint, "sha1": blob.digest}


def _empty_package(workspace: Workspace) -> Blob:
    with scratch_folder() as scratch:
        (scratch / "package").mkdir()
        pack(scratch / "package", scratch / "package.tgz")
        return workspace.blobs.add(scratch / "package.tgz")


def _pair(text: str, form: str) -> tuple[str, str]:
    name, _, version = text.partition("/")
    if not (name and version) or "/" in version:
        fix = "'director releases' and 'director stemcells' list what there is"
        raise DirectorError(Code.BadUsage, f"{text!r} is not {form}", fix)
    return name, version
