"""What becomes of a task whose earlier workers have died."""

import json

import pytest

from director import Options
from director.server.attempts import MOST_ATTEMPTS, attempt
from director.server.task_types.deployments import ChangeState, RunErrand
from director.tasks.running import task_file
from director.workspace import Workspace
from models.queue import Claim
from planners.domain.request import Request, Verb
from tests.support.sim_director import SimDirector, group, manifest

RESTART = ChangeState(deployment="demo", request=Request(Verb.RESTART))


@pytest.mark.parametrize(
    ("queued_task", "number", "result", "calls"),
    [
        (RESTART, MOST_ATTEMPTS, "/deployments/demo", ["start"]),
        (RESTART, MOST_ATTEMPTS + 1, "workers in a row died", []),
        (RunErrand(deployment="demo", name="check"), 1, "exited with 0", ["run_errand"]),
        (RunErrand(deployment="demo", name="check"), 2, "it is not run again", []),
    ],
)
def test_it_is_begun_again_a_few_times_unless_it_is_an_errand(tmp_path, queued_task, number, result, calls):
    sim = SimDirector(tmp_path)
    sim.director.deploy(manifest(group("app", job="check")))
    sim.new_calls()
    workspace = Workspace(sim.state, None, None, Options())
    task = workspace.store.tasks.add(queued_task.description, "demo", "admin")
    events = task_file(workspace, task, "event")
    if number > 1:
        events.parent.mkdir()
        events.write_text('{"time": 1, "type": "warning", "message": "whole"}\n{"time": 1, "sta')

    attempt(workspace, Claim(task, number, None), lambda: queued_task)

    assert result in workspace.store.tasks.get(task).result
    assert [call["method"] for call in sim.new_calls("start", "run_errand")] == calls
    assert all("time" in json.loads(line) for line in events.read_text().splitlines())
