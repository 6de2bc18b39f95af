"""Turns what an interrupted run or a fault left behind into records that the ordinary rules can finish."""

from collections.abc import Collection, Iterator
from dataclasses import replace

from planners.domain.change import Change, VmChange
from planners.domain.disks import Attachment, Disk
from planners.domain.observations import Observations
from planners.domain.plan import DeploymentPlan
from planners.domain.request import Damage, Request, Verb
from planners.domain.state import (
    Condition,
    ConditionStatus,
    DeploymentRecord,
    DeploymentState,
    Instance,
    InstanceState,
    JobState,
    State,
)
from planners.domain.vms import UnassignedReason, UnassignedVm, Vm, VmStatus
from planners.errors import ProblemCollector
from planners.networks.reservation_repository import NetworkReservationRepository
from planners.warning_codes import WarningCode

ORPHAN_SECONDS = 300
"""How long a swapped-out VM and its addresses are kept, as in BOSH."""


def settle_tree(
    name: str, state: State, request: Request, observations: Observations, problems: ProblemCollector
) -> dict[str, DeploymentState]:
    """The records of a deployment, if it exists, and of all nested in it, with interrupted work accounted for."""
    tree: dict[str, DeploymentState] = {}
    regained: set[str] = set()

    def visit(stored: DeploymentState) -> None:
        settled = _settle(stored, request, observations, problems)
        tree[stored.name] = _with_addresses_back(settled, state.addresses, regained)
        for child in state.children(stored.name):
            visit(child)

    if name in state.deployments:
        visit(state.deployments[name])
    instances = (instance for stored in tree.values() for instance in stored.instances)
    unreached = {
        instance.id for instance in instances if instance.pending_actions and instance.jobs is JobState.RUNNING
    }
    return {key: _without_senders(stored, unreached) for key, stored in tree.items()}


def _without_senders(stored: DeploymentState, unreached: Collection[str]) -> DeploymentState:
    """The records without the senders that an unfinished run was to restart, and never reached.

    They owe no signal, since their jobs have run all along. A run that does start them counts them again.
    """

    def without(condition: Condition) -> Condition:
        senders = {name: id for name, id in condition.senders.items() if id not in unreached}
        was_reachable = condition.count <= len(condition.senders)
        count = min(condition.count, max(len(senders), 1)) if was_reachable else condition.count
        return replace(condition, senders=senders, count=count)

    record = stored.record
    conditions = {
        name: without(condition)
        for name, condition in record.conditions.items()
        if condition.status is not ConditionStatus.MET and record.unfinished in (None, condition.request)
    }
    return replace(stored, record=replace(record, conditions={**record.conditions, **conditions}))


def should_have_vm(record: DeploymentRecord, instance: Instance) -> bool:
    """Whether an instance has been deployed and is meant to have a VM. An errand's has one only while kept alive."""
    if instance.applied is None or instance.state is InstanceState.DETACHED:
        return False
    return bool(instance.reserved) or not record.groups[instance.group].is_errand


def with_clean_up(part: DeploymentPlan, now: float) -> DeploymentPlan:
    """The plan with the deletion of its leftovers, and of the orphans that have been kept long enough."""
    spares = {
        change.instance.id: UnassignedVm(vm, UnassignedReason.LEFTOVER, change.name)
        for change, vm in _useless_spares(part)
    }
    unassigned_vms = (*part.unassigned_vms, *spares.values())

    def is_due(unassigned: UnassignedVm) -> bool:
        expired = part.outcome is None or now - unassigned.since >= ORPHAN_SECONDS
        return unassigned.blocks_work or (unassigned.why is UnassignedReason.ORPHANED and expired)

    def without_spare(change: Change) -> Change:
        return (
            replace(change, instance=replace(change.instance, next_vm=None)) if change.instance.id in spares else change
        )

    if spares:
        units = tuple(replace(unit, changes=tuple(map(without_spare, unit.changes))) for unit in part.units)
        part = replace(part, instances=tuple(map(without_spare, part.instances)), units=units)
    return replace(part, unassigned_vms=unassigned_vms, clean_up=tuple(filter(is_due, unassigned_vms)))


def _useless_spares(part: DeploymentPlan) -> Iterator[tuple[Change, Vm]]:
    """The VMs that were made ahead of a swap that never came, and that no longer fit the plan."""
    for change in part.instances:
        spare, spec = change.instance.next_vm, change.spec
        wanted = (spec.vm.key, spec.ips) if spec and change.vm is VmChange.SWAP else None
        if spare and (spare.spec.key, spare.ips) != wanted:
            yield change, spare


def _settle(
    stored: DeploymentState, request: Request, observations: Observations, problems: ProblemCollector
) -> DeploymentState:
    """A deployment's records in which every VM that an instance has is ready.

    The other VMs, and those that errands left, become unassigned.
    """
    reservations = NetworkReservationRepository(observations.reported_networks)
    unassigned_vms = [_suspected(unassigned, observations) for unassigned in stored.unassigned_vms]
    instances = []
    for instance in stored.instances:
        damage = request.damage.get(instance.id, frozenset())
        instance = _with_damage(reservations.recover(instance), damage, request.lost_disks)
        is_errand_leftover = instance.errand_only and not instance.ignored and request.verb is not Verb.END_ERRAND
        if is_errand_leftover:
            instance = replace(instance, errand_only=False, reserved={})
        for vm in (instance.vm, instance.next_vm):
            if vm and (vm.status is not VmStatus.READY or Damage.VM_LOST in damage or is_errand_leftover):
                unassigned_vms.append(
                    _suspected(UnassignedVm(vm, UnassignedReason.LEFTOVER, instance.name), observations)
                )
                instance = _without(instance, vm, keeps_addresses=unassigned_vms[-1].why is UnassignedReason.LEFTOVER)
        if instance.next_disk and instance.next_disk.cid is None and not observations.can_find_vms:
            problems.warn(
                WarningCode.CLOUD_LEFTOVER,
                f"the cloud may have made an empty disk for {instance.name} without saying so; look there",
            )
            instance = replace(instance, next_disk=None)
        instances.append(instance)
    for unassigned in unassigned_vms:
        if unassigned.why is UnassignedReason.SUSPECT:
            problems.warn(
                WarningCode.CLOUD_LEFTOVER,
                f"the cloud may have made a VM with agent id {unassigned.vm.agent_id} for "
                f"{unassigned.instance or 'compilation'} without saying so, and "
                f"{', '.join(unassigned.vm.ips.values()) or 'it'} is held back; {how_to_clear(unassigned.vm)}",
            )
    return DeploymentState(replace(stored.record, compilation_ips=()), tuple(instances), tuple(unassigned_vms))


def _with_addresses_back(settled: DeploymentState, taken: Collection[str], regained: set[str]) -> DeploymentState:
    """Give an instance back the addresses that it lost to a suspect VM, once that is cleared or is a leftover."""
    left_over = leftover_addresses(settled)

    def restored(instance: Instance) -> Instance:
        if instance.vm or instance.applied is None or not should_have_vm(settled.record, instance):
            return instance
        if not instance.reserved.items() < instance.applied.ips.items():  # It has them all, or a deploy has moved it.
            return instance
        free = {
            network: ip
            for network, ip in instance.applied.ips.items()
            if ip not in regained and (ip not in taken or (instance.name, ip) in left_over)
        }
        regained.update(free.values())
        return replace(instance, reserved={**instance.reserved, **free})

    return replace(settled, instances=tuple(map(restored, settled.instances)))


def leftover_addresses(stored: DeploymentState) -> set[tuple[str | None, str]]:
    """Returns each address of a leftover VM, paired with the name of the instance that may have it again."""
    leftovers = (unassigned for unassigned in stored.unassigned_vms if unassigned.why is UnassignedReason.LEFTOVER)
    return {(leftover.instance, ip) for leftover in leftovers for ip in leftover.vm.ips.values()}


def how_to_clear(suspect: Vm) -> str:
    return f"delete it in the cloud if it is there, then run 'director delete-vm {suspect.agent_id}'"


def _suspected(unassigned: UnassignedVm, observations: Observations) -> UnassignedVm:
    vm = unassigned.vm
    if vm.cid or observations.can_find_vms:
        return unassigned
    if vm.agent_id not in observations.late_answers:
        return replace(unassigned, why=UnassignedReason.SUSPECT)
    why = UnassignedReason.LEFTOVER if unassigned.why is UnassignedReason.SUSPECT else unassigned.why
    return replace(unassigned, vm=replace(vm, cid=observations.late_answers[vm.agent_id]), why=why)


def _with_damage(instance: Instance, damage: Collection[Damage], lost_disks: Collection[str]) -> Instance:
    if Damage.JOBS_DOWN in damage or Damage.JOBS_UP in damage:
        instance = replace(instance, jobs=JobState.UNSETTLED)
    for disk in instance.disks if damage else ():
        if Damage.DISK_LOST in damage and disk.cid in lost_disks:
            instance = instance.without_disk(disk.name)
        elif Damage.DISK_UNMOUNTED in damage and instance.vm:
            instance = instance.with_disk(replace(disk, attachment=Attachment.UNSURE))
    return instance


def _without(instance: Instance, vm: Vm, keeps_addresses: bool) -> Instance:
    if not keeps_addresses:
        reserved = {network: ip for network, ip in instance.reserved.items() if ip not in vm.ips.values()}
        instance = replace(instance, reserved=reserved)
    return without_vm(instance) if vm is instance.vm else replace(instance, next_vm=None)


def without_vm(instance: Instance) -> Instance:
    """The record once its VM is deleted, which stops its jobs and detaches its disks."""

    def detached(disk: Disk) -> Disk:
        return replace(disk, attachment=Attachment.DETACHED)

    return replace(
        instance,
        vm=None,
        jobs=JobState.STOPPED,
        disk=instance.disk and detached(instance.disk),
        named_disks=tuple(map(detached, instance.named_disks)),
        next_disk=instance.next_disk and detached(instance.next_disk),
        old_disks=tuple(map(detached, instance.old_disks)),
    )
