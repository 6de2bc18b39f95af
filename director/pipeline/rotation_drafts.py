"""Prepares the variables of a draft for the rotations that it has to follow."""

from director.pipeline.planned_rotations import Advance, PlannedRotations, how_to_resume
from director.pipeline.variables import PendingVariables
from director.workspace import Workspace
from models.revisions import Inputs
from models.rotations import Rotations
from models.variables import SHARED_SCOPE, scope_of
from planners.codes import Code
from planners.domain.request import Request, Verb
from planners.errors import DirectorError
from planners.variables.rotation import Rotation
from planners.variables.rotation_progress import aim_of


def follow_rotations(
    workspace: Workspace, pending: PendingVariables, request: Request, earlier: Inputs | None, advance: Advance | None
) -> None:
    """Makes a plan's variables follow the rotations. `earlier` is the revision that it plans again, if any."""
    if pending.rotations and not pending.rotations.is_overtaken():
        return
    if pending.rotations:
        pending.forget_generated()
    if earlier and request.restore_variables:
        _refuse_to_restore(workspace, earlier)
        return
    pending.rotations = PlannedRotations(workspace, advance, is_rollback=request.verb is Verb.ROLLBACK)
    if earlier and advance:
        _take_up_stored(workspace, pending, earlier, advance.rotation)


def _take_up_stored(workspace: Workspace, pending: PendingVariables, inputs: Inputs, rotation: Rotation) -> None:
    """Replaces a revision's values with those that the rotation has stored since, in another plan."""
    shared = workspace.variables.of(SHARED_SCOPE)
    for deployment, pins in inputs.pins.items():
        stored = shared | workspace.variables.of(deployment)
        for name in pins.variables.keys() & stored.keys():
            if rotation.is_of(deployment, name) or rotation.involves(stored[name].value):
                pending.choose(scope_of(name, deployment), name, stored[name])


def _refuse_to_restore(workspace: Workspace, inputs: Inputs) -> None:
    """Refuses to bring back old values in a deployment whose present ones take part in a CA's rotation."""
    rotations = Rotations(workspace.store.variables).unfinished()
    for deployment, pins in inputs.pins.items():
        stored = workspace.store.variables.of(SHARED_SCOPE) | workspace.store.variables.of(deployment)
        values = [stored[name].value for name in pins.variables if name in stored]
        if rotation := next((each for each in rotations if any(map(each.involves, values))), None):
            cause = f"old values cannot be restored while the rotation of {rotation.name!r} is in {aim_of(rotation)}"
            fix = f"leave out --restore-variables, or first {how_to_resume(rotation, deployment)}"
            raise DirectorError(Code.RotationBlocked, cause, fix)
