"""Takes in the releases and stemcells that an operator uploads."""

from pathlib import Path
from tempfile import TemporaryDirectory

from director.artifacts.releases import open_release
from director.artifacts.stemcells import open_stemcell
from director.clouds.base import Context
from director.clouds.session import cloud_session
from director.clouds.stemcells import put_copy, stemcell_copies
from director.operations.clean_up import forget_damaged_packages
from director.options import Operator
from director.pipeline.releases import Incoming
from director.tasks.lease import leased
from director.tasks.running import running_task
from director.workspace import Workspace
from models.artifacts import JOB, PACKAGE, UploadedStemcell
from planners.codes import Code
from planners.deployments.compilation import package_key
from planners.domain.catalog import Release, Stemcell
from planners.errors import DirectorError


def permitted_source(operator: Operator, source: str | Path) -> str:
    """Returns the source of an upload, after checking that a remote operator has not named a local file.

    A `Path` is a file that the director chose itself, and text is whatever the operator typed.
    """
    if isinstance(source, str) and not operator.reads_files and not source.lower().startswith(("http://", "https://")):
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
) -> Release:
    """Stores a release from a tarball, a folder or a URL.

    Its jobs and packages replace damaged ones with the same fingerprints, or with `fix` any that have them.

    `name` is what errors call a file whose path would mean nothing to the operator.
    """
    with TemporaryDirectory(prefix="director-") as scratch:
        opened = open_release(permitted_source(operator, source), Path(scratch), digest=digest, name=name)
        incoming = Incoming.of(opened, workspace.store.artifacts)
        with (
            running_task(workspace, operator, "create release") as task,
            task.step("Storing release", str(incoming.release)),
        ):
            store = workspace.store
            copied = incoming.copy_files(workspace, lambda stored: fix or bool(workspace.blobs.fault_of(stored)))
            with store.database.writing():
                store.artifacts.remove_archives(JOB, copied.jobs)
                store.artifacts.remove_archives(PACKAGE, copied.packages)
                copied.store(store.artifacts)
                store.events.add([task.event("create", "release", str(incoming.release))])
            keys = {package_key(incoming.release, package) for package in incoming.release.packages}
            for note in forget_damaged_packages(workspace, keys):
                task.note(note)
            task.result = f"Created release '{incoming.release}'"
    return incoming.release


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
        opened = open_stemcell(permitted_source(operator, source), Path(scratch), digest=digest, name=name)
        stemcell = opened.stemcell
        with (
            running_task(workspace, operator, "create stemcell") as task,
            leased(workspace.store, f"stemcell {stemcell}", task, workspace.options),
            cloud_session(workspace, task) as session,
        ):
            store = workspace.store
            has_it = {cpi for uploaded, cpi in stemcell_copies(store) if uploaded == stemcell}
            cpis = session.run(session.connection.cloud.cpis_for(opened.formats))
            if not cpis:
                raise DirectorError(
                    Code.StemcellNotSupported,
                    f"no CPI takes the formats of stemcell {stemcell} ({', '.join(opened.formats)})",
                    "upload a stemcell that was built for this cloud",
                )
            for cpi in (cpi for cpi in cpis if fix or cpi not in has_it):
                with task.step("Uploading stemcell", f"{stemcell}{f' to {cpi}' if cpi else ''}"):
                    creating = session.cloud.create_stemcell(opened.image, opened.cloud_properties, Context(cpi=cpi))
                    put_copy(store, UploadedStemcell(stemcell, session.run(creating), opened.api_version, cpi))
                    store.events.add([task.event("create", "stemcell", str(stemcell))])
            task.result = f"/stemcells/{stemcell}"
    return stemcell
