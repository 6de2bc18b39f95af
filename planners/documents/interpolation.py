"""Fills in ((variables)). No error here shows a variable's value."""

import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import field
from typing import Any

from planners.codes import Code
from planners.documents.expansion import CONTAINERS, check_size, expand, shallow_copy, too_large
from planners.documents.paths import INDEX
from planners.documents.tree import InertText, Map, kind_of, location_of
from planners.errors import DirectorError, Location, ProblemCollector, suggest
from planners.frozen import frozen
from planners.limits import MAX_EXPANDED_CHARACTERS, MAX_EXPANDED_VALUES

_REFERENCE = re.compile(r"\(\( ?!?([-/.\w]+) ?\)\)")
_KeyPath = tuple[Any, ...]
_TEXT_TAG = "!text"
_LONGEST_CHAIN = 10


@frozen
class Interpolated:
    """A document after interpolation, with the variables that it used and those that had no value.

    `used` and `missing` name whole variables: for `((db.host))` that is `db`. `missing` gives each one's first mention.
    """

    document: Any = field(repr=False)
    used: frozenset[str]
    missing: Mapping[str, Location | None]


def interpolate(
    document: Any, values: Mapping[str, Any], *, skip_nested: bool = False, follow: Collection[str] = ()
) -> Interpolated:
    """A new document, with unknown variables left in place.

    References inside a variable's value become inert: they are text, until a later call names them in `follow`.
    `skip_nested` leaves alone the inline manifests and ops of `deployments`, whose variables are the children's.
    """
    check_size(document)
    interpolator = _Interpolator(values, skip_nested, follow)
    filled = interpolator.fill(document, location_of(document), ())
    interpolator.problems.raise_errors()
    return Interpolated(expand(filled), frozenset(interpolator.used), interpolator.missing)


def interpolate_given(document: Any, given: Mapping[str, Any], *, skip_nested: bool = True) -> Interpolated:
    """Like `interpolate`, but where one given value mentions another, that is filled in too."""
    result = latest = interpolate(document, given, skip_nested=skip_nested)
    for _ in range(_LONGEST_CHAIN):
        values = [given[name] for name in latest.used]
        live = {variable_of(reference) for value in values for reference in references(value)}
        mentioned = live.intersection(given, set().union(*map(variables_outside_arithmetic, values)))
        if not mentioned:
            return result
        latest = interpolate(result.document, given, skip_nested=skip_nested, follow=mentioned)
        result = Interpolated(latest.document, result.used | latest.used, result.missing)
    cause = f"the value of variable {min(latest.used | mentioned)!r} is part of a cycle of ((names))"
    fix = f"let no value mention itself, and no chain of values be longer than {_LONGEST_CHAIN}"
    raise DirectorError(Code.InterpolationFailed, cause, fix)


def references(value: Any) -> set[str]:
    """The full dotted names that a value mentions, in its keys too. Inert ones do not count."""
    check_size(value)
    return {name for text in _strings(value) for name in _REFERENCE.findall(text) if name not in _inert(text)}


def with_references_as(text: str, mark: str) -> str:
    return _REFERENCE.sub(mark, text)


def inert_variables(value: Any) -> set[str]:
    """The variables that the inert references in an interpolated value name, and that `follow` could fill in."""
    return {variable_of(name) for text in _strings(value) for name in _inert(text)}


def variables_outside_arithmetic(value: Any) -> set[str]:
    """The variables that a value mentions, inert or not, other than as a shell's `$((name))`."""
    check_size(value)
    found = ((text, match) for text in _strings(value) for match in _REFERENCE.finditer(text))
    return {variable_of(match[1]) for text, match in found if not text.endswith("$", 0, match.start())}


def tag_of(text: InertText) -> str:
    """The YAML tag that keeps references inert in stored text. After colons it lists any that are not."""
    return ":".join([_TEXT_TAG, *sorted(references(text))])


def with_tag(text: str, tag: str) -> str:
    name, *live = tag.split(":")
    return InertText.of(text, set(_REFERENCE.findall(text)).difference(live)) if name == _TEXT_TAG else text


def _inert(text: str) -> frozenset[str]:
    return text.inert if isinstance(text, InertText) else frozenset()


def variable_of(reference: str) -> str:
    return reference.partition(".")[0]


def _strings(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, CONTAINERS):
        for item in (*value, *value.values()) if isinstance(value, dict) else value:
            yield from _strings(item)


class _Interpolator:
    """Walks a document and fills in its variables, noting those that are used and those that are missing."""

    def __init__(self, values: Mapping[str, Any], skip_nested: bool, follow: Collection[str] = ()) -> None:
        self._values = values
        self._skip_nested = skip_nested
        self._follow = follow
        self._has_references: dict[str, bool] = {}
        self._copied = 0
        self._characters = 0
        self.used: set[str] = set()
        self.missing: dict[str, Location | None] = {}
        self.problems = ProblemCollector()

    def fill(self, node: Any, at: Location | None, key_path: _KeyPath) -> Any:
        if isinstance(node, str):
            return self._fill_text(node, at, key_path) if "((" in node else node
        if not isinstance(node, CONTAINERS) or (self._skip_nested and _is_inline_child(key_path)):
            return node
        copy = shallow_copy(node)
        for key, item in node.items() if isinstance(node, dict) else enumerate(node):
            copy[key] = self.fill(item, location_of(node, key) or at, (*key_path, key))
        if isinstance(copy, dict) and any(isinstance(key, str) and "((" in key for key in copy):
            return self._fill_keys(copy, at)
        return copy

    def _fill_keys(self, node: dict[Any, Any], at: Location | None) -> dict[Any, Any]:
        filled = Map(node.at) if isinstance(node, Map) else {}
        for key, item in node.items():
            key_at = location_of(node, key) or at
            new_key = self.fill(key, key_at, ())
            if isinstance(new_key, CONTAINERS):
                cause = f"{key} is used as a key, but is {kind_of(new_key)}"
                self.problems.error(Code.InterpolationFailed, cause, "give it a string", key_at)
            elif new_key != key or key not in filled:  # A key that a variable supplies wins over a literal one.
                filled[new_key] = item
                if isinstance(filled, Map):
                    filled.locations[new_key] = key_at
        return filled

    def _fill_text(self, text: str, at: Location | None, key_path: _KeyPath) -> Any:
        inert = {reference for reference in _inert(text) if variable_of(reference) not in self._follow}
        unfilled = set()
        for reference in dict.fromkeys(found for found in _REFERENCE.findall(text) if found not in inert):
            name = variable_of(reference)
            if name not in self._values:
                self.missing.setdefault(name, at)
                unfilled.add(reference)
                continue
            self.used.add(name)
            with self.problems.collecting():
                value = _part_of(self._values[name], reference, at)
                if _REFERENCE.fullmatch(text):
                    return self._made_inert(value, key_path) if self._holds_references(reference, value) else value
                text = self._splice(text, reference, value, at)
                inert.update(_REFERENCE.findall(str(value)))
        return InertText.of(text, (inert - unfilled).intersection(_REFERENCE.findall(text))) if inert else str(text)

    def _holds_references(self, reference: str, value: Any) -> bool:
        if reference not in self._has_references:
            self._has_references[reference] = bool(references(value))
        return self._has_references[reference]

    def _made_inert(self, node: Any, key_path: _KeyPath) -> Any:
        self._copied += 1
        if self._copied > MAX_EXPANDED_VALUES:
            raise too_large(None)
        if isinstance(node, str):
            return InertText.of(node, _REFERENCE.findall(node))
        if not isinstance(node, CONTAINERS) or (self._skip_nested and _is_inline_child(key_path)):
            return node
        copy = shallow_copy(node)
        if isinstance(node, dict):
            copy.clear()
        for key, item in node.items() if isinstance(node, dict) else enumerate(node):
            copy[self._made_inert(key, ()) if isinstance(key, str) else key] = self._made_inert(item, (*key_path, key))
        return copy

    def _splice(self, text: str, reference: str, value: Any, at: Location | None) -> str:
        if isinstance(value, bool) or not isinstance(value, str | int):
            cause = f"variable {reference!r} is {kind_of(value)}, but only text and whole numbers can go inside text"
            fix = "quote the variable's value where it is set, or use the variable as a whole value"
            raise DirectorError(Code.InterpolationFailed, cause, fix, at)
        replacement = str(value)
        for spelling in (f"(({reference}))", f"((!{reference}))"):
            self._characters += text.count(spelling) * len(replacement)
            if self._characters > MAX_EXPANDED_CHARACTERS:
                raise too_large(None)
            text = text.replace(spelling, replacement)
        return text


def _is_inline_child(key_path: _KeyPath) -> bool:
    """Whether a container at this path is a nested deployment's inline manifest or operation.

    Only containers are asked about: file names under `manifest` and `ops` are the parent's, and so are filled in.
    """
    match key_path:
        case ("deployments", int(), "manifest") | ("deployments", int(), "ops", _):
            return True
    return False


def _part_of(value: Any, reference: str, at: Location | None) -> Any:
    _, dotted, path = reference.partition(".")
    for part in re.split("[./]", path) if dotted else ():
        if isinstance(value, Mapping) and part in value:
            value = value[part]
        elif isinstance(value, list | tuple) and INDEX.fullmatch(part) and -len(value) <= int(part) < len(value):
            value = value[int(part)]
        else:
            keys = [key for key in value if isinstance(key, str)] if isinstance(value, Mapping) else []
            cause = f"cannot fill in (({reference})): {part!r} is looked up in {kind_of(value)} that does not have it"
            fix = suggest(part, keys, "add it to the variable's value")
            raise DirectorError(Code.InterpolationFailed, cause, fix, at)
    return value
