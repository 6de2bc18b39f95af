"""Single values as a manifest means them: a quoted number is a number, and an unquoted version is text."""

import math
import re

from planners.documents import references
from planners.documents.tree import as_written

_NUMBER = re.compile(r"\s*[-+]?(0|[1-9][0-9]{0,17})(\.[0-9]{1,17})?\s*")
"""No leading zero: unquoted, YAML would read that as octal, so the quoted form is ambiguous."""

_LARGEST_NUMBER = 1 << 63
_LONGEST_NAME_BYTES = 200


def to_text(value: object) -> str | None:
    if isinstance(value, str):
        return value
    if isinstance(value, float) or (isinstance(value, int) and to_number(value) is not None):
        return as_written(value)
    return None


def to_number(value: object) -> float | None:
    if isinstance(value, str) and _NUMBER.fullmatch(value):
        return float(value) if "." in value else int(value)
    if isinstance(value, int | float) and not isinstance(value, bool) and abs(value) < _LARGEST_NUMBER:
        return value
    return None


def to_integer(value: object) -> int | None:
    number = to_number(value)
    return int(number) if number is not None and number == math.floor(number) else None


def name_flaw(name: str) -> str | None:
    """Why `name` is unfit for a path or a log line."""
    if not name.strip():
        return "is empty"
    if not name.isprintable():
        return "holds a control character or another that cannot be printed"
    if "/" in name or "\\" in name:
        return "holds a path separator"
    if name in (".", ".."):
        return "is the name of a folder"
    return f"is longer than {_LONGEST_NAME_BYTES} bytes" if len(name.encode()) > _LONGEST_NAME_BYTES else None


def placeholder_name(value: object) -> str | None:
    """The variable's name, if `value` is one `((variable))` and nothing else."""
    is_enclosed = isinstance(value, str) and value.rfind("((") == 0 and value.find("))") == len(value) - 2
    return min(references(value), default=None) if is_enclosed else None
