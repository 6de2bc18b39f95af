"""Tells a misspelt key from one that is merely unknown."""

import re
from collections.abc import Iterable
from difflib import get_close_matches

_PRIVATE_PREFIXES = ("_", ".", "x-")
"""The usual marks of a key that only holds YAML anchors."""

_MOST_LETTERS_APART = 2


def meant_key(written: str, known: Iterable[str]) -> str | None:
    """The known key that `written` is a near miss of."""
    if written.startswith(_PRIVATE_PREFIXES):
        return None
    letters = _letters(written)
    by_letters = {_letters(key): key for key in known}
    alike = [other for other in by_letters if abs(len(other) - len(letters)) <= _MOST_LETTERS_APART]
    matches = [other for other in alike if sorted(other) == sorted(letters)]
    matches = matches or get_close_matches(letters, alike, n=1, cutoff=0.75)
    return by_letters[matches[0]] if matches else None


def _letters(key: str) -> str:
    return re.sub(r"[-_\s]", "", key.lower())
