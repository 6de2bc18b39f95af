"""The difference between two documents, as the lines that the `bosh` CLI shows before it asks."""

from typing import Any

from planners.digests import as_json
from planners.documents import dump
from planners.views.comparison import compare

Line = tuple[str, str | None]
"""A line of a diff: its text, and "added", "removed", or None for a heading."""


def diff(before: Any, after: Any, redact: bool, is_secret: bool = False) -> list[Line]:
    """Renders each changed value as YAML, under its parent's path as an ops file would write it."""
    lines: list[Line] = []
    heading = ""
    for difference in compare(as_json(before or {}), as_json(after or {}), redact, is_secret=is_secret):
        parent, _, step = difference.path.rpartition("/")
        if parent != heading:
            lines.append((parent or "/", None))
            heading = parent
        for state, value in (("removed", difference.before), ("added", difference.after)):
            if difference.kind in (state, "changed"):
                is_entry = difference.kind == state and step.startswith(("name=", "alias="))
                text = dump([value] if is_entry else {step: value})
                lines += [(f"{'  ' if parent else ''}{line}", state) for line in text.splitlines()]
    return lines
