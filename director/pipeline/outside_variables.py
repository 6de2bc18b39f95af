"""The variables of one plan, when a config server keeps them.

Planning only reads from the server. Where it is to generate a value, the plan is made with a stand-in of the same kind.
After the confirmation the server generates the real one, and the plan is made again with that.
"""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

from director.credentials import generator, on_all_cores
from director.credentials.config_server import Absent
from director.credentials.outside_store import OutsideStore
from director.pipeline.variables import PendingVariables, Scopes, basis_now
from models.database import ConflictError
from models.store import Store
from models.tasks import Event
from models.variables import SHARED_SCOPE, scope_of
from planners.codes import Code
from planners.domain.variable_changes import Values, VariableAction, VariableChange, differ
from planners.errors import DirectorError, ProblemCollector
from planners.frozen import frozen
from planners.variables.definitions import VariableDefinition
from planners.variables.generation import Generate, MapAll, StoredVariable, resolve_variables
from planners.variables.pins import Credential, Version, version_of
from planners.wording import command

T = TypeVar("T")
_Key = tuple[str, str]
"""A variable's scope and name."""
_MADE_ELSEWHERE = "unknown"
"""The `options_digest` of a declared variable that the server had already. It is a credential all the same."""


@frozen
class PinnedVariable(StoredVariable):
    """A value that the config server has, with its version there."""

    version: Version


def pinned(variable: StoredVariable) -> StoredVariable:
    """A variable as the state holds it."""
    if isinstance(variable, PinnedVariable):
        return StoredVariable(variable.version.pin(), variable.options_digest)
    return variable


class OutsideVariables(PendingVariables):
    """The variables that one plan reads from a config server, or has it generate.

    Each name is read once, so the versions that are confirmed are those that are applied.
    """

    def __init__(
        self,
        outside: OutsideStore,
        state: Store,
        settled: Mapping[str, Mapping[str, StoredVariable]],
        looks_back: bool,
    ) -> None:
        """With `looks_back`, `settled` has a revision's pins. Without, it has the stand-ins of a saved plan."""
        super().__init__(settled, looks_back)
        self._outside, self._state = outside, state
        self._rows: Scopes = {}
        self._absent: dict[_Key, str] = {}
        self._stand_ins = set() if looks_back else {key for key, _ in _entries(self.settled)}
        self._may_generate: set[_Key] = set()
        self._written: dict[_Key, Version] = {}
        self._declared: dict[_Key, VariableDefinition] = {}
        """Each definition, by the deployment that has it and its name."""

    def look_up(self, deployment: str, names: Collection[str]) -> dict[str, str]:
        """Reads the present version of each name that is not settled. Returns why those that have none lack it."""
        self._read_pins()
        keys = [(scope_of(name, deployment), name) for name in sorted(names)]
        self._open(deployment)
        self._read_present([key for key in keys if key in self._stand_ins or key[1] not in self.settled[key[0]]])
        return {key[1]: self._absent[key] for key in keys if key in self._absent}

    def values(
        self, store: object, deployment: str, definitions: Sequence[VariableDefinition], given: Mapping[str, Any]
    ) -> dict[str, Any]:
        self._open(deployment)
        self._forget_if_renamed(deployment, definitions)
        self._declared |= {(deployment, d.name): d for d in definitions if d.name not in given}
        pending = [d for d in definitions if d.name not in self.settled[scope_of(d.name, deployment)]]
        waiting = {definition.name for definition in pending if definition.waits_for_stemcell}
        self._awaiting |= {(scope_of(name, deployment), name) for name in waiting}
        known = self._known(SHARED_SCOPE) | self._known(deployment)
        if waiting and not self._stemcells_changed:
            known |= self._last_deployed(deployment, waiting)
        generate = partial(self._generate, deployment, given, generator())
        map_all: MapAll = map if self._may_generate else on_all_cores  # The server gets one request at a time.
        resolved = resolve_variables(
            pending, known, given, generate, map_all=map_all, stemcells_changed=self._stemcells_changed
        )
        for name, variable in resolved.items():
            key = scope_of(name, deployment), name
            if key in self._may_generate and key in self._written:
                variable = PinnedVariable(variable.value, variable.options_digest, self._written[key])
            elif name in known and variable.value is known[name].value:
                variable = replace(known[name], options_digest=variable.options_digest or _MADE_ELSEWHERE)
            self.settled[key[0]][name] = known[name] = variable
        return {name: variable.value for name, variable in known.items()} | dict(given)

    def of(self, deployment: str, read: Collection[str]) -> dict[str, StoredVariable]:
        return self._stored[deployment] | super().of(deployment, read)

    def changes(self, deployment: str, before: Values, after: Values) -> Iterator[VariableChange]:
        self._read_present(list(unpinned := self._unpinned()))
        for (scope, name), variable in unpinned.items():
            present = self._stored[scope].get(name)
            if isinstance(present, PinnedVariable) and not differ(present.value, variable.value):
                self.settled[scope][name] = present
        for change in super().changes(deployment, before, after):
            if change.action is VariableAction.GENERATE and change.name in before.generated:
                yield replace(change, action=VariableAction.REGENERATE, reason="the config server no longer has it")
            else:
                yield change

    def to_copy(self) -> list[str]:
        """The names of the values that the director's database has had so far, and the config server is to get."""
        return sorted({name for (scope, name), v in self._to_set().items() if self._is_copy(scope, name, v)})

    @property
    def has_unwritten(self) -> bool:
        return bool(self.stand_ins() or self._to_set())

    def stand_ins(self) -> Scopes:
        found: Scopes = {}
        for (scope, name), variable in _entries(self.settled):
            if (scope, name) in self._stand_ins and not isinstance(variable, PinnedVariable):
                found.setdefault(scope, {})[name] = variable
        return found

    def credentials(self) -> list[Credential]:
        """The versions that the plan reads."""
        known = (variable for scope in sorted(self._stored) for _, variable in sorted(self._known(scope).items()))
        return [Credential(each.version, each.value) for each in known if isinstance(each, PinnedVariable)]

    def write(self, plan_again: Callable[[], T]) -> T:
        """Sends the config server the values that it lacks, and lets `plan_again` have it generate the others.

        Nothing is generated that had no stand-in in the confirmed plan.
        """
        for (scope, name), variable in self._to_set().items():
            new = self._outside.server.set(self._outside.name_of(scope, name), variable.value)
            self._written[scope, name] = new.version
            self.settled[scope][name] = PinnedVariable(new.value, variable.options_digest, new.version)
            if self._is_copy(scope, name, variable):
                self._stored[scope][name] = self.settled[scope][name]
        self._may_generate = {key for key, _ in _entries(self.stand_ins())}
        self._stand_ins.clear()
        for scope, name in self._may_generate:
            del self.settled[scope][name]
            self._written.pop((scope, name), None)
        try:
            return plan_again()
        finally:
            self._may_generate = set()

    def drop_overtaken(self, store: object) -> None:
        for scope, seen in self._rows.items():
            if (rows := self._outside.rows.of(scope)) != seen:
                self._rows[scope], self._stored[scope] = rows, {}
                self._absent = {key: why for key, why in self._absent.items() if key[0] != scope}
                self.forget_generated()

    def store(self, store: object) -> None:
        """Notes the newest version of each variable, with what it was made from. An older pin changes no row."""
        assert not self.has_unwritten, "a stand-in is never deployed"
        for scope, seen in self._rows.items():
            rows, newest = self._outside.rows.of(scope), dict(self._stored[scope])
            if any(rows.get(name) != seen.get(name) for name in self._known(scope)):
                raise ConflictError.about("a variable")
            for name, variable in self.settled[scope].items():
                is_present = name in newest and pinned(newest[name]).value == pinned(variable).value
                if is_present or (scope, name) in self._written:
                    newest[name] = variable
            self._outside.rows.put(scope, {name: pinned(variable) for name, variable in newest.items()}, seen)

    def record_events(self, event: Callable[..., Event]) -> None:
        """Records which version each declared variable has in this deploy, as BOSH does."""
        events = []
        for (deployment, name), definition in self._declared.items():
            scope = scope_of(name, deployment)
            if isinstance(variable := self.settled[scope].get(name), PinnedVariable):
                present = self._stored[scope].get(name)
                is_latest = not isinstance(present, PinnedVariable) or variable.version in (
                    present.version,
                    self._written.get((scope, name)),
                )
                strategy = "on-stemcell-change" if definition.waits_for_stemcell else "on-deploy"
                context = {**variable.version._asdict(), "latest_version": is_latest, "update_strategy": strategy}
                events.append(
                    event("create", "variable", variable.version.name, deployment=deployment, context=context)
                )
        with self._state.database.writing():
            self._state.events.add(events)

    def to_save(self) -> Scopes:
        return self.stand_ins()

    def basis(self) -> str:
        return basis_now(self._outside.rows, self.stand_ins())

    def _open(self, deployment: str) -> None:
        for scope in {SHARED_SCOPE, deployment} - self._rows.keys():
            self._rows[scope], self._stored[scope] = self._outside.rows.of(scope), {}
            self.settled.setdefault(scope, {})

    def _known(self, scope: str) -> dict[str, StoredVariable]:
        return self._stored[scope] | self.settled[scope]

    def _is_copy(self, scope: str, name: str, variable: StoredVariable) -> bool:
        return name in self._rows[scope] and self._rows[scope][name].value == variable.value

    def _to_set(self) -> dict[_Key, StoredVariable]:
        """The values that are to be sent to the config server.

        A rotation sends only what it changes. A rollback sends no shared value, since others rely on the present one.
        """
        unpinned = self._unpinned().items()
        if self._is_rotating:
            return {key: variable for key, variable in unpinned if key in self._chosen}
        return {key: variable for key, variable in unpinned if key[0] != SHARED_SCOPE or not self._looks_back}

    def _unpinned(self) -> dict[_Key, StoredVariable]:
        """The values that the plan reads and that have no version, apart from stand-ins."""
        found = {}
        for scope in self._stored:
            for name, variable in self._known(scope).items():
                if not isinstance(variable, PinnedVariable) and (scope, name) not in self._stand_ins:
                    found[scope, name] = variable
        return found

    def _read_pins(self) -> None:
        """Fills in the pins among the settled values, by their ids."""
        pins = {key: version for key, v in _entries(self.settled) if (version := version_of(v.value))}
        self._outside.refuse_lost(pins.values())
        values = dict(self._outside.values([version.pin() for version in pins.values()]))
        for (scope, name), version in pins.items():
            made_from = self.settled[scope][name].options_digest
            self.settled[scope][name] = PinnedVariable(values[version], made_from, version)

    def _read_present(self, keys: Sequence[_Key]) -> None:
        problems, names = ProblemCollector(), {}
        for scope, name in keys:
            if name not in self._stored[scope] and (scope, name) not in self._absent:
                with problems.collecting():
                    names[self._outside.name_of(scope, name)] = scope, name
        for absolute, found in self._outside.server.current(names).items():
            with problems.collecting():
                self._note(*names[absolute], found)
        problems.raise_errors()

    def _note(self, scope: str, name: str, found: Credential | Absent) -> None:
        row = self._rows[scope].get(name)
        own = row if row and not version_of(row.value) else None
        if isinstance(found, Absent):
            if own:
                self._stored[scope][name] = own
            else:
                self._absent[scope, name] = found.cause
            return
        if own and differ(own.value, found.value):
            forget = command(*(["-d", scope] if scope else []), "delete-variable", name)
            raise DirectorError(
                Code.ConfigServerInconsistentVariableState,
                f"variable {name!r} has one value in the director and another in the config server",
                f"to keep the director's, delete {found.version.name} in the config server; "
                f"to replace it, run '{forget}'",
            )
        made_from = row.options_digest if row and (own or version_of(row.value) == found.version) else ""
        self._stored[scope][name] = PinnedVariable(found.value, made_from, found.version)

    def _last_deployed(self, deployment: str, names: Collection[str]) -> dict[str, StoredVariable]:
        """The versions of some variables that the deployment's last revision had, if the server still has them."""
        revisions = self._state.revisions.of(deployment)
        pins = self._state.revisions.inputs(revisions[-1]).pins.get(deployment) if revisions else None
        last = {name: variable for name, variable in pins.variables.items() if name in names} if pins else {}
        values = self._outside.values([variable.value for variable in last.values()])
        return {
            name: PinnedVariable(values[version], variable.options_digest, version)
            for name, variable in last.items()
            if (version := version_of(variable.value)) and version in values
        }

    def _generate(
        self,
        deployment: str,
        given: Mapping[str, Any],
        generate_here: Generate,
        definition: VariableDefinition,
        options: Mapping[str, Any],
        ca: Any,
    ) -> Any:
        key = scope_of(definition.name, deployment), definition.name
        if key not in self._may_generate:
            self._stand_ins.add(key)
            return generate_here(definition, options, ca)
        outside, signer = self._outside, options.get("ca")
        if signer in given:  # The config server cannot sign with a CA that it does not have.
            new = outside.server.set(outside.name_of(*key), generate_here(definition, options, ca))
        else:
            parameters = {**options, "ca": outside.name_of(deployment, signer)} if signer else options
            new = outside.server.generate(outside.name_of(*key), definition.type, parameters, definition.update_mode)
        self._written[key] = new.version
        return new.value


def _entries(scopes: Scopes) -> Iterator[tuple[_Key, StoredVariable]]:
    for scope, variables in scopes.items():
        yield from (((scope, name), variable) for name, variable in variables.items())
