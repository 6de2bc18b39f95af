"""The state that a plan would leave, worked out without a cloud."""

from dataclasses import replace

from planners.digests import digest
from planners.domain.change import GIVEN_UP, IN_PLACE, Action, Change, VmChange
from planners.domain.disks import Disk
from planners.domain.plan import DeploymentPlan, Plan, Source
from planners.domain.state import DeploymentState, Instance, JobState, State
from planners.domain.task_graph import StepKind
from planners.domain.verification import ErrandCheck
from planners.domain.vms import UnassignedReason, UnassignedVm, Vm
from planners.repair.disks import orphaned
from planners.repair.recovery import without_vm


def state_after(plan: Plan) -> State:
    """The state that the director would have after carrying out `plan`.

    Cloud ids are made up, and no time passes: an orphaned VM keeps its addresses in later plans.
    """
    deployments = dict(plan.before.deployments)
    adopted = {disk.id for change in plan.changes for disk in change.instance.disks}
    orphans = [orphan for orphan in plan.before.orphaned_disks if orphan.disk.id not in adopted]
    verified: set[str] = set()
    ended: set[str] = set()
    for step in plan.graph.steps:
        if isinstance(step.subject, ErrandCheck):
            verified.update(step.subject.instances)
        elif step.kind is StepKind.END_ERRAND and isinstance(step.subject, Change):
            ended.add(step.subject.instance.id)
    for part in plan.root.walk():
        deployments.pop(part.deployment, None)
        for change in part.changes:
            for disk in change.orphaned_disks:
                held_data = disk in change.instance.disks and change.disk_named(disk.name) in GIVEN_UP
                orphans.append(orphaned(part.deployment, change.instance, disk, 0, held_data))
        if part.outcome:
            staying = (_after(change, part.source) for change in part.instances if change.action is not Action.DELETE)
            instances = tuple(_after_verification(each, verified, ended) for each in staying)
            deployments[part.deployment] = DeploymentState(part.outcome, instances, _unassigned_vms(part))
    packages = {build.package for build in plan.builds}
    packages.update(package for change in plan.changes if change.spec for package in change.spec.software.packages)
    planned = set(plan.deployment_names)
    # A director's plan has the addresses of other deployments, but not their instances.
    others = {ip: holder for ip, holder in plan.before.addresses.items() if holder not in planned}
    return State(
        deployments,
        others | {ip: name for name, deployment in deployments.items() for ip in deployment.held()},
        plan.before.compiled.union((package.key, package.platform) for package in packages),
        tuple(orphans),
        plan.before.stray_vms,
        plan.before.deleted_disks,
        offline_variables=plan.offline_variables or plan.before.offline_variables,
        dns_ids=plan.dns_ids or plan.before.dns_ids,
    )


def _after(change: Change, source: Source | None) -> Instance:
    instance, spec = change.instance, change.spec
    if change.action is Action.KEEP:
        return instance
    if change.vm is not VmChange.NONE:
        instance = without_vm(instance)
        if spec:
            name = _made_up(change, change.instance.vm)
            instance = replace(instance, vm=Vm(f"agent-{name}", spec.vm, spec.ips, cid=f"vm-{name}"), next_vm=None)
    if spec and source and instance.vm:
        instance = replace(instance, vm=replace(instance.vm, trusted_certs=source.trusted_certs))
    if change.mounts:
        instance = _with_planned_disks(replace(instance, next_disk=None, old_disks=()), change)
    jobs = JobState.RUNNING if change.starts else JobState.STOPPED
    return replace(instance, jobs=jobs, applied=spec or instance.applied, pending_actions=frozenset())


def _after_verification(instance: Instance, verified: set[str], ended: set[str]) -> Instance:
    if instance.id in ended:
        return replace(without_vm(instance), reserved={}, errand_only=False)
    return instance.marked(unverified=False) if instance.id in verified else instance


def _with_planned_disks(instance: Instance, change: Change) -> Instance:
    for plan in change.disks:
        disk = instance.disk_named(plan.name)
        if plan.spec is None:
            instance = instance.without_disk(plan.name)
        elif disk and plan.action in IN_PLACE:
            instance = instance.with_disk(replace(disk, spec=plan.spec))
        else:
            key = _made_up(change, disk) + plan.name
            instance = instance.with_disk(Disk(key, plan.spec, f"disk-{key}", name=plan.name))
    for disk in instance.disks if instance.vm else ():
        instance = instance.with_disk(disk.in_use())
    return instance


def _made_up(change: Change, predecessor: Vm | Disk | None) -> str:
    return digest([change.instance.id, predecessor and predecessor.cid])[:12]


def _unassigned_vms(part: DeploymentPlan) -> tuple[UnassignedVm, ...]:
    swapped_out = (
        UnassignedVm(change.instance.vm, UnassignedReason.ORPHANED, change.name)
        for change in part.instances
        if change.instance.vm and change.vm in (VmChange.SWAP, VmChange.ORPHAN)
    )
    return (*(unassigned for unassigned in part.unassigned_vms if unassigned not in part.clean_up), *swapped_out)
