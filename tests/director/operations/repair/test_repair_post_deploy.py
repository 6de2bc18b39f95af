"""A repair runs post-deploy on the instances that it brings back."""

import pytest

from director import DirectorError
from tests.support.sim_director import SimDirector, group, manifest

DOCUMENT = manifest(group("web", 3))


@pytest.fixture
def sim(tmp_path):
    sim = SimDirector(tmp_path)
    sim.director.deploy(DOCUMENT)
    sim.cloud.lose_vm(sim.instances()["web/1"].vm_cid)
    sim.new_calls()
    return sim


def post_deployed(sim):
    return sorted(call["instance"] for call in sim.new_calls("run_script") if call["script"] == "post-deploy")


def test_it_runs_on_the_rebuilt_vm_alone_and_is_not_owed_afterwards(sim):
    sim.director.cloud_check("demo")
    assert post_deployed(sim) == ["web/1"]
    assert sim.director.plan(DOCUMENT).is_empty


def test_it_runs_although_another_instance_cannot_be_mended(sim):
    sim.cloud.lose_vm(sim.instances()["web/0"].vm_cid)
    sim.configure(fail=[{"method": "pre-start", "instance": "web/0"}])
    with pytest.raises(DirectorError, match="web/0"):
        sim.director.cloud_check("demo")
    assert post_deployed(sim) == ["web/1"]


def test_if_it_fails_the_repair_says_so_and_the_next_deploy_runs_it(sim):
    sim.configure(fail=[{"method": "post-deploy", "times": 1}])
    with pytest.raises(DirectorError, match="web/1: post-deploy failed"):
        sim.director.cloud_check("demo")
    sim.new_calls()

    sim.director.deploy(DOCUMENT)

    assert "web/1" in post_deployed(sim)
