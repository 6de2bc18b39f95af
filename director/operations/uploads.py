"""Takes in the releases and stemcells that an operator uploads."""

from collections.abc import Container
from pathlib import Path
from tempfile import TemporaryDirectory
from uuid import uuid4

from director.artifacts.releases import open_release
from director.artifacts.stemcells import open_stemcell
from director.clouds.base import Context
from director.clouds.session import cloud_session
from director.clouds.stemcells import note_takers, put_copy, stemcell_copies
from director.options import Operator
from director.pipeline.damaged_packages import forget_damaged_packages
from director.pipeline.drafted_plan import REMOVALS
from director.pipeline.lookups import is_on_the_web
from director.pipeline.releases import Copied, Incoming
from director.progress import BoshStep
from director.tasks import bosh_steps
from director.tasks.lease import leased
from director.tasks.running import RunningTask, running_task
from director.workspace import Workspace
from models.artifacts import JOB, PACKAGE, Artifacts, UploadedStemcell
from models.database import ConflictError
from planners.codes import Code
from planners.deployments.compilation import package_key
from planners.domain.catalog import Release, Stemcell
from planners.domain.specs import PackageRef
from planners.errors import DirectorError
from planners.wording import listed

_MOST_ATTEMPTS = 5


def permitted_source(operator: Operator, source: str | Path) -> str:
    """Returns the source of an upload, after checking that a remote operator has not named a local file.

    A `Path` is a file that the director chose itself, and text is whatever the operator typed.
    """
    if isinstance(source, str) and not operator.reads_files and not is_on_the_web(source):
        cause = "a remote operator cannot name a file of the director's own"
        raise DirectorError(Code.NotSupported, cause, "upload the file, or give an http or https URL")
    return str(source)


def upload_release(
    workspace: Workspace,
    operator: Operator,
    source: str | Path,
    digest: str | None,
    fix: bool = False,
    name: str | None = None,
    rebase: bool = False,
) -> Release:
    """Stores a release from a tarball, a folder or a URL.

    Its jobs and packages replace damaged ones with the same fingerprints. With `fix` they replace any that have
    them, and what was compiled from those packages is dropped.

    With `rebase` a dev release is numbered as the next after those that are stored.

    `name` is what errors call a file whose path would mean nothing to the operator.
    """
    with TemporaryDirectory(prefix="director-") as scratch:
        if workspace.client and not is_on_the_web(str(source)):
            opened = workspace.client.release(str(source), Path(scratch), digest, None, None)
        else:
            opened = open_release(permitted_source(operator, source), Path(scratch), digest=digest, name=name)
        incoming = Incoming.of(opened, workspace.store.artifacts, rebase)
        with (
            running_task(workspace, operator, "create release") as task,
            task.step("Storing release", str(incoming.release)),
        ):
            for remaining in reversed(range(_MOST_ATTEMPTS)):
                try:
                    _store(workspace, task, incoming, fix)
                    break
                except ConflictError:
                    if not remaining:
                        raise
                    incoming = Incoming.of(opened, workspace.store.artifacts, rebase)
            keys = {package_key(incoming.release, package) for package in incoming.release.packages}
            for note in forget_damaged_packages(workspace, keys):
                task.note(note)
            task.result = f"Created release '{incoming.release}'"
    return incoming.release


def _store(workspace: Workspace, task: RunningTask, incoming: Incoming, fix: bool) -> None:
    store, release = workspace.store, incoming.release
    copied = incoming.copy_files(workspace, lambda stored: fix or bool(workspace.blobs.fault_of(stored)))
    with store.database.writing():
        store.database.lock_writers()
        steps = _steps_in_bosh(store.artifacts, copied)
        store.artifacts.remove_archives(JOB, copied.jobs)
        store.artifacts.remove_archives(PACKAGE, copied.packages)
        store.artifacts.remove_compiled(copied.compiled if fix else ())
        copied.store(store.artifacts)
        dropped = _compiled_from(store.artifacts, copied.packages) - copied.compiled.keys() if fix else set()
        if dropped:
            store.artifacts.remove_compiled(dropped)
            store.put_setting(REMOVALS, uuid4().hex)
        store.events.add([task.event("create", "release", str(release))])
    task.bosh_steps_done(*steps)
    if names := sorted({repr(package.name) for package in dropped}):
        task.note(f"Dropped the compiled packages {listed(names)}; deploy what uses them, to compile them again")


def _steps_in_bosh(artifacts: Artifacts, copied: Copied) -> list[BoshStep]:
    """Says which parts of a release are new. Call it before they are stored."""
    compiled = artifacts.compiled()
    sourceless = {(package.name, package.fingerprint) for package in compiled} - copied.packages.keys()
    new = [package for package in copied.compiled if package not in compiled] if copied.compiled else None
    packages = artifacts.archives(PACKAGE).keys() | sourceless
    return bosh_steps.release_stored(copied.incoming.release, artifacts.archives(JOB), packages, new)


def _compiled_from(artifacts: Artifacts, sources: Container[tuple[str, str]]) -> set[PackageRef]:
    """The compiled packages that were built from these sources or on top of them, and that can be built again."""
    releases = filter(None, (artifacts.release(found.name, found.version) for found in artifacts.release_versions()))
    keys = {
        package_key(release, name)
        for release in releases
        for name, package in release.packages.items()
        if package.has_source and any((p.name, p.fingerprint) in sources for p in release.closure((name,)))
    }
    return {package for package in artifacts.compiled() if package.key in keys}


def upload_stemcell(
    workspace: Workspace,
    operator: Operator,
    source: str | Path,
    digest: str | None,
    fix: bool = False,
    name: str | None = None,
) -> Stemcell:
    """Uploads a stemcell to each CPI that takes its format and lacks it, or with `fix` even if it has it."""
    with TemporaryDirectory(prefix="director-") as scratch:
        if workspace.client and not is_on_the_web(str(source)):
            opened = workspace.client.stemcell(Path(scratch), digest)
        else:
            opened = open_stemcell(permitted_source(operator, source), Path(scratch), digest=digest, name=name)
        stemcell = opened.stemcell
        with (
            running_task(workspace, operator, "create stemcell") as task,
            leased(workspace.store, f"stemcell {stemcell}", task, workspace.options),
            cloud_session(workspace, task) as session,
        ):
            store = workspace.store
            cids = {cpi: copy.cid for (uploaded, cpi), copy in stemcell_copies(store).items() if uploaded == stemcell}
            cpis = session.run(session.connection.cloud.cpis_for(opened.formats))
            if not cpis:
                raise DirectorError(
                    Code.StemcellNotSupported,
                    f"no CPI takes the formats of stemcell {stemcell} ({', '.join(opened.formats)})",
                    "upload a stemcell that was built for this cloud",
                )
            for cpi in cpis:
                is_skipped = cpi in cids and not fix
                in_bosh = bosh_steps.stemcell_upload(stemcell, cpi, is_skipped)
                if is_skipped:
                    task.bosh_steps_done(in_bosh)
                else:
                    with task.step("Uploading stemcell", f"{stemcell}{f' to {cpi}' if cpi else ''}", in_bosh=in_bosh):
                        creating = session.cloud.create_stemcell(
                            opened.image, opened.cloud_properties, Context(cpi=cpi)
                        )
                        cids[cpi] = session.run(creating)
                        put_copy(store, UploadedStemcell(stemcell, cids[cpi], opened.api_version, cpi))
                        store.events.add([task.event("create", "stemcell", str(stemcell))])
                task.bosh_steps_done(bosh_steps.stemcell_saved(stemcell, cids[cpi], cpi, is_skipped))
            note_takers(store, stemcell, cpis)
            task.result = f"/stemcells/{stemcell}"
    return stemcell
