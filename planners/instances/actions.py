"""Gives each instance its action, and the reasons for it."""

from planners.domain.change import Action, Change, DiskChange, DiskPlan, VmChange
from planners.domain.observations import Observations
from planners.domain.request import Damage, Request
from planners.domain.state import Instance, InstanceSpec, InstanceState, JobState, PendingAction
from planners.frozen import replace
from planners.instances.differences import SoftwareDifferences
from planners.instances.disks import DiskChooser, disk_reasons, has_disks_to_attach
from planners.instances.recreation import vm_change


def with_intent(instance: Instance, request: Request, targeted: bool, resuming: bool) -> Instance:
    """The instance with the state and the pending actions that the request gives it.

    When a request is run again after an interruption, the stored pending actions say which instances it had not
    reached.
    """
    if instance.ignored:
        return instance
    state = request.state_of(instance) if targeted else instance.state
    pending_actions: frozenset[PendingAction] = frozenset()
    if targeted and state is InstanceState.STARTED:
        pending_actions = instance.pending_actions if resuming else request.pending_actions
    if pending_actions and request.spares_vm_of(instance):
        pending_actions -= {PendingAction.RECREATE}
    if instance.disk is None:
        pending_actions -= {PendingAction.RECREATE_DISK}
    if (state, pending_actions) == (instance.state, instance.pending_actions):
        return instance
    return replace(instance, state=state, pending_actions=pending_actions)


def deletion(instance: Instance, reason: str, for_good: bool = False) -> Change:
    """The change that deletes an instance.

    `for_good` says that its deployment is deleted too, and so can keep no orphaned VM.
    """
    vm = VmChange.NONE
    if instance.vm:
        vm = VmChange.ORPHAN if instance.swaps and not for_good else VmChange.DELETE
    disks = tuple(DiskPlan(disk.name, DiskChange.ORPHAN) for disk in instance.disks)
    return Change(instance, Action.DELETE, (reason,), vm=vm, disks=disks, stops=_may_be_running(instance))


def detachment(instance: Instance, reason: str) -> Change:
    """The change that deletes an instance's VM, and keeps the instance and its persistent disks."""
    return Change(instance, Action.UPDATE, (reason,), vm=VmChange.DELETE, stops=_may_be_running(instance))


class ActionChooser:
    """Chooses an instance's action by comparing what it has with what it should run, and gives the reasons."""

    def __init__(self, request: Request, observations: Observations, trusted_certs: str | None = None) -> None:
        """`trusted_certs` is the digest that VMs are to have. With None, the one that they have is no reason to act."""
        self._trusted_certs = trusted_certs
        self._cpi_names = observations.cpi_names
        self.disks = DiskChooser(request, observations)
        self._damage = request.damage
        self.software = SoftwareDifferences()

    def choose(
        self, instance: Instance, before: Instance | None, spec: InstanceSpec | None, swap: bool = False
    ) -> Change:
        """The change for one instance.

        `instance` carries the operator's intent, `before` is its stored record, and `spec` is what it should run.
        """
        change = self._choose(instance, before, spec, swap)
        return replace(change, snapshots=True) if change.stops and self.disks.takes_snapshots(instance) else change

    def _choose(self, instance: Instance, before: Instance | None, spec: InstanceSpec | None, swap: bool) -> Change:
        if instance.state is not InstanceState.STARTED:
            return self._not_started(instance, spec)
        if spec is None:
            return Change(instance) if before else Change(instance, Action.CREATE, ("an errand: no VM until it runs",))
        vm, vm_reasons = vm_change(instance, spec, swap, self._cpi_names)
        if vm is VmChange.CREATE and instance.id not in self._damage:
            vm_reasons = ["it has no VM" if before else "new instance"]
        disks = self.disks.choose(instance, spec)
        reasons = [*self._damage.get(instance.id, ()), *vm_reasons, *disk_reasons(instance, disks)]
        if instance.applied:
            reasons += self.software.between(instance.applied, spec)
        if vm is VmChange.NONE and instance.vm and self._trusted_certs not in (None, instance.vm.trusted_certs):
            reasons.append("trusted certificates changed")
        if PendingAction.RESTART in instance.pending_actions:
            reasons.append("restart requested")
        if before and before.state is not InstanceState.STARTED:
            reasons.append("start requested")
        elif instance.jobs is not JobState.RUNNING and not reasons:
            reasons.append("its last update did not finish")
        if not reasons:
            # Nothing that the VM would notice differs. Keeping the new inputs saves rendering them next time.
            return Change(instance if _same_inputs(instance.applied, spec) else replace(instance, applied=spec))
        return Change(
            instance,
            _action(instance, vm),
            tuple(map(str, reasons)),
            spec,
            vm,
            disks,
            mounts=True,
            stops=_may_be_running(instance) or (instance.applied is None and vm in (VmChange.NONE, VmChange.CREATE)),
            starts=True,
        )

    def _not_started(self, instance: Instance, spec: InstanceSpec | None) -> Change:
        """The change for a stopped or detached instance, whose VM and disk are not updated until it is started."""
        if instance.state is InstanceState.DETACHED and instance.vm:
            return detachment(instance, "hard stop requested: its VM is deleted, its disk is kept")
        if _may_be_running(instance):
            is_up = Damage.JOBS_UP in self._damage.get(instance.id, ())
            return Change(instance, Action.UPDATE, (str(Damage.JOBS_UP) if is_up else "stop requested",), stops=True)
        if instance.state is InstanceState.STOPPED and instance.vm is None and instance.applied and spec:
            named = {disk.name: disk.spec for disk in instance.named_disks}
            spec = replace(spec, disk=instance.disk.spec if instance.disk else None, named_disks=named)
            return Change(instance, Action.RECREATE, ("it has no VM",), spec, VmChange.CREATE, mounts=True)
        if has_disks_to_attach(instance):
            return Change(instance, Action.UPDATE, ("its disk is to be attached",), mounts=True)
        return Change(instance)


def _action(instance: Instance, vm: VmChange) -> Action:
    if vm is VmChange.NONE:
        return Action.UPDATE
    return Action.CREATE if instance.vm is None and instance.applied is None else Action.RECREATE


def _may_be_running(instance: Instance) -> bool:
    return instance.vm is not None and instance.jobs is not JobState.STOPPED


def _same_inputs(old: InstanceSpec | None, new: InstanceSpec) -> bool:
    return (
        old is not None
        and old.ruby == new.ruby
        and (old.software.stored_key, old.slot) == (new.software.stored_key, new.slot)
    )
