"""Follows the variables that a director would generate, in offline plans, which generate nothing."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from planners.digests import digest
from planners.documents import interpolate
from planners.domain.plan import Plan
from planners.domain.variable_changes import (
    OfflineVariables,
    StandIn,
    Values,
    VariableAction,
    VariableChange,
    variable_changes,
)
from planners.variables.certificates import Stranded, stranding_warnings
from planners.variables.definitions import UpdateMode, VariableDefinition, generation_order
from planners.variables.generation import credentials_among
from planners.warning_codes import CodedWarning

_PARTS = {
    "certificate": ("ca", "certificate", "private_key"),
    "rsa": ("private_key", "public_key"),
    "ssh": ("private_key", "public_key", "public_key_fingerprint"),
}


class StandIns:
    """The variables of one offline plan.

    A variable's first value stays as it is written, `((name))`. Each later one is a text of its own, so that the jobs
    which read it are seen to change.
    """

    def __init__(self, before: OfflineVariables, stemcells_changed: bool = False) -> None:
        self._before = before
        self._stemcells_changed = stemcells_changed
        self._stored = dict(before.stored)
        self._made: set[tuple[str, str]] = set()
        self._declared: dict[str, set[str]] = {}
        self._cas: dict[str, dict[str, str]] = {}
        """By deployment, the CA of each certificate that it declares."""
        self.awaits_stemcells = False
        """Whether a variable is generated again only if every stemcell changes."""

    def values(
        self, deployment: str, definitions: Sequence[VariableDefinition], given: Mapping[str, Any]
    ) -> dict[str, Any]:
        declared = self._declared[deployment] = {definition.name for definition in definitions}
        self._cas[deployment] = {d.name: d.ca for d in definitions if d.ca and d.name not in given}
        for definition in generation_order(d for d in definitions if d.name not in given):
            self._resolve(deployment, definition, given)
        readable = self._readable(deployment, declared.union(name for scope, name in self._stored if not scope))
        return {name: _value(name, found) for name, found in readable.items() if found.renewals} | dict(given)

    def completing(self, plan: Plan, credentials: Collection[str]) -> Plan:
        """The plan with its variable changes added. `credentials` names those among the values given to its root."""
        deployed = dict(self._before.deployed)
        changes: list[VariableChange] = []
        for part in plan.root.walk():
            name, source = part.deployment, part.source
            before = deployed.pop(name, Values())
            if source is None:
                continue
            readable = self._readable(name, source.variables.difference(source.given))
            secret = credentials_among(source.given, self._declared.get(name, ()), source.variables)
            deployed[name] = after = Values(
                {variable: found.renewals for variable, found in readable.items()},
                {variable: digest(value) for variable, value in source.given.items()},
                secret.union(credentials if part is plan.root else ()),
            )
            keys = {variable: _key(name, variable) for variable in readable}
            stored = {v: self._before.stored[key].renewals for v, key in keys.items() if key in self._before.stored}
            changes += variable_changes(name, before, after, stored, [v for v in keys if keys[v] in self._made])
        plan = plan.with_warnings(self._stranding_warnings(changes))
        after_all = OfflineVariables(self._stored, deployed)
        return replace(plan, variables=tuple(changes), offline_variables=after_all)

    def _stranding_warnings(self, changes: Sequence[VariableChange]) -> Iterator[CodedWarning]:
        """Names the certificates that keep their values while their CAs get others."""
        actions = {(change.deployment, change.name): change.action for change in changes}
        replaced = {key for key, action in actions.items() if action is not VariableAction.GENERATE}
        for deployment, cas in self._cas.items():
            kept = {name: ca for name, ca in cas.items() if (deployment, name) not in actions}
            stranded = [Stranded(ca, deployment, name) for name, ca in kept.items() if (deployment, ca) in replaced]
            yield from stranding_warnings(deployment, stranded)

    def _resolve(self, deployment: str, definition: VariableDefinition, given: Mapping[str, Any]) -> None:
        key = _key(deployment, definition.name)
        if key in self._made:
            return
        filled = replace(definition, options=interpolate(definition.options, given).document)
        needs = filled.mentions.union([filled.ca] if filled.ca else ())
        renewals = {name: found.renewals for name, found in self._readable(deployment, needs - given.keys()).items()}
        made_from = digest([filled.type, filled.options, renewals, given.get(filled.ca or "")])
        old, mode = self._stored.get(key), definition.update_mode
        is_due = old and (mode is UpdateMode.OVERWRITE or (mode is UpdateMode.CONVERGE and old.made_from != made_from))
        if is_due and definition.waits_for_stemcell and not self._stemcells_changed:
            self.awaits_stemcells = True
        elif is_due or old is None:
            self._stored[key] = StandIn(made_from, definition.type, old.renewals + 1 if old else 0)
            self._made.add(key)

    def _readable(self, deployment: str, names: Collection[str]) -> dict[str, StandIn]:
        return {name: self._stored[key] for name in names if (key := _key(deployment, name)) in self._stored}


def _key(deployment: str, name: str) -> tuple[str, str]:
    return "" if name.startswith("/") else deployment, name


def _value(name: str, stand_in: StandIn) -> Any:
    text = f"<value {stand_in.renewals + 1} of {name}>"
    return dict.fromkeys(_PARTS[stand_in.type], text) if stand_in.type in _PARTS else text
