"""Asks the agent and the cloud which disks an instance has, for comparison with its records."""

from collections.abc import Sequence

from director.clouds.base import Context
from director.clouds.session import Session
from planners.domain.disks import Disk
from planners.domain.state import Instance
from planners.repair.disks import cpi_of, has_only_copy_mounted, unrecorded


async def unknown_disks(session: Session, deployment: str, instance: Instance, mounted: Sequence[str]) -> list[str]:
    """Returns those of `mounted` that the records lack and the cloud has. An agent may list a deleted disk."""
    assert instance.vm is not None
    jobs_use_copy = False
    if has_only_copy_mounted(instance, mounted):
        state = await session.agent(deployment, instance.name, instance.vm).ask("get_state")
        jobs_use_copy = state.get("job_state") != "stopped"
    context = session.context(deployment, instance.name, instance.vm)
    return [cid for cid in unrecorded(instance, mounted, jobs_use_copy) if await session.cloud.has_disk(cid, context)]


async def attached_disks(session: Session, deployment: str, instance: Instance) -> list[str] | None:
    """Returns the disks that the cloud has attached to a VM with named disks. None for another VM, or if unknown."""
    if not (instance.vm and any(disk.is_in_use for disk in instance.named_disks)):
        return None
    return await session.cloud.get_disks(str(instance.vm.cid), session.context(deployment, instance.name, instance.vm))


async def absent_disks(session: Session, deployment: str, instance: Instance) -> list[Disk]:
    """Returns the instance's disks that its jobs would not find: the agent or the cloud says so, or the records do."""
    assert instance.vm is not None
    absent = []
    if (disk := instance.disk) and not (
        disk.is_in_use and disk.cid in await session.agent(deployment, instance.name, instance.vm).ask("list_disk")
    ):
        absent.append(disk)
    if instance.named_disks:
        attached = await attached_disks(session, deployment, instance)
        absent += (d for d in instance.named_disks if not (d.is_in_use and (attached is None or d.cid in attached)))
    return absent


async def last_disks(session: Session, deployment: str, instance: Instance) -> dict[str, str]:
    """Returns the disks that the cloud last gave a restored instance, by name, if it can tell.

    A disk that the instance had given up by the time of the backup is left out, unless it has had it again since.
    """
    if not session.can_find_disks:
        return {}
    context = Context(deployment, instance.name, cpi=cpi_of(instance))
    last = await session.cloud.find_last_disks(instance.id, context)
    if not any(last):
        return last
    orphaned_at = {o.disk.cid: o.orphaned_at for o in session.workspace.store.deployments.orphaned_disks()}
    for name, cid in list(last.items()):
        use = await session.cloud.find_last_use(cid, context) if cid in orphaned_at else None
        if (use and use["at"] <= orphaned_at[cid]) or any(cid == disk.cid for disk in instance.old_disks):
            del last[name]
    return last
