"""Reads the codes of the warnings that an operator silences."""

import re
from collections.abc import Iterable

from planners.codes import Code
from planners.errors import DirectorError, suggest
from planners.warning_codes import WarningCode


def read_warning_codes(given: str | Iterable[str], error: Code = Code.BadUsage) -> tuple[str, ...]:
    """Returns the codes in some texts, each of which may list several. Raises an error if one is not a code."""
    texts = [given] if isinstance(given, str) else given
    codes, known = set(re.findall(r"[^,\s]+", " ".join(map(str, texts)))), set(map(str, WarningCode))
    for code in sorted(codes - known):
        fix = suggest(code.lower(), known, "use the code that a plan shows in brackets after the warning")
        raise DirectorError(error, f"there is no warning with the code {code!r}", fix)
    return tuple(sorted(codes))
