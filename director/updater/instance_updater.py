"""What happens in each state of an instance's update. Every method is safe to run again after a crash."""

import time
from collections.abc import Awaitable, Callable, Sequence
from typing import TYPE_CHECKING

from director.clouds.agent_client import AgentTimeoutError
from director.updater.context import InstanceInFlight, Rollout
from director.updater.disks import Disks
from director.updater.jobs import JobControl
from director.updater.snapshots import Snapshotter
from director.updater.state_machine import InstanceStateMachine
from director.updater.vms import Owner, VmMaker, destroy_or_abandon, label_vm
from planners.codes import Code
from planners.domain.change import Action, Change, VmChange
from planners.domain.disks import Disk
from planners.domain.snapshots import SnapshotCause
from planners.domain.state import JobState, PendingAction
from planners.domain.timings import activities_of
from planners.domain.vms import UnassignedReason, UnassignedVm, Vm, VmStatus
from planners.errors import DirectorError, errors_about
from planners.frozen import replace
from planners.repair.recovery import without_vm

if TYPE_CHECKING:
    from director.updater.dns import DnsUpdater


async def create_vm(instance: InstanceInFlight, change: Change) -> None:
    """Gives the instance the VM that its plan asks for. One made ahead of a swap or a resize gets its disks later."""
    record, spec = instance.record, change.spec
    assert spec is not None

    async def keep(vm: Vm | None) -> None:
        if change.vm is VmChange.SWAP:
            await instance.commit(next_vm=vm)
        else:
            instance.put(replace(instance.record, vm=vm) if vm else without_vm(instance.record))
            await instance.commit(pending_actions=instance.record.pending_actions - {PendingAction.RECREATE})

    async def attach() -> Sequence[Disk]:
        await Disks(instance).attach_all()
        return instance.record.named_disks

    disk_cids = [str(disk.cid) for disk in record.disks]
    waits = change.vm is VmChange.SWAP or (change.vm is VmChange.CREATE and change.resizes)
    await VmMaker(instance.rollout, _as_owner(instance), keep).make(
        spec.vm, spec.ips, disk_cids, attach if record.disks and not waits else None
    )


async def set_tags(rollout: Rollout, deployment: str, change: Change) -> None:
    """Gives an instance's VM and disks their group's tags. Its agent and its jobs are left alone."""
    instance = InstanceInFlight(rollout, deployment, change.instance.id)
    with errors_about(change.name):
        await label_vm(rollout, _as_owner(instance), instance.vm)
        for disk in instance.record.disks:
            await Disks(instance).label(disk)


def _as_owner(instance: InstanceInFlight) -> Owner:
    record = instance.record
    return Owner(instance.deployment, record.group, record.index, record.id, record.name, instance.tags)


class InstanceUpdater:
    """Takes one instance through the states of its update.

    Each state of `state_machine.TABLE` is the method of that name.
    """

    def __init__(
        self, instance: InstanceInFlight, change: Change, watch_ms: tuple[int, int], dns: "DnsUpdater | None"
    ) -> None:
        self._instance = instance
        self._change = change
        self._watch_ms = watch_ms
        self._dns = dns
        self._jobs = JobControl(instance, change)
        self._disks = Disks(instance)
        self._vm_is_lost = False

    async def run(self, entering: Callable[[str], None]) -> None:
        state_machine, instance = InstanceStateMachine(self._change), self._instance
        name = f"{instance.record.group}/{instance.record.id}"
        instance.rollout.record_beginning(self._action, "instance", name, instance.deployment, name)
        activities = activities_of(self._change, instance.rollout.plan.drains(instance.deployment, instance.record))
        try:
            while (state := state_machine.trigger("advance")) != "done":
                entering(state)
                with instance.timing(activities.get(state)):
                    await getattr(self, state)()
        except DirectorError as error:
            state_machine.trigger("fail")
            instance.record_event(self._action, "instance", name, error.problems[0].cause.partition("\n")[0])
            raise
        instance.record_event(self._action, "instance", name)
        await instance.rollout.group_commit.commit()

    async def checking_disks(self) -> None:
        await self._unless_vm_is_lost(lambda: self._disks.check(self._change))

    async def preparing(self) -> None:
        await self._jobs.prepare()

    async def draining(self) -> None:
        instance = self._instance
        await instance.commit(jobs=JobState.UNSETTLED)
        if instance.rollout.plan.drains(instance.deployment, instance.record):
            await self._unless_vm_is_lost(self._jobs.drain)

    async def stopping(self) -> None:
        await self._unless_vm_is_lost(self._jobs.stop)
        if not self._change.snapshots:  # Until they are taken the stop counts as unfinished, so a rerun takes them.
            self._instance.note(jobs=JobState.STOPPED)

    async def snapshotting(self) -> None:
        instance, rollout = self._instance, self._instance.rollout
        record = instance.record if self._vm_is_lost else replace(instance.record, jobs=JobState.STOPPED)
        snapshotter = Snapshotter(rollout.session, rollout.task, rollout.settings)
        await snapshotter.take(instance.deployment, record, instance.tags, SnapshotCause.UPDATE)
        instance.note(jobs=JobState.STOPPED)

    async def detaching(self) -> None:
        await self._unless_vm_is_lost(self._disks.detach_all)

    async def deleting_vm(self) -> None:
        instance = self._instance
        await instance.commit(vm=replace(instance.vm, status=VmStatus.DELETING))
        going = UnassignedVm(instance.vm, UnassignedReason.LEFTOVER, instance.record.name, time.time())
        await destroy_or_abandon(instance.rollout, instance.deployment, going)
        instance.put(without_vm(instance.record))

    async def creating_vm(self) -> None:
        await create_vm(self._instance, self._change)

    async def swapping(self) -> None:
        instance, record = self._instance, self._instance.record
        if self._vm_is_lost:
            await self.deleting_vm()
        else:
            orphan = UnassignedVm(instance.vm, UnassignedReason.ORPHANED, record.name, time.time())
            instance.working_copy.put_unassigned_vm(orphan.vm.agent_id, orphan)
            instance.record_event("orphan", "vm", str(orphan.vm.cid))
        await instance.commit(
            vm=record.next_vm, next_vm=None, pending_actions=record.pending_actions - {PendingAction.RECREATE}
        )

    async def removing(self) -> None:
        await self._disks.orphan_all()
        self._instance.working_copy.put_instance(self._instance.record.id, None)

    async def resizing_disk(self) -> None:
        await self._disks.resize(self._change)

    async def attaching_disk(self) -> None:
        await self._disks.settle(self._change)
        if self._change.spec is None and self._instance.record.vm and self._instance.record.named_disks:
            await self._jobs.update_settings()

    async def migrating_disk(self) -> None:
        await self._disks.migrate(self._change)

    async def applying(self) -> None:
        await self._jobs.apply()
        if not self._change.starts:
            self._instance.note(jobs=JobState.STOPPED)

    async def starting(self) -> None:
        if self._dns:
            await self._dns.before_start(self._instance)
        await self._jobs.start()

    async def watching(self) -> None:
        if self._instance.record.id not in self._instance.rollout.plan.request.unwatched:
            await self._jobs.watch(*self._watch_ms)
        self._instance.note(jobs=JobState.RUNNING, pending_actions=frozenset())
        if self._disks.declined:
            raise self._disks.declined

    async def _unless_vm_is_lost(self, work: Callable[[], Awaitable[None]]) -> None:
        """Runs work that needs the agent, and gives up on the agent if it fails and the VM is to be deleted anyway.

        That is allowed only if the cloud no longer has the VM, or if the operator forces it.
        """
        if self._vm_is_lost:
            return
        instance = self._instance
        try:
            await work()
        except DirectorError as error:
            if error.code == Code.TaskCancelled:
                raise
            goes = self._change.vm not in (VmChange.NONE, VmChange.CREATE)
            may_be_gone = goes and isinstance(error, AgentTimeoutError)
            if goes and instance.rollout.plan.request.force:
                instance.rollout.task.note(f"{instance.record.name}: going on although {error.problems[0].cause}")
            elif not may_be_gone or await instance.rollout.cloud.has_vm(str(instance.vm.cid), instance.context):
                raise
            self._vm_is_lost = True

    @property
    def _action(self) -> str:
        """What the instance's events call the change."""
        change = self._change
        if change.action is not Action.UPDATE:
            return change.action.value
        if change.stops != change.starts:
            return "stop" if change.stops else "start"
        return "restart" if PendingAction.RESTART in change.instance.pending_actions else "update"
