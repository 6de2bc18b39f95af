from concurrent.futures import ThreadPoolExecutor

import pytest

from director import DirectorError, Operator
from director.operations.estate import behind_cache
from tests.support.fleets import addon, behind, cloud_config, consumer, database, on_linux, stemcell
from tests.support.sim_director import JOBS, SimDirector, group, manifest, write_release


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


def test_a_newer_stemcell_or_release_counts_only_where_the_manifest_would_take_it(sim):
    sim.director.upload_stemcell(stemcell(sim.folder, "1"))
    [release] = sim.director.releases()
    fixed = on_linux(manifest(group("web"), name="fixed"), "1") | {
        "releases": [{"name": "app", "version": release.version}]
    }
    sim.director.deploy(fixed)
    sim.director.deploy(on_linux(manifest(group("web"))))
    assert behind(sim.director) == {}

    sim.director.upload_stemcell(stemcell(sim.folder, "2"))
    sim.director.upload_release(write_release(sim.folder / "release", JOBS | {"node": {"template": "new"}}))

    assert behind(sim.director) == {"demo": ["stemcell", "release"]}
    assert sim.director.status("demo")[0].behind[0] == "stemcell small/2 is newer than 1"


def test_a_config_is_named_only_for_the_deployments_that_it_changes(sim):
    for name in ("small", "large", "default"):
        sim.director.deploy(manifest(group("web", job="web", vm_type=name), name=name))
    sim.director.stop("small")

    sim.director.update_cloud_config(cloud_config(small={"ram": 1}))
    sim.director.update_config("runtime", addon(sim.director, "large"), name="extra")
    sim.director.update_config("resurrection", {"rules": []})

    assert {one.deployment: one.behind for one in sim.director.status()} == {
        "small": ("cloud config 'default' has changed",),
        "large": ("runtime config 'extra' is new",),
        "default": (),
    }


def test_a_config_that_breaks_a_deployment_is_named_with_the_error(sim):
    sim.director.deploy(manifest(group("web", vm_type="small")))
    sim.director.update_cloud_config(cloud_config(small=None))

    [one] = sim.director.status()

    assert [reason.cause for reason in one.reasons] == ["config", "unplannable"]
    assert "'small'" in one.behind[1]


def test_a_consumer_is_behind_when_its_providers_link_changes_or_goes(sim):
    sim.director.deploy(database())
    sim.director.deploy(consumer())
    sim.director.deploy(database(vm_type="large"))
    assert behind(sim.director) == {}

    sim.director.deploy(database(instances=2))
    assert sim.director.status()[0].behind == ("a link that 'db' provides has changed",)

    sim.director.delete_deployment("db")
    assert sim.director.status()[0].behind[0] == "its link provider 'db' has been deleted"


def test_a_nested_deployment_has_its_own_reasons(sim):
    child = manifest(group("web", vm_type="small"))
    sim.director.deploy(manifest(group("web"), deployments=[{"name": "child", "manifest": child}]))
    sim.director.update_cloud_config(cloud_config(small={"ram": 1}))

    assert behind(sim.director) == {"demo-child": ["config"]}


@pytest.mark.parametrize("on_failure", ["stop", "rollback"])
def test_a_failed_deploy_is_a_reason_until_one_succeeds(sim, on_failure):
    sim.director.deploy(manifest(group("web")))
    changed = manifest(group("web", properties={"greeting": "new"}), update={"on_failure": on_failure})
    sim.configure(fail=[{"method": "apply", "times": 1}])
    with pytest.raises(DirectorError):
        sim.director.deploy(changed)
    assert behind(sim.director) == {"demo": ["failed"]}

    sim.director.deploy(changed)
    assert behind(sim.director) == {}


def test_a_variable_that_was_set_since_and_a_certificate_near_its_end_are_reasons(sim):
    options = {"is_ca": True, "common_name": "ca", "duration": 5}
    variables = [{"name": "word", "type": "password"}, {"name": "ca", "type": "certificate", "options": options}]
    sim.director.deploy(manifest(group("web", properties={"greeting": "((word))"}), variables=variables))
    sim.director.set_variables("demo", {"word": "very-secret"})

    assert sim.director.status()[0].behind == (
        "it lacks the present value of variable word",
        "certificate 'ca' expires in 4 days",
    )


def test_what_was_planned_is_remembered_only_until_something_changes(sim, monkeypatch):
    monkeypatch.setattr(behind_cache, "_WORTH_KEEPING_SECONDS", 0)
    sim.director.deploy(manifest(group("web", vm_type="small")))
    sim.director.update_cloud_config(cloud_config(small={"ram": 1}))
    assert behind(sim.director) == {"demo": ["config"]}
    cache = sim.state / behind_cache.FILE

    cache.write_text(cache.read_text().replace("has changed", "was remembered"))
    assert "was remembered" in sim.director.status()[0].behind[0]
    cache.write_text('{"demo": [1')
    assert behind(sim.director) == {"demo": ["config"]}
    sim.director.update_cloud_config(cloud_config(large={"ram": 1}))
    assert behind(sim.director) == {}
