"""Shows a task's progress on stderr: live on a terminal, and as plain lines anywhere else."""

import os
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from functools import lru_cache

from director.progress import Progress, ProgressState


@contextmanager
def progress_display(color: bool | None) -> Iterator[Callable[[Progress], None]]:
    if sys.stderr.isatty() and os.environ.get("TERM") != "dumb":
        from director.cli.live import LiveProgress

        with closing(LiveProgress(color)) as live:
            yield live.show
    else:
        yield PlainProgress(_to_stderr).show


class PlainProgress:
    """Writes progress as plain lines, each with its time."""

    def __init__(self, write: Callable[[str], None]) -> None:
        self._write = write
        self._began: dict[tuple[str, int], float] = {}

    def show(self, progress: Progress) -> None:
        if progress.state is ProgressState.IN_PROGRESS and " " not in progress.detail:
            return  # The one-word states of an update are in the debug log.
        key, step = (progress.stage, progress.index), f"{progress.stage}: {progress.subject}"
        match progress.state:
            case ProgressState.NOTE:
                text = progress.detail
            case ProgressState.STARTED:
                self._began[key], text = progress.time, step
            case ProgressState.FINISHED:
                text = f"{step}: done ({progress.time - self._began.pop(key, progress.time):.1f} s)"
            case ProgressState.FAILED:
                text = f"{step}: FAILED: {progress.detail}"
            case _:
                text = f"{step}: {progress.detail}"
        self._write(f"{_clock(int(progress.time))} {text}")


@lru_cache(maxsize=1)
def _clock(second: int) -> str:
    return time.strftime("%H:%M:%S", time.localtime(second))


def _to_stderr(line: str) -> None:
    with suppress(OSError):  # A reader that has gone must not fail a deploy half-way.
        sys.stderr.write(line + "\n")
