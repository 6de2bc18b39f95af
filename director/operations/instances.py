"""Starts, stops, restarts, recreates, ignores and deletes what is deployed."""

from contextlib import AbstractContextManager
from dataclasses import replace

from director.operations.drafts import Draft, drafting_revision, drafting_state
from director.operations.operation import Operation, Result, operating
from director.options import Operator
from director.workspace import Workspace
from models.ledger import Ledger
from planners.request import Request, Verb, select
from planners.state import DeploymentState, OrphanedDisk


def change_state(workspace: Workspace, operator: Operator, deployment: str, request: Request) -> Result:
    description = f"{request.verb} {request.target or 'deployment'}"
    with operating(workspace, operator, deployment, description) as operation:
        operation.wait_for_other_runs()
        with draft_for(workspace, deployment, request) as draft:
            return operation.carry_out(draft, request)


def draft_for(workspace: Workspace, deployment: str, request: Request) -> AbstractContextManager[Draft]:
    """To converge is to plan the manifest in force again. A deployment that is being deleted has none."""
    record = workspace.store.deployments.record(deployment)
    revision = workspace.store.revisions.in_force(deployment)
    if revision is None or record.deleting or not request.converge:
        return drafting_state(workspace, deployment)
    return drafting_revision(workspace, revision)


def delete_deployment(workspace: Workspace, operator: Operator, deployment: str, request: Request) -> Result | None:
    """Running it again is no error, even if the first run had finished. A name that was never deployed is."""
    with (
        operating(workspace, operator, deployment, f"delete deployment {deployment}") as operation,
        drafting_state(workspace, deployment) as draft,
    ):
        operation.wait_for_other_runs()
        if deployment not in workspace.store.deployments.stamps() and workspace.store.revisions.of(deployment):
            return None
        return operation.carry_out(draft, replace(request, verb=Verb.DELETE))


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
    ledger = Ledger(store.database, store.sealer, {stored.name: stored}, {}, operation.lock().renew)
    ledger.deployments[stored.name].put_state(new)
    if orphan:
        ledger.deployments[stored.name].put_orphaned_disk(orphan)
    ledger.also(lambda: store.events.add([operation.task.event(*event, deployment=stored.name) for event in events]))
    ledger.flush()
