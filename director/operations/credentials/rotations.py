"""Rotates a variable: generates it again, and rolls it out to every deployment that uses it."""

from contextlib import AbstractContextManager
from dataclasses import replace

from director.operations.deploys import roll_out
from director.options import Operator
from director.pipeline.drafted_plan import MakePlan
from director.pipeline.planned_rotations import Advance, how_to_resume
from director.pipeline.redrafting import redrafting
from director.pipeline.refresh import Refresh
from director.pipeline.rotation_start import choose_rotation, refuse_failed_deploy
from director.pipeline.rotation_survey import Survey
from director.pipeline.rules import under_rules
from director.pipeline.runner import Result, operating
from director.workspace import Workspace
from models.rotations import Rotations
from planners.codes import Code
from planners.domain.plan import Plan
from planners.domain.request import Request
from planners.errors import DirectorError
from planners.frozen import frozen
from planners.variables.rotation import Phase, Rotation
from planners.variables.rotation_progress import RotationStep, aim_of, obstacles


@frozen
class RotationResult:
    """What one run of `rotate` has done."""

    results: tuple[Result, ...]
    """Its rollouts in their order, one for each phase and deployment."""
    next_phase: str | None
    """The phase that the next run begins, `reissue` or `drop`, or None if the rotation is complete."""


def rotate(
    workspace: Workspace, operator: Operator, deployment: str, name: str, request: Request, one_phase: bool, abort: bool
) -> RotationResult:
    """Begins a rotation or goes on with it. Each rollout is a task of its own, under its deployment's lock."""
    rotations = Rotations(workspace.store.variables)
    seen, rotation = choose_rotation(workspace, deployment, name, one_phase, abort)
    results: list[Result] = []
    tried: list[RotationStep] = []
    while True:
        survey = Survey(workspace, rotation)
        step = survey.next_step()
        if not step.behind:
            _end(workspace, seen, rotation)
            return RotationResult(tuple(results), None)
        if one_phase and results and step.rotation.phase is not rotation.phase:
            return RotationResult(tuple(results), step.rotation.phase.value)
        rotation = step.rotation
        order = _to_roll_out(workspace, survey, step, tried)
        tried.append(step)
        everywhere = survey.deployments
        for root in order:
            try:
                results.append(_roll_out(workspace, operator, root, request, Advance(seen, rotation, everywhere)))
            except DirectorError as error:
                if stored := rotations.find(rotation.scope, name):
                    _tell_how_to_resume(error, stored, deployment)
                raise
            seen = rotations.find(rotation.scope, name)
            if seen is None:  # Another run of the same command has finished it.
                return RotationResult(tuple(results), None)
            rotation = seen


def plan_rotation(
    workspace: Workspace, operator: Operator, deployment: str, name: str, request: Request, one_phase: bool, abort: bool
) -> Plan | None:
    """Returns the next plan that `rotate` would carry out, if any is left. It takes no lock and changes nothing."""
    seen, rotation = choose_rotation(workspace, deployment, name, one_phase, abort)
    survey = Survey(workspace, rotation)
    step = survey.next_step()
    if not step.behind:
        return None
    root = _to_roll_out(workspace, survey, step, [])[0]
    with _drafting(workspace, root, Advance(seen, step.rotation, survey.deployments)) as make_plan:
        return under_rules(workspace, operator, Refresh(workspace).make_plan(make_plan, request).plan)


def _to_roll_out(workspace: Workspace, survey: Survey, step: RotationStep, tried: list[RotationStep]) -> list[str]:
    """The deployments of a step in their order. Raises an error if no rollout can bring the rotation further."""
    by_hand = [holding for holding in step.behind if holding.fix]
    rolled_out = {name for each in tried if each.rotation.phase is step.rotation.phase for name in each.deployments}
    roots = step.deployments - rolled_out.intersection(holding.deployment for holding in by_hand)
    if step in tried or not roots:
        is_ca = step.rotation.phase is not Phase.REPLACE
        outcome = f"cannot finish {aim_of(step.rotation)}" if is_ca else "is not rolled out everywhere"
        raise obstacles(step.rotation, by_hand or step.behind, outcome)
    for root in roots:
        refuse_failed_deploy(workspace, root)
    return survey.in_order(roots)


def _roll_out(workspace: Workspace, operator: Operator, root: str, request: Request, advance: Advance) -> Result:
    rotation = advance.rotation
    phase = "" if rotation.phase is Phase.REPLACE else f" ({'abort' if rotation.is_aborted else rotation.phase})"
    with (
        operating(workspace, operator, root, f"rotate {rotation.name}{phase}") as operation,
        _drafting(workspace, root, advance) as make_plan,
    ):
        refresh = Refresh(workspace, operation)
        return roll_out(operation, lambda: refresh.make_plan(make_plan, request), refresh.check)


def _drafting(workspace: Workspace, root: str, advance: Advance) -> AbstractContextManager[MakePlan]:
    """Plans the revision in force, with its variables in the rotation's phase."""
    return redrafting(workspace, root, lambda: refuse_failed_deploy(workspace, root), advance)


def _end(workspace: Workspace, seen: Rotation | None, rotation: Rotation) -> None:
    store = workspace.store
    if seen:
        with store.database.writing():
            store.database.lock_writers()
            Rotations(store.variables).end(seen, rotation)


def _tell_how_to_resume(error: DirectorError, rotation: Rotation, deployment: str) -> None:
    if error.code == Code.TaskCancelled:
        cause = error.problems[0].cause.replace("nothing was changed", "this plan changed nothing")
        error.problems = (replace(error.problems[0], cause=cause), *error.problems[1:])
    error.warnings += (f"the rotation of {rotation.name!r} is unfinished; {how_to_resume(rotation, deployment)}",)
