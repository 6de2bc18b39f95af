"""Decides whether `rotate` begins a rotation or goes on with one, and refuses what it could not see through."""

from dataclasses import replace
from typing import Any

from director.credentials.x509_reader import X509Reader
from director.pipeline.planned_rotations import how_to_resume
from director.pipeline.rotation_survey import Survey
from director.workspace import Workspace
from models.revisions import Inputs
from models.rotations import Rotations
from models.tasks import RUNNING
from models.variables import scope_of
from planners.codes import Code
from planners.deployments.history import Revision, RevisionStatus, no_such_revision
from planners.domain.request import Verb
from planners.errors import DirectorError, suggest
from planners.variables.generation import StoredVariable
from planners.variables.pem import own_certificate
from planners.variables.rotation import Phase, Rotation
from planners.variables.rotation_progress import Holder, aim_of, is_involved, obstacles, old_certificates
from planners.wording import command


def choose_rotation(
    workspace: Workspace, deployment: str, name: str, one_phase: bool, abort: bool
) -> tuple[Rotation | None, Rotation]:
    """Returns the variable's stored rotation, if it has one, and the rotation to carry out."""
    stored = Rotations(workspace.store.variables).find(scope_of(name, deployment), name)
    if stored and stored.scope == deployment and not workspace.store.deployments.find(deployment):
        return stored, stored  # Its deployment has been deleted, and it can still be ended.
    workspace.store.deployments.record(deployment)
    if abort:
        return stored, _aborted(stored, deployment, name)
    if stored and stored.is_aborted:
        cause = f"the last rotation of {name!r} is being aborted"
        raise DirectorError(Code.RotationBlocked, cause, how_to_resume(stored, deployment))
    if stored and not _was_finished_by_deploys(workspace, stored, deployment):
        return stored, stored
    return stored, _begin(workspace, deployment, name, one_phase)


def refuse_failed_deploy(workspace: Workspace, deployment: str) -> Revision:
    """Returns the revision in force, unless rolling it out would undo a part of a deploy that has failed since."""
    revisions = workspace.store.revisions
    history, current = revisions.of(deployment), revisions.in_force(deployment)
    if current is None:
        raise no_such_revision(deployment, "revision")
    last = history[-1]
    is_running = last.status is RevisionStatus.RUNNING and workspace.store.tasks.get(last.task).state in RUNNING
    if last != current and not is_running and _sources(revisions.inputs(last)) != _sources(revisions.inputs(current)):
        raise DirectorError(
            Code.RotationBlocked,
            f"the last deploy of {deployment!r} did not finish, and a rotation would undo what it has done",
            f"deploy it again or run '{command('-d', deployment, 'rollback')}', and then rotate",
        )
    return current


def _sources(inputs: Inputs) -> tuple[Any, ...]:
    software = {name: (pins.releases, pins.stemcells) for name, pins in inputs.pins.items()}
    return inputs.manifest, [config.text for config in inputs.configs], inputs.given_used, software


def _aborted(stored: Rotation | None, deployment: str, name: str) -> Rotation:
    if stored is None:
        raise DirectorError(Code.RotationBlocked, f"{name!r} is not being rotated, so there is nothing to abort")
    if stored.is_aborted:
        return stored
    if stored.phase is not Phase.TRUST:
        cause = f"the rotation of {name!r} can no longer be aborted, since new values are in use"
        raise DirectorError(Code.RotationBlocked, cause, how_to_resume(stored, deployment))
    return stored.aborted()


def _was_finished_by_deploys(workspace: Workspace, rotation: Rotation, deployment: str) -> bool:
    """Whether other deploys have done the rest of a rotation, so that whoever asks now wants another.

    That is never assumed of a CA, since plans tell the operator to finish its rotation with this very command.
    """
    if rotation.phase is not Phase.REPLACE:
        return False
    last = workspace.store.revisions.of(deployment)[-1]
    return last.verb != Verb.ROTATE and not Survey(workspace, rotation).next_step().behind


def _begin(workspace: Workspace, deployment: str, name: str, one_phase: bool) -> Rotation:
    scope = scope_of(name, deployment)
    variable = _stored_variable(workspace, deployment, name)
    rotation = Rotation(scope, name, Phase.TRUST if _is_authority(variable) else Phase.REPLACE, variable)
    if rotation.phase is Phase.TRUST and workspace.variables.is_outside:
        raise DirectorError(
            Code.NotSupported,
            f"CA {name!r} is in a config server, whose API has no phases for a rotation; nothing was changed",
            "rotate it there, with CredHub's transitional versions, and deploy after each step",
        )
    survey = Survey(workspace, rotation)
    if not (declarers := survey.declarers()):
        cause = f"no deployed manifest declares {name!r}, so the director cannot tell how to generate it"
        fix = f"declare it under 'variables' and deploy, or give it a value with '{command('set-variable', name)}'"
        raise DirectorError(Code.ConfigServerGenerationError, cause, fix)
    pinned = [survey.pinned(each) for each in declarers]
    deployed = next((each for each in pinned if workspace.variables.reveal(each.value) == variable.value), None)
    if deployed is None:
        cause = f"the stored value of {name!r} has not been deployed to {declarers[0]!r} yet"
        raise DirectorError(Code.RotationBlocked, cause, "deploy it or roll it back first")
    if rotation.phase is Phase.REPLACE:
        return replace(rotation, old=deployed)  # Of a config server's value this is only the pin.
    _refuse_other_rotations(workspace, rotation, survey, deployment)
    if not one_phase and (by_hand := [holding for holding in survey.holdings if holding.fix]):
        raise obstacles(rotation, by_hand, "is not rotated")
    return rotation


def _stored_variable(workspace: Workspace, deployment: str, name: str) -> StoredVariable:
    revision = workspace.store.revisions.in_force(deployment)
    inputs = workspace.store.revisions.inputs(revision) if revision else Inputs("", {}, (), {})
    if name in inputs.given and inputs.parent:
        cause = f"{deployment!r} gets the value of {name!r} from {inputs.parent!r}"
        raise DirectorError(Code.RotationBlocked, cause, f"rotate the variable of {inputs.parent!r} that it comes from")
    if name in inputs.given:
        raise DirectorError(
            Code.RotationBlocked,
            f"the value of {name!r} is given by a flag, a vars file or a vars store, "
            "so the next deploy would bring the old one back; nothing was changed",
            f"change it there; or move the values to the director with "
            f"'{command('-d', deployment, 'import-variables', 'FILE')}', deploy without that file, and rotate",
        )
    stored = workspace.variables.of(scope_of(name, deployment))
    if name not in stored:
        fix = suggest(name, stored, f"run '{command('-d', deployment, 'variables')}' to see them")
        raise DirectorError(Code.ConfigServerFetchError, f"{deployment!r} has no variable {name!r}", fix)
    return stored[name]


def _is_authority(variable: StoredVariable) -> bool:
    """Whether others trust this very certificate: it is a CA, or it has signed itself."""
    x509, certificate = X509Reader(), own_certificate(variable.value)
    facts = x509.read(certificate) if certificate else None
    return bool(certificate and facts and (facts.is_ca or x509.signs(certificate, certificate)))


def _refuse_other_rotations(workspace: Workspace, rotation: Rotation, survey: Survey, deployment: str) -> None:
    """Refuses to rotate a CA while one above or below it is being rotated."""
    for other in Rotations(workspace.store.variables).unfinished():
        if other.phase is Phase.REPLACE or (other.scope, other.name) == (rotation.scope, rotation.name):
            continue
        cas = old_certificates(other).union(filter(None, other.replacing))
        variables = (holding for holding in survey.holdings if holding.holder is Holder.VARIABLE)
        if any(is_involved(holding, cas, X509Reader()) for holding in variables):
            cause = f"{rotation.name!r} is in one chain with {other.name!r}, whose rotation is in {aim_of(other)}"
            raise DirectorError(Code.RotationBlocked, cause, how_to_resume(other, deployment))
