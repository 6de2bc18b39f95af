"""Each page of the dashboard, for an estate of many deployments and for one deployment of many instances."""

import re
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.benchmarks import estate, fleets, status
from tests.benchmarks.measuring import median_of
from tests.support.dashboards import visitor

ROW = "{:<44}{:>9}{:>9}{:>9}{:>10}{:>7}".format
WATCHED_SECONDS = 15
"""How long the estate is reloaded, as an open page does, so that the checks of health run beside some requests."""


def measure(folder, deployment, runs):
    print(ROW("Page", "First s", "Wall s", "CPU s", "Slowest s", "kB"))
    with estate.served(folder) as server:
        admin = visitor(server)
        task = re.findall(r'/ui/tasks/(\d+)"', admin.get("/tasks", deployment=deployment).text)[-1]
        views = (f"/deployments/{deployment}?view={view}" for view in ("dependencies", "history", "networks"))
        lists = "/", "/?q=9", "/tasks", "/proposals"
        for path in (*lists, f"/deployments/{deployment}", *views, f"/tasks/{task}", "/proposals/1"):
            show(server, admin, path, runs + 1, pause=0)
        show(server, admin, "/", WATCHED_SECONDS * 2, pause=0.5)


def show(server, admin, path, times, pause):
    costs, responses = [], []
    for _ in range(times):
        costs.append(estate.cost_for(server, lambda: responses.append(admin.get(path).raise_for_status())))
        time.sleep(pause)
    usual, slowest = median_of(costs[1:]), max(cost.wall for cost in costs)
    figures = (f"{seconds:.3f}" for seconds in (costs[0].wall, usual.wall, usual.cpu, slowest))
    print(ROW(path + " (kept open)" * bool(pause), *figures, len(responses[-1].content) // 1000), flush=True)


def main(runs, deployments):
    with TemporaryDirectory() as name:
        (title, many), (other_title, large) = status.estates(Path(name), deployments).items()
        estate.command_in(many)("propose", estate.manifest_file(many, "new"))
        print(title)
        measure(many, "team-0", runs)
        # The fleet gets a second revision to compare with, and a proposal to change it back.
        operations, command = fleets.operations(large, status.INSTANCES), estate.command_in(large)
        command("deploy", operations[fleets.PLAN][1])
        command("propose", operations[fleets.FIRST][1])
        print(other_title)
        measure(large, "fleet", runs)
