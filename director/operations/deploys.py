"""Deploys manifests and saved plans, and rolls deployments back."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from director.options import Operator
from director.pipeline.drafted_plan import DraftedPlan
from director.pipeline.inputs import Submission
from director.pipeline.planning import drafting, drafting_revision
from director.pipeline.refresh import Refresh
from director.pipeline.rules import under_rules, within_max_down
from director.pipeline.runner import Operation, Result, operating
from director.updater.report import RunFailedError
from director.workspace import Workspace
from planners.codes import Code
from planners.deployments.history import Revision, RevisionStatus, to_restore
from planners.deployments.nesting import refuse_behind_parent
from planners.domain.plan import Plan
from planners.domain.proposals import Provenance, checked_message
from planners.domain.request import Request
from planners.errors import DirectorError
from planners.repair.drift import is_only_drift
from planners.repair.failures import rollback_request, to_roll_back

if TYPE_CHECKING:
    from director.pipeline.saved_plans import SavedPlan


def deploy(
    workspace: Workspace, operator: Operator, submission: Submission, request: Request, fix: bool, message: str = ""
) -> Result:
    with (
        operating(workspace, operator, submission.deployment, "create deployment") as operation,
        drafting(workspace, submission) as draft,
    ):
        refresh = Refresh(workspace, operation)

        def make_plan() -> DraftedPlan:
            return refresh.make_plan(draft.make_plan, operation.with_damage(request) if fix else request)

        return roll_out(operation, with_message(workspace, make_plan, message), refresh.check)


def with_message(workspace: Workspace, make_plan: Callable[[], DraftedPlan], message: str) -> Callable[[], DraftedPlan]:
    """Returns a function whose plans also store a message with their revisions."""
    provenance = Provenance(checked_message(message))

    def keep_message(plan: Plan, task: int) -> None:
        workspace.store.revisions.attribute(plan.deployment_names, task, provenance)

    return (lambda: make_plan().also_storing(keep_message)) if message else make_plan


def apply(workspace: Workspace, operator: Operator, file: Path) -> Result:
    from director.pipeline.saved_plans import read_plan

    saved = read_plan(file, workspace)
    with applying(workspace, operator, saved) as (operation, make_plan):
        return roll_out_saved(operation, make_plan)


@contextmanager
def applying(
    workspace: Workspace, operator: Operator, saved: "SavedPlan", teams: tuple[str, ...] = ()
) -> Iterator[tuple[Operation, Callable[[], DraftedPlan]]]:
    """Yields an operation for a saved plan, and a function that makes that plan again, or what is left of it."""
    with (
        saved.drafting(workspace, teams) as draft,
        operating(draft.workspace, operator, draft.deployment, "create deployment") as operation,
    ):

        def make_plan() -> DraftedPlan:
            if not saved.was_cut_short(workspace, draft.deployment):
                return saved.make_again(draft)
            request = saved.request  # Some of its damage has been mended.
            left = replace(request, damage={}) if is_only_drift(request) else operation.with_damage(request)
            drafted = draft.make_plan(left)
            saved.refuse_more(drafted)
            return drafted

        yield operation, make_plan


def roll_out_saved(operation: Operation, make_plan: Callable[[], DraftedPlan]) -> Result:
    def preflight(plan: Plan) -> None:
        Refresh(operation.workspace).check_saved(plan, operation.session)

    return roll_out(operation, make_plan, preflight, ask=False)


def rollback(workspace: Workspace, operator: Operator, deployment: str, number: int | None, request: Request) -> Result:
    from director.pipeline.redrafting import redrafting

    with (
        operating(workspace, operator, deployment, "roll back deployment") as operation,
        redrafting(workspace, deployment, lambda: _revision_to_restore(workspace, deployment, number)) as make_plan,
    ):
        refresh = Refresh(workspace, operation)
        return operation.carry_out(lambda: refresh.make_plan(make_plan, request), preflight=refresh.check)


def plan_rollback(
    workspace: Workspace, operator: Operator, deployment: str, number: int | None, request: Request
) -> Plan:
    """Returns what `rollback` would do. It asks the agents as that does, and changes nothing."""
    with drafting_revision(workspace, _revision_to_restore(workspace, deployment, number)) as draft:
        return under_rules(workspace, operator, Refresh(workspace).make_plan(draft.make_plan, request).plan)


def _revision_to_restore(workspace: Workspace, deployment: str, number: int | None) -> Revision:
    from director.operations.history import history

    if record := workspace.store.deployments.find(deployment):
        refuse_behind_parent(record)
    revision = to_restore(history(workspace, deployment), number, bool(record and record.deleting))
    if parent := workspace.store.revisions.inputs(revision).parent:
        raise DirectorError(
            Code.NestedDeployment,
            f"in revision {revision.number} {deployment!r} was nested in {parent!r}, and returns only through it",
            f"roll back {parent!r}, or deploy it with this entry under 'deployments'",
        )
    return revision


def roll_out(
    operation: Operation, make_plan: Callable[[], DraftedPlan], preflight: Callable[[Plan], None], ask: bool = True
) -> Result:
    """Carries out a plan, and after a failure rolls back the deployments that ask for that."""
    try:
        return operation.carry_out(make_plan, ask, preflight)
    except RunFailedError as failure:
        if (failed := operation.last_reserved) and failure.code not in (Code.LockLost, Code.StateUnusable):
            for deployment in to_roll_back(failed.root, failure.cut_short):
                if not operation.task.is_cancelled():
                    failure.summary += (_roll_back_after_failure(operation, deployment, failed),)
        raise


def _roll_back_after_failure(operation: Operation, deployment: str, failed: Plan) -> str:
    """Rolls a deployment back to its last success, and returns a line that says how that went.

    The deploy has failed either way.
    """
    workspace = operation.workspace
    revision = workspace.store.revisions.in_force(deployment)
    whose = "" if deployment == operation.deployment else f"{deployment}: "
    subject = "The deployment" if deployment == operation.deployment else f"The nested deployment {deployment}"
    if revision is None or revision.status is not RevisionStatus.SUCCEEDED:
        return f"{subject} was not rolled back, since no earlier revision has succeeded."
    operation.task.note(f"{whose}The deploy failed; rolling back to revision {revision.number}")
    operation.authority = replace(operation.authority, is_automatic=True)
    refresh, request = Refresh(workspace, operation, unattended=True), rollback_request(failed, deployment)
    try:
        with drafting_revision(workspace, revision) as draft:
            make_plan = partial(refresh.make_plan, draft.make_plan)
            operation.carry_out(lambda: within_max_down(workspace, make_plan, request), ask=False)
    except DirectorError as error:
        return f"{subject} was not restored, since the rollback to revision {revision.number} failed too: {error}"
    return f"{subject} was rolled back to revision {revision.number}."
