"""The values of a document: ordinary dicts, lists and numbers that also remember how and where they were written.

The functions here accept plain dicts and lists too, which simply have no locations.
"""

from collections.abc import Iterable
from typing import Any, Self

from planners.errors import Location

_BUILT_IN_SCALARS = frozenset({str, int, float, bool, type(None)})


class Map(dict[Any, Any]):
    """A mapping that knows where it was written. `locations[key]` is a key's line in the file that gave its value."""

    __slots__ = ("at", "locations")

    def __init__(self, at: Location | None = None) -> None:
        super().__init__()
        self.at = at
        self.locations: dict[Any, Location | None] = {}


class Seq(list[Any]):
    """A list that knows where it was written. `locations` has one entry for each item."""

    __slots__ = ("at", "locations")

    def __init__(self, at: Location | None = None) -> None:
        super().__init__()
        self.at = at
        self.locations: list[Location | None] = []


class _Written:
    """A number that remembers the `text` it was written as."""

    text: str

    @classmethod
    def of(cls, value: float, text: str) -> Self:
        number = cls(value)  # type: ignore[call-arg]
        number.text = text
        return number


class WrittenFloat(_Written, float):
    """A float that knows its spelling, so that the version `1.10` does not become `1.1`."""


class WrittenInt(_Written, int):
    """An integer that was not written in plain decimal, such as `010` or `1_000`."""


class InertText(str):
    """Text with references that came in a variable's value, such as the `i` of `$((i))`.

    These `inert` references are neither filled in nor reported as missing.
    """

    inert: frozenset[str]

    @classmethod
    def of(cls, text: str, inert: Iterable[str]) -> str:
        if not (names := frozenset(inert)):
            return str(text)
        marked = cls(text)
        marked.inert = names
        return marked


def as_written(value: str | float) -> str:
    return value.text if isinstance(value, WrittenFloat | WrittenInt) else str(value)


def location_of(container: object, key: Any = None) -> Location | None:
    """Where `container[key]` was written; without a key, or for a missing one, where the container starts."""
    if isinstance(container, Map):
        return container.locations.get(key) or container.at
    if isinstance(container, Seq):
        known = isinstance(key, int) and 0 <= key < len(container.locations)
        return (container.locations[key] if known else None) or container.at
    return None


def plain(value: Any) -> Any:
    """A copy made of built-in types only."""
    if type(value) in _BUILT_IN_SCALARS:
        return value
    if isinstance(value, dict):
        return {plain(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if isinstance(value, WrittenFloat):
        return float(value)
    if isinstance(value, InertText):
        return str(value)
    return int(value) if isinstance(value, WrittenInt) else value


def sorted_plain(value: Any) -> Any:
    """A plain copy whose keys are sorted at every depth. Digests ignore their order, so templates must not see it."""
    if isinstance(value, dict):
        return {plain(key): sorted_plain(value[key]) for key in sorted(value, key=_key_order)}
    return [sorted_plain(item) for item in value] if isinstance(value, list | tuple) else plain(value)


def _key_order(key: object) -> tuple[bool, Any]:
    return (False, key) if isinstance(key, int | float) else (True, str(key))


def kind_of(value: object) -> str:
    """What an error may say about a value without showing it."""
    return next((kind for types, kind in _KINDS if isinstance(value, types)), "another kind of value")


_KINDS: tuple[tuple[type | tuple[type, ...], str], ...] = (
    (type(None), "empty"),
    (bool, "a boolean"),
    (int, "a whole number"),
    (float, "a decimal number"),
    (str, "text"),
    (dict, "a mapping"),
    ((list, tuple), "a list"),
)
