"""Builds a tree from the parser's events, without recursion, by the `bosh` CLI's rules."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, partial
from pathlib import Path
from typing import Any

from yaml import AliasEvent, CollectionEndEvent, MappingStartEvent, ScalarEvent

from planners.codes import Code
from planners.documents.expansion import expand, too_deep, too_large
from planners.documents.interpolation import with_tag
from planners.documents.scalars import STANDARD_TAG, resolve, resolve_tagged
from planners.documents.syntax import events
from planners.documents.text import decode, read_bytes
from planners.documents.tree import Map, Seq, as_written
from planners.errors import DirectorError, Location, Problem
from planners.limits import MAX_EXPANDED_VALUES, MAX_NESTING

_NO_KEY = object()
_MERGE = object()
_MOST_DUPLICATES = 20

OnDuplicates = Callable[[Sequence[Problem]], None]
"""A callback for the keys that a mapping has twice, with different values. If it returns, the last value counts."""


def refuse_duplicates(problems: Sequence[Problem]) -> None:
    """Raise an error for duplicate keys. This is the rule for whatever an operator hands in."""
    raise DirectorError.of(problems)


def allow_duplicates(problems: Sequence[Problem]) -> None:
    """Accept duplicate keys where an operator cannot correct them: in a stored document, or someone else's release."""


def load(
    source: str | bytes,
    name: str,
    *,
    keys_are_names: bool = False,
    unquoted: Callable[[str], Any] = resolve,
    on_duplicates: OnDuplicates = allow_duplicates,
    is_stored: bool = False,
) -> Any:
    """The first document of YAML or JSON text, or None if it is empty. `name` is the file in locations and errors.

    With `keys_are_names` the top-level keys stay as typed, so that a variable called `n` is not the key `false`.
    `unquoted` says what an unquoted scalar means.
    """
    builder = _Builder(name, keys_are_names, unquoted, is_stored)
    document = builder.build(events(decode(source, name), name))
    if builder.duplicates:
        on_duplicates(builder.duplicates)
    return document


def read(path: str | Path, *, keys_are_names: bool = False, on_duplicates: OnDuplicates = refuse_duplicates) -> Any:
    """The document in an operator's file."""
    return load(read_bytes(path), str(path), keys_are_names=keys_are_names, on_duplicates=on_duplicates)


@dataclass(slots=True)
class _OpenContainer:
    """A container whose end has not come yet, and the key that waits for its value."""

    node: Map | Seq
    key: Any = _NO_KEY
    key_at: Location | None = None
    written: dict[Any, tuple[Any, Location | None]] = field(default_factory=dict)
    """The value and line of its own keys, as opposed to those that a merge brought."""


class _Builder:
    """Builds one document from the parser's events, resolving anchors and merges and noting duplicate keys."""

    def __init__(self, name: str, keys_are_names: bool, unquoted: Callable[[str], Any], is_stored: bool) -> None:
        self._line = cache(partial(Location, name, is_stored=is_stored))
        self._keys_are_names = keys_are_names
        self._unquoted = unquoted
        self._documents = Seq()
        self._open = [_OpenContainer(self._documents)]
        self._anchors: dict[str, Any] = {}
        self._values = 0
        self.duplicates: list[Problem] = []

    def build(self, stream: Iterable[Any]) -> Any:
        for event in stream:
            at = self._line(event.start_mark.line + 1)
            if isinstance(event, ScalarEvent):
                self._add(self._anchor(event, self._scalar(event, at)), at, event)
            elif isinstance(event, CollectionEndEvent):
                node = self._open.pop().node
                self._add(node, node.at)
            elif isinstance(event, AliasEvent):
                self._add(self._follow(event, at), at)
            elif len(self._open) > MAX_NESTING:
                raise too_deep(at)
            else:
                node = Map(at) if isinstance(event, MappingStartEvent) else Seq(at)
                self._open.append(_OpenContainer(self._anchor(event, node)))
        document = self._documents[0] if self._documents else None
        return expand(document) if self._anchors else document

    def _scalar(self, event: Any, at: Location) -> Any:
        if event.tag is None:
            return event.value if event.style else self._unquoted(event.value)
        try:
            value = resolve_tagged(event.value, event.tag)
        except ValueError:
            fix = "remove the tag; a !!binary value must be UTF-8 text in base64"
            raise _invalid("the value is not what its !!tag says", fix, at) from None
        return with_tag(value, event.tag) if isinstance(value, str) else value

    def _anchor(self, event: Any, value: Any) -> Any:
        if event.anchor is not None:
            self._anchors[event.anchor] = value
        return value

    def _follow(self, alias: Any, at: Location) -> Any:
        if alias.anchor not in self._anchors:
            fix = "define the &anchor earlier in the same file, or quote a value that starts with '*'"
            raise _invalid("an alias names an anchor that is not defined", fix, at)
        value = self._anchors[alias.anchor]
        if any(value is parent.node for parent in self._open):
            raise _invalid("an alias is recursive: it is inside its own anchor", "move the alias out of it", at)
        return value

    def _add(self, value: Any, at: Location | None, scalar: Any = None) -> None:
        self._count(1, at)
        parent = self._open[-1]
        if isinstance(parent.node, Seq):
            parent.node.append(value)
            parent.node.locations.append(at)
        elif parent.key is _NO_KEY:
            parent.key, parent.key_at = self._key(value, at, scalar), at
        else:
            if parent.key is _MERGE:
                self._merge(parent.node, value, parent.key_at)
            else:
                if not isinstance(parent.key, str) and parent.key in parent.node:
                    _refuse_boolean_twin(parent.node, parent.key, parent.key_at)
                key_at = parent.key_at
                if key_at and parent.key in parent.written:
                    key_at = self._repeated(parent.key, value, key_at, *parent.written[parent.key])
                parent.node[parent.key] = value
                parent.node.locations[parent.key] = key_at
                parent.written[parent.key] = value, key_at
            parent.key = _NO_KEY

    def _repeated(self, key: Any, value: Any, at: Location, earlier: Any, earlier_at: Location | None) -> Location:
        """Note a key that is written again, and give its location."""
        if earlier_at is None or self._are_equal(earlier, value, at):
            return at
        if len(self.duplicates) < _MOST_DUPLICATES:
            lines = f"line {at.line}" if earlier_at.line == at.line else f"lines {earlier_at.line} and {at.line}"
            cause = f"the key {key!r} is written twice with different values, on {lines}"
            self.duplicates.append(Problem(Code.InvalidYamlError, cause, "merge the two, or remove one", at))
        return replace(at, hides=earlier_at.line)

    def _are_equal(self, first: Any, second: Any, at: Location) -> bool:
        """Whether two values are the same as written.

        Unlike `==`, this tells `1` from `true` and `1.1` from `1.10`, and stops at the limit on size.
        """
        pairs = [(first, second)]
        while pairs:
            one, other = pairs.pop()
            self._count(1, at)
            if one is other:
                continue
            if isinstance(one, Map) and isinstance(other, Map) and one.keys() == other.keys():
                pairs += ((item, other[key]) for key, item in one.items())
            elif isinstance(one, Seq) and isinstance(other, Seq) and len(one) == len(other):
                pairs += zip(one, other, strict=True)
            elif isinstance(one, Map | Seq) or type(one) is not type(other) or as_written(one) != as_written(other):
                return False
        return True

    def _key(self, value: Any, at: Location | None, scalar: Any) -> Any:
        if isinstance(value, Map | Seq):
            fix = "quote a value such as {{name}}; a variable is written ((name))"
            raise _invalid("a mapping or a list is used as a key", fix, at)
        if scalar is None:
            return value
        if value == "<<" and (scalar.implicit[0] or scalar.tag == f"{STANDARD_TAG}merge"):
            return _MERGE
        return scalar.value if self._keys_are_names and len(self._open) == 2 else value

    def _merge(self, target: Map, merged: Any, at: Location | None) -> None:
        """Apply a `<<` key to a mapping.

        A merge overrides the keys written above it; within a list of merges, the first has the last word.
        """
        for source in reversed(merged) if isinstance(merged, Seq) else (merged,):
            if not isinstance(source, Map):
                raise _invalid("'<<' takes a mapping or a list of mappings", "merge the alias of a mapping", at)
            self._count(len(source) + 1, at)
            target.update(source)
            target.locations.update(source.locations)

    def _count(self, values: int, at: Location | None) -> None:
        self._values += values
        if self._values > MAX_EXPANDED_VALUES:
            raise too_large(at)


def _refuse_boolean_twin(node: Map, key: Any, at: Location | None) -> None:
    """Refuse a mapping that has both a boolean and the equal number as keys.

    To Python `1` and `true` are one key, so one of the two values would be lost.
    """
    if any(other == key and isinstance(other, bool) != isinstance(key, bool) for other in node):
        raise _invalid("a mapping has both 1 and true, or both 0 and false, as keys", "quote one of them", at)


def _invalid(cause: str, fix: str, at: Location | None) -> DirectorError:
    return DirectorError(Code.InvalidYamlError, f"invalid YAML: {cause}", fix, at)
