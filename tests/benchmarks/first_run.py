"""What a newcomer waits for: help, and the quick start on an empty state until it serves."""

from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from tests.benchmarks.measuring import cost_of
from tests.support.command_line import Command
from tests.support.quickstart import quickstart_in


def quick_start_seconds():
    with TemporaryDirectory() as folder, quickstart_in(Path(folder)) as quickstart:
        seconds = cost_of(quickstart.command, *quickstart.arguments()).wall
        assert len(quickstart.everywhere("/")) == 3
    return seconds


def main(runs):
    print(f"director --help   {median(cost_of(Command(Path()), '--help').wall for _ in range(5 * runs)):.2f} s")
    print(f"The quick start   {median(quick_start_seconds() for _ in range(runs)):.2f} s", flush=True)
