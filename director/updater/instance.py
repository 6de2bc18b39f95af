"""What happens in each state of an instance's update. Every method is safe to run again after a crash."""

import time
from collections.abc import Awaitable, Callable
from dataclasses import replace

from director.agents.client import SilentAgentError
from director.updater.disks import Disks
from director.updater.jobs import JobControl
from director.updater.lifecycle import Lifecycle
from director.updater.rollout import Tracked
from director.updater.vms import Owner, VmMaker, destroy_or_abandon
from planners.disks import trusts_disk_records
from planners.errors import DirectorError
from planners.plan import Action, Change, DiskChange, VmChange
from planners.recovery import without_vm
from planners.state import Jobs, Looseness, LooseVm, Order, Vm, VmStatus


async def create_vm(instance: Tracked, change: Change) -> None:
    """Give the instance the VM that its plan asks for. One made ahead of a swap gets its disks at the swap."""
    record, setup = instance.record, change.setup
    assert setup is not None

    async def keep(vm: Vm | None) -> None:
        if change.vm is VmChange.SWAP:
            await instance.commit(next_vm=vm)
        else:
            instance.put(replace(instance.record, vm=vm) if vm else without_vm(instance.record))
            await instance.commit(orders=instance.record.orders - {Order.RECREATE})

    owner = Owner(instance.deployment, record.group, record.index, record.id, record.name, instance.tags)
    disk_cids = [str(record.disk.cid)] if record.disk else []
    mount = None if change.vm is VmChange.SWAP else Disks(instance).mount_store
    await VmMaker(instance.rollout, owner, keep).make(setup.vm, setup.ips, disk_cids, mount)


class InstanceUpdate:
    """Each state of `lifecycle.TABLE` is the method of that name."""

    def __init__(self, instance: Tracked, change: Change, watch_ms: tuple[int, int]) -> None:
        self._instance = instance
        self._change = change
        self._watch_ms = watch_ms
        self._jobs = JobControl(instance, change)
        self._disks = Disks(instance)
        self._vm_is_lost = False

    async def run(self, entering: Callable[[str], None]) -> None:
        if trusts_disk_records(self._change):
            await self._unless_vm_is_lost(self._check_disks)
        lifecycle = Lifecycle(self._change)
        try:
            while (state := lifecycle.trigger("advance")) != "done":
                entering(state)
                await getattr(self, state)()
        except DirectorError as error:
            lifecycle.trigger("fail")
            self._record_event(error.problems[0].cause.partition("\n")[0])
            raise
        self._record_event()
        await self._instance.rollout.journal.commit()

    async def preparing(self) -> None:
        await self._jobs.prepare()

    async def draining(self) -> None:
        instance = self._instance
        await instance.commit(jobs=Jobs.UNSETTLED)
        if instance.rollout.plan.drains(instance.deployment, instance.record):
            await self._unless_vm_is_lost(self._jobs.drain)

    async def stopping(self) -> None:
        await self._unless_vm_is_lost(self._jobs.stop)
        self._instance.note(jobs=Jobs.STOPPED)

    async def detaching(self) -> None:
        await self._unless_vm_is_lost(self._disks.detach_all)

    async def deleting_vm(self) -> None:
        instance = self._instance
        await instance.commit(vm=replace(instance.vm, status=VmStatus.DELETING))
        going = LooseVm(instance.vm, Looseness.LEFTOVER, instance.record.name, time.time())
        await destroy_or_abandon(instance.rollout, instance.deployment, going)
        instance.put(without_vm(instance.record))

    async def creating_vm(self) -> None:
        await create_vm(self._instance, self._change)

    async def swapping(self) -> None:
        instance, record = self._instance, self._instance.record
        if self._vm_is_lost:
            await self.deleting_vm()
        else:
            orphan = LooseVm(instance.vm, Looseness.ORPHANED, record.name, time.time())
            instance.ledger.put_loose_vm(orphan.vm.agent_id, orphan)
            instance.record_event("orphan", "vm", str(orphan.vm.cid))
        await instance.commit(vm=record.next_vm, next_vm=None, orders=record.orders - {Order.RECREATE})

    async def removing(self) -> None:
        await self._disks.orphan_all()
        self._instance.ledger.put_instance(self._instance.record.id, None)

    async def mounting(self) -> None:
        setup = self._change.setup
        await self._disks.settle(self._change.disk, setup.disk if setup else None)

    async def applying(self) -> None:
        await self._jobs.apply()
        if not self._change.starts:
            self._instance.note(jobs=Jobs.STOPPED)

    async def starting(self) -> None:
        await self._jobs.start()

    async def watching(self) -> None:
        if self._instance.record.id not in self._instance.rollout.plan.request.unwatched:
            await self._jobs.watch(*self._watch_ms)
        self._instance.note(jobs=Jobs.RUNNING, orders=frozenset())

    async def _check_disks(self) -> None:
        change = self._change
        if change.action is Action.DELETE:
            await self._disks.adopt_unknown()
        else:
            await self._disks.refuse_mismatch(needs_store=change.mounts and change.disk is not DiskChange.ORPHAN)

    async def _unless_vm_is_lost(self, work: Callable[[], Awaitable[None]]) -> None:
        """A VM that is to go need not answer if the cloud no longer has it, or if the operator forces it."""
        if self._vm_is_lost:
            return
        instance = self._instance
        try:
            await work()
        except DirectorError as error:
            goes = self._change.vm not in (VmChange.NONE, VmChange.CREATE)
            may_be_gone = goes and isinstance(error, SilentAgentError)
            if goes and instance.rollout.plan.request.force:
                instance.rollout.task.note(f"{instance.record.name}: going on although {error.problems[0].cause}")
            elif not may_be_gone or await instance.rollout.cloud.has_vm(str(instance.vm.cid), instance.context):
                raise
            self._vm_is_lost = True

    def _record_event(self, error: str | None = None) -> None:
        record, change = self._instance.record, self._change
        action = (
            "stop" if change.action is Action.UPDATE and change.stops and not change.starts else change.action.value
        )
        self._instance.record_event(action, "instance", f"{record.group}/{record.id}", error)
