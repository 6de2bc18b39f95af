"""Pins: the texts that the state holds in place of a config server's values.

A pin names one version of a credential by its id, and perhaps a part of its value: `((/main/db/tls.ca@7))`. It is
plain text, so it fits wherever a value did, and each instance's records can have versions of their own.
"""

import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import field
from typing import Any, NamedTuple
from urllib.parse import quote, unquote

from planners.frozen import frozen

_PIN = re.compile(r"\(\((/[-/~%\w]+)((?:\.[-~%\w]*)*)@([-~%\w]+)\)\)")
_SHORTEST_INSIDE = 4
"""A shorter value is pinned only where it is a whole text, since it would be found inside too many others."""


class Version(NamedTuple):
    """One version of a credential in a config server."""

    name: str
    """The credential's absolute name."""
    id: str

    def pin(self, *path: object) -> str:
        """The pin for the version's value, or for the part of it at `path`."""
        name = "/".join(map(_quoted, self.name.split("/")))
        return f"(({'.'.join([name, *map(_quoted, path)])}@{_quoted(self.id)}))"


@frozen
class Credential:
    """A version with its value."""

    version: Version
    value: Any = field(repr=False)


def version_of(value: Any) -> Version | None:
    """The version that a value pins as a whole, or None if it is anything else."""
    found = _PIN.fullmatch(value) if isinstance(value, str) else None
    return _version(found) if found and not found[2] else None


def versions_in(value: Any) -> set[Version]:
    """The versions that are pinned anywhere in a value."""
    return {_version(found) for _, text in _texts(value) if "((/" in text for found in _PIN.finditer(text)}


def revealed(value: Any, values: Mapping[Version, Any]) -> Any:
    """A value with its pins filled in. Those of a version that is not in `values` stay."""

    def part(found: re.Match[str]) -> Any:
        try:
            value = values[_version(found)]
            for step in map(unquote, found[2].split(".")[1:]):
                value = value[int(step) if isinstance(value, list) else step]
        except (LookupError, TypeError, ValueError):
            return found[0]
        return value

    def fill(text: str) -> Any:
        whole = _PIN.fullmatch(text)
        return part(whole) if whole else _PIN.sub(lambda found: str(part(found)), text)

    return _with_texts(value, fill) if values else value


class Concealer:
    """Replaces the texts of credentials with their pins, wherever they are in a value. `revealed` undoes it."""

    def __init__(self, credentials: list[Credential]) -> None:
        """Where several of the `credentials` have the same text, the last one's pin is used."""
        self._pins = {text: c.version.pin(*path) for c in credentials for path, text in _texts(c.value) if text}
        self._inside = sorted((text for text in self._pins if len(text) >= _SHORTEST_INSIDE), key=len, reverse=True)

    def __call__(self, value: Any) -> Any:
        return _with_texts(value, self._conceal) if self._pins else value

    def _conceal(self, text: str) -> str:
        if text in self._pins:
            return self._pins[text]
        if not (found := [secret for secret in self._inside if secret in text]):
            return text
        pins_or_secrets = "|".join([_PIN.pattern, *map(re.escape, found)])
        return re.sub(pins_or_secrets, lambda match: self._pins.get(match[0], match[0]), text)


def _quoted(part: object) -> str:
    return quote(str(part), safe="").replace(".", "%2E")


def _version(found: re.Match[str]) -> Version:
    return Version(unquote(found[1]), unquote(found[3]))


def _texts(value: Any, path: tuple[object, ...] = ()) -> Iterator[tuple[tuple[object, ...], str]]:
    if isinstance(value, str):
        yield path, value
    elif isinstance(value, Mapping | list | tuple):
        for key, item in value.items() if isinstance(value, Mapping) else enumerate(value):
            yield from _texts(item, (*path, key))


def _with_texts(value: Any, change: Callable[[str], Any]) -> Any:
    if isinstance(value, Mapping):
        return {key: _with_texts(item, change) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_with_texts(item, change) for item in value]
    if isinstance(value, str) and (changed := change(value)) != value:
        return changed
    return value
