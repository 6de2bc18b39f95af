"""Takes releases in: from an upload, or from the URL in a manifest."""

from pathlib import Path
from tempfile import TemporaryDirectory

from director.artifacts import open_release
from director.operations.clean_up import forget_damaged_packages
from director.options import Operator
from director.pipeline.releases import Incoming
from director.tasks.running import running_task
from director.workspace import Workspace
from models.artifacts import JOB, PACKAGE
from planners.codes import Code
from planners.deployments.compilation import package_key
from planners.domain.catalog import Release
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
