"""Uploads stemcells to the cloud."""

from pathlib import Path
from tempfile import TemporaryDirectory

from director.artifacts import open_stemcell
from director.clouds.base import Context
from director.clouds.session import cloud_session
from director.clouds.stemcells import put_copy, stemcell_copies
from director.operations.releases import permitted_source
from director.options import Operator
from director.tasks.lease import leased
from director.tasks.running import running_task
from director.workspace import Workspace
from models.artifacts import UploadedStemcell
from planners.codes import Code
from planners.domain.catalog import Stemcell
from planners.errors import DirectorError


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
