from contextlib import closing

import pytest

from director import DirectorError, Operator
from models.store import StateFolder
from models.tables import Lock
from tests.support.sim_director import SimDirector, group, manifest


def test_a_slow_call_to_the_sim_cloud_is_dropped_once_its_run_has_lost_the_lock(tmp_path):
    def take_the_lock_away(progress):
        if progress.detail == "stopping":
            with closing(StateFolder(sim.state).connect()) as database:
                database.change(Lock.delete())

    sim = SimDirector(tmp_path)
    with sim.director as director:
        director.deploy(manifest(group("web")))
    sim.configure(latency={"stop": 3})
    with (
        sim.another(Operator(progress=take_the_lock_away), lease=1) as director,
        pytest.raises(DirectorError, match="lost its lock"),
    ):
        director.restart("demo")
    assert [vm.job_state for vm in sim.cloud.vms()] == ["running"]
