"""The variables of one plan: stored ones, and new ones that stay in memory until the plan is reserved."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from director.credentials import generator, on_all_cores
from models.database import ConflictError
from models.revisions import Inputs
from models.variables import SHARED_SCOPE, Variables, scope_of
from planners.digests import digest
from planners.domain.variable_changes import Values, VariableAction, VariableChange, variable_changes
from planners.variables.definitions import VariableDefinition
from planners.variables.generation import SET_BY_HAND, StoredVariable, resolve_variables

if TYPE_CHECKING:
    from director.pipeline.planned_rotations import PlannedRotations

Scopes = dict[str, dict[str, StoredVariable]]


class PendingVariables:
    """The variable values that one plan reads or generates, held in memory until the plan is reserved.

    `settled` has values, by scope, to use whatever is stored: a saved plan's or an earlier revision's. With
    `looks_back` no shared variable is stored, since other deployments rely on its present value.
    """

    def __init__(self, settled: Mapping[str, Mapping[str, StoredVariable]], looks_back: bool = False) -> None:
        self._looks_back = looks_back
        self.settled: Scopes = {scope: dict(values) for scope, values in settled.items()}
        self._stemcells_changed = False
        self._stored: Scopes = {}
        self._awaiting: set[tuple[str, str]] = set()
        self._named: dict[str, list[Mapping[str, Any]]] = {}
        self.rotations: PlannedRotations | None = None
        self._chosen: set[tuple[str, str]] = set()
        """The scope and name of each variable that `rotate` changes. Its plan stores these, and no others."""

    def values(
        self, store: Variables, deployment: str, definitions: Sequence[VariableDefinition], given: Mapping[str, Any]
    ) -> dict[str, Any]:
        self._forget_if_renamed(deployment, definitions)
        known: dict[str, StoredVariable] = {}
        for scope in (SHARED_SCOPE, deployment):
            if scope not in self._stored:
                self._stored[scope] = store.of(scope)
            known |= self._stored[scope] | self.settled.setdefault(scope, {})
        signers = self.rotations.signers(deployment, known) if self.rotations else {}
        for name in (definition.name for definition in definitions if definition.name in signers.keys() - given.keys()):
            self.settled[scope_of(name, deployment)][name] = known[name]
        for name in {definition.ca or "" for definition in definitions} - {each.name for each in definitions}:
            if name in self._stored[deployment] and known[name].options_digest == SET_BY_HAND:
                self.settled[deployment][name] = known[name]  # The revision needs it, although nothing mentions it.
        pending = [d for d in definitions if d.name not in self.settled[scope_of(d.name, deployment)]]
        self._awaiting |= {(scope_of(d.name, deployment), d.name) for d in pending if d.waits_for_stemcell}
        resolved = resolve_variables(
            pending,
            known | signers,
            given,
            generator(),
            map_all=on_all_cores,
            stemcells_changed=self._stemcells_changed,
        )
        for name, value in resolved.items():
            self.settled[scope_of(name, deployment)][name] = known[name] = value
        readable = {definition.name for definition in definitions}.union(self._stored[SHARED_SCOPE])
        readable.update(name for name, variable in known.items() if variable.options_digest == SET_BY_HAND)
        if self._looks_back:
            readable.update(self.settled[SHARED_SCOPE])
        return {name: variable.value for name, variable in known.items() if name in readable} | dict(given)

    def rotated(
        self, deployment: str, definitions: Sequence[VariableDefinition], given: Mapping[str, Any]
    ) -> dict[str, Any]:
        """Brings the declared variables in step with the rotations, after `values`. Returns those that change."""
        if not (self.rotations and definitions):
            return {}
        known = self._stored[SHARED_SCOPE] | self.settled[SHARED_SCOPE] | self.settled[deployment]
        changed = self.rotations.follow(deployment, definitions, known, given)
        for name, variable in changed.items():
            self.choose(scope_of(name, deployment), name, variable)
        return {name: variable.value for name, variable in changed.items()}

    def choose(self, scope: str, name: str, variable: StoredVariable) -> None:
        """Settles a value that a rotation has made."""
        self.settled.setdefault(scope, {})[name] = variable
        if self._is_rotating:
            self._chosen.add((scope, name))

    @property
    def _is_rotating(self) -> bool:
        return bool(self.rotations and self.rotations.advances)

    def of(self, deployment: str, read: Collection[str]) -> dict[str, StoredVariable]:
        """Returns a deployment's own variables, and those of the shared ones that it has `read`."""
        shared = self._stored[SHARED_SCOPE] | self.settled[SHARED_SCOPE]
        by_hand = {name: each for name, each in self._stored[deployment].items() if each.options_digest == SET_BY_HAND}
        undeclared = {name: variable for name, variable in (shared | by_hand).items() if name in read}
        return undeclared | self.settled[deployment]

    def changes(self, deployment: str, before: Values, after: Values) -> Iterator[VariableChange]:
        """What this plan does to a deployment's variables. `before` are those of its last success."""
        seen = self._stored[deployment] | ({} if self._looks_back else self._stored[SHARED_SCOPE])
        stored = {name: variable.value for name, variable in seen.items()}
        made = [name for name, value in after.generated.items() if not self._looks_back and stored.get(name) != value]
        for change in variable_changes(deployment, before, after, {} if self._is_rotating else stored, made):
            reason = self.rotations.reasons.get((deployment, change.name)) if self.rotations else None
            if reason and change.action is not VariableAction.GENERATE:
                yield replace(change, action=VariableAction.REGENERATE, reason=reason)
            else:
                yield change

    def settle(self, values: Scopes) -> None:
        for scope, variables in values.items():
            self.settled.setdefault(scope, {}).update(variables)

    def rotate_for_new_stemcells(self) -> bool:
        """Let the variables that wait for a change of stemcell be generated again. False if there are none."""
        if self._stemcells_changed or not self._awaiting:
            return False
        self._stemcells_changed = True
        for scope, name in self._awaiting:
            self.settled[scope].pop(name, None)
        return True

    def drop_overtaken(self, store: Variables) -> None:
        """Forgets the values generated here that another run's changes may have outdated, before planning again."""
        if self._has_outdated_shared(store):
            self.forget_generated()
        for scope, seen in self._stored.items():
            if (stored := store.of(scope)) != seen:
                self._stored[scope] = stored
                if not self._looks_back:
                    self.settled[scope] = {}

    def _forget_if_renamed(self, deployment: str, definitions: Sequence[VariableDefinition]) -> None:
        """Forgets what an earlier try of this plan generated, if another run has taken the numbers in its DNS names."""
        if named := [definition.options for definition in definitions if definition.consumes]:
            if self._named.get(deployment, named) != named:
                for name in (definition.name for definition in definitions):
                    self.settled.get(scope_of(name, deployment), {}).pop(name, None)
            self._named[deployment] = named

    def forget_generated(self) -> None:
        if not self._looks_back:
            self.settled = {scope: {} for scope in self.settled}

    def store(self, store: Variables) -> None:
        if self._has_outdated_shared(store):
            raise ConflictError.about("a shared variable")
        for scope, seen in self._stored.items():
            if self._is_rotating:
                store.put(scope, {name: self.settled[its][name] for its, name in self._chosen if its == scope}, seen)
            elif scope != SHARED_SCOPE or not self._looks_back:
                store.put(scope, self.settled[scope], seen)

    def _has_outdated_shared(self, store: Variables) -> bool:
        """Whether a shared variable has been replaced since it was read. It may be the CA of any other."""
        seen = self._stored.get(SHARED_SCOPE, {})
        stored = store.of(SHARED_SCOPE) if seen else {}
        return any(stored.get(name) != variable for name, variable in seen.items())

    def to_save(self) -> Scopes:
        """The values that a saved plan must hold to be planned again."""
        return self.settled

    def basis(self) -> str:
        """What `basis_now` said when the stored variables were read."""
        return _basis(self.settled, self._stored)


def values_of(inputs: Inputs, deployment: str) -> Values:
    """The variables in one of a deployment's own revisions."""
    pinned = inputs.pins[deployment].variables if deployment in inputs.pins else {}
    return Values({name: variable.value for name, variable in pinned.items()}, inputs.given, inputs.credentials)


def basis_now(store: Variables, settled: Mapping[str, Mapping[str, StoredVariable]]) -> str:
    """A digest of the stored values that `settled` would keep or replace."""
    return _basis(settled, {scope: store.of(scope) for scope in settled})


def are_stored(store: Variables, settled: Mapping[str, Mapping[str, StoredVariable]]) -> bool:
    return basis_now(store, settled) == _basis(settled, {scope: dict(values) for scope, values in settled.items()})


def _basis(settled: Mapping[str, Mapping[str, StoredVariable]], stored: Scopes) -> str:
    names = ((scope, name) for scope, values in settled.items() for name in values if name in stored[scope])
    return digest([(scope, name, stored[scope][name].value) for scope, name in sorted(names)])
