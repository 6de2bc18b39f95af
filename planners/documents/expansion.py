"""Measures documents against the size limits, and copies them.

Aliases, ops files and variables share values at first, which is cheap. The result is measured before it is copied.
"""

from collections.abc import Mapping, Sequence
from itertools import chain
from typing import Any

from planners.codes import Code
from planners.documents.tree import Map, Seq, location_of
from planners.errors import DirectorError, Location
from planners.limits import MAX_EXPANDED_CHARACTERS, MAX_EXPANDED_VALUES, MAX_NESTING

CONTAINERS = (dict, list, tuple)


def expand(value: Any, at: Location | None = None) -> Any:
    """A copy in which no two places share a container, or an error if that copy would be beyond the limits."""
    check_size(value, at)
    return _copy(value, at)


def adopt(value: Any, what: str) -> Any:
    """A copy of a Python caller's data that holds only what a file could. Dates, which PyYAML makes, become text."""

    def scalar(item: Any) -> Any:
        if item is None or isinstance(item, str | int | float):
            return item
        if hasattr(item, "isoformat"):
            return item.isoformat()
        cause = f"the {what} holds a value of type {type(item).__name__}"
        raise DirectorError(Code.ValidationInvalidType, cause, "use dicts, lists, text, numbers, booleans and None")

    def convert(node: Any) -> Any:
        if not isinstance(node, CONTAINERS):
            return scalar(node)
        if isinstance(node, Map | Seq):
            return node
        if isinstance(node, dict):
            return {scalar(key): convert(item) for key, item in node.items()}
        return [convert(item) for item in node]

    value = dict(value) if isinstance(value, Mapping) and not isinstance(value, dict) else value
    check_size(value)
    return convert(value)


def check_size(value: Any, at: Location | None = None) -> None:
    """Raise an error if `value` is too large or too deep once its shared parts are copied.

    Passing this makes `value` safe to walk by recursion. It takes time only for each distinct container.
    """
    if isinstance(value, CONTAINERS):
        _measure(value, 1, at, {})


def too_deep(at: Location | None) -> DirectorError:
    cause = f"values are nested deeper than the limit of {MAX_NESTING} levels"
    return DirectorError(Code.LimitExceeded, cause, "flatten the structure", at)


def too_large(at: Location | None) -> DirectorError:
    return DirectorError(
        Code.LimitExceeded,
        f"with its aliases and variables expanded, the document is over the limit of {MAX_EXPANDED_VALUES:,} values"
        f" or {MAX_EXPANDED_CHARACTERS:,} characters",
        "repeat large values less often, and look for aliases that multiply each other",
        at,
    )


def _measure(
    node: Any, depth: int, at: Location | None, sizes: dict[int, tuple[int, int, int]]
) -> tuple[int, int, int]:
    """Count the values, characters and levels in a container, and raise an error at a limit."""
    at = location_of(node) or at
    if depth > MAX_NESTING:
        raise too_deep(at)
    values, characters, levels = 1, 0, 1
    for item in chain(node, node.values()) if isinstance(node, dict) else node:
        if isinstance(item, CONTAINERS):
            inner_values, inner_characters, inner_levels = sizes.get(id(item)) or _measure(item, depth + 1, at, sizes)
            values += inner_values
            characters += inner_characters
            levels = max(levels, inner_levels + 1)
        else:
            values += 1
            characters += len(item) if isinstance(item, str) else len(getattr(item, "text", ""))
    if depth + levels - 1 > MAX_NESTING:
        raise too_deep(at)
    if values > MAX_EXPANDED_VALUES or characters > MAX_EXPANDED_CHARACTERS:
        raise too_large(at)
    sizes[id(node)] = values, characters, levels
    return values, characters, levels


def _copy(node: Any, at: Location | None) -> Any:
    """Copy a value at every depth. A plain container takes the location of the place that holds it, if that has one."""
    if not isinstance(node, CONTAINERS):
        return node
    copy = shallow_copy(node, at)
    for key, item in node.items() if isinstance(node, dict) else enumerate(node):
        if isinstance(item, CONTAINERS):
            copy[key] = _copy(item, location_of(copy, key))
    return copy


def shallow_copy(node: Any, at: Location | None = None) -> Any:
    if at is None and not isinstance(node, Map | Seq):
        return dict(node) if isinstance(node, dict) else list(node)
    return map_like(node, at) if isinstance(node, dict) else seq_like(node, at)


def map_like(node: Mapping[Any, Any], at: Location | None = None) -> Map:
    mapping = Map(location_of(node) or at)
    mapping.update(node)
    if isinstance(node, Map):
        mapping.locations.update(node.locations)
    return mapping


def seq_like(node: Sequence[Any], at: Location | None = None) -> Seq:
    items = Seq(location_of(node) or at)
    items.extend(node)
    if isinstance(node, Seq):
        items.locations = node.locations[: len(node)]
    items.locations += [None] * (len(node) - len(items.locations))
    return items
