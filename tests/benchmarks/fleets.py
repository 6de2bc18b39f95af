"""Fleets of 10 groups over 3 AZs on the sim cloud: no latency, real ERB, and the default durability."""

import shutil
import subprocess
import sys
from collections import defaultdict
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.benchmarks.measuring import cost_of, median_of
from tests.support.command_line import Command
from tests.support.environment import ROOT

DATA, ARTIFACTS = ROOT / "tests/benchmarks/data", ROOT / "tests/conformance/data"
FIRST, AGAIN, PLAN = "first deploy", "unchanged redeploy", "plan of one property"
MOST_REPEATED = 10_000
"""A larger fleet runs once, and its SQL is not counted."""


def prepared(folder, tree=ROOT):
    """An empty director, run from the source in `tree`, that has the fleets' release, stemcell and cloud config."""
    folder.mkdir(exist_ok=True)
    command = Command(folder, "-n", "--cloud", "sim", own_process=True)
    command.environment["PYTHONPATH"] = str(tree)
    shutil.rmtree(command.state, ignore_errors=True)
    command("update-cloud-config", DATA / "cloud-config.yml")
    command("upload-release", ARTIFACTS / "releases/app-1.tgz")
    command("upload-stemcell", ARTIFACTS / "stemcells/ubuntu-jammy-1.1.tgz")
    return command


def operations(folder, size):
    fleet, changed = folder / "fleet.yml", folder / "changed.yml"
    fleet.write_text((DATA / "fleet-100.yml").read_text().replace("instances: 10\n", f"instances: {size // 10}\n"))
    changed.write_text(fleet.read_text().replace("port: 8080", "port: 8081"))
    return {FIRST: ("deploy", fleet), AGAIN: ("deploy", fleet), PLAN: ("plan", changed)}


def measure(folder, size, runs, trees):
    """Returns each operation's median cost for each tree. The trees take turns, so that drift hits them alike."""
    costs = defaultdict(lambda: [[] for _ in trees])
    for _ in range(runs if size <= MOST_REPEATED else 1):
        commands = [prepared(folder / str(number), tree) for number, tree in enumerate(trees)]
        for name, arguments in operations(folder, size).items():
            for found, command in zip(costs[name], commands, strict=True):
                found.append(cost_of(command, *arguments))
    return {name: [*map(median_of, by_tree)] for name, by_tree in costs.items()}


def count_statements(folder, size):
    """Counting slows SQLite down, so it has a run of its own."""
    command = prepared(folder)
    command.program[-1] = "tests.support.statements"
    return {name: int(command(*typed).err.splitlines()[-1]) for name, typed in operations(folder, size).items()}


def compile_bytecode(tree):
    subprocess.run([sys.executable, "-m", "compileall", "-q", "director", "models", "planners"], cwd=tree, check=True)


def compare(runs, sizes, other):
    compile_bytecode(other)
    row = "{:>9}  {:<21}{:>8}{:>9}{:>7}{:>8}{:>9}{:>7}".format
    print(f"In turn with {other}")
    print(row("Instances", "", "Wall s", "Other's", "Ratio", "CPU s", "Other's", "Ratio"))
    for size in sizes:
        with TemporaryDirectory() as folder:
            for name, (ours, its) in measure(Path(folder), size, runs, [ROOT, other]).items():
                figures = ours.wall, its.wall, ours.wall / its.wall, ours.cpu, its.cpu, ours.cpu / its.cpu
                print(row(f"{size:,}", name, *(f"{figure:.2f}" for figure in figures)), flush=True)


def main(runs, sizes, against=None):
    compile_bytecode(ROOT)
    if against:
        return compare(runs, sizes, Path(against).resolve())
    row = "{:>9}  {:<21}{:>8}{:>8}{:>9}{:>9}{:>21}".format
    print(row("Instances", "", "Wall s", "CPU s", "Peak MB", "SQL", "CPU, times the last"))
    last = {}
    for size in sizes:
        with TemporaryDirectory() as folder:
            costs = measure(Path(folder), size, runs, [ROOT])
            statements = count_statements(Path(folder), size) if size <= MOST_REPEATED else {}
        for name, [cost] in costs.items():
            counted = f"{statements[name]:,}" if statements else "-"
            growth = f"{cost.cpu / last[name].cpu:.1f}" if name in last else "-"
            print(row(f"{size:,}", name, f"{cost.wall:.2f}", f"{cost.cpu:.2f}", f"{cost.peak_mb:.0f}", counted, growth))
            last[name] = cost
        sys.stdout.flush()
    return None
