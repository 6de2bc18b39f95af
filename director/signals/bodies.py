"""Reads the body of a signal, in Heat's format or CloudFormation's. One that is in doubt is never a success."""

import json
from typing import Any
from uuid import uuid4

from models.signals import Signal
from planners.codes import Code
from planners.errors import DirectorError
from planners.limits import MAX_NESTING
from planners.ordering.waits import UNNAMED

MAX_BODY_BYTES = 1024 * 1024
_MAX_ID_CHARACTERS = 255
_CLOUDFORMATION_KEYS = {"Status": "status", "Reason": "reason", "Data": "data", "UniqueId": "id"}


def read_signal(body: bytes) -> Signal:
    """Parses a signal's body. An empty body is a success, since all keys of Heat's format are optional."""
    try:
        fields = json.loads(body, object_pairs_hook=_without_repeats, parse_constant=int) if body else {}
    except (ValueError, RecursionError):
        raise _unreadable("the body is not JSON, or has a key twice") from None
    if not isinstance(fields, dict):
        raise _unreadable("the body is not a JSON object")
    if fields.keys() == _CLOUDFORMATION_KEYS.keys():
        fields = {_CLOUDFORMATION_KEYS[key]: value for key, value in fields.items()}
    if not fields.keys() <= set(_CLOUDFORMATION_KEYS.values()):
        raise _unreadable("the body's keys are those of neither format")
    return signal_of(**fields)


def signal_of(status: Any = "SUCCESS", reason: Any = None, data: Any = None, id: Any = None) -> Signal:
    """Checks a signal's fields and builds the signal.

    Signals without an id all count, so each gets one that no sender could have chosen.
    """
    if status not in ("SUCCESS", "FAILURE"):
        raise _unreadable("the status is neither SUCCESS nor FAILURE")
    if _depth(data) > MAX_NESTING:
        raise _unreadable(f"the data is nested more than {MAX_NESTING} levels deep")
    try:
        json.dumps([reason, data, id], allow_nan=False, ensure_ascii=False).encode()
    except (ValueError, TypeError, RecursionError):  # Such as 1e999, or half of a surrogate pair.
        raise _unreadable("the signal has text that is not valid Unicode, or a value that JSON cannot hold") from None
    name = _text(id) or f"{UNNAMED}{uuid4()}"
    if len(name) > _MAX_ID_CHARACTERS or not name.isprintable():
        raise _unreadable(f"the id is not printable text of at most {_MAX_ID_CHARACTERS} characters")
    return Signal(name, status == "SUCCESS", _text(reason), data)


def _depth(value: Any) -> int:
    depth, level = 0, [value]
    while containers := [c.values() if isinstance(c, dict) else c for c in level if isinstance(c, dict | list)]:
        depth, level = depth + 1, [item for container in containers for item in container]
    return depth


def _text(value: Any) -> str:
    return value if isinstance(value, str) else "" if value is None else json.dumps(value)


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    fields = dict(pairs)
    if len(fields) < len(pairs):
        raise ValueError
    return fields


def _unreadable(cause: str) -> DirectorError:
    fix = "send any of status, reason, data and id; or all of Status, Reason, Data and UniqueId"
    return DirectorError(Code.ValidationInvalidValue, cause, fix)
