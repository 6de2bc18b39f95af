"""`status` and the server's own status, on many small deployments and on one large one."""

import shutil
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import yaml

from director import Director, Options
from director.operations.estate.status import StatusBoard
from director.workspace import Workspace
from tests.benchmarks import estate, fleets
from tests.benchmarks.measuring import Cost, cost_of, median_of

INSTANCES = 10_000
ROW = "{:<66}{:>8}{:>8}".format


def estates(folder, deployments=1000, instances=INSTANCES):
    """The folders of two directors, by their titles. One that is in `folder` already is not made again."""
    many, large = folder / f"{deployments}-deployments", folder / f"{instances}-instances"
    if not many.exists():
        estate.build(many, deployments)
    if not large.exists():
        fleets.prepared(large)(*fleets.operations(large, instances)[fleets.FIRST])
    return {f"{deployments:,} deployments": many, f"{instances:,} instances": large}


def cost_here(work):
    wall, cpu = time.perf_counter(), time.process_time()
    work()
    return Cost(time.perf_counter() - wall, time.process_time() - cpu, 0)


def show(what, costs):
    cost = median_of(costs)
    print(ROW(what, f"{cost.wall:.2f}", f"{cost.cpu:.2f}"), flush=True)


def change_config(folder, name):
    """Changes the VM type of that name in the cloud config, or adds it."""
    with Director(folder / ".director") as director:
        config = yaml.safe_load(director.config("cloud").text)
        others = [each for each in config["vm_types"] if each["name"] != name]
        director.update_cloud_config(config | {"vm_types": [*others, {"name": name, "cloud_properties": {"new": 1}}]})


def measure(title, folder, runs):
    command = estate.command_in(folder)
    print(ROW(title, "Wall s", "CPU s"))
    show("status", [cost_of(command, "status") for _ in range(runs)])
    board = StatusBoard(Workspace(folder / ".director", None, None, Options()))
    board.read()
    show("In a server: the facts for a page", [cost_here(board.last_read) for _ in range(runs)])
    show("In a server: a check in the background", [cost_here(board.read) for _ in range(runs)])
    for vm_type, what in {"unused": "a config that changes nothing", "small": "one that changes every VM"}.items():
        change_config(folder, vm_type)
        show(f"status, the first after {what}", [cost_of(command, "status")])
        show("The same again", [cost_of(command, "status") for _ in range(runs)])
    show("plan --all", [cost_of(command, "plan", "--all")])


def main(runs, deployments, keep=None):
    with TemporaryDirectory() as name:
        scratch = Path(name)
        for title, folder in estates(Path(keep or name), deployments).items():
            shutil.rmtree(scratch / "copy", ignore_errors=True)
            measure(title, shutil.copytree(folder, scratch / "copy", ignore=shutil.ignore_patterns("tasks")), runs)
