"""Digests that tell whether two values are the same, whatever the order of their keys."""

import hashlib
import json
from collections.abc import Mapping
from typing import Any


def digest(value: object) -> str:
    """A digest of JSON-like data. It is stored, so its definition is part of the state's format."""
    try:
        text = _encode(value)
    except TypeError:  # YAML allows keys of several types in one mapping, and those cannot be sorted.
        text = _encode(_with_text_keys(value))
    return hashlib.sha256(text.encode()).hexdigest()[:40]


def as_json(value: Any) -> Any:
    """A copy as it would come back from storage or reach a template: built-in types, and keys that are text."""
    return json.loads(json.dumps(value))


_encode = json.JSONEncoder(sort_keys=True, separators=(",", ":")).encode


def _with_text_keys(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {key if isinstance(key, str) else json.dumps(key): _with_text_keys(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_with_text_keys(item) for item in value]
    return value
