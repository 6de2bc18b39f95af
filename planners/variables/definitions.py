"""The `variables:` block, which declares the credentials to generate."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import field, replace
from enum import StrEnum
from graphlib import CycleError, TopologicalSorter
from typing import Any

from planners.codes import Code
from planners.documents.interpolation import inert_variables, interpolate, references, variable_of
from planners.documents.tree import kind_of, location_of
from planners.errors import DirectorError, Location, ProblemCollector, suggest
from planners.frozen import frozen
from planners.variables.options import OPTIONS, check_keys, read_options

_KEYS = ("name", "type", "options", "update_mode", "update", "consumes")
_STRATEGIES = ("on-deploy", "on-stemcell-change")
_SUPPLIED_TYPES = ("value", "json", "user")
"""The types of CredHub that the director does not generate."""


class UpdateMode(StrEnum):
    NO_OVERWRITE = "no-overwrite"
    CONVERGE = "converge"
    OVERWRITE = "overwrite"


@frozen
class VariableDefinition:
    """An entry of `variables`, which says how one credential is generated."""

    name: str
    type: str
    options: Mapping[str, Any] = field(default_factory=dict, repr=False)  # As written: they may mention variables.
    update_mode: UpdateMode = UpdateMode.NO_OVERWRITE
    at: Location | None = None
    waits_for_stemcell: bool = False  # `update.strategy: on-stemcell-change`
    consumes: Mapping[str, Any] = field(default_factory=dict, repr=False)
    former_options: Mapping[str, Any] | None = field(default=None, repr=False)
    """The options without the names of the links that it `consumes`, while there is no DNS to make those matter.

    `converge` keeps a value that was made from these.
    """

    @property
    def ca(self) -> str | None:
        """The variable that signs this one, once its name is known."""
        ca = self.options.get("ca") if self.type == "certificate" else None
        return ca if ca and isinstance(ca, str) and not references(ca) else None

    @property
    def mentions(self) -> set[str]:
        return set(map(variable_of, references(self.options)))

    def following(self, given: Mapping[str, Any], names: Collection[str]) -> "VariableDefinition":
        """The definition with references to `names` made live in the `given` values that its options use."""
        options = interpolate(self.options, given).document
        if inert_variables(options).isdisjoint(names):
            return self
        return replace(self, options=interpolate(options, {}, follow=names).document)


def read_definitions(
    document: Any, problems: ProblemCollector, known: Collection[str] = ()
) -> tuple[VariableDefinition, ...]:
    """The valid definitions, in their written order.

    `known` names the variables that come from elsewhere (flags, a vars store, a runtime config) and so may be a `ca`.
    """
    entries: list[dict[str, Any]] = []
    with problems.collecting():
        entries = declared_entries(document)
    definitions: dict[str, VariableDefinition] = {}
    for entry in entries:
        if entry.get("type") in _SUPPLIED_TYPES and isinstance(entry.get("name"), str) and entry["name"] in known:
            continue
        with problems.collecting():
            definition = read_definition(entry, problems, _default_mode(document))
            if definitions.setdefault(definition.name, definition) is not definition:
                raise declared_twice(definition.name, definition.at)
    declared = {entry["name"] for entry in entries if isinstance(entry.get("name"), str)}
    for definition in definitions.values():
        with problems.collecting():
            _check_ca(definition, definitions, declared.union(known))
    with problems.collecting():
        generation_order(definitions.values())
    return tuple(definitions.values())


def declared_entries(document: Any) -> list[dict[str, Any]]:
    block = document.get("variables") if isinstance(document, dict) else None
    if block is None:
        return []
    if not isinstance(block, list) or not all(isinstance(entry, dict | None) for entry in block):
        cause, fix = "'variables' must be a list of mappings", "write each as '- {name: NAME, type: TYPE}'"
        raise DirectorError(Code.VariablesInvalidFormat, cause, fix, location_of(document, "variables"))
    return [entry for entry in block if entry is not None]


def declared_twice(name: str, at: Location | None) -> DirectorError:
    cause = f"variable {name!r} is declared twice"
    return DirectorError(Code.DeploymentDuplicateVariableName, cause, "remove or rename one of them", at)


def read_definition(
    entry: dict[str, Any], problems: ProblemCollector, default_mode: UpdateMode = UpdateMode.NO_OVERWRITE
) -> VariableDefinition:
    name, at = entry.get("name"), location_of(entry)
    if not isinstance(name, str) or not name.strip():
        fix = "add 'name', in quotes if it looks like a number or a boolean"
        raise DirectorError(Code.VariablesInvalidFormat, "a variable has no name", fix, at)
    subject = f"variable {name!r}"
    check_keys(entry, _KEYS, subject, problems)
    if entry.get("type") in _SUPPLIED_TYPES:
        cause = f"{subject} has no value, and one of type {entry['type']!r} is not generated"
        fix = f"supply its value with -v {name}=VALUE or -l FILE"
        raise DirectorError(Code.VariablesInvalidFormat, cause, fix, location_of(entry, "type"))
    is_ignored = at and at.is_stored and not isinstance(entry.get("consumes"), dict)  # As it was when it was stored.
    update = _mapping(entry, "update", subject)
    check_keys(update, ("strategy",), subject, problems)
    definition = VariableDefinition(
        name,
        _choice(entry, "type", OPTIONS, None, subject),
        _mapping(entry, "options", subject),
        UpdateMode(_choice(entry, "update_mode", [mode.value for mode in UpdateMode], default_mode, subject)),
        at,
        waits_for_stemcell=_choice(update, "strategy", _STRATEGIES, "on-deploy", subject) != "on-deploy",
        consumes={} if is_ignored else _mapping(entry, "consumes", subject),
    )
    read_options(definition.type, definition.options, subject, at, problems)
    return definition


def generation_order(definitions: Iterable[VariableDefinition]) -> list[VariableDefinition]:
    """Sort definitions so that each comes after its CA and after the variables that its options mention."""
    by_name = {definition.name: definition for definition in definitions}
    needs = {name: sorted(by_name.keys() & {*each.mentions, each.ca or ""}) for name, each in by_name.items()}
    try:
        return [by_name[name] for name in TopologicalSorter(needs).static_order()]
    except CycleError as error:
        cycle = error.args[1][::-1]
        cause = f"variables need each other in a cycle: {' -> '.join(cycle)}"
        fix = "remove one of these uses; a root CA has 'is_ca: true' and no 'ca'"
        raise DirectorError(Code.DependencyCycle, cause, fix, by_name[cycle[0]].at) from None


def _default_mode(document: dict[str, Any]) -> UpdateMode:
    features = document.get("features")
    converge = isinstance(features, dict) and features.get("converge_variables") is True
    return UpdateMode.CONVERGE if converge else UpdateMode.NO_OVERWRITE


def _mapping(entry: dict[str, Any], key: str, subject: str) -> dict[str, Any]:
    value = entry.get(key)
    if not isinstance(value, dict | None):
        cause = f"{subject}: {key!r} must be a mapping, not {kind_of(value)}"
        raise DirectorError(Code.VariablesInvalidFormat, cause, "write it as {key: value}", location_of(entry, key))
    return {} if value is None else value


def _choice(entry: dict[str, Any], key: str, choices: Collection[str], default: str | None, subject: str) -> str:
    value = default if entry.get(key) is None else entry[key]
    if not isinstance(value, str) or value not in choices:
        cause = f"{subject} has {'no' if value is None else 'an unknown'} {key}"
        fix = f"use one of ({', '.join(choices)})"
        raise DirectorError(Code.VariablesInvalidFormat, cause, fix, location_of(entry, key))
    return value


def _check_ca(definition: VariableDefinition, definitions: Mapping[str, VariableDefinition], known: set[str]) -> None:
    """Check that a certificate's `ca` is declared or given, and is a CA.

    An absolute name may belong to another deployment, so only generation can tell whether it exists.
    """
    ca, at = definition.ca, location_of(definition.options, "ca") or definition.at
    if ca is None:
        return
    subject = f"variable {definition.name!r} is signed by {ca!r}"
    if ca not in known and not ca.startswith("/"):
        fix = suggest(ca, known - {definition.name}, "declare it under 'variables'")
        raise DirectorError(Code.VariablesInvalidFormat, f"{subject}, which is not declared or given", fix, at)
    if ca in definitions and (definitions[ca].type != "certificate" or not definitions[ca].options.get("is_ca")):
        fix = f"make {ca!r} a certificate with 'is_ca: true'"
        raise DirectorError(Code.VariablesInvalidFormat, f"{subject}, which is not a CA", fix, at)
