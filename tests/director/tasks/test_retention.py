import pytest

from director import DirectorError, Operator, Options
from director.tasks import retention
from director.tasks.running import running_task
from director.workspace import Workspace
from tests.support.sim_director import SimDirector, group, manifest


def test_old_tasks_lose_their_logs_and_nothing_else(tmp_path, monkeypatch):
    monkeypatch.setattr(retention, "PRUNED_EVERY", 1)
    sim = SimDirector(tmp_path)
    director, workspace = sim.director, Workspace(sim.state, None, "sim", Options())
    director.update_settings({"max_tasks": 2})

    with running_task(workspace, Operator(), "slow") as slow:
        deploys = [director.deploy(manifest(group("web", count))).task for count in (1, 2, 3)]
        listings = []
        for _ in range(3):
            with running_task(workspace, Operator(), retention.VM_STATS) as listing:
                listings.append(listing.id)

        assert {int(folder.name) for folder in sim.state.glob("tasks/*")} == {
            slow.id,
            *deploys[1:],
            *listings[1:],
        }
    with pytest.raises(DirectorError, match=f"the logs of task {deploys[0]} are gone"):
        list(director.task_output(deploys[0]))
    assert director.task(deploys[0]).state == "done"
    director.rollback("demo", to=1)
    assert list(sim.instances()) == ["web/0"]
