"""Draws the steps of a task as one HTML page that needs no script and no other file."""

from collections.abc import Mapping, Sequence
from importlib.resources import files
from math import floor, log10
from typing import Any

from jinja2 import Environment

from models.tasks import Task

_MOST_TICKS = 10


def timeline_page(task: Task, entries: Sequence[Mapping[str, Any]]) -> str:
    """`entries` are those that `updater.report.write_timeline` stored."""
    began = min((entry["start"] for entry in entries), default=0)
    total = max(max((entry["end"] for entry in entries), default=0) - began, 0.001)
    steps = [
        {**entry, "start": entry["start"] - began, "seconds": entry["end"] - entry["start"]}
        for entry in sorted(entries, key=lambda entry: entry["start"])
    ]
    magnitude = 10 ** floor(log10(total / _MOST_TICKS))
    tick = next(factor * magnitude for factor in (1, 2, 5, 10) if total / (factor * magnitude) <= _MOST_TICKS)
    template = Environment(autoescape=True, trim_blocks=True).from_string(
        files(__package__).joinpath("timeline.html.j2").read_text(encoding="utf-8")
    )
    return template.render(task=task, steps=steps, total=total, ticks=[n * tick for n in range(int(total / tick) + 1)])
