"""Turns values into the JSON that the state stores, and back. `format.yml` lists the classes and their fields."""

import json
from collections.abc import Set
from typing import Any, TypeVar

import msgspec

from planners.codes import Code
from planners.errors import DirectorError

T = TypeVar("T")

_CONTAINERS = frozenset({dict, list, tuple})


def to_text(value: object) -> str:
    """Returns JSON in which a dataclass is an object of all its fields."""
    return _encoder.encode(value)


def plain_to_text(value: object) -> str:
    """Does what `to_text` does several times as fast, for a value without free-form data: infinities would be lost."""
    try:
        return msgspec.json.encode(value).decode()
    except (TypeError, UnicodeError):
        return to_text(value)


def from_text(text: str | bytes) -> Any:
    """Parses what `to_text` wrote."""
    try:
        return msgspec.json.decode(text)
    except (msgspec.DecodeError, UnicodeError):  # The slower parser also takes infinities and lone surrogates.
        return json.loads(text)


def decode(stored: Any, kind: type[T]) -> T:
    """Builds a value from parsed JSON. A field that is unknown or missing is an error, even if it has a default."""
    try:
        value = msgspec.convert(stored, kind)
    except msgspec.ValidationError as error:
        raise _mismatch(kind.__name__, str(error)) from None
    if value is not stored:
        _check(value, stored)
    return value


def require_fields(stored: dict[str, Any], names: Set[str], what: str) -> dict[str, Any]:
    """Returns a stored object, if it has exactly these fields."""
    if stored.keys() != names:
        faults = (f"{name!r} is {'missing' if name in names else 'unknown'}" for name in sorted(stored.keys() ^ names))
        raise _mismatch(what, ", ".join(faults))
    return stored


def _check(value: Any, stored: Any) -> None:
    if (fields := getattr(value, "__dataclass_fields__", None)) is not None:
        require_fields(stored, fields.keys(), type(value).__name__)
        for name, item in stored.items():
            # Scalars hold no dataclass, and free-form data passes through msgspec as it is.
            if type(item) in _CONTAINERS and (part := getattr(value, name)) is not item:
                _check(part, item)
    elif stored and type(value) in _CONTAINERS:
        pairs = (value.values(), stored.values()) if isinstance(value, dict) else (value, stored)
        for part, item in zip(*pairs, strict=True):
            if part is not item and type(item) in _CONTAINERS:
                _check(part, item)


def _mismatch(what: str, fault: str) -> DirectorError:
    cause = f"a stored {what} does not match the state's format: {fault}"
    return DirectorError(Code.StateUnusable, cause, "use the version of director that wrote it, or restore a backup")


def _fields(value: Any) -> Any:
    if isinstance(value, frozenset):
        return sorted(value)
    return {name: getattr(value, name) for name in value.__dataclass_fields__}


_encoder = json.JSONEncoder(separators=(",", ":"), default=_fields)
