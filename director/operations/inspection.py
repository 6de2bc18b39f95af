"""Says what is deployed. Nothing here takes a lock or writes."""

import tarfile
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from typing import Any

from director.clouds.agent_logs import fetch_logs
from director.clouds.session import Session, cloud_session, for_each
from director.operations.history import history
from director.pipeline.scan import agent_state
from director.workspace import Workspace
from models.configs import Config
from models.encryption import UndecryptableError
from models.files import copy_private, private
from models.revisions import Inputs
from planners.codes import Code
from planners.deployments.history import Revision, RevisionStatus, in_force, still_needed
from planners.domain.catalog import Stemcell
from planners.domain.request import Request, select
from planners.domain.state import DeploymentState, Instance
from planners.domain.vms import UnassignedReason, VmStatus
from planners.errors import DirectorError
from planners.wording import command

_DAMAGED = "damaged"


@dataclass(frozen=True)
class InstanceInfo:
    """One instance as a listing shows it: its records and, if its agent was asked, what that reports."""

    deployment: str
    id: str
    group: str
    index: int
    az: str | None
    bootstrap: bool
    state: str
    """What the operator asked for: started, stopped or detached."""
    ignored: bool
    ips: Mapping[str, str | None]
    vm_cid: str | None
    agent_id: str | None
    vm_created_at: float | None
    stemcell: str | None
    disk_cid: str | None
    disk_mb: int | None
    disks: tuple[Mapping[str, Any], ...]
    """The `name`, `cid` and `mb` of each disk. The unnamed one has the name "", and is `disk_cid` and `disk_mb` too."""
    process_state: str | None = None
    """What its agent says, such as running or failing; "unresponsive agent" if it is silent. None if not asked."""
    processes: tuple[Mapping[str, Any], ...] = ()
    vitals: Mapping[str, Any] | None = None

    @property
    def name(self) -> str:
        return f"{self.group}/{self.index}"

    @property
    def is_failing(self) -> bool:
        """Whether its jobs should run and do not. It is meaningful only if its agent was asked."""
        return self.state == "started" and bool(self.vm_cid) and self.process_state != "running"


@dataclass(frozen=True)
class DeploymentInfo:
    name: str
    parent: str | None
    status: str
    """How the last attempt went; or "deleting"; or "damaged" if its records or its manifest cannot be read."""
    releases: tuple[str, ...]
    stemcells: tuple[str, ...]
    configs: tuple[Config, ...]
    outputs: Mapping[str, Any]
    """The outputs as they are stored: signal data is a placeholder here, which `Director.outputs` fills in."""


def instances(workspace: Workspace, deployment: str | None, ask_agents: bool = False) -> list[InstanceInfo]:
    """Lists the instances of one deployment, or of all that can be read."""
    store = workspace.store.deployments
    states = [store.get(deployment)] if deployment else store.readable().values()
    found = [(state.name, instance) for state in states for instance in state.instances]
    return _infos(workspace, found, ask_agents)


def instances_and_compilers(workspace: Workspace, state: DeploymentState, ask_agents: bool) -> list[InstanceInfo]:
    """Lists a deployment's instances and then its compilation VMs, each of which BOSH counts as a group of one."""
    compilers = (
        Instance(each.vm.agent_id, f"compilation-{each.vm.agent_id}", 0, vm=each.vm)
        for each in state.unassigned_vms
        if each.why is UnassignedReason.COMPILATION and each.vm.status is VmStatus.READY
    )
    return _infos(workspace, [(state.name, instance) for instance in (*state.instances, *compilers)], ask_agents)


def _infos(workspace: Workspace, found: Sequence[tuple[str, Instance]], ask_agents: bool) -> list[InstanceInfo]:
    if not (ask_agents and found):
        return [_info(*pair) for pair in found]
    with cloud_session(workspace) as session:
        return session.run(for_each(found, lambda pair: _info_from_agent(session, *pair)))


def _info(deployment: str, instance: Instance) -> InstanceInfo:
    vm, disk = instance.vm, instance.disk
    return InstanceInfo(
        deployment,
        instance.id,
        instance.group,
        instance.index,
        instance.az,
        instance.bootstrap,
        instance.state.value,
        instance.ignored,
        instance.ips,
        vm.cid if vm else None,
        vm.agent_id if vm else None,
        vm.created_at if vm else None,
        str(vm.spec.stemcell) if vm else None,
        disk.cid if disk else None,
        disk.spec.size_mb if disk else None,
        tuple({"name": each.name, "cid": each.cid, "mb": each.spec.size_mb} for each in instance.disks),
    )


async def _info_from_agent(session: Session, deployment: str, instance: Instance) -> InstanceInfo:
    info = _info(deployment, instance)
    if instance.vm is None:
        return info
    state = {}
    with suppress(DirectorError):  # One agent or CPI that fails must not hide the other instances.
        state = await agent_state(session, deployment, instance, "full") or {}
    state = state or {"job_state": "unresponsive agent"}
    processes = tuple(state.get("processes") or ())
    return replace(info, process_state=state.get("job_state"), processes=processes, vitals=state.get("vitals"))


def deployments(workspace: Workspace) -> list[DeploymentInfo]:
    """Lists every deployment, those that are damaged too."""
    return DeploymentListing(workspace).read()


class DeploymentListing:
    """Lists the deployments again and again, and decrypts only those that have changed since the last time."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._known: dict[str, tuple[str, Sequence[Revision], DeploymentInfo]] = {}
        """What was last listed for each deployment, after the stamp and the revisions that it follows from."""

    def read(self) -> list[DeploymentInfo]:
        store = self._workspace.store
        with store.database.reading():
            stamps, revisions = store.deployments.stamps(), store.revisions.recent_of_each()
            infos = {
                name: info
                for name, (stamp, some, info) in self._known.items()
                if stamp == stamps.get(name) and some == revisions.get(name)
            }
            infos |= _deployment_infos(self._workspace, {n: revisions.get(n, []) for n in stamps.keys() - infos.keys()})
        # A run may die, and damage may be mended, without a change to either.
        self._known = {
            name: (stamps[name], revisions[name], info)
            for name, info in infos.items()
            if info.status not in (RevisionStatus.RUNNING.value, _DAMAGED)
        }
        return [infos[name] for name in sorted(infos)]


def _deployment_infos(workspace: Workspace, revisions: Mapping[str, Sequence[Revision]]) -> dict[str, DeploymentInfo]:
    store = workspace.store
    states = store.deployments.readable(revisions)
    needed = {name: still_needed(some, for_rollback=False) for name, some in revisions.items()}
    current = {name: revision for name, some in revisions.items() if (revision := in_force(some))}
    inputs = store.revisions.readable_inputs(chain(current.values(), *needed.values()))
    shared: dict[tuple[Config, ...], tuple[Config, ...]] = {}  # Each revision has a copy of its own of the configs.
    infos = {}
    for name, some in revisions.items():
        state = states.get(name)
        if state and name in current and current[name] in inputs:
            attempts = [inputs[revision] for revision in needed[name] if revision in inputs]
            configs = inputs[current[name]].configs
            infos[name] = _deployment_info(workspace, state, some[-1], shared.setdefault(configs, configs), attempts)
        elif state and state.record.adopted and not some:  # BOSH keeps no manifest until a deploy succeeds.
            infos[name] = _deployment_info(workspace, state, None, (), ())
        else:
            infos[name] = DeploymentInfo(name, state.record.parent if state else None, _DAMAGED, (), (), (), {})
    return infos


def _deployment_info(
    workspace: Workspace,
    state: DeploymentState,
    last: Revision | None,
    configs: tuple[Config, ...],
    attempts: Sequence[Inputs],
) -> DeploymentInfo:
    name, record = state.name, state.record
    if last and last.status is RevisionStatus.RUNNING:  # Its task may have died.
        last = history(workspace, name)[-1]
    has_failed_in_bosh = record.adopted and record.unfinished == Request().signature
    status = last.status if last else RevisionStatus.FAILED
    if has_failed_in_bosh and status is RevisionStatus.SUCCEEDED:  # That attempt left no revision.
        status = RevisionStatus.FAILED
    releases, stemcells = _in_use(state, attempts)
    return DeploymentInfo(
        name,
        record.parent,
        "deleting" if record.deleting else status.value,
        tuple(f"{release}/{version}" for release, version in sorted(releases)),
        tuple(sorted(set(map(str, stemcells)))),
        configs,
        record.outputs,
    )


def _in_use(state: DeploymentState, attempts: Sequence[Inputs]) -> tuple[set[tuple[str, str]], set[Stemcell]]:
    """The releases and stemcells of the last success, of every attempt since, and of the instances left behind."""
    specs = [instance.applied for instance in state.instances if instance.applied and instance.reserved]
    used = (job.context["release"] for spec in specs for job in spec.software.jobs)
    releases = {(release["name"], release["version"]) for release in used}
    stemcells = {instance.vm.spec.stemcell for instance in state.instances if instance.vm}
    for pins in (attempt.pins[state.name] for attempt in attempts):
        releases.update(pins.releases.items())
        stemcells.update(pins.stemcells.values())
    return releases, stemcells


def readable_inputs(workspace: Workspace, deployment: str) -> Inputs | None:
    """Returns the inputs of the revision in force, or None if there is none or it is damaged."""
    revision = workspace.store.revisions.in_force(deployment)
    try:
        return workspace.store.revisions.inputs(revision) if revision else None
    except UndecryptableError:
        return None


def manifest(workspace: Workspace, deployment: str) -> str:
    """Returns the manifest of the last deploy that succeeded or, if none has, of the last attempt."""
    return _inputs_in_force(workspace, deployment).manifest


def variable_values(workspace: Workspace, deployment: str) -> dict[str, Any]:
    """The generated variables of the manifest in force."""
    pins = _inputs_in_force(workspace, deployment).pins[deployment]
    return dict(workspace.variables.reveal({name: variable.value for name, variable in sorted(pins.variables.items())}))


def _inputs_in_force(workspace: Workspace, deployment: str) -> Inputs:
    record = workspace.store.deployments.record(deployment)
    revision = workspace.store.revisions.in_force(deployment)
    if revision is None:
        why = "never succeeded in BOSH" if record.adopted else "is damaged"
        fix = f"deploy it again, or run '{command('-d', deployment, 'delete-deployment')}'"
        raise DirectorError(Code.RevisionNotFound, f"deployment {deployment!r} {why}: it has no manifest", fix)
    return workspace.store.revisions.inputs(revision)


def logs(
    workspace: Workspace, deployment: str, target: str | None, archive: Path, kind: str, filters: Sequence[str]
) -> list[Instance]:
    """Writes the logs of the target's instances that have a VM, and returns those instances.

    The logs of one are a gzipped tar. Those of several are a tar with such an archive for each, as in BOSH.
    """
    stored = workspace.store.deployments.get(deployment)
    chosen = [(i, i.vm) for i in select(stored.instances, target) if i.vm and i.vm.status is VmStatus.READY]
    if not chosen:
        raise DirectorError(Code.InstanceVmMissing, f"{target or deployment} has no VM to fetch logs from", "start it")
    with cloud_session(workspace) as session:
        agents = [session.agent(deployment, instance.name, vm) for instance, vm in chosen]
        files = session.run(for_each(agents, lambda agent: fetch_logs(agent, workspace.blobs, kind, filters)))
    if len(files) == 1 and files[0]:
        copy_private(files[0], archive)
        return [chosen[0][0]]
    with open(archive, "wb", opener=private) as stream, tarfile.open(None, "w:gz", stream, compresslevel=1) as tar:
        for (instance, _), file in zip(chosen, files, strict=True):
            if file:
                tar.add(file, f"{instance.group}.{instance.id}.tgz")
    return [instance for instance, _ in chosen]
