"""Starts, stops, restarts, recreates, ignores and deletes what is deployed."""

from contextlib import AbstractContextManager
from dataclasses import replace

from director.clouds.session import cloud_session
from director.options import Operator
from director.pipeline.drafted_plan import DraftedPlan, MakePlan
from director.pipeline.redrafting import redrafting
from director.pipeline.refresh import Refresh
from director.pipeline.rules import under_rules
from director.pipeline.runner import Operation, Result, operating
from director.pipeline.scan import with_damage
from director.workspace import Workspace
from models.unit_of_work import UnitOfWork
from planners.codes import Code
from planners.deployments.history import Revision
from planners.domain.disks import OrphanedDisk
from planners.domain.plan import Plan
from planners.domain.request import Request, Verb, select
from planners.domain.state import DeploymentState
from planners.errors import DirectorError


def change_state(
    workspace: Workspace, operator: Operator, deployment: str, request: Request, fix: bool = False
) -> Result:
    """Starts, stops, restarts or recreates the request's target. With `fix` it also mends the target's damage."""
    with (
        operating(workspace, operator, deployment, f"{request.verb} {request.target or 'deployment'}") as operation,
        drafting_in_force(workspace, deployment, request.converge) as make_plan,
    ):
        refresh = Refresh(workspace, operation)

        def drafted() -> DraftedPlan:
            return refresh.make_plan(make_plan, operation.with_damage(request) if fix else request)

        return operation.carry_out(drafted, preflight=refresh.check)


def plan_state_change(
    workspace: Workspace, operator: Operator, deployment: str, request: Request, fix: bool = False
) -> Plan:
    """Returns what `change_state` would do. It takes no lock and changes nothing."""
    if fix:
        with cloud_session(workspace) as session:
            request = with_damage(workspace, session, deployment, request)
    with drafting_in_force(workspace, deployment, request.converge) as make_plan:
        return under_rules(workspace, operator, Refresh(workspace).make_plan(make_plan, request).plan)


def drafting_in_force(workspace: Workspace, deployment: str, converge: bool = True) -> AbstractContextManager[MakePlan]:
    """Plans the manifest in force, or without `converge` the records. A deployment that is being deleted has none."""

    def choose() -> Revision | None:
        record = workspace.store.deployments.record(deployment)
        return workspace.store.revisions.in_force(deployment) if converge and not record.deleting else None

    return redrafting(workspace, deployment, choose)


def delete_deployment(workspace: Workspace, operator: Operator, deployment: str, request: Request) -> Result | None:
    """Deletes a deployment. Returns None if it was deleted already, and raises an error if it never existed."""
    with operating(workspace, operator, deployment, f"delete deployment {deployment}") as operation:
        try:
            return operation.carry_out_from_state(replace(request, verb=Verb.DELETE), ask=True)
        except DirectorError as error:
            if error.code == Code.DeploymentNotFound and workspace.store.revisions.of(deployment):
                return None
            raise


def set_ignored(workspace: Workspace, operator: Operator, deployment: str, target: str, ignored: bool) -> None:
    verb = "ignore" if ignored else "unignore"
    select(workspace.store.deployments.get(deployment).instances, target)
    with operating(workspace, operator, deployment, f"{verb} {target}") as operation:
        operation.lock()
        stored = workspace.store.deployments.get(deployment)
        chosen = {instance.id: replace(instance, ignored=ignored) for instance in select(stored.instances, target)}
        instances = tuple(chosen.get(instance.id, instance) for instance in stored.instances)
        rewrite(operation, stored, replace(stored, instances=instances), (verb, "instance", target))


def rewrite(
    operation: Operation,
    stored: DeploymentState,
    new: DeploymentState,
    *events: tuple[str, str, str],
    orphan: OrphanedDisk | None = None,
) -> None:
    """Change records that no VM needs to hear of. `stored` must have been read under the operation's lock."""
    store = operation.workspace.store
    unit_of_work = UnitOfWork(store.database, store.cipher, {stored.name: stored}, {}, operation.lock().renew)
    unit_of_work.deployments[stored.name].put_state(new)
    if orphan:
        unit_of_work.deployments[stored.name].put_orphaned_disk(orphan)
    unit_of_work.in_transaction(
        lambda: store.events.add([operation.task.event(*event, deployment=stored.name) for event in events])
    )
    unit_of_work.flush()
