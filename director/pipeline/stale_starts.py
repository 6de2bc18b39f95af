"""Keeps an instance that was stopped during a CA's rotation from starting with the old certificates."""

from collections.abc import Callable
from dataclasses import replace

from director.credentials.x509_reader import X509Reader
from director.pipeline.rotation_survey import texts_in_force, texts_on
from models.rotations import Rotations
from models.store import Store
from planners.codes import Code
from planners.domain.plan import Plan
from planners.domain.request import Request
from planners.domain.state import InstanceState, JobState
from planners.errors import DirectorError, Problem
from planners.variables.rotation import Phase
from planners.variables.rotation_progress import Holding, is_behind, is_involved, is_out_of_step
from planners.wording import command


def without_stale_starts(store: Store, plan: Plan, plan_again: Callable[[Request], Plan]) -> Plan:
    """Refuses a plan from the records alone if it starts an instance that has missed a rotation's phase.

    A repair leaves such an instance out instead, so that it holds up no other, and ends with the error.
    """
    request, stale = plan.request, _stale_starts(store, plan)
    if not stale:
        return plan
    if not (request.repairs and stale.keys() <= request.damage.keys()):
        raise DirectorError.of(stale.values())
    rest = plan_again(replace(request, damage={id: each for id, each in request.damage.items() if id not in stale}))
    return replace(rest, errors=(*rest.errors, *stale.values()))


def _stale_starts(store: Store, plan: Plan) -> dict[str, Problem]:
    """The error for each such instance, by its id. One whose jobs run has been counted by every phase."""
    rotations, x509, found = Rotations(store.variables), X509Reader(), {}
    unfinished = [rotation for rotation in rotations.unfinished() if rotation.phase is not Phase.REPLACE]
    for part in plan.root.walk():
        name, starting = part.deployment, {change.instance.id for change in part.changes if change.starts}
        instances = plan.before.deployments[name].instances
        if not (idle := [each for each in instances if each.id in starting and each.jobs is not JobState.RUNNING]):
            continue
        in_force = Holding(name, "its revision", texts_in_force(store, name))  # It may have brought an old CA back.
        retired = {ca for ca in rotations.retired() if not is_involved(in_force, [ca], x509)}
        for instance in idle:
            holding = Holding(name, instance.name, texts_on(instance))
            # One that is meant to run may wait for its turn in a phase, or be one whose start did not get far.
            has_missed = is_out_of_step if instance.state is InstanceState.STARTED else is_behind
            if is_involved(holding, retired, x509) or any(has_missed(each, holding, x509) for each in unfinished):
                cause = f"a CA has been rotated since instance {instance.name} was stopped, so others may not trust it"
                start = command("-d", name, "start", instance.name, *["--fix"] * plan.request.repairs)
                fix = f"run '{start}' and leave out --no-converge, so that it is updated first"
                found[instance.id] = Problem(Code.RotationBlocked, cause, fix)
    return found
