from contextlib import closing

import pytest

from director import DirectorError, Operator
from models.store import StateFolder
from models.tables import Lock
from tests.support.rehearsal import Rehearsal, group, manifest


def test_a_slow_call_to_the_sim_cloud_is_dropped_once_its_run_has_lost_the_lock(tmp_path):
    def take_the_lock_away(progress):
        if progress.detail == "stopping":
            with closing(StateFolder(rehearsal.state).connect()) as database:
                database.change(Lock.delete())

    rehearsal = Rehearsal(tmp_path)
    with rehearsal.director as director:
        director.deploy(manifest(group("web")))
    rehearsal.configure(latency={"stop": 3})
    with (
        rehearsal.another(Operator(progress=take_the_lock_away), lease=1) as director,
        pytest.raises(DirectorError, match="lost its lock"),
    ):
        director.restart("demo")
    assert [vm.job_state for vm in rehearsal.cloud.vms()] == ["running"]
