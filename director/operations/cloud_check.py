"""Finds what the cloud has lost, and mends it through the ordinary plans."""

import time
from collections.abc import Iterable, Sequence
from dataclasses import replace
from uuid import uuid4

from director.clouds.base import Context
from director.clouds.interrupted import late_answers
from director.clouds.session import Session, cloud_session, for_each
from director.operations.instances import rewrite
from director.options import Operator
from director.pipeline.planning import Proposal, drafting_state
from director.pipeline.runner import Operation, Result, operating
from director.pipeline.scan import agent_state, examine
from director.workspace import Workspace
from models.deployments import lineage
from planners.codes import Code
from planners.domain.observations import Observations
from planners.domain.request import Request, Verb, select
from planners.domain.state import (
    DeploymentState,
    Instance,
    InstanceState,
    StrayVm,
    UnassignedReason,
    UnassignedVm,
    Vm,
    VmStatus,
)
from planners.errors import DirectorError, ProblemCollector
from planners.instances.disks import cpi_of, orphan_of, refuse_to_share, with_adopted
from planners.repair.problems import Fault, Finding, damage_of
from planners.repair.recovery import settle_tree, without_vm
from planners.repair.resolutions import DELETING, Choose, Resolution, automatic
from planners.wording import command

_WITHOUT_A_PLAN = (Resolution.IGNORE, Resolution.REBOOT_VM, *DELETING)
_LEFT_BY_A_REBOOT = (Fault.UNMOUNTED_DISK, Fault.JOBS_DOWN)
_ADOPTING = (Resolution.ADOPT_DISK, Resolution.CONFIRM_DISK)
_DOUBTS = (Fault.MISSING_DISK, Fault.UNKNOWN_DISK, Fault.LATER_DISK, Fault.UNCONFIRMED_DISK)


def scan(workspace: Workspace, deployment: str) -> list[Finding]:
    """The faults of a deployment and of those nested in it. It takes no lock and changes nothing."""
    tree = _tree(workspace, deployment)
    with cloud_session(workspace) as session:
        findings = session.run(examine(session, tree))
    if workspace.store.locks.holder(lineage(deployment, workspace.store.deployments.records())[-1]):
        findings = [f for f in findings if f.fault is not Fault.INTERRUPTED_ERRAND]  # It may be running still.
    return [*findings, *_unacknowledged(workspace, deployment)]


def strays(workspace: Workspace) -> list[Finding]:
    """The VMs that deleted deployments have left, or may have."""
    return [_unowned(stray.deployment, stray.instance, stray.vm) for stray in workspace.store.deployments.stray_vms()]


def repair(workspace: Workspace, operator: Operator, deployment: str, choose: Choose) -> dict[Finding, Resolution]:
    """Look under the lock, so that nothing comes back which an operator has stopped or deleted meanwhile."""
    _tree(workspace, deployment)
    with operating(workspace, operator, deployment, "scan and fix") as operation:
        session = operation.session
        operation.wait_for_other_runs()
        with operation.task.step("Scanning", deployment):
            operation.confirm_disks()
            findings = session.run(examine(session, _tree(workspace, deployment)))
        chosen = {finding: choose(finding) for finding in [*findings, *_unacknowledged(workspace, deployment)]}
        # An instance whose disk is gone or in doubt is not started until the operator has settled that.
        in_doubt = {f.instance_id for f, how in chosen.items() if f.fault in _DOUBTS and how is Resolution.IGNORE}
        chosen = {
            f: Resolution.IGNORE if f.instance_id in in_doubt and how not in DELETING else how
            for f, how in chosen.items()
        }
        _adopt_disks(operation, [finding for finding, how in chosen.items() if how in _ADOPTING])
        failures = ProblemCollector()
        chosen |= _reboot(operation, [f for f, how in chosen.items() if how is Resolution.REBOOT_VM], failures)
        for finding in (finding for finding, how in chosen.items() if how in DELETING):
            _give_up_vm(operation, finding, chosen[finding])
        to_mend = [f for f, how in chosen.items() if how not in _WITHOUT_A_PLAN]
        unwatched = tuple(str(f.instance_id) for f in to_mend if chosen[f] is Resolution.RECREATE_VM_WITHOUT_WAIT)
        if to_mend:
            signalled = _signalled(workspace, deployment)
            request = Request(
                Verb.REPAIR, converge=False, damage=damage_of(to_mend), unwatched=unwatched, signalled=signalled
            )
            with drafting_state(workspace, deployment) as draft:
                try:
                    operation.carry_out(lambda: draft.propose(request), ask=False)
                except DirectorError as error:
                    error.problems += failures.errors
                    raise
        failures.raise_errors()
        operation.task.result = (
            f"{len(chosen)} found, {sum(how is not Resolution.IGNORE for how in chosen.values())} resolved"
        )
    return chosen


def attach_disk(workspace: Workspace, operator: Operator, deployment: str, target: str, disk_cid: str) -> Result:
    """Make an orphaned disk an instance's persistent disk.

    Running jobs are stopped for it, and the disk it had is orphaned.
    """
    with (
        operating(workspace, operator, deployment, f"attach disk {disk_cid} to {target}") as operation,
        drafting_state(workspace, deployment) as draft,
    ):

        def propose() -> Proposal:
            chosen = select(workspace.store.deployments.get(deployment).instances, target)
            if len(chosen) != 1:
                cause = f"{target!r} is not one instance"
                raise DirectorError(Code.AttachDiskErrorUnknownInstance, cause, "name it as GROUP/INDEX")
            [instance] = chosen
            by_id = f"{instance.group}/{instance.id}"
            request = Request(Verb.REPAIR, by_id, converge=False, attach={instance.id: disk_cid})
            if instance.has_unconfirmed_disk:
                request = _naming_restored_disk(operation, instance, request)
            return draft.propose(request)

        return operation.carry_out(propose)


def _naming_restored_disk(operation: Operation, instance: Instance, request: Request) -> Request:
    """Checks the disk that an operator names after a restore. If the VM is missing, the request rebuilds it."""
    session, deployments, cid = operation.session, operation.workspace.store.deployments, request.attach[instance.id]
    context = Context(operation.deployment, instance.name, cpi=cpi_of(instance))
    if not session.run(session.cloud.has_disk(cid, context)):
        fix = f"look there for the disks whose metadata has the instance_id {instance.id}"
        raise DirectorError(Code.CloudDiskMissing, f"the cloud has no disk {cid!r}", fix)
    refuse_to_share({cid: instance.id}, deployments.all().values())
    findings = session.run(examine(session, [replace(deployments.get(operation.deployment), instances=(instance,))]))
    return replace(request, damage=damage_of(finding for finding in findings if finding.fault is Fault.MISSING_VM))


def orphan_disk(workspace: Workspace, operator: Operator, cid: str) -> None:
    """Take its persistent disk from an instance that has no VM. It gets an empty one when it is next started."""
    deployments = workspace.store.deployments
    if any(orphan.disk.cid == cid for orphan in deployments.orphaned_disks()):
        return
    owner = next((state.name for state in deployments.all().values() if _with_disk(state, cid)), None)
    if owner is None:
        raise DirectorError(Code.CloudDiskMissing, f"there is no disk {cid!r}", "run 'director disks' to see them")
    with operating(workspace, operator, owner, f"orphan disk {cid}") as operation:
        operation.lock()
        stored = deployments.get(owner)
        if user := _with_disk(stored, cid):
            orphan = orphan_of(owner, user, time.time())
            instances = tuple(replace(i, disk=None) if i is user else i for i in stored.instances)
            rewrite(operation, stored, replace(stored, instances=instances), ("orphan", "disk", cid), orphan=orphan)


def delete_vm(workspace: Workspace, operator: Operator, deployment: str | None, vm_id: str) -> None:
    """Delete a VM without asking its agent, by its cloud id or its agent id. Its instance and disk stay.

    For a VM that a CPI never acknowledged, this is the operator's word that it is gone, and frees its address.
    """
    for stray in workspace.store.deployments.stray_vms():
        if vm_id in (stray.vm.cid, stray.vm.agent_id) and deployment in (None, stray.deployment):
            _clear(workspace, operator, stray)
            return
    states = workspace.store.deployments.all().values()
    owner = next((s.name for s in states if deployment in (None, s.name) and _find_vm(s, vm_id)), None)
    if owner is None:
        raise DirectorError(Code.InstanceVmMissing, f"there is no VM {vm_id!r}", "run 'director vms' to see them")
    with operating(workspace, operator, owner, f"delete vm {vm_id}") as operation:
        operation.lock()
        stored = workspace.store.deployments.get(owner)
        if vm := _find_vm(stored, vm_id):
            delete_vms(operation, stored, [vm])


def delete_vms(operation: Operation, stored: DeploymentState, vms: Sequence[Vm]) -> None:
    """The intent is stored first, as the VMs' becoming leftovers, which any later run would delete."""
    doomed = {vm.agent_id for vm in vms}
    names = {vm.agent_id: i.name for i in stored.instances for vm in (i.vm, i.next_vm) if vm}
    names |= {
        unassigned.vm.agent_id: unassigned.instance for unassigned in stored.unassigned_vms if unassigned.instance
    }
    instances = [without_vm(i) if i.vm and i.vm.agent_id in doomed else i for i in stored.instances]
    instances = [replace(i, next_vm=None) if i.next_vm and i.next_vm.agent_id in doomed else i for i in instances]
    kept = tuple(unassigned for unassigned in stored.unassigned_vms if unassigned.vm.agent_id not in doomed)
    leftovers = tuple(UnassignedVm(vm, UnassignedReason.LEFTOVER, names.get(vm.agent_id), time.time()) for vm in vms)
    intent = DeploymentState(stored.record, tuple(instances), kept + leftovers)
    rewrite(operation, stored, intent)

    session = operation.session

    async def delete(vm: Vm) -> None:
        with operation.task.step("Deleting VM", vm.cid or vm.agent_id):
            await session.destroy(stored.name, names.get(vm.agent_id), vm)

    session.run(for_each(vms, delete))
    rewrite(
        operation,
        intent,
        replace(intent, unassigned_vms=kept),
        *(("delete", "vm", vm.cid or vm.agent_id) for vm in vms),
    )


def _signalled(workspace: Workspace, deployment: str) -> dict[str, dict[str, frozenset[str]]]:
    store = workspace.store
    records = store.deployments.records()

    def senders(name: str, condition: str) -> frozenset[str]:
        """A person does not signal again, and no new signal replaces a FAILURE that stands."""
        return frozenset(s.id for s in store.signals.of(name, condition) if s.success and not s.by_hand)

    return {
        name: {condition: senders(name, condition) for condition in record.conditions}
        for name, record in records.items()
        if deployment in lineage(name, records)
    }


def _adopt_disks(operation: Operation, findings: Sequence[Finding]) -> None:
    """In the records. The plan that follows, or any later one, detaches and orphans the disks that they replace."""
    if not findings:
        return
    deployments = operation.workspace.store.deployments
    refuse_to_share({str(finding.cid): finding.instance_id for finding in findings}, deployments.all().values())
    orphans = deployments.orphaned_disks()
    for name in dict.fromkeys(finding.deployment for finding in findings):
        stored, found = deployments.get(name), [f for f in findings if f.deployment == name]
        cids: dict[str | None, list[str]] = {}
        for finding in found:
            cids.setdefault(finding.instance_id, []).extend(filter(None, [finding.cid]))
        instances = tuple(
            with_adopted(i, cids[i.id], orphans, lambda: str(uuid4())) if i.id in cids else i for i in stored.instances
        )
        events = (("adopt", "disk", str(finding.cid)) for finding in found)
        rewrite(operation, stored, replace(stored, instances=instances), *events)


def _give_up_vm(operation: Operation, finding: Finding, how: Resolution) -> None:
    """The instance keeps its disk and addresses. A built-in cloud's VM is always deleted, since nobody else could."""
    stored = operation.workspace.store.deployments.get(finding.deployment)
    vm = _find_vm(stored, str(finding.cid))
    if vm is None:
        return
    if how is Resolution.DELETE_VM or operation.workspace.has_built_in_cloud:
        delete_vms(operation, stored, [vm])
        return
    if finding.fault is Fault.UNRESPONSIVE_AGENT:
        operation.task.note(
            f"Warning: {vm.cid} is left in the cloud; delete it before {finding.instance} gets a new VM"
        )
    operation.session.run(operation.session.connection.cloud.dismiss(vm.agent_id))
    instances = tuple(without_vm(instance) if instance.vm is vm else instance for instance in stored.instances)
    rewrite(operation, stored, replace(stored, instances=instances), ("forget", "vm", str(vm.cid)))


def _clear(workspace: Workspace, operator: Operator, stray: StrayVm) -> None:
    store, vm_id = workspace.store, stray.vm.cid or stray.vm.agent_id
    with operating(workspace, operator, stray.deployment, f"delete vm {vm_id}") as operation:
        session = operation.session
        with operation.task.step("Deleting VM", vm_id):
            session.run(session.destroy(stray.deployment, stray.instance, stray.vm))
        with store.database.writing():
            store.deployments.forget_stray_vm(stray.vm.agent_id)
            store.events.add([operation.task.event("delete", "vm", vm_id, deployment=stray.deployment)])


def _find_vm(stored: DeploymentState, vm_id: str) -> Vm | None:
    return next((vm for vm in stored.vms() if vm_id in (vm.cid, vm.agent_id)), None)


def _with_disk(stored: DeploymentState, cid: str) -> Instance | None:
    return next((instance for instance in stored.instances if instance.disk and instance.disk.cid == cid), None)


def _tree(workspace: Workspace, deployment: str) -> list[DeploymentState]:
    """A deployment that is being deleted has nothing to mend."""
    workspace.store.deployments.record(deployment)
    states = workspace.store.deployments.snapshot(deployment).state.deployments.values()
    return [state for state in states if not state.record.deleting]


def _unacknowledged(workspace: Workspace, deployment: str) -> Iterable[Finding]:
    state = workspace.store.deployments.snapshot(deployment).state
    observations = Observations(can_find_vms=workspace.has_built_in_cloud, late_answers=late_answers(workspace))
    for name, stored in settle_tree(deployment, state, Request(), observations, ProblemCollector()).items():
        for unassigned in stored.unassigned_vms:
            if unassigned.vm.status is VmStatus.CREATING and unassigned.why is UnassignedReason.SUSPECT:
                yield _unowned(name, unassigned.instance, unassigned.vm)


def _unowned(deployment: str, instance: str | None, vm: Vm) -> Finding:
    fault = Fault.UNDELETED_VM if vm.cid else Fault.UNACKNOWLEDGED_VM
    return Finding(deployment, fault, instance or "compilation", None, vm.cid or vm.agent_id)


def _reboot(operation: Operation, findings: Sequence[Finding], failures: ProblemCollector) -> dict[Finding, Resolution]:
    """Reboots the VMs, and returns what is still to be done to have their disks mounted and their jobs running.

    A VM that does not come back, or that comes back with another fault, is added to `failures` and holds up no other.
    """
    session = operation.session
    states = {name: operation.workspace.store.deployments.get(name) for name in {f.deployment for f in findings}}
    left: list[Finding] = []

    async def reboot(finding: Finding) -> None:
        stored = states[finding.deployment]
        [instance] = (i for i in stored.instances if i.id == finding.instance_id)
        with failures.collecting(), operation.task.step("Rebooting VM", finding.instance):
            try:
                left.extend(await _faults_after_reboot(session, stored, instance))
            except DirectorError as error:
                raise error.about(instance.name) from None

    session.run(for_each(findings, reboot))
    return {finding: automatic(finding) for finding in left}


async def _faults_after_reboot(session: Session, stored: DeploymentState, instance: Instance) -> list[Finding]:
    vm = instance.vm
    assert vm is not None
    await session.cloud.reboot_vm(str(vm.cid), session.context(stored.name, instance.name, vm))
    await session.agent(stored.name, instance.name, vm).wait_until_it_answers(session.boot_seconds)
    found = await examine(session, [replace(stored, instances=(instance,))])
    if other := next((finding for finding in found if finding.fault not in _LEFT_BY_A_REBOOT), None):
        fix = f"run '{command('-d', stored.name, 'cloud-check')}' again, and choose what to do about that"
        raise DirectorError(Code.OperationFailed, f"the reboot did not mend it: {other.description}", fix)
    if not found and instance.applied and instance.state is InstanceState.STARTED:
        # A scan passes over jobs that are still starting, but these may never come up.
        state = await agent_state(session, stored.name, instance) or {}
        if state.get("job_state") != "running":
            return [Finding(stored.name, Fault.JOBS_DOWN, instance.name, instance.id, vm.cid)]
    return found
