"""Asks agents and the cloud whether the disks that a restored backup records still have the instances' data."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from uuid import uuid4

from director.clouds.agent_client import AgentTimeoutError
from director.clouds.base import Context
from director.clouds.interrupted import forget_replacement, replaced_disks
from director.clouds.session import Session, for_each
from director.updater.disk_queries import last_disks
from director.workspace import Workspace
from models.unit_of_work import UnitOfWork
from planners.codes import Code
from planners.domain.state import DeploymentState, Instance
from planners.errors import DirectorError
from planners.repair.disks import (
    DiskCheck,
    DiskReport,
    cpi_of,
    has_recorded_disk,
    judge_disk,
    with_named_disk_finished,
    with_replacements,
)


async def check_disk(session: Session, deployment: str, instance: Instance) -> DiskCheck:
    """Asks the instance's agent which disk it uses, and failing that the cloud."""
    instance = with_named_disk_finished(await _with_next_disk_found(session, deployment, instance))
    cloud, vm, context = session.cloud, instance.vm, Context(deployment, instance.name, cpi=cpi_of(instance))
    report = await _ask_agent(session, deployment, instance)
    listed = [cid for cid in report.mounted or () if not (instance.disk and cid == instance.disk.cid)]
    report = replace(report, others=[cid for cid in listed if await cloud.has_disk(cid, context)])
    misses_unnamed = (instance.disk or instance.next_disk) and not has_recorded_disk(instance, report)
    if vm and vm.cid and (instance.named_disks or misses_unnamed):
        report = replace(report, attached=await cloud.get_disks(vm.cid, context))
    if not (report.others or (instance.disk and has_recorded_disk(instance, report))):
        last = await last_disks(session, deployment, instance)
        report = replace(report, last=last.pop("", None), last_named=last)
    return judge_disk(instance, report, uuid4)


async def _ask_agent(session: Session, deployment: str, instance: Instance) -> DiskReport:
    if instance.vm is None:
        return DiskReport()
    agent = session.agent(deployment, instance.name, instance.vm)
    try:
        named = [disk.cid for disk in instance.named_disks]  # BOSH's agent lists one that a job has mounted.
        mounted = [cid for cid in await agent.ask("list_disk") if cid not in named]
        return DiskReport(mounted, (await agent.ask("get_state")).get("job_state") == "stopped")
    except DirectorError as error:
        if not isinstance(error, AgentTimeoutError) and error.code != Code.RpcRemoteException:
            raise
        return DiskReport()


async def _with_next_disk_found(session: Session, deployment: str, instance: Instance) -> Instance:
    """Fills in the cloud id of a disk that had been asked for, but not yet recorded, when the backup was made."""
    spare = instance.next_disk
    if spare is None or spare.cid or not session.can_find_disks:
        return instance
    cid = await session.cloud.find_disk(spare.id, Context(deployment, instance.name, cpi=spare.cpi))
    return replace(instance, next_disk=replace(spare, cid=cid))


def confirm_disks(
    workspace: Workspace, session: Session, deployment: str, fence: Callable[[], None]
) -> dict[str, DiskCheck]:
    """Checks the unconfirmed disks of a deployment and of those nested in it, and stores what it learns.

    It runs under the lock, which `fence` renews. It returns the checks that leave a doubt, by instance id.
    """
    states = workspace.store.deployments.of_tree(deployment).values()
    pairs = [(state.name, i) for state in states for i in state.instances if i.has_unconfirmed_disk and not i.ignored]
    checks = {c.instance.id: c for c in session.run(for_each(pairs, lambda pair: check_disk(session, *pair)))}
    for state in states:
        _store(workspace, state, checks, fence)
    return {instance_id: check for instance_id, check in checks.items() if check.instance.has_unconfirmed_disk}


def record_replaced_disks(workspace: Workspace, deployment: str, lock: Callable[[], Callable[[], None]]) -> None:
    """Stores the new cloud id of each disk that a CPI replaced for a run which was killed before it could.

    `lock` takes the deployment's lock and returns its renewal. It is called only if there is such a disk.
    """
    if not (replaced := replaced_disks(workspace)):
        return
    deployments = workspace.store.deployments
    instances = (instance for state in deployments.of_tree(deployment).values() for instance in state.instances)
    if ours := {disk.id for instance in instances for disk in instance.disks if disk.id in replaced}:
        fence = lock()
        for state in deployments.of_tree(deployment).values():
            checks = {i.id: DiskCheck(new) for i in state.instances if (new := with_replacements(i, replaced)) != i}
            _store(workspace, state, checks, fence)
        for disk_id in ours:
            forget_replacement(workspace, disk_id)


def _store(
    workspace: Workspace, stored: DeploymentState, checks: Mapping[str, DiskCheck], fence: Callable[[], None]
) -> None:
    """Stores the instances' records as the checks have corrected them.

    A disk that is merely confirmed leaves the deployment's stamp as it is, so that a saved plan still applies.
    """
    store = workspace.store
    unit_of_work = UnitOfWork(store.database, store.cipher, {stored.name: stored}, {}, fence)
    for before in (instance for instance in stored.instances if instance.id in checks):
        after = checks[before.id].instance
        if after == replace(before, has_unconfirmed_disk=False):
            unit_of_work.in_transaction(partial(store.deployments.confirm_disk, after.id))
        elif after != before:
            unit_of_work.deployments[stored.name].put_instance(after.id, after)
    unit_of_work.flush()
