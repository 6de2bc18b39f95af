"""Phrases that plans, errors and hints share."""

import shlex
from collections.abc import Sequence

MOST_NAMED = 5


def counted(number: int, noun: str) -> str:
    return f"{number} {noun}{'s' * (number != 1)}"


def listed(items: Sequence[str], most: int = MOST_NAMED, separator: str = ", ") -> str:
    more = len(items) - most
    return separator.join(items[:most]) + (f" and {more} more" if more > 0 else "")


def command(*words: str) -> str:
    """A command line for a hint, which works when it is pasted into a shell."""
    return shlex.join(["director", *words])


def duration(seconds: float) -> str:
    if seconds < 59.95:
        return f"{round(seconds, 2 if seconds < 1 else 1):g} s"
    minutes, rest = divmod(round(seconds), 60)
    parts = (minutes // 60, "h"), (minutes % 60, "min"), (rest if minutes < 60 else 0, "s")
    return " ".join(f"{amount} {unit}" for amount, unit in parts if amount)
