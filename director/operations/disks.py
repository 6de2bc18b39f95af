"""Attaches a disk to an instance, or takes one from it, at the operator's word."""

import time
from dataclasses import replace

from director.clouds.base import Context
from director.operations.instances import rewrite
from director.options import Operator
from director.pipeline.proposal import Proposal
from director.pipeline.redrafting import drafting_state
from director.pipeline.runner import Operation, Result, operating
from director.pipeline.scan import examine
from director.workspace import Workspace
from planners.codes import Code
from planners.domain.request import Request, Verb, select
from planners.domain.state import DeploymentState, Instance
from planners.errors import DirectorError
from planners.repair.disks import cpi_of, orphan_of, refuse_to_share
from planners.repair.problems import Fault, damage_of


def attach_disk(workspace: Workspace, operator: Operator, deployment: str, target: str, disk_cid: str) -> Result:
    """Make an orphaned disk an instance's persistent disk.

    Running jobs are stopped for it, and the disk it had is orphaned.
    """
    with (
        operating(workspace, operator, deployment, f"attach disk {disk_cid} to {target}") as operation,
        drafting_state(workspace, deployment) as propose_from_state,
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
            return propose_from_state(request)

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


def _with_disk(stored: DeploymentState, cid: str) -> Instance | None:
    return next((instance for instance in stored.instances if instance.disk and instance.disk.cid == cid), None)
