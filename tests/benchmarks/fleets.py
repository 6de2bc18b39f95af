"""Fleets of 10 groups over 3 AZs on the sim cloud: no latency, real ERB, and the default durability."""

import shutil
from collections import defaultdict
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.benchmarks.measuring import cost_of, median_of
from tests.support.command_line import Command
from tests.support.environment import ROOT

DATA, ARTIFACTS = ROOT / "tests/benchmarks/data", ROOT / "tests/conformance/data"
FIRST, AGAIN, PLAN = "first deploy", "unchanged redeploy", "plan of one property"


def prepared(folder):
    """An empty director that has the fleets' release, stemcell and cloud config."""
    command = Command(folder, "-n", "--cloud", "sim", own_process=True)
    shutil.rmtree(command.state, ignore_errors=True)
    command("update-cloud-config", DATA / "cloud-config.yml")
    command("upload-release", ARTIFACTS / "releases/app-1.tgz")
    command("upload-stemcell", ARTIFACTS / "stemcells/ubuntu-jammy-1.1.tgz")
    return command


def operations(folder, size):
    fleet, changed = DATA / f"fleet-{size}.yml", folder / "changed.yml"
    changed.write_text(fleet.read_text().replace("port: 8080", "port: 8081"))
    return {FIRST: ("deploy", fleet), AGAIN: ("deploy", fleet), PLAN: ("plan", changed)}


def measure(folder, size, runs):
    """Counting slows SQLite down, so it has a run of its own."""
    costs = defaultdict(list)
    for _ in range(runs):
        command = prepared(folder)
        for name, arguments in operations(folder, size).items():
            costs[name].append(cost_of(command, *arguments))
    command = prepared(folder)
    command.program[-1] = "tests.support.statements"
    for name, arguments in operations(folder, size).items():
        yield name, median_of(costs[name]), int(command(*arguments).err.splitlines()[-1])


def main(runs, sizes):
    row = "{:>9}  {:<21}{:>8}{:>8}{:>9}{:>9}{:>13}".format
    print(row("Instances", "", "Wall s", "CPU s", "Peak MB", "SQL", "Times 1,000"))
    thousand = {}
    for size in sizes:
        with TemporaryDirectory() as folder:
            for name, cost, statements in measure(Path(folder), size, runs):
                if size == 1000:
                    thousand[name] = cost.wall
                ours = f"{cost.wall:.2f}", f"{cost.cpu:.2f}", f"{cost.peak_mb:.0f}", f"{statements:,}"
                growth = f"{cost.wall / thousand[name]:.1f}" if size > 1000 and thousand else "-"
                print(row(f"{size:,}", name, *ours, growth), flush=True)
