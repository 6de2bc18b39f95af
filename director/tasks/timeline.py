"""Arranges the steps of a task in rows and lanes, and draws them as a page that needs no script and no other file."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from heapq import heappop, heappush
from importlib.resources import files
from itertools import groupby
from operator import attrgetter

from jinja2 import Environment, StrictUndefined
from msgspec.structs import replace

from director.tasks.spans import Span
from models.tasks import Task
from planners.wording import duration

_MOST_TICKS = 10
_TICK_SECONDS = (0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10, 30, 60, 120, 300, 600, 1800, 3600, 7200, 21600, 86400)


@dataclass(frozen=True)
class Row:
    """The steps of one unit. Those that overlap lie in different lanes."""

    unit: str
    bars: Sequence[tuple[int, Span]]
    lanes: int


@dataclass(frozen=True)
class Timeline:
    """The steps of a task, arranged for drawing. Times are seconds from the start of the first step."""

    spans: Sequence[Span]
    total: float
    tick: float
    """The seconds between two marks of the axis."""
    runs: Sequence[tuple[str, Sequence[Row]]]
    legs: Sequence[Sequence[Span]]
    """The critical path, in stretches of like steps of one unit."""


def timeline_page(task: Task, spans: Sequence[Span]) -> str:
    environment = Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True, undefined=StrictUndefined)
    environment.filters["duration"] = duration
    template = environment.from_string(files(__package__).joinpath("timeline.html.j2").read_text(encoding="utf-8"))
    return template.render(task=task, **vars(lay_out(spans)))


def lay_out(spans: Sequence[Span]) -> Timeline:
    began = min(map(attrgetter("start"), spans), default=0)
    spans = sorted((replace(s, start=s.start - began, end=s.end - began) for s in spans), key=attrgetter("start"))
    total = max([0.001, *map(attrgetter("end"), spans)])
    tick = next((tick for tick in _TICK_SECONDS if total / tick <= _MOST_TICKS), total)
    critical = (span for span in spans if span.critical)
    return Timeline(
        spans,
        total,
        tick,
        runs=[(run, list(_rows(list(its)))) for run, its in groupby(spans, key=attrgetter("run"))],
        legs=[list(leg) for _, leg in groupby(critical, key=attrgetter("run", "unit", "stage"))],
    )


def _rows(spans: Sequence[Span]) -> Iterator[Row]:
    """Makes one row for each unit, in the order in which their work began.

    Creating a VM does not count as the beginning, since all units do that at the start.
    """
    by_unit: dict[str, list[Span]] = defaultdict(list)
    for span in spans:
        by_unit[span.unit].append(span)
    for unit, its in sorted(by_unit.items(), key=lambda pair: _work_began(pair[1])):
        bars = list(_in_lanes(its))
        yield Row(unit, bars, 1 + max(lane for lane, _ in bars))


def _work_began(spans: Sequence[Span]) -> float:
    return next((span for span in spans if span.kind != "create-vm"), spans[-1]).start


def _in_lanes(spans: Sequence[Span]) -> Iterator[tuple[int, Span]]:
    free: list[int] = []
    busy: list[tuple[float, int]] = []
    for span in spans:
        while busy and busy[0][0] <= span.start:
            heappush(free, heappop(busy)[1])
        lane = heappop(free) if free else len(busy)
        heappush(busy, (span.end, lane))
        yield lane, span
