"""Turns what an interrupted run or a fault left behind into records that the ordinary rules can finish."""

from collections.abc import Collection, Iterator
from dataclasses import replace

from planners.addresses.reservations import ReservationRepository
from planners.errors import Findings
from planners.library import Circumstances
from planners.plan import Change, DeploymentPlan, VmChange
from planners.request import Damage, Request, Verb
from planners.state import (
    Attachment,
    DeploymentRecord,
    DeploymentState,
    Disk,
    Instance,
    InstanceState,
    Jobs,
    Looseness,
    LooseVm,
    State,
    Vm,
    VmStatus,
)

ORPHAN_SECONDS = 300
"""How long a swapped-out VM and its addresses are kept, as in BOSH."""


def settle_tree(
    name: str, state: State, request: Request, circumstances: Circumstances, findings: Findings
) -> dict[str, DeploymentState]:
    """The deployment, if it exists, and all that are nested in it."""
    tree: dict[str, DeploymentState] = {}
    regained: set[str] = set()

    def visit(stored: DeploymentState) -> None:
        settled = _settle(stored, request, circumstances, findings)
        tree[stored.name] = _with_addresses_back(settled, state.addresses, regained)
        for child in state.children(stored.name):
            visit(child)

    if name in state.deployments:
        visit(state.deployments[name])
    return tree


def should_have_vm(record: DeploymentRecord, instance: Instance) -> bool:
    """Of an instance that has been deployed. An errand's should have one only while it is kept alive."""
    if instance.applied is None or instance.state is InstanceState.DETACHED:
        return False
    return bool(instance.reserved) or not record.groups[instance.group].is_errand


def with_clean_up(part: DeploymentPlan, now: float) -> DeploymentPlan:
    """The plan with the deletion of its leftovers, and of the orphans that have been kept long enough."""
    spares = {change.instance.id: LooseVm(vm, Looseness.LEFTOVER, change.name) for change, vm in _useless_spares(part)}
    loose_vms = (*part.loose_vms, *spares.values())

    def is_due(loose: LooseVm) -> bool:
        expired = part.outcome is None or now - loose.since >= ORPHAN_SECONDS
        return loose.blocks_work or (loose.why is Looseness.ORPHANED and expired)

    def without_spare(change: Change) -> Change:
        return (
            replace(change, instance=replace(change.instance, next_vm=None)) if change.instance.id in spares else change
        )

    if spares:
        units = tuple(replace(unit, changes=tuple(map(without_spare, unit.changes))) for unit in part.units)
        part = replace(part, instances=tuple(map(without_spare, part.instances)), units=units)
    return replace(part, loose_vms=loose_vms, clean_up=tuple(filter(is_due, loose_vms)))


def _useless_spares(part: DeploymentPlan) -> Iterator[tuple[Change, Vm]]:
    """A VM made ahead of a swap that never came is used only if it still fits."""
    for change in part.instances:
        spare, setup = change.instance.next_vm, change.setup
        wanted = (setup.vm.key, setup.ips) if setup and change.vm is VmChange.SWAP else None
        if spare and (spare.spec.key, spare.ips) != wanted:
            yield change, spare


def _settle(
    stored: DeploymentState, request: Request, circumstances: Circumstances, findings: Findings
) -> DeploymentState:
    """Afterwards every VM that an instance has is ready; the others are loose, as are those that an errand left."""
    reservations = ReservationRepository(circumstances.reported_networks)
    loose_vms = [_suspected(loose, circumstances) for loose in stored.loose_vms]
    instances = []
    for instance in stored.instances:
        damage = request.damage.get(instance.id, frozenset())
        instance = _with_damage(reservations.recover(instance), damage)
        is_due_back = instance.on_loan and not instance.ignored and request.verb is not Verb.END_ERRAND
        if is_due_back:
            instance = replace(instance, on_loan=False, reserved={})
        for vm in (instance.vm, instance.next_vm):
            if vm and (vm.status is not VmStatus.READY or Damage.VM_LOST in damage or is_due_back):
                loose_vms.append(_suspected(LooseVm(vm, Looseness.LEFTOVER, instance.name), circumstances))
                instance = _without(instance, vm, keeps_addresses=loose_vms[-1].why is Looseness.LEFTOVER)
        if instance.next_disk and instance.next_disk.cid is None and not circumstances.can_find_vms:
            findings.warn(f"the cloud may have made an empty disk for {instance.name} without saying so; look there")
            instance = replace(instance, next_disk=None)
        instances.append(instance)
    for loose in loose_vms:
        if loose.why is Looseness.SUSPECT:
            findings.warn(
                f"the cloud may have made a VM with agent id {loose.vm.agent_id} for "
                f"{loose.instance or 'compilation'} without saying so, and {', '.join(loose.vm.ips.values()) or 'it'} "
                f"is held back; {how_to_clear(loose.vm)}"
            )
    return DeploymentState(replace(stored.record, compilation_ips=()), tuple(instances), tuple(loose_vms))


def _with_addresses_back(settled: DeploymentState, taken: Collection[str], regained: set[str]) -> DeploymentState:
    """An instance that lost its addresses to a suspect VM has them again, once that is cleared or is a leftover."""
    left_over = {
        (loose.instance, ip)
        for loose in settled.loose_vms
        if loose.why is Looseness.LEFTOVER
        for ip in loose.vm.ips.values()
    }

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


def how_to_clear(suspect: Vm) -> str:
    return f"delete it in the cloud if it is there, then run 'director delete-vm {suspect.agent_id}'"


def _suspected(loose: LooseVm, circumstances: Circumstances) -> LooseVm:
    vm = loose.vm
    if vm.cid or circumstances.can_find_vms:
        return loose
    if vm.agent_id not in circumstances.late_answers:
        return replace(loose, why=Looseness.SUSPECT)
    why = Looseness.LEFTOVER if loose.why is Looseness.SUSPECT else loose.why
    return replace(loose, vm=replace(vm, cid=circumstances.late_answers[vm.agent_id]), why=why)


def _with_damage(instance: Instance, damage: Collection[Damage]) -> Instance:
    if Damage.JOBS_DOWN in damage:
        instance = replace(instance, jobs=Jobs.UNSETTLED)
    if Damage.DISK_UNMOUNTED in damage and instance.disk and instance.vm:
        instance = replace(instance, disk=replace(instance.disk, attachment=Attachment.UNSURE))
    return replace(instance, disk=None) if Damage.DISK_LOST in damage else instance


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
        jobs=Jobs.STOPPED,
        disk=instance.disk and detached(instance.disk),
        next_disk=instance.next_disk and detached(instance.next_disk),
        old_disks=tuple(map(detached, instance.old_disks)),
    )


def after_failure(stored: DeploymentState, request: Request, has_children: bool) -> DeploymentState | None:
    """What is worth keeping of a run that failed: no instance that was never begun, nor a deployment made of those."""
    record = stored.record
    begun = tuple(i for i in stored.instances if i.vm or i.disk or i.next_disk or i.applied or i.ignored)
    if not (begun or has_children or record.succeeded or record.conditions or stored.loose_vms):
        return None
    errands = tuple(i for i in stored.instances if record.groups[i.group].is_errand and i not in begun)
    # Whoever asks again for one instance to be recreated wants another VM, not the rest of the last attempt.
    unfinished = None if request.names_one_instance else record.unfinished
    return replace(stored, record=replace(record, unfinished=unfinished), instances=(*begun, *errands))
