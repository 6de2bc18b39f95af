"""An instance's persistent disks: made, mounted, migrated and orphaned. Nothing here deletes one."""

import time
from collections.abc import Sequence
from dataclasses import replace
from uuid import uuid4

from director.clouds.base import Context
from director.clouds.client import CloudCallError
from director.clouds.session import Session
from director.updater.context import InstanceInFlight, timestamp
from planners.digests import digest
from planners.domain.change import Action, Change, DiskChange
from planners.domain.desired import DiskSpec
from planners.domain.state import Attachment, Disk, Instance, PendingAction, UnassignedReason
from planners.repair.disks import has_only_copy_mounted, lost_disk, orphaned, unknown_disk, unrecorded, with_adopted


async def unknown_disks(session: Session, deployment: str, instance: Instance, mounted: Sequence[str]) -> list[str]:
    """Returns those of `mounted` that the records lack and the cloud has. An agent may list a deleted disk."""
    assert instance.vm is not None
    jobs_use_copy = False
    if has_only_copy_mounted(instance, mounted):
        state = await session.agent(deployment, instance.name, instance.vm).ask("get_state")
        jobs_use_copy = state.get("job_state") != "stopped"
    context = session.context(deployment, instance.name, instance.vm)
    return [cid for cid in unrecorded(instance, mounted, jobs_use_copy) if await session.cloud.has_disk(cid, context)]


class Disks:
    """Creates, attaches, migrates, detaches and orphans the persistent disks of one instance.

    A disk is marked `UNSURE` before it is touched. One found in that state is detached and then attached afresh.
    """

    def __init__(self, instance: InstanceInFlight) -> None:
        self._instance = instance
        self._cloud = instance.rollout.cloud

    async def check(self, change: Change) -> None:
        """Refuses to update an instance whose VM has a disk that the records lack, or whose own disk is gone.

        An instance that is deleted adopts such a disk instead, so that the orphan which it leaves holds its data.
        """
        instance, disk = self._instance, self._instance.record.disk
        mounted = await instance.agent.ask("list_disk")
        unknown = await unknown_disks(instance.rollout.session, instance.deployment, instance.record, mounted)
        if unknown and change.action is Action.DELETE:
            self._adopt(unknown)
            instance.rollout.task.note(f"{instance.record.name}: its data is on {unknown[0]}, which the records lacked")
        elif unknown:
            raise unknown_disk(instance.deployment, unknown[0])
        elif disk and disk.cid not in mounted and change.mounts and change.disk is not DiskChange.ORPHAN:
            exists = await self._cloud.has_disk(str(disk.cid), instance.disk_context(disk))
            if not exists:
                raise lost_disk(instance.deployment, f"its disk {disk.cid} is gone from the cloud")

    async def settle(self, change: Change) -> None:
        """Orphans the disks that the instance gives up, and mounts its persistent disk, making it if it is new."""
        instance, wanted = self._instance, change.spec.disk if change.spec else None
        await self._verify_next()
        spare = instance.record.next_disk
        is_wanted = change.disk in (DiskChange.CREATE, DiskChange.MIGRATE)
        if spare and not (is_wanted and wanted and digest(vars(spare.spec)) == digest(vars(wanted))):
            instance.note(next_disk=None, old_disks=(*instance.record.old_disks, spare))
        elif spare:
            await self._detach(spare)
        await self._orphan_old()
        if change.disk is DiskChange.ORPHAN and (disk := instance.record.disk):
            await self._detach(disk)
            self._orphan(disk, held_data=True)
            instance.note(disk=None)
        if instance.record.vm:
            await self.mount()
        if change.disk is DiskChange.CREATE:
            await self.move_to_new(change)

    async def mount(self) -> None:
        """Mounts the instance's disk, unless its agent says that it is mounted: a VM may come back without it."""
        instance = self._instance
        if (disk := instance.record.disk) is None:
            return
        if disk.attachment is Attachment.MOUNTED and disk.cid not in await instance.agent.ask("list_disk"):
            instance.rollout.task.note(
                f"{instance.record.name}: its disk {disk.cid} is not mounted; attaching it again"
            )
            disk = _unsure(disk)
        await self._mount(disk)

    async def detach_all(self) -> None:
        for disk in self._all():
            await self._detach(disk)

    async def orphan_all(self) -> None:
        """Orphans every disk of an instance that is being deleted, once its VM is gone or abandoned."""
        instance = self._instance
        try:
            await self._verify_next()
            await self._adopt_last()
        except CloudCallError as error:
            if not instance.rollout.plan.request.abandons_vms:
                raise
            instance.rollout.task.note(f"{instance.record.name}: going on although {error.problems[0].cause}")
        held_by = self._abandoned_vms()
        for disk in self._all():
            self._orphan(disk, held_data=disk is instance.record.disk, held_by=held_by)

    async def _adopt_last(self) -> None:
        """After a restore, records the disk that the cloud last gave the instance, which no agent has reported."""
        instance, record = self._instance, self._instance.record
        if record.has_unconfirmed_disk and instance.rollout.session.can_find_disks:
            last = await self._cloud.find_last_disks(record.id, Context(instance.deployment, record.name))
            if "" in last:
                self._adopt([last[""]])

    def _adopt(self, cids: Sequence[str]) -> None:
        instance = self._instance
        instance.put(with_adopted(instance.record, cids, instance.rollout.plan.before.orphaned_disks, uuid4))

    def _abandoned_vms(self) -> tuple[str, ...]:
        instance = self._instance
        if not instance.rollout.plan.request.abandons_vms:
            return ()
        return tuple(
            unassigned.vm.cid
            for unassigned in instance.working_copy.unassigned_vms.values()
            if unassigned.why is UnassignedReason.LEFTOVER
            and unassigned.instance == instance.record.name
            and unassigned.vm.cid
        )

    def _all(self) -> list[Disk]:
        record = self._instance.record
        return [disk for disk in (record.next_disk, *record.old_disks, record.disk) if disk and disk.cid]

    async def move_to_new(self, change: Change) -> None:
        """Makes and mounts the planned disk. The records keep the old one, if any, until the new has all its data."""
        instance, wanted = self._instance, change.spec.disk if change.spec else None
        assert wanted is not None
        new = await self._mount(instance.record.next_disk or await self._create(wanted))
        old = instance.record.disk
        if old:
            await instance.commit(disk=_unsure(old), next_disk=_unsure(new))
            await instance.agent.ask("migrate_disk", old.cid, new.cid)
        await instance.commit(
            disk=new,
            next_disk=None,
            old_disks=(_unsure(old),) if old else (),
            pending_actions=instance.record.pending_actions - {PendingAction.RECREATE_DISK},
        )
        await self._orphan_old()

    async def _create(self, spec: DiskSpec) -> Disk:
        instance = self._instance
        disk = Disk(str(uuid4()), spec, cpi=instance.vm.spec.cpi)
        await instance.commit(next_disk=disk)
        context = replace(instance.context, request_id=disk.id)
        cid = await self._cloud.create_disk(spec.size_mb, spec.cloud_properties, str(instance.vm.cid), context)
        instance.record_event("create", "disk", cid)
        return self._note(replace(disk, cid=cid))

    async def _verify_next(self) -> None:
        """Checks that the disk which an earlier run was making exists, and forgets it if not.

        It has no data of its own, so nothing is lost.
        """
        instance = self._instance
        disk = instance.record.next_disk
        if disk and disk.cid is None:
            cid = await self._cloud.find_disk(disk.id, instance.disk_context(disk))
            is_recorded = any(other.cid == cid for other in self._all())
            instance.note(next_disk=replace(disk, cid=cid) if cid and not is_recorded else None)
        elif disk and not await self._cloud.has_disk(str(disk.cid), instance.disk_context(disk)):
            instance.rollout.task.note(f"{instance.record.name}: its unfinished new disk {disk.cid} is gone")
            await self._detach(disk)
            instance.note(next_disk=None)

    async def label(self, cid: str) -> None:
        """Sets a disk's metadata in the cloud: the instance's tags and names."""
        instance, record = self._instance, self._instance.record
        metadata = {
            **instance.tags,
            "director": instance.rollout.settings.name,
            "deployment": instance.deployment,
            "instance_id": record.id,
            "instance_index": str(record.index),
            "instance_group": record.group,
            "attached_at": timestamp(),
        }
        await self._cloud.set_disk_metadata(cid, metadata, instance.context)

    async def _mount(self, disk: Disk) -> Disk:
        if disk.attachment is Attachment.MOUNTED:
            return disk
        instance, cid = self._instance, str(disk.cid)
        await self._detach(disk)
        await self._commit(_unsure(disk))
        agent = instance.agent
        hint = await self._cloud.attach_disk(str(instance.vm.cid), cid, instance.context)
        await agent.wait_until_it_answers(instance.rollout.session.boot_seconds)
        await agent.ask("add_persistent_disk", cid, hint)
        await self.label(cid)
        await agent.wait_until_it_answers(instance.rollout.session.boot_seconds)
        await agent.ask("mount_disk", cid)
        return self._note(replace(disk, attachment=Attachment.MOUNTED))

    async def _detach(self, disk: Disk) -> None:
        if disk.attachment is Attachment.DETACHED:
            return
        instance = self._instance
        await self._commit(_unsure(disk))
        if disk.cid in await instance.agent.ask("list_disk"):
            await instance.agent.ask("unmount_disk", disk.cid)
        await instance.agent.ask("remove_persistent_disk", disk.cid)
        await self._cloud.detach_disk(str(instance.vm.cid), str(disk.cid), instance.context)
        self._note(replace(disk, attachment=Attachment.DETACHED))

    async def _orphan_old(self) -> None:
        for disk in self._instance.record.old_disks:
            await self._detach(disk)
            self._orphan(disk, held_data=False)
            self._instance.note(old_disks=self._instance.record.old_disks[1:])

    def _orphan(self, disk: Disk, held_data: bool, held_by: tuple[str, ...] = ()) -> None:
        instance = self._instance
        orphan = orphaned(instance.deployment, instance.record, disk, time.time(), held_data)
        instance.working_copy.put_orphaned_disk(replace(orphan, held_by=held_by))
        instance.record_event("orphan", "disk", str(disk.cid))

    async def _commit(self, disk: Disk) -> None:
        self._note(disk)
        await self._instance.commit()

    def _note(self, disk: Disk) -> Disk:
        """Store a disk in whichever place the instance has it."""
        record = self._instance.record
        if record.disk and record.disk.id == disk.id:
            self._instance.note(disk=disk)
        elif record.next_disk and record.next_disk.id == disk.id:
            self._instance.note(next_disk=disk)
        else:
            self._instance.note(old_disks=tuple(disk if old.id == disk.id else old for old in record.old_disks))
        return disk


def _unsure(disk: Disk) -> Disk:
    return replace(disk, attachment=Attachment.UNSURE)
