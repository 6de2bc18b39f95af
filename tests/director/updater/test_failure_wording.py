import json

import pytest

from director import DirectorError, Options
from director.server.attempts import attempt
from director.server.task_types.deployments import ChangeState
from director.tasks.hints import for_bosh_cli
from director.tasks.running import task_file
from director.workspace import Workspace
from models.queue import Claim
from planners.domain.request import Request, Verb
from tests.support.sim_director import SimDirector, group, manifest


@pytest.fixture
def broken(tmp_path):
    """api/0 fails its pre-start, and has been left half updated."""
    sim = SimDirector(tmp_path)
    sim.director.deploy(manifest(group("api", 2)))
    sim.configure(fail=[{"method": "pre-start", "instance": "api/0"}])
    with pytest.raises(DirectorError):
        sim.director.restart("demo", "api/0")
    return sim


def test_a_command_that_fails_outside_its_target_offers_to_touch_only_the_target(broken):
    with pytest.raises(DirectorError, match="to stop api/1 and touch nothing else, add --no-converge"):
        broken.director.stop("demo", "api/1", hard=True)
    broken.director.stop("demo", "api/1", hard=True, converge=False)
    assert broken.instances()["api/1"].vm_cid is None
    with pytest.raises(DirectorError, match="'director -d demo logs api/0'") as raised:
        broken.director.restart("demo", "api/0")
    assert "--no-converge" not in str(raised.value)


def test_a_queued_task_recommends_commands_of_the_bosh_cli(broken):
    workspace = Workspace(broken.state, None, None, Options())
    task = workspace.store.tasks.add("restart", "demo", "admin")
    attempt(workspace, Claim(task, 1, None), lambda: ChangeState(deployment="demo", request=Request(Verb.RESTART)))
    message = json.loads(task_file(workspace, task, "event").read_text().splitlines()[-1])["error"]["message"]
    assert "'bosh -d demo logs api/0'" in message
    assert "\nThe run failed at api (1 of 2).\n" in message


@pytest.mark.parametrize(
    ("hint", "expected"),
    [
        ("run 'director disks --orphaned'", "run 'bosh disks --orphaned'"),
        ("run 'director disks'", "run 'bosh instances --details'"),
        ("run it with 'director run-errand'", "run it with 'bosh run-errand'"),
        ("run 'director -d a signal up'", "run 'director -d a signal up' (on the director's machine)"),
        ("there is no group 'director'", "there is no group 'director'"),
    ],
)
def test_a_hint_names_only_commands_that_bosh_has(hint, expected):
    assert for_bosh_cli(hint) == expected
