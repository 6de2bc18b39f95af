"""An instance's persistent disks: made, attached, resized, migrated and orphaned. Nothing here deletes one."""

import time
from collections.abc import Sequence
from dataclasses import replace
from uuid import uuid4

from director.clouds.client import CloudCallError
from director.clouds.interrupted import forget_replacement
from director.updater.context import InstanceInFlight, timestamp
from director.updater.disk_queries import absent_disks, last_disks, unknown_disks
from planners.codes import Code
from planners.digests import digest
from planners.domain.change import GIVEN_UP, IN_PLACE, Action, Change, DiskChange, DiskPlan
from planners.domain.desired import DiskSpec
from planners.domain.disks import Attachment, Disk
from planners.domain.state import PendingAction
from planners.domain.vms import UnassignedReason
from planners.errors import DirectorError
from planners.repair.disks import (
    lost_disk,
    orphaned,
    unknown_disk,
    with_adopted,
    with_named_adopted,
)


class Disks:
    """Creates, attaches, resizes, migrates, detaches and orphans the persistent disks of one instance.

    A disk is marked `UNSURE` before it is touched. One found in that state is detached and then attached afresh.
    """

    def __init__(self, instance: InstanceInFlight) -> None:
        self._instance = instance
        self._cloud = instance.rollout.cloud
        self.declined: DirectorError | None = None
        """The error of a named disk that the cloud would not change. The update goes on, and ends with this."""

    async def check(self, change: Change) -> None:
        """Refuses to update an instance whose VM has a disk that the records lack, or whose own disk is gone.

        An instance that is deleted adopts such a disk instead, so that the orphan which it leaves holds its data.
        """
        instance = self._instance
        mounted = await instance.agent.ask("list_disk")
        unknown = await unknown_disks(instance.rollout.session, instance.deployment, instance.record, mounted)
        if unknown and change.action is Action.DELETE:
            self._adopt(unknown)
            instance.rollout.task.note(f"{instance.record.name}: its data is on {unknown[0]}, which the records lacked")
        elif unknown:
            raise unknown_disk(instance.deployment, unknown[0])
        for disk in instance.record.disks if change.mounts else ():
            is_needed = disk.cid not in mounted and change.disk_named(disk.name) not in GIVEN_UP
            if is_needed and not await self._cloud.has_disk(str(disk.cid), instance.disk_context(disk)):
                raise lost_disk(instance.deployment, f"its disk {disk.cid} is gone from the cloud")

    async def settle(self, change: Change) -> None:
        """Orphans the disks that the instance gives up, attaches those that it keeps, and makes those that are new."""
        instance = self._instance
        await self._verify_next()
        spare = instance.record.next_disk
        if spare and not any(_is_target_of(plan, spare) for plan in change.disks):
            instance.note(next_disk=None, old_disks=(*instance.record.old_disks, spare))
        elif spare:
            await self._detach(spare)
        await self._orphan_old()
        for disk in instance.record.disks:
            if change.disk_named(disk.name) in GIVEN_UP:
                await self._detach(disk)
                self._orphan(disk, held_data=True)
                instance.put(instance.record.without_disk(disk.name))
        if instance.record.vm:
            await self.attach_all()
        new = [plan for plan in change.disks if plan.action in (DiskChange.CREATE, DiskChange.REPLACE)]
        # The records have room for one unfinished disk, so the one that an earlier run began comes first.
        for plan in sorted(new, key=lambda plan: spare is None or plan.name != spare.name):
            await self._move_to_new(plan)

    async def attach_all(self) -> None:
        """Attaches each disk that the jobs would not find, whatever the records say: a VM may come back without one."""
        instance = self._instance
        for disk in await absent_disks(instance.rollout.session, instance.deployment, instance.record):
            if disk.is_in_use:
                absence = f"its disk {disk.cid} is not {disk.attachment}"
                instance.rollout.task.note(f"{instance.record.name}: {absence}; attaching it again")
            await self._attach(_unsure(disk) if disk.is_in_use else disk)

    async def resize(self, change: Change) -> None:
        """Detaches the disks that the cloud is to change in place, and asks it to. It may decline."""
        instance = self._instance
        for plan in (plan for plan in change.disks if plan.action in IN_PLACE):
            disk = instance.record.disk_named(plan.name)
            assert disk is not None
            await self._detach(disk)
            await instance.commit()
            try:
                await self._change_in_place(replace(disk, attachment=Attachment.DETACHED), plan)
            except CloudCallError as error:
                if not error.is_declined:
                    raise
                cause = error.problems[0].cause
                if disk.name:
                    fix = "undo that change, or give the disk another name, which orphans it for an empty one"
                    cause = f"its disk {disk.name!r} is unchanged, and a named disk cannot be copied: {cause}"
                    self.declined = DirectorError(Code.CloudFailed, cause, fix)
                else:
                    instance.rollout.task.note(f"{instance.record.name}: copying its disk instead, since {cause}")

    async def _change_in_place(self, disk: Disk, plan: DiskPlan) -> None:
        """Has the cloud change a disk. If another takes its place, that is on record before anything else is done."""
        instance, wanted, cid = self._instance, plan.spec, str(disk.cid)
        assert wanted is not None
        context = replace(instance.disk_context(disk), request_id=disk.id)
        if plan.action is DiskChange.RESIZE:
            await self._cloud.resize_disk(cid, wanted.size_mb, context)
        else:
            cid = await self._cloud.update_disk(cid, wanted.size_mb, wanted.cloud_properties, context)
        instance.put(instance.record.with_disk(replace(disk, spec=wanted, cid=cid)))
        instance.record_event(plan.action.value, "disk", cid)
        if cid != disk.cid:
            earlier = instance.record.old_disks
            await instance.commit(old_disks=(*earlier, replace(disk, id=str(uuid4()))))
            forget_replacement(instance.rollout.workspace, disk.id)
            if not await self._cloud.has_disk(str(disk.cid), context):  # Most CPIs delete the disk that they replace.
                instance.note(old_disks=earlier)

    async def migrate(self, change: Change) -> None:
        """Copies the unnamed disk to a new one, unless the cloud has changed it in place."""
        [plan] = (plan for plan in change.disks if not plan.name)
        disk = self._instance.record.disk
        if plan.action is DiskChange.MIGRATE or (disk and disk.spec is not plan.spec):
            await self._move_to_new(plan)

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
            self._orphan(disk, held_data=disk in instance.record.disks, held_by=held_by)

    async def _adopt_last(self) -> None:
        """After a restore, records the disks that the cloud last gave the instance, which no agent has reported."""
        instance, rollout = self._instance, self._instance.rollout
        if not instance.record.has_unconfirmed_disk:
            return
        for name, cid in (await last_disks(rollout.session, instance.deployment, instance.record)).items():
            if not name:
                self._adopt([cid])
            elif all(disk.cid != cid for disk in instance.record.named_disks):
                instance.put(with_named_adopted(instance.record, name, cid, rollout.plan.before.orphaned_disks, uuid4))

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
        return [disk for disk in (record.next_disk, *record.old_disks, *record.disks) if disk and disk.cid]

    async def _move_to_new(self, plan: DiskPlan) -> None:
        """Makes and attaches a planned disk. The records keep the old one, if any, until the new has all its data."""
        instance = self._instance
        assert plan.spec is not None
        new = await self._attach(instance.record.next_disk or await self._create(plan.name, plan.spec))
        old = instance.record.disk_named(plan.name)
        if old:
            await instance.commit(disk=_unsure(old), next_disk=_unsure(new))
            await instance.agent.ask("migrate_disk", old.cid, new.cid)
        instance.put(replace(instance.record.with_disk(new), next_disk=None, old_disks=(_unsure(old),) if old else ()))
        await instance.commit(pending_actions=instance.record.pending_actions - {PendingAction.RECREATE_DISK})
        await self._orphan_old()

    async def _create(self, name: str, spec: DiskSpec) -> Disk:
        instance = self._instance
        disk = Disk(str(uuid4()), spec, cpi=instance.vm.spec.cpi, name=name)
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

    async def label(self, disk: Disk) -> None:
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
        if disk.name:
            metadata["disk_name"] = disk.name
        await self._cloud.set_disk_metadata(str(disk.cid), metadata, instance.context)

    async def _attach(self, disk: Disk) -> Disk:
        """Attaches a disk and tells the agent of it. The agent mounts it, unless it has a name."""
        if disk.is_in_use:
            return disk
        instance, cid = self._instance, str(disk.cid)
        await self._detach(disk)
        await self._commit(_unsure(disk))
        agent = instance.agent
        hint = await self._cloud.attach_disk(str(instance.vm.cid), cid, instance.context)
        await agent.wait_until_it_answers(instance.rollout.session.boot_seconds)
        await agent.ask("add_persistent_disk", cid, hint)
        await self.label(disk)
        if not disk.name:
            await agent.wait_until_it_answers(instance.rollout.session.boot_seconds)
            await agent.ask("mount_disk", cid)
        return self._note(disk.in_use())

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
        if any(current.id == disk.id for current in record.disks):
            self._instance.put(record.with_disk(disk))
        elif record.next_disk and record.next_disk.id == disk.id:
            self._instance.note(next_disk=disk)
        else:
            self._instance.note(old_disks=tuple(disk if old.id == disk.id else old for old in record.old_disks))
        return disk


def _is_target_of(plan: DiskPlan, disk: Disk) -> bool:
    """Whether a disk that an earlier run made is the one that this plan would make."""
    makes_one = plan.name == disk.name and plan.action in (DiskChange.CREATE, DiskChange.MIGRATE)
    return makes_one and plan.spec is not None and digest(vars(disk.spec)) == digest(vars(plan.spec))


def _unsure(disk: Disk) -> Disk:
    return replace(disk, attachment=Attachment.UNSURE)
