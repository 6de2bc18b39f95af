"""Asks the cloud and the agents how things stand, which the records alone cannot say."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from director.clouds.agent_client import AgentTimeoutError
from director.clouds.base import Context
from director.clouds.client import CloudCallError
from director.clouds.session import Session, for_each
from director.pipeline.disk_confirmation import check_disk
from director.updater.disk_queries import attached_disks, unknown_disks
from director.workspace import Workspace
from planners.codes import Code
from planners.deployments.prerequisites import needed_disks
from planners.domain.plan import Plan
from planners.domain.request import Request, names
from planners.domain.state import DeploymentRecord, DeploymentState, Instance
from planners.domain.vms import VmStatus
from planners.errors import DirectorError
from planners.repair.disks import lost_disk
from planners.repair.problems import Fault, Finding, Report, damage_of, problems_of


async def agent_state(session: Session, deployment: str, instance: Instance, *arguments: str) -> dict[str, Any] | None:
    """Returns the agent's `get_state`, or None if the instance has no VM that is ready or its agent gives none."""
    if instance.vm is None or instance.vm.status is not VmStatus.READY:
        return None
    state = await _answer(session, deployment, instance, "get_state", *arguments)
    return state if isinstance(state, dict) else None


async def _answer(session: Session, deployment: str, instance: Instance, method: str, *arguments: str) -> Any:
    """Returns an agent's answer, or None if it is silent or fails. BOSH's agent fails while monit is down."""
    assert instance.vm is not None
    try:
        return await session.agent(deployment, instance.name, instance.vm).ask(method, *arguments)
    except AgentTimeoutError:
        return None
    except DirectorError as error:
        if error.code != Code.RpcRemoteException:
            raise
        if task := session.connection.task:
            task.note(f"{instance.name} counts as unresponsive: {error.problems[0].cause}")
        return None


async def examine(session: Session, deployments: Iterable[DeploymentState], *, goes_on: bool = False) -> list[Finding]:
    """Returns the problems of the deployments' instances. Ignored instances are not looked at.

    With `goes_on`, a question that the cloud fails to answer is a problem of that instance, and not an error.
    """

    async def look_at(pair: tuple[DeploymentRecord, Instance]) -> list[Finding]:
        record, instance = pair
        try:
            check = await check_disk(session, record.name, instance) if instance.has_unconfirmed_disk else None
            instance = check.instance if check else instance
            report = Report() if instance.has_errand_resources else await _report(session, record.name, instance)
        except CloudCallError as error:
            if not goes_on:
                raise
            cause = error.problems[0].cause.partition("\n")[0]
            return [Finding(record.name, Fault.UNCHECKED, instance.name, instance.id, None, cause=cause)]
        return problems_of(record, instance, report, check)

    pairs = [(state.record, i) for state in deployments for i in state.instances if not i.ignored]
    return [finding for findings in await for_each(pairs, look_at) for finding in findings]


async def _report(session: Session, deployment: str, instance: Instance) -> Report:
    vm, lost = instance.vm, await _lost_disks(session, deployment, instance)
    if vm is None or vm.status is not VmStatus.READY:
        return Report(lost)
    state, mounted = await agent_state(session, deployment, instance), None
    if state is not None and instance.disk:
        mounted = await _answer(session, deployment, instance, "list_disk")
    elif state is not None:
        mounted = []
        with suppress(DirectorError):  # It is meant to have none, so this is no reason to rebuild it.
            mounted = await session.agent(deployment, instance.name, vm).ask("list_disk")
    if mounted is None:
        context = session.context(deployment, instance.name, vm)
        return Report(lost, await session.cloud.has_vm(str(vm.cid), context))
    unknown = await unknown_disks(session, deployment, instance, mounted)
    return Report(lost, True, state, mounted, unknown, await attached_disks(session, deployment, instance))


async def _lost_disks(session: Session, deployment: str, instance: Instance) -> list[str]:
    return [
        str(disk.cid)
        for disk in instance.disks
        if not await session.cloud.has_disk(str(disk.cid), Context(deployment, instance.name, cpi=disk.cpi))
    ]


def with_damage(workspace: Workspace, session: Session, deployment: str, request: Request) -> Request:
    """Returns the request with the damage of its target, for `--fix`. A disk that is gone is refused, not replaced.

    A target names instances of this deployment, never their namesakes in a nested one.
    """
    states = list(workspace.store.deployments.of_tree(deployment).values())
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
    lost = await for_each(needed, lambda pair: _lost_disks(session, *pair))
    _refuse_lost_disks([(name, i.name) for (name, i), is_lost in zip(needed, lost, strict=True) if is_lost])


def _refuse_lost_disks(owners: Sequence[tuple[str, str]]) -> None:
    """Raises an error for the first of `owners`, each of which is a deployment and an instance."""
    for deployment, instance in owners:
        raise lost_disk(deployment, f"the disk of {instance} is gone from the cloud; nothing was changed")
