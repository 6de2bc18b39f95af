"""Applies the ops files and variables that a command was given, with the result of `bosh interpolate`."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import field
from functools import partial
from pathlib import Path
from typing import Any

from director.credentials import flags, generator, on_all_cores
from director.credentials.vars_store import add_to_store, read_store, with_cli_defaults
from planners.codes import Code
from planners.documents import apply_ops, find, interpolate, parse_ops, read, references
from planners.documents.interpolation import inert_variables, interpolate_given
from planners.documents.tree import Seq, location_of
from planners.errors import Location, ProblemCollector
from planners.frozen import frozen
from planners.variables.definitions import (
    VariableDefinition,
    declared_entries,
    declared_twice,
    generation_order,
    read_definition,
)
from planners.variables.generation import credentials_among, placed_as_credentials, resolve_variables

_Entry = dict[str, Any]


@frozen(kw_only=True)
class Sources:
    """A command's flags for ops files and variables, as typed.

    The sources of variables are listed from the weakest to the strongest. Within each, the last value wins.
    """

    ops_files: Sequence[str | Path] = ()  # -o PATH
    vars_store: str | Path | None = None  # --vars-store PATH
    vars_env: Sequence[str] = ()  # --vars-env PREFIX
    vars_files: Sequence[str | Path] = ()  # -l PATH
    var_files: Sequence[str] = ()  # --var-file NAME=PATH
    vars: Sequence[str] = field(default=(), repr=False)  # -v NAME=VALUE
    values: Mapping[str, Any] = field(default_factory=dict, repr=False)  # From Python callers.
    var_errs: bool = False
    var_errs_unused: bool = False
    path: str = ""  # --path OP-PATH

    def __post_init__(self) -> None:
        """Takes a single path or text for a list of one, so that it is not read letter by letter."""
        for name in ("ops_files", "vars_env", "vars_files", "var_files", "vars"):
            if isinstance(value := getattr(self, name), str | Path):
                object.__setattr__(self, name, (value,))


@frozen
class Evaluated:
    """A document with its ops files and variables applied.

    `given` is every value known, the vars store's included. Nothing is written until `save` is called.
    """

    document: Any = field(repr=False)
    given: Mapping[str, Any] = field(repr=False)
    save: Callable[[], None] = field(repr=False)
    credentials: frozenset[str]
    """The names in `given` that the document uses as credentials."""


def evaluate(
    document: Any, sources: Sources, *, skip_nested: bool = False, filled_later: Collection[str] | None = None
) -> Evaluated:
    """Apply ops files to a document, and then variables. A declared variable with a value is dropped from `variables`.

    `filled_later` names the variables that the caller will supply, and that --var-errs therefore does not miss. With it
    the document is for the director, so a value may mention another, or a declared variable that is dropped here.
    """
    operations = [operation for path in sources.ops_files for operation in parse_ops(read(path), str(path))]
    document = apply_ops(document, operations)
    store = flags.with_home(sources.vars_store) if sources.vars_store else None
    given = (read_store(store) if store else {}) | _flag_values(sources)

    declared = _declared(document)
    linked = set() if filled_later is None else _needing_links(declared) - given.keys()
    own = {name: entry for name, entry in declared.items() if name not in linked}
    waiting = _waiting_for_options(own, given, can_generate=store is not None)
    ready = [entry for name, entry in own.items() if name not in waiting]
    generated = _generate(ready, given, () if filled_later is None else declared.keys()) if store else {}
    given |= generated
    usable = {name: value for name, value in given.items() if name not in waiting}

    result = (interpolate if filled_later is None else interpolate_given)(document, usable, skip_nested=skip_nested)
    credentials = credentials_among(given, {*declared, *placed_as_credentials(document)}, result.used)
    problems = ProblemCollector()
    if sources.var_errs:
        unset = {name: location_of(entry) for name, entry in declared.items() if name not in usable}
        _report_missing({**unset, **result.missing}, {*waiting, *(filled_later or ())}, problems)
    if sources.var_errs_unused:
        _report_unused(given.keys() - declared.keys() - result.used, problems)
    problems.raise_errors()
    document, dropped = result.document, declared.keys() & usable.keys()
    _drop_definitions(document, dropped)
    if filled_later is not None and dropped and dropped & inert_variables(document):
        document = interpolate(document, usable, skip_nested=skip_nested, follow=dropped).document
    save = partial(add_to_store, store, generated) if store else lambda: None
    return Evaluated(find(document, sources.path), given, save, credentials)


def _flag_values(sources: Sources) -> dict[str, Any]:
    layers = [
        *map(flags.from_environment, sources.vars_env),
        *map(flags.from_vars_file, sources.vars_files),
        *map(flags.from_file_contents, sources.var_files),
        *map(flags.from_assignment, sources.vars),
        sources.values,
    ]
    return flags.nest(pair for layer in layers for pair in layer.items())


def _declared(document: Any) -> dict[str, _Entry]:
    """The first entry of `variables` for each name. Its validity matters only once a value has to be generated."""
    declared: dict[str, _Entry] = {}
    for entry in declared_entries(document):
        if isinstance(name := entry.get("name"), str) and not references(name):
            declared.setdefault(name, entry)
    return declared


def _needing_links(declared: Mapping[str, _Entry]) -> set[str]:
    """The certificates that consume links, and those that they sign. Only the director knows the links' names."""
    names = {name for name, entry in declared.items() if entry.get("consumes")}
    cas = {name: options.get("ca") for name in declared if isinstance(options := declared[name].get("options"), dict)}
    while signed := {name for name, ca in cas.items() if isinstance(ca, str) and ca in names} - names:
        names |= signed
    return names


def _waiting_for_options(declared: Mapping[str, _Entry], given: Mapping[str, Any], *, can_generate: bool) -> set[str]:
    """The declared variables whose options mention a variable that has no value.

    To the `bosh` CLI a declared variable has no value, even a given one, while its options lack a variable.
    """
    available = set(given) | {name for name, entry in declared.items() if can_generate and entry.get("type")}
    outlines = [
        VariableDefinition(name, "", {"options": entry.get("options")}, at=location_of(entry))
        for name, entry in declared.items()
    ]
    waiting = set()
    for outline in generation_order(outlines):
        if not outline.mentions <= available:
            waiting.add(outline.name)
            available.discard(outline.name)
    return waiting


def _generate(entries: Sequence[_Entry], given: Mapping[str, Any], follow: Collection[str]) -> dict[str, Any]:
    """Generate the declared variables that are not given.

    `follow` names the variables that are filled in also where a given value brings them into the options.
    """
    problems = ProblemCollector()
    definitions = []
    for entry in entries:
        if entry["name"] not in given and entry.get("type"):
            with problems.collecting():
                definitions.append(with_cli_defaults(read_definition(entry, problems)).following(given, follow))
    problems.raise_errors()
    return {
        name: variable.value
        for name, variable in resolve_variables(definitions, {}, given, generator(), map_all=on_all_cores).items()
    }


def _report_missing(missing: Mapping[str, Location | None], excused: set[str], problems: ProblemCollector) -> None:
    for name in sorted(missing.keys() - excused):
        fix = f"set it with -v {name}=VALUE or -l FILE"
        problems.error(Code.ConfigServerFetchError, f"variable {name!r} has no value", fix, missing[name])


def _report_unused(names: set[str], problems: ProblemCollector) -> None:
    for name in sorted(names):
        fix = "check its spelling, remove it, or leave out --var-errs-unused"
        problems.error(Code.InterpolationFailed, f"variable {name!r} is given but not used", fix)


def _drop_definitions(document: Any, names: set[str]) -> None:
    for name in sorted(names):
        block = document["variables"]
        first, *others = (index for index, entry in enumerate(block) if entry and entry.get("name") == name)
        if others:
            raise declared_twice(name, location_of(block, others[0]))
        del block[first]
        if isinstance(block, Seq):
            del block.locations[first]
