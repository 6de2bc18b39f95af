"""Decides which declared variables keep their stored value, and what the others are generated from."""

from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import field, replace
from typing import Any

from planners.codes import Code
from planners.digests import digest
from planners.documents import interpolate
from planners.documents.interpolation import references, variable_of
from planners.errors import DirectorError, ProblemCollector
from planners.frozen import frozen
from planners.secrecy import CREDENTIAL_KEY, SECRET_NAME
from planners.variables.definitions import UpdateMode, VariableDefinition, generation_order
from planners.variables.options import read_options

Generate = Callable[[VariableDefinition, Mapping[str, Any], Any], Any]
"""Makes a value from a definition, its checked options and its CA's value. The planner has no randomness."""
MapAll = Callable[[Callable[[Any], Any], list[Any]], Iterable[Any]]
SET_BY_HAND = "set"
"""The `options_digest` of a value that an operator has set, until a manifest that declares it is deployed."""


@frozen
class StoredVariable:
    """A generated value, as the director stores it.

    `options_digest` covers what the value was made from: its type, its options and its CA's certificate.
    """

    value: Any = field(repr=False)
    options_digest: str


def resolve_variables(
    definitions: Iterable[VariableDefinition],
    stored: Mapping[str, StoredVariable],
    given: Mapping[str, Any],
    generate: Generate,
    *,
    stemcells_changed: bool = False,
    map_all: MapAll = map,
) -> dict[str, StoredVariable]:
    """A value for every definition that is not in `given`: the stored one where it stays, else a new one.

    `stemcells_changed` says that this deploy changes every stemcell, which `on-stemcell-change` waits for. `map_all`
    works through variables that do not need each other, and may do so in parallel.
    """
    pending = [definition for definition in definitions if definition.name not in given]
    known = {name: variable.value for name, variable in stored.items()} | dict(given)
    ordered = in_generation_order(pending, known)

    def resolve(definition: VariableDefinition) -> StoredVariable:
        old = stored.get(definition.name)
        is_waiting = definition.waits_for_stemcell and not stemcells_changed
        if old and old.options_digest == SET_BY_HAND and definition.update_mode != UpdateMode.OVERWRITE:
            _check_type(definition, old.value)
            return make_variable(definition, None, known, lambda *_: old.value)
        if old and (is_waiting or definition.update_mode == UpdateMode.NO_OVERWRITE):
            _check_type(definition, old.value)
            return old
        return make_variable(definition, old, known, generate)

    resolved: dict[str, StoredVariable] = {}
    for wave in _waves(ordered):
        resolved |= zip(wave, map_all(resolve, list(wave.values())), strict=True)
        known |= {name: resolved[name].value for name in wave}
    return resolved


def in_generation_order(
    definitions: Iterable[VariableDefinition], known: Mapping[str, Any]
) -> list[VariableDefinition]:
    """Sorts definitions as `generation_order` does, after filling in the CA names that come from a variable."""
    return generation_order(_with_ca_named(definition, known) for definition in definitions)


def _waves(ordered: list[VariableDefinition]) -> list[dict[str, VariableDefinition]]:
    """Splits definitions, in their order, into runs in which none needs another."""
    waves: list[dict[str, VariableDefinition]] = []
    for definition in ordered:
        if not waves or waves[-1].keys() & {*definition.mentions, definition.ca}:
            waves.append({})
        waves[-1][definition.name] = definition
    return waves


def make_variable(
    definition: VariableDefinition, old: StoredVariable | None, known: Mapping[str, Any], generate: Generate
) -> StoredVariable:
    """Generate a variable's value from its options and CA, or keep a `converge` value whose inputs are the same."""
    filled = interpolate(definition.options, known).document
    if unknown := sorted(replace(definition, options=filled).mentions):
        raise _lacks(definition, unknown)
    problems = ProblemCollector()
    options = read_options(definition.type, filled, f"variable {definition.name!r}", definition.at, problems)
    problems.raise_errors()
    if (ca_name := options.get("ca")) and ca_name not in known:
        raise _lacks(definition, [ca_name])
    ca = known[ca_name] if ca_name else None
    made_from = digest([definition.type, options, ca.get("certificate") if isinstance(ca, Mapping) else None])
    if old and definition.update_mode == UpdateMode.CONVERGE and old.options_digest == made_from:
        return old
    if old and definition.update_mode == UpdateMode.CONVERGE and definition.former_options is not None:
        former = replace(definition, options=definition.former_options, former_options=None)
        if make_variable(former, old, known, lambda *_: None) is old:
            return old
    return StoredVariable(generate(definition, options, ca), made_from)


def _lacks(definition: VariableDefinition, names: list[str]) -> DirectorError:
    cause = f"cannot generate variable {definition.name!r} without a value for {', '.join(map(repr, names))}"
    fix = "set it with -v NAME=VALUE or -l FILE, or declare it under 'variables'"
    return DirectorError(Code.ConfigServerGenerationError, cause, fix, definition.at)


def _with_ca_named(definition: VariableDefinition, known: Mapping[str, Any]) -> VariableDefinition:
    if definition.ca or not definition.options.get("ca"):
        return definition
    ca = interpolate(definition.options["ca"], known).document
    return replace(definition, options={**definition.options, "ca": ca})


def credentials_among(given: Mapping[str, Any], declared: Collection[str], used: Collection[str]) -> frozenset[str]:
    """The given variables that are credentials: the `declared` ones, and `used` ones that are named like a secret."""

    def is_named_as_secret(name: object, value: Any) -> bool:
        if isinstance(value, Mapping):
            return bool(SECRET_NAME.search(str(name))) or any(is_named_as_secret(*item) for item in value.items())
        return isinstance(value, str) and bool(SECRET_NAME.search(str(name)))

    return frozenset(n for n, value in given.items() if n in declared or (n in used and is_named_as_secret(n, value)))


def placed_as_credentials(node: Any, key: object = "") -> set[str]:
    """The variables that a document puts under a key such as `password`, whatever their own names."""
    if isinstance(node, Mapping):
        return {name for inner, item in node.items() for name in placed_as_credentials(item, inner)}
    if isinstance(node, list):
        return {name for item in node for name in placed_as_credentials(item, key)}
    return set(map(variable_of, references(node))) if CREDENTIAL_KEY.search(str(key)) else set()


def type_of(value: Any) -> str:
    """The type of variable that has such a value."""
    keys = value if isinstance(value, Mapping) else ()
    telling_keys = {"certificate": "certificate", "public_key_fingerprint": "ssh", "public_key": "rsa"}
    return next((kind for key, kind in telling_keys.items() if key in keys), "password")


def _check_type(definition: VariableDefinition, value: Any) -> None:
    if (stored_type := type_of(value)) != definition.type:
        cause = f"variable {definition.name!r} has type {definition.type}, but its stored value has type {stored_type}"
        fix = "give it a new name, or set 'update_mode: converge' to replace the value"
        raise DirectorError(Code.ConfigServerGenerationError, cause, fix, definition.at)
