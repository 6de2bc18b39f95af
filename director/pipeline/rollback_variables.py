"""Keeps a rollback from bringing back a credential that a later successful deploy replaced."""

from director.pipeline.variables import Scopes, values_of
from models.revisions import Inputs
from models.store import Store
from models.variables import SHARED_SCOPE, scope_of
from planners.codes import Code
from planners.deployments.history import Revision, RevisionStatus
from planners.domain.variable_changes import differ
from planners.errors import DirectorError
from planners.variables.generation import StoredVariable, type_of
from planners.variables.pins import version_of
from planners.wording import listed

_MOST_NAMES = 10


def rotated_since(store: Store, target: Revision, inputs: Inputs) -> Scopes:
    """The values to use in place of those in `target`, by scope. Raises if one cannot take the old one's place.

    Each is that of the last success that had the variable, so the rotation of a failed deploy is undone.
    """
    successes = [r for r in store.revisions.of(target.deployment) if r.status is RevisionStatus.SUCCEEDED]
    later = [store.revisions.inputs(revision) for revision in successes if revision.number > target.number]
    in_force = store.revisions.in_force(target.deployment)
    running = store.revisions.inputs(in_force).pins if in_force else {}
    shared = store.variables.of(SHARED_SCOPE)

    rotated: Scopes = {}
    stuck = _replaced_given(target.deployment, inputs, later)
    for deployment, pins in inputs.pins.items():
        for name, old in pins.variables.items():
            present = _latest(later, target.deployment, deployment, name) or old
            if name in shared and not (deployment in running and name in running[deployment].variables):
                present = shared[name]  # Other deployments may have rotated it since this one last read it.
            has_pin = version_of(present.value) or version_of(old.value)  # A pin does not show its value's type.
            if type_of(present.value) != type_of(old.value) and not has_pin:
                stuck.append(name)
            elif differ(present.value, old.value):
                rotated.setdefault(scope_of(name, deployment), {})[name] = present
    if stuck:
        raise DirectorError(
            Code.RetiredVariable,
            f"revision {target.number} needs the values that a later deploy retired of: {_listed(stuck)}",
            "deploy the earlier manifest with the present values, or bring the old ones back with --restore-variables",
        )
    return rotated


def warning_of(rotated: Scopes) -> str:
    names = _listed([name for values in rotated.values() for name in values])
    return f"variables that were rotated since keep their present values, unless you pass --restore-variables: {names}"


def _latest(later: list[Inputs], root: str, deployment: str, name: str) -> StoredVariable | None:
    for inputs in reversed(later):
        if (pins := inputs.pins.get(deployment)) and name in pins.variables:
            return pins.variables[name]
        if deployment == root and name in inputs.given:
            return StoredVariable(inputs.given[name], "")
    return None


def _replaced_given(deployment: str, inputs: Inputs, later: list[Inputs]) -> list[str]:
    """Lists the credentials that were given to a revision and have another value now.

    They are filled into the revision's manifest for good, so a rollback cannot keep their present values.
    """
    then = values_of(inputs, deployment)
    credentials, present = set(then.credentials), dict(then.given)
    for values in (values_of(each, deployment) for each in later):
        credentials.update(values.credentials, values.generated)
        present |= {**values.given, **values.generated}
    return [name for name, value in then.given.items() if name in credentials and differ(value, present[name])]


def _listed(names: list[str]) -> str:
    return listed(sorted(set(map(repr, names))), _MOST_NAMES)
