"""Shortens the logs that an error quotes. Agents import this too."""

import re
from collections.abc import Sequence

_TIMESTAMP = re.compile(r"^(\[?\d{4}-\d\d-\d\d[T ][\d:.,]+ ?(Z|UTC|[+-][\d:]+)?\]?:? *)+")


def without_repeats(lines: Sequence[str], seen: set[str]) -> list[str]:
    """Keeps the last of the lines that differ only in their timestamps, unless it is in `seen`, to which it adds.

    A script that logs through `tee` often writes each line to several files, or twice to one.
    """
    kept = []
    for line in reversed(lines):
        text = _TIMESTAMP.sub("", line).strip()
        if text and text not in seen:
            seen.add(text)
            kept.append(line)
    return kept[::-1]
