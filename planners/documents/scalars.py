"""What an unquoted scalar means to the `bosh` CLI, whose YAML library follows neither 1.1 nor 1.2 exactly."""

import base64
import math
import re
from typing import Any

from planners.documents.tree import WrittenFloat, WrittenInt

STANDARD_TAG = "tag:yaml.org,2002:"


def _spellings(meaning: object, *words: str) -> dict[str, object]:
    return {spelling: meaning for word in words for spelling in (word, word.title(), word.upper())}


_WORDS = {
    **_spellings(True, "y", "yes", "true", "on"),
    **_spellings(False, "n", "no", "false", "off"),
    **_spellings(None, "", "~", "null"),
    **_spellings(math.inf, ".inf", "+.inf"),
    **_spellings(-math.inf, "-.inf"),
    **dict.fromkeys((".nan", ".NaN", ".NAN"), math.nan),
}
_NUMBER_STARTS = frozenset("0123456789+-.")
_INTEGER = re.compile(r"[-+]?(?:0x[0-9a-f]+|0o[0-7]+|0b[01]+|(?P<octal>0[0-7]*)|[1-9][0-9]{0,19})", re.IGNORECASE)
_FLOAT = re.compile(r"[-+]?(?:\.[0-9]+|[0-9]+(?:\.[0-9]*)?)(?:[eE][-+]?[0-9]+)?")
_FRACTION = re.compile(r"\.[0-9]+(?:_[0-9]+)*(?:[eE][-+]?[0-9]+)?")
_TAGGED_TYPES = {"bool": (bool,), "null": (type(None),), "int": (int, WrittenInt), "float": (float, WrittenFloat)}


def resolve(text: str) -> Any:
    if text in _WORDS:
        return _WORDS[text]
    if text[0] not in _NUMBER_STARTS or (text[0] == "." and not _FRACTION.fullmatch(text)):
        return text
    digits = text.replace("_", "")
    if match := _INTEGER.fullmatch(digits):
        number = int(digits, 8 if match["octal"] else 0)
        if -(2**63) <= number < (2**63 if text[0] == "+" else 2**64):
            return number if str(number) == text else WrittenInt.of(number, text)
    if _FLOAT.fullmatch(digits) and math.isfinite(value := float(digits)):
        return WrittenFloat.of(value, text)
    return text


def resolve_tagged(text: str, tag: str) -> Any:
    """The value of a scalar that has a YAML tag.

    Raises ValueError if the text is not what its tag says. Under an unknown tag, a scalar is a string.
    """
    kind = tag.removeprefix(STANDARD_TAG)
    if kind == "binary":
        return base64.b64decode("".join(text.split()), validate=True).decode()
    if kind not in _TAGGED_TYPES:
        return text
    value = resolve(text)
    if kind == "float" and type(value) in _TAGGED_TYPES["int"]:
        return float(value)
    if type(value) not in _TAGGED_TYPES[kind]:
        raise ValueError(kind)
    return value
