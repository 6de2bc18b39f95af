"""Progress on a terminal: finished steps scroll by, and those in flight stay at the bottom."""

import time
from contextlib import suppress

from rich.console import Console
from rich.live import Live
from rich.spinner import Spinner
from rich.table import Table
from rich.text import Text

from director.progress import Progress, ProgressState

_MOST_ROWS = 12
_PRINT_SECONDS = 0.1


class LiveProgress:
    """Draws progress with Rich: a line for each finished step, above a live table of those in flight.

    The table exists only while steps are in flight, so that it is never in the way of a plan or a question.
    """

    def __init__(self, color: bool | None) -> None:
        self._console = Console(stderr=True, no_color=True if color is False else None, highlight=False)
        self._spinner = Spinner("dots", style="cyan")
        self._in_flight: dict[tuple[str, int], tuple[float, Progress]] = {}
        self._unprinted: list[Text] = []
        self._printed_at = 0.0
        self._live: Live | None = None

    def close(self) -> None:
        self._in_flight.clear()
        self._refresh()

    def show(self, progress: Progress) -> None:
        key = progress.stage, progress.index
        began = self._in_flight.get(key, (progress.time,))[0]
        if progress.state in (ProgressState.STARTED, ProgressState.IN_PROGRESS):
            self._in_flight[key] = began, progress
        else:
            self._in_flight.pop(key, None)
            self._unprinted.append(_ending(progress, progress.time - began))
        self._refresh(at_once=progress.state is ProgressState.NOTE)

    def _refresh(self, at_once: bool = False) -> None:
        """Prints the finished steps that are waiting, and starts or stops the live table.

        Each print redraws the live part, so a burst of lines is printed together.
        """
        with suppress(OSError):
            if self._live and not self._in_flight:
                self._live.stop()
                self._live = None
            is_due = at_once or not self._in_flight or time.monotonic() - self._printed_at > _PRINT_SECONDS
            if self._unprinted and is_due:
                self._console.print(Text("\n").join(self._unprinted), soft_wrap=True)
                self._unprinted, self._printed_at = [], time.monotonic()
            if self._in_flight and not self._live:
                self._live = Live(
                    console=self._console, get_renderable=self._table, transient=True, refresh_per_second=8
                )
                self._live.start()

    def _table(self) -> Table:
        table = Table.grid(padding=(0, 1))
        for line in self._unprinted[-_MOST_ROWS:]:
            table.add_row(line[:1], line[2:])
        steps = list(self._in_flight.values())
        for began, step in steps[:_MOST_ROWS]:
            doing = f"{step.detail.replace('_', ' ')}, " if step.detail else ""
            state = f" {doing}{time.time() - began:.0f} s [{step.index}/{step.total}]"
            table.add_row(self._spinner, Text.assemble(f"{step.stage}: {step.subject}", (state, "dim")))
        if len(steps) > _MOST_ROWS:
            table.add_row("", Text(f"and {len(steps) - _MOST_ROWS} more", "dim"))
        return table


def _ending(progress: Progress, seconds: float) -> Text:
    step = f" {progress.stage}: {progress.subject}"
    if progress.state is ProgressState.NOTE:
        return Text(progress.detail, "bold")
    if progress.state is ProgressState.FAILED:
        return Text.assemble(("✗", "red"), step, (f" {progress.detail}", "red"))
    return Text.assemble(("✓", "green"), step, (f" {seconds:.1f} s", "dim"))
