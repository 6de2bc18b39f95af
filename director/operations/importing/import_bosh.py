"""Takes over a BOSH director. A whole state is built in a scratch folder, and only then becomes the real one."""

import shutil
from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from director.bosh_state.credentials import Credentials, fetch_credentials, read_credentials
from director.bosh_state.sources import open_blobstore, read_bosh
from director.clouds.drivers import traits_of
from director.clouds.sim.seeding import seed
from director.credentials.store import outside_store
from director.operations.importing.cut_over import prepare_for_agents
from director.operations.settings import checked_settings
from director.options import Operator
from director.pipeline.adoption import StateFiller
from director.pipeline.inputs import Submission
from director.pipeline.planning import drafting
from director.system.scratch import scratch_folder
from director.tasks.running import record_event, user_of
from director.workspace import Workspace
from models.copying import copy_rows
from models.tasks import TaskState
from planners.adoption.refusals import refuse_what_cannot_be_taken
from planners.adoption.rows import BoshRows
from planners.adoption.take_over import take_over
from planners.adoption.variables import versions_in_use
from planners.adoption.vms import trusted_certs_of
from planners.codes import Code
from planners.domain.plan import Plan
from planners.domain.request import Request
from planners.domain.settings import Settings
from planners.errors import DirectorError, Location, ProblemCollector
from planners.manifests.loading import Document, Loaded, load_document
from planners.manifests.settings import settings_document
from planners.warning_codes import WarningCode

_TASK_SECONDS = 3600


@dataclass(frozen=True)
class ImportedDeployment:
    name: str
    instances: int
    plan: Plan | None = None
    """After a check, what deploying its own manifest would do, if it has one."""
    error: DirectorError | None = None
    """Why that manifest cannot be deployed with today's configs and links."""


@dataclass(frozen=True)
class BoshImport:
    """What an import has taken, or after a check would take."""

    name: str
    uuid: str
    counts: Mapping[str, int]
    """How many there are of each kind of thing, by its name in the singular."""
    deployments: Sequence[ImportedDeployment]
    reproduced: int
    """The number of instances whose files render here to BOSH's digests."""
    warnings: Sequence[str]


def import_bosh(
    workspace: Workspace,
    operator: Operator,
    source: str,
    blobstore: Path | None,
    settings_file: Document,
    credentials_file: Path | None,
    nats_ca: Path | None,
    check: bool,
) -> BoshImport:
    """Imports BOSH's database and blobs into a new state. With `check` it only plans each manifest."""
    cloud = _cloud_of(workspace, check)
    with scratch_folder() as scratch, closing(Workspace(scratch / "state", None, cloud, workspace.options)) as staged:
        bosh = read_bosh(source, scratch)
        refuse_what_cannot_be_taken(bosh)
        config = load_document(settings_file, "settings", operator.reads_files)
        settings, warnings = _read_settings(config, operator, bosh, credentials_file)
        staged.blobs = blobs = open_blobstore(blobstore, source, scratch)
        blobs.check(bosh)
        task = _begin(staged, workspace, operator, bosh, settings)
        credentials = _credentials(staged, bosh, credentials_file)
        adoption = take_over(bosh, settings, blobs.job_specs(bosh), credentials.values)
        filler = StateFiller(staged, adoption, credentials, task)
        filler.fill()
        if nats_ca or not check:
            on_bootstrap = {vm["agent_id"] for vm in bosh["vms"] if not vm.get("permanent_nats_credentials")}
            prepare_for_agents(staged, config.document, nats_ca, on_bootstrap)
        staged.store.tasks.end(task, TaskState.DONE, f"imported {settings.name}")
        deployments = [ImportedDeployment(each.name, len(each.state.instances)) for each in adoption.deployments]
        if check:
            deployments = [_with_plan(staged, deployment) for deployment in deployments]
        else:
            _publish(staged, workspace)
        warnings += [*adoption.warnings, *filler.warnings]
        uuid = str(bosh.attribute("uuid"))
        return BoshImport(settings.name, uuid, _counts(bosh, credentials), deployments, filler.reproduced, warnings)


def _cloud_of(workspace: Workspace, check: bool) -> str:
    """Returns the cloud of the new state. A check calls no cloud, so it can do without one."""
    if not (check or workspace.store.is_blank):
        raise _has_director(workspace)
    traits = traits_of(workspace)
    if traits.uses_nats or traits.is_simulated:
        return workspace.cloud
    if check:
        return "sim"
    cause = f"BOSH's VMs are not on the {workspace.cloud!r} cloud"
    raise DirectorError(Code.CloudMismatch, cause, "give --cloud the path of the CPI that BOSH uses")


def _has_director(workspace: Workspace) -> DirectorError:
    cause = f"the state in {workspace.path} holds a director already"
    return DirectorError(Code.StateUnusable, cause, "import into a new --state folder, with an empty --database")


def _read_settings(
    loaded: Loaded, operator: Operator, bosh: BoshRows, credentials_file: Path | None
) -> tuple[Settings, list[str]]:
    """Returns BOSH's settings and their warnings. A file of credentials takes the config server's place."""
    problems = ProblemCollector()
    document: dict[str, Any] = loaded.document if isinstance(loaded.document, dict) else {}
    at, fix = Location(str(loaded.path or "settings")), "give the settings of the director that wrote this database"
    if not document.get("name"):
        raise DirectorError(Code.ValidationMissingField, "the settings lack the director's 'name'", fix, at)
    if "local_dns" not in document and any(row["dns_version"] for row in bosh["agent_dns_versions"]):
        cause = "BOSH has sent DNS records to its agents, but the settings lack 'local_dns'"
        raise DirectorError(Code.ValidationMissingField, cause, fix, at)
    if "trusted_certs" not in document and any(map(trusted_certs_of, bosh["vms"])):
        cause = "BOSH has given its VMs certificates to trust, but the settings lack 'trusted_certs'"
        raise DirectorError(Code.ValidationMissingField, cause, fix, at)
    server = document["config_server"] if isinstance(document.get("config_server"), dict) else {}
    if credentials_file or not server.get("url"):
        document.pop("config_server", None)
        if server.get("url") and server.get("enabled"):
            problems.warn(
                WarningCode.NO_EFFECT,
                "with --credentials the director keeps the values itself, so 'config_server' is left out",
            )
    return checked_settings(loaded, problems, operator.reads_files), list(problems.warnings)


def _begin(staged: Workspace, workspace: Workspace, operator: Operator, bosh: BoshRows, settings: Settings) -> int:
    """Begins the scratch state with the real one's key and BOSH's identity, and returns the id of its first task."""
    staged.path.mkdir(mode=0o700)
    staged.folder.write_keys(workspace.store.cipher.keys)
    staged.store.put_setting("uuid", str(bosh.attribute("uuid")))
    store = staged.begin()
    store.put_settings_document(settings_document(settings, with_defaults=False))
    task = store.tasks.add("import BOSH", None, user_of(operator))
    store.tasks.start(task, _TASK_SECONDS)
    record_event(store, operator, "import", "director", settings.name, task=task)
    return task


def _credentials(staged: Workspace, bosh: BoshRows, file: Path | None) -> Credentials:
    needed = versions_in_use(bosh)
    if file:
        return read_credentials(file, needed)
    if outside := outside_store(staged.store):
        return fetch_credentials(outside, needed)
    if needed:
        cause = f"BOSH's deployments use credentials, such as {min(needed).name}, and only its config server has them"
        fix = "give 'config_server' with its 'url' and 'uaa' in the settings, or give the values with --credentials"
        raise DirectorError(Code.ConfigServerDisabledError, cause, fix)
    return Credentials({}, {})


def _with_plan(staged: Workspace, deployment: ImportedDeployment) -> ImportedDeployment:
    revisions = staged.store.revisions
    if (revision := revisions.in_force(deployment.name)) is None:
        return deployment
    submission = Submission.of_text(revisions.inputs(revision).manifest, f"the manifest of {deployment.name!r}", {})
    try:
        with drafting(staged, submission) as draft:
            return replace(deployment, plan=draft.make_plan(Request()).plan)
    except DirectorError as error:
        return replace(deployment, error=error)


def _publish(staged: Workspace, workspace: Workspace) -> None:
    """Copies the scratch state to the real one. The database comes last and at once, so until then there is none."""
    folder = workspace.folder
    with folder.exclusively():
        if existing := folder.open():
            existing.database.close()
            raise _has_director(workspace)
        for blob_id in staged.store.artifacts.blob_ids():
            with staged.blobs.path(blob_id).open("rb") as content, workspace.blobs.writing(blob_id) as copy:
                shutil.copyfileobj(content, copy)
        if traits_of(workspace).is_simulated:
            seed(workspace.path / "sim", staged.store)
        folder.write_keys(staged.store.cipher.keys)
        with folder.new_database() as database:
            copy_rows(staged.store.database, database)


def _counts(bosh: BoshRows, credentials: Credentials) -> dict[str, int]:
    tables = {
        "VM": "vms",
        "disk": "persistent_disks",
        "orphaned VM": "orphaned_vms",
        "orphaned disk": "orphan_disks",
        "release version": "release_versions",
        "compiled package": "compiled_packages",
        "stemcell": "stemcells",
        "link": "links",
    }
    return {
        "deployment": len(bosh["deployments"]),
        "instance": sum(not row["compilation"] for row in bosh["instances"]),
        **{noun: len(bosh[table]) for noun, table in tables.items()},
        "snapshot": len(bosh["snapshots"]) + len(bosh["orphan_snapshots"]),
        "config": len({(row["type"], row["name"]) for row in bosh["configs"] if not row["deleted"]}),
        "credential": len(credentials.newest),
        "team": len({row["team_id"] for row in (*bosh["deployments_teams"], *bosh["configs"])} - {None}),
    }
