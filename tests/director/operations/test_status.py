from concurrent.futures import ThreadPoolExecutor

import pytest

from director import DirectorError, Operator
from tests.support.sim_director import SimDirector, group, manifest


@pytest.fixture
def sim(tmp_path):
    sim = SimDirector(tmp_path)
    with sim.director:
        yield sim


def test_failing_and_silent_instances_are_named_and_the_worst_deployment_comes_first(sim):
    sim.director.deploy(manifest(group("web"), name="calm"))
    sim.director.deploy(manifest(group("web", 5), group("check", job="check", lifecycle="errand")))
    sim.director.stop("demo", "web/3")
    sim.director.stop("demo", "web/4", hard=True)
    vms = {name: instance.vm_cid for name, instance in sim.instances().items()}
    sim.cloud.fail_jobs(vms["web/0"])
    sim.cloud.silence_agent(vms["web/1"])

    found = [(one.deployment, one.failing, one.silent, one.behind, one.task) for one in sim.director.status()]

    assert found == [("demo", ("web/0",), ("web/1",), (), None), ("calm", (), (), (), None)]


def test_a_deploy_under_way_shows_its_progress_and_no_instance_that_it_updates_counts_as_failing(sim):
    sim.director.deploy(manifest(group("web", 3)))
    seen = []

    def look(progress):
        if progress.stage:
            with ThreadPoolExecutor() as thread, sim.another() as other:
                seen.extend(thread.submit(other.status).result())

    with sim.another(Operator(progress=look)) as director:
        task = director.deploy(manifest(group("web", 3, properties={"greeting": "new"}))).task

    assert {(one.task.id, one.task.done, one.task.total) for one in seen} == {(task, done, 4) for done in range(4)}
    assert not any(one.failing or one.silent or one.behind for one in seen)
    assert sim.director.status()[0].task is None


def test_the_status_of_an_unknown_deployment_is_an_error(sim):
    with pytest.raises(DirectorError) as error:
        sim.director.status("nope")

    assert error.value.name == "DeploymentNotFound"
