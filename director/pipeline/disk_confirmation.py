"""Finds out whether the disks that a restored backup records are still those that have the instances' data.

Jobs never run on a new disk before the old one is detached. So a recorded disk that its VM still has is the newest.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from uuid import uuid4

from director.clouds.agent_client import AgentTimeoutError
from director.clouds.base import Context
from director.clouds.session import Session, for_each
from director.workspace import Workspace
from models.unit_of_work import UnitOfWork
from planners.codes import Code
from planners.domain.change import Action, VmChange
from planners.domain.plan import Plan
from planners.domain.state import DeploymentState, Instance, JobState
from planners.errors import DirectorError, ProblemCollector
from planners.instances.disks import cpi_of, with_confirmed_store
from planners.wording import command


@dataclass(frozen=True)
class DiskCheck:
    """What the agent and the cloud say of an instance whose disk is unconfirmed."""

    instance: Instance
    """Its record, corrected by their answers. It is confirmed unless they leave a doubt."""
    mounted: tuple[str, ...] = ()
    """The disks that its VM uses in place of the recorded one."""
    later: str | None = None
    """A disk that the cloud attached after the recorded one. It has the newest data, or an unfinished copy."""


async def check_disk(session: Session, deployment: str, instance: Instance) -> DiskCheck:
    """Asks the instance's agent which disk it uses, and failing that the cloud."""
    instance = await _with_next_disk_found(session, deployment, instance)
    vm, store, spare = instance.vm, instance.disk, instance.next_disk
    recorded = store or spare
    context = Context(deployment, instance.name, cpi=cpi_of(instance))
    mounted, is_stopped = await _ask_agent(session, deployment, instance)
    if not is_stopped and instance.jobs is JobState.STOPPED:
        instance = replace(instance, jobs=JobState.UNSETTLED)

    def confirmed(cid: str | None, others: Sequence[str] = ()) -> DiskCheck:
        return DiskCheck(with_confirmed_store(instance, cid, others, lambda: str(uuid4())))

    if mounted == ([store.cid] if store else []) and (store or not spare):
        return confirmed(store.cid if store else None)
    listed = [cid for cid in mounted or () if not (store and cid == store.cid)]
    others = [cid for cid in listed if await session.cloud.has_disk(cid, context)]
    if store and store.cid in (mounted or ()) and (is_stopped or not others):
        return confirmed(store.cid, others)

    attached = await session.cloud.get_disks(vm.cid, context) if vm and vm.cid and recorded else None
    if store and store.cid in (attached or ()) and (is_stopped or not others):
        return confirmed(store.cid, others)
    if spare and others == [spare.cid] and is_stopped and (store is None or attached is not None):
        return confirmed(spare.cid)  # The migration that the backup caught has finished.
    if others:
        return DiskCheck(instance, mounted=tuple(others))
    if spare and spare.cid in (attached or ()):
        return DiskCheck(instance, later=spare.cid) if store else confirmed(spare.cid)

    last = await session.cloud.find_last_disk(instance.id, context) if session.can_find_disks else None
    if last is None:
        has_none = recorded is None or (store is None and mounted is not None)
        return confirmed(None) if has_none else DiskCheck(instance)
    return confirmed(last) if recorded and last == recorded.cid else DiskCheck(instance, later=last)


async def _with_next_disk_found(session: Session, deployment: str, instance: Instance) -> Instance:
    """The record with the cloud id of a disk that was only asked for when the backup was made."""
    spare = instance.next_disk
    if spare is None or spare.cid or not session.can_find_disks:
        return instance
    cid = await session.cloud.find_disk(spare.id, Context(deployment, instance.name, cpi=spare.cpi))
    return replace(instance, next_disk=replace(spare, cid=cid))


async def _ask_agent(session: Session, deployment: str, instance: Instance) -> tuple[list[str] | None, bool]:
    """The mounted disks, or None if no agent says; and False if the agent reports jobs that are not stopped."""
    if instance.vm is None:
        return None, True
    agent = session.agent(deployment, instance.name, instance.vm)
    try:
        return await agent.ask("list_disk"), (await agent.ask("get_state")).get("job_state") == "stopped"
    except DirectorError as error:
        if not isinstance(error, AgentTimeoutError) and error.code is not Code.RpcRemoteException:
            raise
        return None, True


def confirm_disks(
    workspace: Workspace, session: Session, deployment: str, fence: Callable[[], None]
) -> dict[str, DiskCheck]:
    """Checks the unconfirmed disks of a deployment and of those nested in it, and stores what it learns.

    It runs under the lock, which `fence` renews. It returns the checks that leave a doubt, by instance id.
    """
    states = workspace.store.deployments.snapshot(deployment).state.deployments.values()
    pairs = [(state.name, i) for state in states for i in state.instances if i.has_unconfirmed_disk and not i.ignored]
    checks = {c.instance.id: c for c in session.run(for_each(pairs, lambda pair: check_disk(session, *pair)))}
    for state in states:
        _store(workspace, state, checks, fence)
    return {instance_id: check for instance_id, check in checks.items() if check.instance.has_unconfirmed_disk}


def _store(
    workspace: Workspace, stored: DeploymentState, checks: Mapping[str, DiskCheck], fence: Callable[[], None]
) -> None:
    """A disk that is merely confirmed leaves the deployment's stamp as it is, so that a saved plan still applies."""
    store = workspace.store
    unit_of_work = UnitOfWork(store.database, store.cipher, {stored.name: stored}, {}, fence)
    for before in (instance for instance in stored.instances if instance.id in checks):
        after = checks[before.id].instance
        if after == replace(before, has_unconfirmed_disk=False):
            unit_of_work.in_transaction(partial(store.deployments.confirm_disk, after.id))
        elif after != before:
            unit_of_work.deployments[stored.name].put_instance(after.id, after)
    unit_of_work.flush()


def refuse_unconfirmed_disks(plan: Plan, doubts: Mapping[str, DiskCheck]) -> None:
    """Refuses a plan that starts an instance whose disk is in doubt, or changes its VM. Deleting it is allowed."""
    problems = ProblemCollector()
    for part in plan.root.walk():
        for change in part.changes:
            is_at_risk = change.action is not Action.DELETE and (change.mounts or change.vm is not VmChange.NONE)
            if is_at_risk and change.instance.has_unconfirmed_disk:
                with problems.collecting():
                    raise _refusal(part.deployment, change.instance, doubts.get(change.instance.id))
    problems.raise_errors()


def _refusal(deployment: str, instance: Instance, check: DiskCheck | None) -> DirectorError:
    resolve = command("-d", deployment, "cloud-check", "--resolution")
    attach = command("-d", deployment, "attach-disk", instance.name, "CID")
    if check and check.mounted:
        cause = f"its VM has mounted a disk ({check.mounted[0]}) that the restored records do not have as its store"
        fix = f"make that its store with '{resolve} adopt_disk', which orphans the recorded disk"
    elif check and check.later:
        cause = f"the cloud gave it a later disk ({check.later}) than the restored records have"
        fix = f"make that its store with '{resolve} adopt_disk', or if its copy never finished use '{attach}'"
    else:
        recorded = instance.disk.cid if instance.disk else "none"
        cause = f"neither its agent nor the cloud confirms the disk that the restored records have ({recorded})"
        fix = f"if it has had no other since the backup, run '{resolve} confirm_disk', and otherwise '{attach}'"
    return DirectorError(
        Code.AgentDiskOutOfSync, f"{instance.name}: {cause}; nothing was changed", f"{fix}; then run this again"
    )
