"""Asks the cloud and the agents how things stand, which the records alone cannot say."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

from director.clouds.agent_client import AgentTimeoutError
from director.clouds.base import Context
from director.clouds.session import Session, for_each
from director.pipeline.disk_confirmation import check_disk
from director.updater.disks import unknown_disks
from director.workspace import Workspace
from planners.codes import Code
from planners.deployments.prerequisites import needed_agents, needed_disks
from planners.domain.plan import Plan
from planners.domain.request import Request, names
from planners.domain.state import (
    Attachment,
    DeploymentRecord,
    DeploymentState,
    Instance,
    InstanceState,
    JobState,
    VmStatus,
)
from planners.errors import DirectorError
from planners.repair.problems import Fault, Finding, damage_of
from planners.repair.recovery import should_have_vm
from planners.wording import command, listed

_MOST_NAMED = 10


async def agent_state(session: Session, deployment: str, instance: Instance, *arguments: str) -> dict[str, Any] | None:
    """None if the instance has no VM that is ready, or its agent is silent."""
    if instance.vm is None or instance.vm.status is not VmStatus.READY:
        return None
    try:
        state: dict[str, Any] = await session.agent(deployment, instance.name, instance.vm).ask("get_state", *arguments)
    except AgentTimeoutError:
        return None
    return state


async def examine(session: Session, deployments: Iterable[DeploymentState]) -> list[Finding]:
    """Ignored instances are not looked at."""

    async def look_at(pair: tuple[DeploymentRecord, Instance]) -> list[Finding]:
        record, instance = pair
        if instance.has_unconfirmed_disk:
            faults = await _faults_after_restore(session, record, instance)
        else:
            faults = await _faults(session, record, instance)
        return [Finding(record.name, fault, instance.name, instance.id, cid) for fault, cid in faults]

    pairs = [(state.record, i) for state in deployments for i in state.instances if not i.ignored]
    return [finding for findings in await for_each(pairs, look_at) for finding in findings]


async def _faults_after_restore(
    session: Session, record: DeploymentRecord, instance: Instance
) -> list[tuple[Fault, str | None]]:
    """The faults of an instance whose disk is unconfirmed, led by any doubt that a check of that disk leaves."""
    check = await check_disk(session, record.name, instance)
    instance = check.instance
    faults = await _faults(session, record, instance)
    if not instance.has_unconfirmed_disk:
        return faults
    others = [(fault, cid) for fault, cid in faults if fault not in (Fault.UNKNOWN_DISK, Fault.MISSING_DISK)]
    if check.mounted:
        return [*((Fault.UNKNOWN_DISK, cid) for cid in check.mounted), *others]
    if check.later:
        return [(Fault.LATER_DISK, check.later), *others]
    return [(Fault.UNCONFIRMED_DISK, instance.disk.cid if instance.disk else None), *faults]


async def _faults(session: Session, record: DeploymentRecord, instance: Instance) -> list[tuple[Fault, str | None]]:
    """Each with the cloud id of its VM or disk."""
    deployment, vm, disk = record.name, instance.vm, instance.disk
    vm_cid = vm.cid if vm else None
    if instance.has_loan_out:
        return [(Fault.INTERRUPTED_ERRAND, vm_cid)]
    faults: list[tuple[Fault, str | None]] = []
    if disk and await _has_lost_disk(session, deployment, instance):
        faults.append((Fault.MISSING_DISK, disk.cid))
    if vm is None or vm.status is not VmStatus.READY:
        return [*faults, (Fault.MISSING_VM, vm_cid)] if should_have_vm(record, instance) else faults
    state = await agent_state(session, deployment, instance)
    if state is None:
        exists = await session.cloud.has_vm(str(vm.cid), session.context(deployment, instance.name, vm))
        return [*faults, (Fault.UNRESPONSIVE_AGENT if exists else Fault.MISSING_VM, vm_cid)]
    try:
        mounted = await session.agent(deployment, instance.name, vm).ask("list_disk")
    except DirectorError as error:
        if disk:
            raise error.about(instance.name) from None
        mounted = []  # It is meant to have none, so this is no reason to hold up the repair of others.
    if unknown := await unknown_disks(session, deployment, instance, mounted):
        faults = [(Fault.UNKNOWN_DISK, cid) for cid in unknown]  # The recorded disk is then likely an outdated one.
    elif disk and not faults and (disk.cid not in mounted or disk.attachment is not Attachment.MOUNTED):
        faults.append((Fault.UNMOUNTED_DISK, disk.cid))
    is_down = instance.jobs is not JobState.RUNNING or state.get("job_state") in ("stopped", "failing")
    if is_down and instance.applied and instance.state is InstanceState.STARTED:
        faults.append((Fault.JOBS_DOWN, vm_cid))
    return faults


async def _has_lost_disk(session: Session, deployment: str, instance: Instance) -> bool:
    disk = instance.disk
    assert disk is not None
    return not await session.cloud.has_disk(str(disk.cid), Context(deployment, instance.name, cpi=disk.cpi))


def with_damage(workspace: Workspace, session: Session, deployment: str, request: Request) -> Request:
    """Returns the request with the damage of its target, for `--fix`. A disk that is gone is refused, not replaced.

    A target names instances of this deployment, never their namesakes in a nested one.
    """
    states = list(workspace.store.deployments.snapshot(deployment).state.deployments.values())
    if target := request.target:
        own = (state for state in states if state.name == deployment)
        states = [replace(state, instances=tuple(i for i in state.instances if names(target, i))) for state in own]
    findings = session.run(examine(session, states))
    _refuse_lost_disks([(f.deployment, f.instance) for f in findings if f.fault is Fault.MISSING_DISK])
    return replace(request, damage=damage_of(findings))


async def refuse_missing_disks(session: Session, plan: Plan) -> None:
    """Refuses a plan that makes a VM for a disk which the cloud no longer has, before the old VM is deleted for it.

    A repair has looked for its disks already, and leaves out the instances that have lost theirs.
    """
    needed = [] if plan.request.repairs else needed_disks(plan)
    lost = await for_each(needed, lambda pair: _has_lost_disk(session, *pair))
    _refuse_lost_disks([(name, i.name) for (name, i), is_lost in zip(needed, lost, strict=True) if is_lost])


def _refuse_lost_disks(owners: Sequence[tuple[str, str]]) -> None:
    """Raises an error for the first of `owners`, each of which is a deployment and an instance."""
    for deployment, instance in owners:
        give_up = command("-d", deployment, "cloud-check", "--resolution", "delete_disk_reference")
        cause = f"the disk of {instance} is gone from the cloud; nothing was changed"
        raise DirectorError(Code.CloudDiskMissing, cause, f"restore it, or give it up with '{give_up}'")


async def refuse_silent_agents(session: Session, plan: Plan) -> None:
    """A deploy that left a dead VM in place could not be said to have succeeded."""
    staying = needed_agents(plan)
    states = await for_each(staying, lambda pair: agent_state(session, *pair))
    silent = [pair for pair, state in zip(staying, states, strict=True) if state is None]
    if silent:
        named = [i.name if name == plan.deployment else f"{name}/{i.name}" for name, i in silent]
        raise DirectorError(
            Code.RpcTimeout,
            f"the agent of {listed(named, _MOST_NAMED)} does not answer; nothing was changed",
            "deploy with --fix, or run 'director cloud-check --auto'; either rebuilds the VM and keeps its disk",
        )
