"""The import of a made-up BOSH director with 10,000 instances, from a dump."""

from pathlib import Path
from tempfile import TemporaryDirectory

from tests.benchmarks.measuring import cost_of, median_of
from tests.support.bosh_database import BoshDatabase, as_flags
from tests.support.command_line import Command

INSTANCES = 10_000


def main(runs):
    print(f"import-bosh, {INSTANCES:,} instances   wall s   CPU s   peak MB")
    for deployments in (1, 100):
        bosh = BoshDatabase()
        for number in range(deployments):
            bosh.deployment(f"demo-{number}", stores=INSTANCES // deployments - 1)
        with TemporaryDirectory() as folder:
            flags = as_flags(**bosh.write(Path(folder)))
            commands = (Command(Path(folder), "--cloud", "sim", "--state", f"state-{run}") for run in range(runs))
            cost = median_of([cost_of(command, "import-bosh", *flags) for command in commands])
        print(f"{f'in {deployments} deployments':31} {cost.wall:6.1f} {cost.cpu:7.1f} {cost.peak_mb:9.0f}", flush=True)
