"""Deletes VMs, or forgets them, without a plan and without asking their agents."""

import time
from collections.abc import Sequence
from dataclasses import replace

from director.clouds.client import CloudCallError
from director.clouds.drivers import traits_of
from director.clouds.session import for_each
from director.operations.instances import rewrite
from director.options import Operator
from director.pipeline.runner import Operation, operating
from director.tasks import bosh_steps
from director.workspace import Workspace
from planners.codes import Code
from planners.domain.state import DeploymentState
from planners.domain.vms import StrayVm, UnassignedReason, UnassignedVm, Vm
from planners.errors import DirectorError, Problem
from planners.repair.problems import Fault, Finding
from planners.repair.recovery import without_vm
from planners.repair.resolutions import Resolution
from planners.wording import command


def delete_vm(
    workspace: Workspace, operator: Operator, deployment: str | None, vm_id: str, force: bool = False
) -> None:
    """Delete a VM without asking its agent, by its cloud id or its agent id. Its instance and disk stay.

    For a VM that a CPI never acknowledged, this is the operator's word that it is gone, and frees its address. With
    `force`, a stray VM that the cloud fails to delete is forgotten.
    """
    for stray in workspace.store.deployments.stray_vms():
        if vm_id in (stray.vm.cid, stray.vm.agent_id) and deployment in (None, stray.deployment):
            _clear(workspace, operator, stray, force)
            return
    deployments = workspace.store.deployments
    states = (deployments.of_tree(deployment) if deployment else deployments.all()).values()
    owner = next((s.name for s in states if deployment in (None, s.name) and _find_vm(s, vm_id)), None)
    if owner is None:
        raise DirectorError(Code.InstanceVmMissing, f"there is no VM {vm_id!r}", "run 'director vms' to see them")
    if force:
        cause = f"VM {vm_id} belongs to deployment {owner!r}, and --force is for one that has outlived its deployment"
        raise DirectorError(Code.ValidationInvalidValue, cause, "leave out --force")
    with operating(workspace, operator, owner, f"delete vm {vm_id}") as operation:
        operation.lock()
        stored = workspace.store.deployments.get(owner)
        if vm := _find_vm(stored, vm_id):
            delete_vms(operation, stored, [vm])


def delete_vms(operation: Operation, stored: DeploymentState, vms: Sequence[Vm]) -> None:
    """Deletes some VMs of a deployment.

    They are first recorded as leftovers, so that any later run deletes them if this one is interrupted.
    """
    doomed = {vm.agent_id for vm in vms}
    names = {vm.agent_id: i.name for i in stored.instances for vm in (i.vm, i.next_vm) if vm}
    names |= {other.vm.agent_id: other.instance for other in stored.unassigned_vms if other.instance}
    instances = [without_vm(i) if i.vm and i.vm.agent_id in doomed else i for i in stored.instances]
    instances = [replace(i, next_vm=None) if i.next_vm and i.next_vm.agent_id in doomed else i for i in instances]
    kept = tuple(unassigned for unassigned in stored.unassigned_vms if unassigned.vm.agent_id not in doomed)
    leftovers = tuple(UnassignedVm(vm, UnassignedReason.LEFTOVER, names.get(vm.agent_id), time.time()) for vm in vms)
    intent = DeploymentState(stored.record, tuple(instances), kept + leftovers)
    rewrite(operation, stored, intent)

    session = operation.session

    async def delete(vm: Vm) -> None:
        with operation.task.step("Deleting VM", vm.label, in_bosh=bosh_steps.deleting_vm(vm.label)):
            await session.destroy(stored.name, names.get(vm.agent_id), vm)
        operation.task.bosh_steps_done(bosh_steps.vm_deleted(vm.label))

    session.run(for_each(vms, delete))
    rewrite(operation, intent, replace(intent, unassigned_vms=kept), *(("delete", "vm", vm.label) for vm in vms))


def give_up_vm(operation: Operation, finding: Finding, how: Resolution) -> None:
    """Deletes an instance's VM, or only forgets it. The instance keeps its disk and addresses.

    A built-in cloud's VM is always deleted, since nobody else could delete it.
    """
    stored = operation.workspace.store.deployments.get(finding.deployment)
    vm = _find_vm(stored, str(finding.cid))
    if vm is None:
        return
    if how is Resolution.DELETE_VM or not traits_of(operation.workspace).has_own_console:
        delete_vms(operation, stored, [vm])
        return
    if finding.fault is Fault.UNRESPONSIVE_AGENT:
        operation.task.note(
            f"Warning: {vm.cid} is left in the cloud; delete it before {finding.instance} gets a new VM"
        )
    operation.session.run(operation.session.connection.cloud.dismiss(vm.agent_id))
    instances = tuple(without_vm(instance) if instance.vm is vm else instance for instance in stored.instances)
    rewrite(operation, stored, replace(stored, instances=instances), ("forget", "vm", str(vm.cid)))


def _clear(workspace: Workspace, operator: Operator, stray: StrayVm, force: bool) -> None:
    store, vm_id = workspace.store, stray.vm.label
    with operating(workspace, operator, stray.deployment, f"delete vm {vm_id}") as operation:
        session = operation.session
        try:
            with operation.task.step("Deleting VM", vm_id, in_bosh=bosh_steps.deleting_vm(vm_id)):
                session.run(session.destroy(stray.deployment, stray.instance, stray.vm))
        except CloudCallError as error:
            _detach_disks(operation, stray)
            if not force:
                fix = (
                    f"once you have deleted it in the cloud, forget it with '{command('delete-vm', vm_id, '--force')}'"
                )
                error.problems += (Problem(Code.CloudFailed, "it stays on record, with its addresses", fix),)
                raise
            operation.task.note(f"Warning: VM {vm_id} is forgotten, and may still exist: {error.problems[0].cause}")
            session.run(session.connection.cloud.dismiss(stray.vm.agent_id))
        else:
            operation.task.bosh_steps_done(bosh_steps.vm_deleted(vm_id))
        with store.database.writing():
            store.deployments.forget_stray_vm(stray.vm.agent_id)
            store.events.add([operation.task.event("delete", "vm", vm_id, deployment=stray.deployment)])


def _detach_disks(operation: Operation, stray: StrayVm) -> None:
    """Frees the orphaned disks that a stray VM may have, as far as the cloud confirms that they are detached."""
    session, deployments, cid = operation.session, operation.workspace.store.deployments, stray.vm.label
    context = session.context(stray.deployment, stray.instance, stray.vm)
    for orphan in (orphan for orphan in deployments.orphaned_disks() if cid in orphan.held_by):
        try:
            session.run(session.cloud.detach_disk(cid, str(orphan.disk.cid), context))
        except CloudCallError as error:
            operation.task.note(f"Warning: disk {orphan.disk.cid} may still be attached: {error.problems[0].cause}")
        else:
            deployments.release_orphaned_disk(orphan, cid)
            operation.task.note(f"disk {orphan.disk.cid} is detached from VM {cid}, and can be used again")


def _find_vm(stored: DeploymentState, vm_id: str) -> Vm | None:
    return next((vm for vm in stored.vms() if vm_id in (vm.cid, vm.agent_id)), None)
