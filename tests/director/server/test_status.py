import pytest

from director import Options
from director.server import status_watch
from director.server.metrics import Metrics
from director.server.monitor import Monitor
from director.server.queue import TaskQueue
from director.workspace import Workspace
from tests.support.fleets import cloud_config
from tests.support.sim_director import SimDirector, group, manifest


@pytest.fixture
def sim(tmp_path, database):
    sim = SimDirector(tmp_path, database)
    with sim.director:
        yield sim


@pytest.fixture
def monitor(sim, monkeypatch):
    monkeypatch.setattr(status_watch, "FRESH_SECONDS", 0)
    monkeypatch.setattr(status_watch, "_REST_FACTOR", 0)
    sim.director.deploy(manifest(group("web", 2, vm_type="small")))
    workspace = Workspace(sim.state, sim.database, None, Options())
    yield Monitor(workspace, TaskQueue(workspace), 60)
    workspace.close()


def test_metrics_follow_the_status(sim, monitor):
    metrics = Metrics(monitor._workspace, monitor)

    def scrape():
        return set(metrics.response().body.decode().splitlines())

    assert {'director_failing_instances{deployment="demo"} 0.0', 'director_behind{deployment="demo"} 0.0'} <= scrape()

    sim.cloud.fail_jobs(sim.instances()["web/0"].vm_cid)
    sim.cloud.silence_agent(sim.instances()["web/1"].vm_cid)
    sim.director.update_cloud_config(cloud_config(small={"ram": 1}))

    assert scrape() >= {
        'director_failing_instances{deployment="demo"} 1.0',
        'director_silent_instances{deployment="demo"} 1.0',
        'director_behind_reasons{cause="config",deployment="demo"} 1.0',
        "director_status_current 1.0",
    }


def test_agents_are_asked_only_while_somebody_looks_and_not_if_their_heartbeat_says_running(sim, monitor):
    sim.new_calls()
    monitor.look()
    assert sim.new_calls("get_state") == []

    assert monitor.status.estate(patience=60).is_current
    assert len(sim.new_calls("get_state")) == 2

    for name, job_state in {"web/0": "running", "web/1": "failing"}.items():
        monitor.status.board.health.hear(sim.instances()[name].agent_id, job_state)
    monitor.status.estate(patience=60)
    assert [call["instance"] for call in sim.new_calls("get_state")] == ["web/1"]
