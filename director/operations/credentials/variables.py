"""Sets and deletes the stored values of variables. Nothing is rolled out until the next deploy."""

import re
from collections.abc import Mapping
from typing import Any

from director.credentials.certificates import is_key_of
from director.credentials.x509_reader import X509Reader
from director.options import Operator
from director.pipeline.planned_rotations import how_to_resume
from director.pipeline.rules import permit_replacing
from director.tasks.running import record_event
from director.workspace import Workspace
from models.rotations import Rotations
from models.variables import scope_of
from planners.codes import Code
from planners.digests import as_json
from planners.domain.variable_changes import differ
from planners.errors import DirectorError, suggest
from planners.manifests.binding import deployment_name
from planners.variables.generation import SET_BY_HAND, StoredVariable
from planners.variables.pem import own_certificate
from planners.variables.rotation import Phase

_NAME = re.compile(r"[-/\w]+")


def set_variables(
    workspace: Workspace, operator: Operator, deployment: str | None, values: Mapping[str, Any]
) -> list[str]:
    """Stores values, and returns the names of those that had another or none. All are checked before any is stored."""
    scopes = {name: _scope(deployment, name) for name in values}
    for name, value in values.items():
        _check_value(name, value)
    store = workspace.begin()
    with store.database.writing():
        store.database.lock_writers()
        seen = {scope: workspace.variables.of(scope) for scope in set(scopes.values())}
        old = {name: seen[scope].get(name) for name, scope in scopes.items()}
        changed = [name for name, each in old.items() if each is None or differ(each.value, values[name])]
        for name in changed:
            _refuse_if_rotating(workspace, scopes[name], name, old[name])
            if old[name]:
                permit_replacing(workspace, operator, scopes[name] or None, name)
        for name in changed:
            scope, variable = scopes[name], StoredVariable(as_json(values[name]), SET_BY_HAND)
            workspace.variables.put(scope, {name: variable}, seen[scope])
            record_event(store, operator, "update", "variable", name, deployment=scope or None)
    return changed


def delete_variable(workspace: Workspace, operator: Operator, deployment: str | None, name: str) -> None:
    scope = _scope(deployment, name)
    stored = workspace.store.variables.of(scope)
    if name not in stored and not workspace.variables.is_outside:
        fix = suggest(name, stored, "a value that is given by a flag or a file is not stored")
        raise DirectorError(Code.ConfigServerFetchError, f"no variable {name!r} is stored", fix)
    store = workspace.begin()
    with store.database.writing():
        store.database.lock_writers()
        _refuse_if_rotating(workspace, scope, name, stored.get(name))
        permit_replacing(workspace, operator, scope or None, name)
        workspace.variables.delete(scope, name)
        record_event(store, operator, "delete", "variable", name, deployment=scope or None)


def _scope(deployment: str | None, name: object) -> str:
    if not isinstance(name, str) or not _NAME.fullmatch(name):
        # What was typed is not repeated, since it may be NAME=VALUE.
        cause = "a variable's name may have only letters, digits, '_', '-' and '/'"
        raise DirectorError(Code.BadUsage, cause, "name a whole variable, and give its value apart from its name")
    if name.startswith("/"):
        return scope_of(name, "")
    if deployment is None:
        fix = "name it with -d NAME, or start the variable's name with '/' to share it"
        raise DirectorError(Code.BadUsage, f"variable {name!r} belongs to a deployment", fix)
    return deployment_name({"name": deployment})


def _check_value(name: str, value: Any) -> None:
    if value is None or value == "":
        raise DirectorError(Code.VariablesInvalidFormat, f"the value for {name!r} is empty", "give it one")
    if not (isinstance(value, Mapping) and value.get("certificate")):
        return
    certificate = own_certificate(value)
    if not (certificate and X509Reader().read(certificate)):
        cause = f"the 'certificate' of {name!r} cannot be read"
        raise DirectorError(Code.VariablesInvalidFormat, cause, "give it as PEM, with its BEGIN and END lines")
    if value.get("private_key") and not is_key_of(certificate, str(value["private_key"])):
        cause = f"the 'private_key' of {name!r} does not belong to its certificate"
        raise DirectorError(Code.VariablesInvalidFormat, cause, "give the key of its first certificate, as PEM")


def _refuse_if_rotating(workspace: Workspace, scope: str, name: str, stored: StoredVariable | None) -> None:
    for rotation in Rotations(workspace.store.variables).unfinished():
        is_generated = stored is not None and stored.options_digest != SET_BY_HAND
        if rotation.phase is not Phase.REPLACE and stored and is_generated and rotation.involves(stored.value):
            cause = f"{name!r} takes part in the unfinished rotation of {rotation.name!r}; nothing was changed"
            raise DirectorError(Code.RotationBlocked, cause, how_to_resume(rotation, scope or "DEPLOYMENT"))
