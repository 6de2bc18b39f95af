"""Turns values into the JSON that the state stores, and back. `format.yml` lists the classes and their fields."""

import json
from collections.abc import Set
from dataclasses import is_dataclass
from typing import Any, TypeVar

import msgspec

from planners.codes import Code
from planners.errors import DirectorError

T = TypeVar("T")


def to_text(value: object) -> str:
    """Returns JSON in which a dataclass is an object of all its fields."""
    return _encoder.encode(value)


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
    _check(value, stored)
    return value


def require_fields(stored: dict[str, Any], names: Set[str], what: str) -> dict[str, Any]:
    """Returns a stored object, if it has exactly these fields."""
    if stored.keys() != names:
        faults = (f"{name!r} is {'missing' if name in names else 'unknown'}" for name in sorted(stored.keys() ^ names))
        raise _mismatch(what, ", ".join(faults))
    return stored


def _check(value: Any, stored: Any) -> None:
    if value is stored:  # Scalars and free-form data pass through msgspec as they are.
        return
    if is_dataclass(value):
        for name, item in require_fields(stored, value.__dataclass_fields__.keys(), type(value).__name__).items():
            _check(getattr(value, name), item)
    elif isinstance(value, dict):
        _check(list(value.values()), stored.values())
    elif isinstance(value, list | tuple):
        for pair in zip(value, stored, strict=True):
            _check(*pair)


def _mismatch(what: str, fault: str) -> DirectorError:
    cause = f"a stored {what} does not match the state's format: {fault}"
    return DirectorError(Code.StateUnusable, cause, "use the version of director that wrote it, or restore a backup")


def _fields(value: Any) -> Any:
    if isinstance(value, frozenset):
        return sorted(value)
    return {name: getattr(value, name) for name in value.__dataclass_fields__}


_encoder = json.JSONEncoder(separators=(",", ":"), default=_fields)
