"""Keeps the variables of one plan in step with the rotations that are under way."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

from director.credentials import generator
from director.credentials.x509_reader import X509Reader
from director.workspace import Workspace
from models.database import ConflictError
from models.rotations import Rotations
from planners.codes import Code
from planners.errors import DirectorError
from planners.frozen import frozen
from planners.variables.definitions import VariableDefinition
from planners.variables.generation import StoredVariable
from planners.variables.pem import own_certificate
from planners.variables.rotation import Declared, Phase, Rotation, follow, reissue_retired, signers
from planners.variables.rotation_progress import aim_of
from planners.wording import command, listed

_MOST_NAMED = 20


@frozen
class Advance:
    """The step that a plan of `director rotate` takes."""

    seen: Rotation | None
    """The stored rotation that the step was chosen for."""
    rotation: Rotation
    deployments: Sequence[str]
    """Every deployment that the rotation concerns."""


class PlannedRotations:
    """The rotations as one plan sees and changes them, held in memory until the plan is reserved.

    Every deploy follows the rotation of a CA. That of another variable concerns only `director rotate`.
    """

    def __init__(self, workspace: Workspace, advance: Advance | None, is_rollback: bool) -> None:
        self._workspace, self._advance, self._is_rollback = workspace, advance, is_rollback
        self._seen = self._stored.unfinished()
        self._planned = [rotation for rotation in self._seen if rotation.phase is not Phase.REPLACE]
        if advance:
            if next((each for each in self._seen if self._is_advanced(each)), None) != advance.seen:
                raise _moved(advance.rotation)
            self._planned = [advance.rotation, *(each for each in self._planned if not self._is_advanced(each))]
        self._involved: dict[tuple[str, str], Rotation] = {}
        self.reasons: dict[tuple[str, str], str] = {}
        """Why each variable changes, by deployment and name."""

    @property
    def advances(self) -> bool:
        return self._advance is not None

    @property
    def _stored(self) -> Rotations:
        return Rotations(self._workspace.store.variables)

    @cached_property
    def _retired(self) -> set[str]:
        return self._stored.retired()

    @property
    def has_changes(self) -> bool:
        return any(rotation not in self._seen for rotation in self._planned)

    def is_overtaken(self) -> bool:
        """Whether another run has changed a rotation since they were read."""
        return self._stored.unfinished() != self._seen

    def signers(self, deployment: str, variables: Mapping[str, StoredVariable]) -> dict[str, StoredVariable]:
        """The variables that only their rotation may replace, each as the one value that now stands for it."""
        found: dict[str, StoredVariable] = {}
        for rotation in self._planned:
            if rotation.is_of(deployment, rotation.name) and rotation.name in variables:
                found[rotation.name] = variables[rotation.name]
            found |= signers(rotation, variables)
        return found

    def follow(
        self,
        deployment: str,
        definitions: Sequence[VariableDefinition],
        variables: Mapping[str, StoredVariable],
        given: Mapping[str, Any],
    ) -> dict[str, StoredVariable]:
        """Returns those of a deployment's declared variables that the rotations change."""
        spared = self._spared(deployment)
        movable = [each for each in definitions if each.name not in spared]
        signing, x509 = self.signers(deployment, variables), X509Reader()
        free = [each for each in movable if each.name not in signing]
        declared = Declared(deployment, free, {**variables, **signing}, given, generator())
        changed = reissue_retired(declared, lambda: self._retired, x509)
        self.reasons |= {(deployment, name): "its CA has been rotated" for name in changed}
        for position, rotation in enumerate(self._planned):
            declared = Declared(deployment, movable, {**variables, **changed}, given, generator())
            if rotation.phase is Phase.REPLACE:
                old = replace(rotation.old, value=self._workspace.variables.reveal(rotation.old.value))
                declared = replace(declared, variables={**variables, **signing, **changed})
                changed |= follow(replace(rotation, old=old), declared, x509)[1]
                self.reasons[deployment, rotation.name] = "it is being rotated"
                continue
            rotation, followed = follow(rotation, declared, x509)
            self._planned[position] = rotation
            changed |= followed
            for name, variable in {**variables, **changed}.items():
                if rotation.involves(variable.value):
                    if name not in spared:
                        self.reasons[deployment, name] = _reason(rotation, variable)
                    if name in followed or any(each.name == name for each in definitions):
                        self._involved[rotation.scope, rotation.name] = rotation
        return changed

    def warnings(self, root: str) -> Iterator[str]:
        """Says where the plan stands in its rotation, and names the other rotations that it takes part in."""
        if self._advance:
            rotation = self._advance.rotation
            others = listed([repr(name) for name in self._advance.deployments if name != root], _MOST_NAMED)
            if rotation.phase is not Phase.REPLACE:
                also = f"; the rotation also has plans for {others}" if others else ""
                yield f"this is {aim_of(rotation)} of the rotation of {rotation.name!r}{also}"
            elif others:
                yield f"the new value of {rotation.name!r} is also rolled out to {others}"
        for rotation in self._involved.values():
            if not self._is_advanced(rotation):
                yield f"the rotation of {rotation.name!r} is in {aim_of(rotation)}; {how_to_resume(rotation, root)}"

    def _is_advanced(self, rotation: Rotation) -> bool:
        ours = self._advance and self._advance.rotation
        return bool(ours and (ours.scope, ours.name) == (rotation.scope, rotation.name))

    def _spared(self, deployment: str) -> Collection[str]:
        """The variables that stay in their phase: in a rollback, those of the last success.

        They are at most one phase behind, and so a phase that fails can be rolled back.
        """
        revisions = self._workspace.store.revisions
        last = revisions.in_force(deployment) if self._is_rollback else None
        return revisions.inputs(last).pins[deployment].variables if last else ()

    def store(self) -> None:
        if self._stored.unfinished() != self._seen:
            raise ConflictError.about("a rotation")
        for rotation in self._planned:
            if rotation not in self._seen:
                self._stored.put(rotation)


def how_to_resume(rotation: Rotation, deployment: str) -> str:
    words = ["-d", rotation.scope or deployment, "rotate", rotation.name, *["--abort"] * rotation.is_aborted]
    return f"run '{command(*words)}' to finish it"


def _reason(rotation: Rotation, variable: StoredVariable) -> str:
    is_ca = own_certificate(variable.value) in rotation.replacing
    if rotation.phase is Phase.TRUST:
        return "it gets a successor, which signs nothing yet" if is_ca else "its 'ca' gains the new CA"
    if rotation.phase is Phase.REISSUE:
        return "its successor takes over, and both stay trusted" if is_ca else "the new CA issues it"
    return f"the {'new' if rotation.is_aborted else 'old'} CA is dropped"


def _moved(rotation: Rotation) -> DirectorError:
    cause = f"another run has changed a rotation while that of {rotation.name!r} was being planned"
    return DirectorError(Code.StateMoved, cause, "run the same command again")
