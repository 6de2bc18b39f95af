"""Attaches a disk to an instance, or takes one from it, at the operator's word."""

import time
from dataclasses import replace

from director.clouds.base import Context
from director.operations.instances import rewrite
from director.options import Operator
from director.pipeline.drafted_plan import DraftedPlan
from director.pipeline.redrafting import drafting_state
from director.pipeline.rules import permit_orphaning
from director.pipeline.runner import Operation, Result, operating
from director.pipeline.scan import examine
from director.workspace import Workspace
from planners.codes import Code
from planners.domain.disks import Disk
from planners.domain.request import Request, Verb, select
from planners.domain.state import DeploymentState, Instance
from planners.errors import DirectorError
from planners.repair.disks import cpi_of, orphan_of, refuse_to_share
from planners.repair.problems import Fault, damage_of
from planners.wording import command


def attach_disk(
    workspace: Workspace,
    operator: Operator,
    deployment: str,
    target: str,
    disk_cid: str,
    properties: str | None,
    name: str | None = None,
) -> Result:
    """Makes an orphaned disk, or one that only the cloud knows, an instance's persistent disk.

    Running jobs are stopped for it, and the disk that it had under that `name` is orphaned.
    """
    if properties not in (None, "copy"):
        cause = f"{properties!r} is not a value for --disk-properties"
        raise DirectorError(Code.ValidationInvalidValue, cause, "give 'copy', or leave it out")
    with (
        operating(workspace, operator, deployment, f"attach disk {disk_cid} to {target}") as operation,
        drafting_state(workspace, deployment) as draft_from_state,
    ):

        def make_plan() -> DraftedPlan:
            chosen = select(workspace.store.deployments.get(deployment).instances, target)
            if len(chosen) != 1:
                cause = f"{target!r} is not one instance"
                raise DirectorError(Code.AttachDiskErrorUnknownInstance, cause, "name it as GROUP/INDEX")
            [instance] = chosen
            by_id = f"{instance.group}/{instance.id}"
            request = Request(Verb.REPAIR, by_id, converge=False, attach={instance.id: disk_cid})
            request = replace(request, copies_disk_properties=bool(properties), disk_name=name)
            if instance.has_unconfirmed_disk:
                request = _naming_restored_disk(operation, instance, request)
            drafted = draft_from_state(request)
            if all(orphan.disk.cid != disk_cid for orphan in drafted.plan.before.orphaned_disks):
                _check_unrecorded_disk(operation, instance, disk_cid)
            return drafted

        return operation.carry_out(make_plan)


def _check_unrecorded_disk(operation: Operation, instance: Instance, cid: str) -> None:
    """Refuses a disk that is no orphan, unless the cloud has it and no other instance does."""
    deployments = operation.workspace.store.deployments
    if any(orphan.disk.cid == cid for orphan in deployments.orphaned_disks()):
        cause = f"there is no orphaned disk {cid!r} to attach, since its deletion has begun"
        raise DirectorError(Code.CloudDiskMissing, cause, "finish that with 'director delete-disk'")
    refuse_to_share({cid: instance.id}, deployments.readable().values())
    session, context = operation.session, Context(operation.deployment, instance.name, cpi=cpi_of(instance))
    if not session.run(session.cloud.has_disk(cid, context)):
        cause = f"there is no orphaned disk {cid!r}, and the cloud has no such disk"
        raise DirectorError(Code.CloudDiskMissing, cause, "run 'director disks --orphaned' to see the orphans")


def _naming_restored_disk(operation: Operation, instance: Instance, request: Request) -> Request:
    """Checks the disk that an operator names after a restore. If the VM is missing, the request rebuilds it."""
    session, deployments, cid = operation.session, operation.workspace.store.deployments, request.attach[instance.id]
    context = Context(operation.deployment, instance.name, cpi=cpi_of(instance))
    if not session.run(session.cloud.has_disk(cid, context)):
        fix = f"look there for the disks whose metadata has the instance_id {instance.id}"
        raise DirectorError(Code.CloudDiskMissing, f"the cloud has no disk {cid!r}", fix)
    refuse_to_share({cid: instance.id}, deployments.all().values())
    findings = session.run(examine(session, [replace(deployments.get(operation.deployment), instances=(instance,))]))
    if later := next((f for f in findings if f.fault is Fault.LATER_DISK and f.disk_name and f.cid != cid), None):
        adopt = command("-d", operation.deployment, "cloud-check", "--resolution", "adopt_disk")
        raise DirectorError(Code.AgentDiskOutOfSync, str(later), f"adopt that first, with '{adopt}'")
    return replace(request, damage=damage_of(finding for finding in findings if finding.fault is Fault.MISSING_VM))


def orphan_disk(workspace: Workspace, operator: Operator, cid: str) -> None:
    """Takes a persistent disk from an instance that has no VM. It gets an empty one when it is next started."""
    deployments = workspace.store.deployments
    if any(orphan.disk.cid == cid for orphan in deployments.orphaned_disks()):
        return
    owner = next((state.name for state in deployments.all().values() if _with_disk(state, cid)), None)
    if owner is None:
        raise DirectorError(Code.CloudDiskMissing, f"there is no disk {cid!r}", "run 'director disks' to see them")
    with operating(workspace, operator, owner, f"orphan disk {cid}") as operation:
        operation.lock()
        stored = deployments.get(owner)
        if found := _with_disk(stored, cid):
            user, disk = found
            orphan = orphan_of(owner, user, disk, time.time())
            permit_orphaning(workspace, operator, owner, user)
            instances = tuple(i.without_disk(disk.name) if i is user else i for i in stored.instances)
            rewrite(operation, stored, replace(stored, instances=instances), ("orphan", "disk", cid), orphan=orphan)


def _with_disk(stored: DeploymentState, cid: str) -> tuple[Instance, Disk] | None:
    return next(((instance, disk) for instance in stored.instances for disk in instance.disks if disk.cid == cid), None)
