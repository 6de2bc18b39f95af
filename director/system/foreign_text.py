"""Makes what a VM or a cloud says fit to show, by taking out secrets and whatever would steer a terminal."""

import base64
import re
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any

from director.system.json_lines import json_line
from planners.secrecy import REDACTED

_CONTROLS = re.compile(
    r"(?:\x1b\[|\x9b)[0-?]*+[ -/]*+[@-~]"  # Colours and moves of the cursor.
    r"|\x1b[\]PX^_][^\x07\x1b\n]*+(?:\x07|\x1b\\)"  # Titles, links and the clipboard.
    r"|\x1b[()][0-~]"
    r"|[\x01-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]"
)
_LONE_RETURN = re.compile(r"\r(?!\n)")
_WORD = re.compile(r"[A-Za-z0-9]+")
_PIECE = re.compile(r"""[A-Za-z0-9]+|[\\'"]+|.""", re.DOTALL)
_QUOTES = "\\'\""
_QUOTING = r"""(?:[\\'"]|(?<=\\)(?i:u00|x)(?:2[27]|5[cC])|%(?:2[27]|5[cC])|&(?:quot|apos|\#0?3[49]|\#x2[27]);)"""
"""Matches a quote or a backslash. Each layer of quoting adds more of them around those that a secret has."""
_NAMED = {" ": r"\+", "\t": "t", "&": "&amp;", "<": "&lt;", ">": "&gt;", "$": r"\$\$"}


def without_controls(value: Any) -> Any:
    """Returns a text, or the texts in a JSON value, with no control characters but tabs and line ends."""
    if isinstance(value, str):
        return value if value.isprintable() else _LONE_RETURN.sub("\n", _CONTROLS.sub("", value))
    if not value or not (b"\\" in (line := json_line(value)) or b"\x7f" in line):  # Far quicker than a walk.
        return value
    if isinstance(value, dict):
        return {without_controls(key): without_controls(item) for key, item in value.items()}
    return [*map(without_controls, value)] if isinstance(value, list) else value


def redacted(text: str, secrets: Sequence[str], *, recurring: bool = True) -> str:
    """Returns a text without control characters and without `secrets`, which are given with the longest first.

    A secret is also found as a shell, JSON, YAML, XML, a URL or base64 spells it, and with colours in its middle.
    Those spellings are kept in memory for the next call, unless the secrets are not `recurring`.
    """
    clues = _remembered_clues if recurring else _clues
    text = _replaced(text, secrets, clues)
    plain: str = without_controls(text)
    return text if plain == text else _replaced(plain, secrets, clues)


def _replaced(text: str, secrets: Sequence[str], clues: Callable[[str], tuple[str, list[str]]]) -> str:
    for secret in secrets:
        word, literals = clues(secret)
        for literal in literals:
            text = text.replace(literal, REDACTED)
        if word != secret and word in text:
            text = _escaped_forms(secret).sub(REDACTED, text)
    return text


def _clues(secret: str) -> tuple[str, list[str]]:
    """Returns the longest part of a secret that no escaping changes, and the secret itself with its base64 forms.

    There is one such form for each of the three places at which it can start in a longer value.
    """
    raw = secret.encode(errors="replace")
    encoded = (base64.b64encode(raw[skip : len(raw) - (len(raw) - skip) % 3]).decode() for skip in range(3))
    whole = base64.b64encode(raw).decode()
    return max(_WORD.findall(secret), key=len, default=""), [secret, whole, *(e for e in encoded if len(e) >= 8)]


_remembered_clues = lru_cache(maxsize=2**14)(_clues)


def _escaped_forms(secret: str) -> re.Pattern[str]:
    core = secret.strip(_QUOTES)
    core = core if len(core) >= 4 else secret
    return re.compile("".join(map(_pattern_of, _PIECE.findall(core))))


def _pattern_of(piece: str) -> str:
    if _WORD.match(piece):
        return piece
    if piece[0] in _QUOTES:
        return f"{_QUOTING}{{1,{32 * len(piece)}}}"
    raw, wide = piece.encode(errors="replace"), piece.encode("utf-16-be", errors="replace").hex(" ", 2).split()
    slashes = r"\\{1,8}"
    coded = [
        "".join(f"%{byte:02x}" for byte in raw),
        slashes.join(f"u{unit}" for unit in wide),
        slashes.join(f"x{byte:02x}" for byte in raw),
        slashes.join(f"{byte:03o}" for byte in raw),
        rf"x{ord(piece):02x}|u{ord(piece):08x}|u\{{0*{ord(piece):x}\}}|&\#0*{ord(piece)};|&\#x0*{ord(piece):x};",
    ]
    forms = [f"(?i:{'|'.join(coded)})", *([_NAMED[piece]] if piece in _NAMED else []), re.escape(piece)]
    return rf"\\{{0,8}}(?:{'|'.join(forms)})"
