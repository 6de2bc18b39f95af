"""What an unquoted scalar means to Ruby's YAML library, with which BOSH's director reads job specs."""

import math
import re
from typing import Any

from planners.documents.tree import WrittenFloat, WrittenInt

_WORDS = {
    **dict.fromkeys(("yes", "true", "on"), True),
    **dict.fromkeys(("no", "false", "off"), False),
    **dict.fromkeys(("", "~", "null"), None),
    ".inf": math.inf,
    "+.inf": math.inf,
    "-.inf": -math.inf,
    ".nan": math.nan,
}
_NUMBER_STARTS = frozenset("0123456789+-.")
_LONGEST_NUMBER = 300
"""The most characters in a number. A longer one may not fit in a float."""
_INTEGERS = {
    10: re.compile(r"[-+]?(0|[1-9]([_,]?[0-9])*)"),
    8: re.compile(r"[-+]?0[0-7_,]+"),
    16: re.compile(r"[-+]?0x[_,]*[0-9a-fA-F][0-9a-fA-F_,]*"),
    2: re.compile(r"[-+]?0b[_,]*[01][01_,]*"),
}
_FLOAT = re.compile(r"[-+]?([0-9][0-9_,]*\.[0-9]*|\.[0-9]+)([eE][-+][0-9]+)?")
_CLOCK = re.compile(r"([-+]?[0-9][0-9_]*):([0-5]?[0-9])(?::([0-5]?[0-9]))?(\.[0-9]*)?")
_SYMBOL = re.compile(r""":(?:(["']):?(?P<quoted>.*)\1.*|(?P<bare>.+))""")


def resolve_as_ruby(text: str) -> Any:
    """The value of an unquoted scalar as it reaches a template, where a Ruby symbol has become text.

    A date, which BOSH refuses, stays text too.
    """
    if (word := text.lower()) in _WORDS:
        return _WORDS[word]
    if text[0] == ":" and (symbol := _SYMBOL.fullmatch(text)):
        return symbol["bare"] or symbol["quoted"]
    if text[0] not in _NUMBER_STARTS or len(text) > _LONGEST_NUMBER:
        return text
    digits = re.sub("[_,]", "", text)
    if base := next((base for base, pattern in _INTEGERS.items() if pattern.fullmatch(text)), None):
        number = int(digits, base)
        return number if str(number) == text else WrittenInt.of(number, text)
    if _FLOAT.fullmatch(text):
        return WrittenFloat.of(float(digits), text)
    if clock := _CLOCK.fullmatch(text):
        hours, minutes, seconds, fraction = clock.groups()
        whole = int(hours.replace("_", "")) * 3600 + int(minutes) * 60 + int(seconds or 0)
        if fraction:
            return WrittenFloat.of(whole + float(f"0{fraction}") * (1 if seconds else 60), text)
        return WrittenInt.of(whole, text)
    return text
