import shutil

import pytest

from director import DirectorError, Operator, Sources
from tests.support.adopted_director import AdoptedDirector, shared_state
from tests.support.fleets import addon, behind, cloud_config, consumer, database, on_linux, stemcell
from tests.support.sim_director import JOBS, SimDirector, group, manifest, write_release

pytestmark = pytest.mark.slow


@pytest.fixture
def sim(tmp_path):
    sim = SimDirector(tmp_path)
    with sim.director:
        yield sim


def actions(fleet):
    return [(entry.deployment, [change.action for change in entry.plan.changes]) for entry in fleet.entries]


def names(results):
    return [result.plan.deployment for result in results]


def test_a_new_stemcell_reaches_providers_first_stops_at_a_failure_and_resumes(sim):
    sim.director.upload_stemcell(stemcell(sim.folder, "1"))
    for document in (database("z-db"), consumer("a-app", "z-db"), manifest(group("node"), name="b")):
        sim.director.deploy(on_linux(document))
    sim.director.upload_stemcell(stemcell(sim.folder, "2"))
    assert actions(sim.director.plan_all()) == [(name, ["recreate"]) for name in ("z-db", "a-app", "b")]

    sim.configure(fail=[{"method": "start", "instance": "web/0"}])
    with pytest.raises(DirectorError) as error:
        sim.director.deploy_all()
    assert "stopped at 'a-app'. It has deployed z-db. It did not get to b." in str(error.value)
    assert behind(sim.director) == {"a-app": ["failed", "stemcell"], "b": ["stemcell"]}

    sim.configure()
    assert names(sim.director.deploy_all()) == ["a-app", "b"]
    assert behind(sim.director) == {}
    assert sim.director.deploy_all() == []


def test_consumers_are_planned_with_the_links_and_addresses_that_earlier_plans_will_have_made(sim):
    sim.director.deploy(database())
    sim.director.deploy(consumer(azs=["z2"]))
    sim.director.deploy(manifest(group("node"), name="other"))
    moved = cloud_config()
    moved["networks"][0]["subnets"][0]["reserved"] = ["127.10.1.2 - 127.10.1.99"]

    fleet = sim.director.plan_all(cloud_config=moved)
    assert actions(fleet) == [("db", ["recreate"]), ("app", ["update"]), ("other", ["recreate"])]
    assert behind(sim.director) == {}

    sim.director.update_cloud_config(moved)
    with sim.another(Operator(confirm=lambda plan: False)) as director:
        assert names(director.deploy_all(agreed=fleet.digests)) == ["db", "app", "other"]
    planned = {entry.deployment: entry.plan.changes[0].ips for entry in fleet.entries}
    assert {instance.deployment: instance.ips for instance in sim.director.instances()} == planned


def test_a_plan_that_is_not_the_agreed_one_is_put_to_the_operator(sim):
    sim.director.deploy(manifest(group("web", job="web")))
    sim.director.update_config("runtime", addon(sim.director, "demo", greeting="agreed"))
    fleet = sim.director.plan_all()
    sim.director.update_config("runtime", addon(sim.director, "demo", greeting="slipped in"))

    with sim.another(Operator(confirm=lambda plan: False)) as director, pytest.raises(DirectorError) as error:
        director.deploy_all(agreed=fleet.digests)

    assert error.value.name == "TaskCancelled"
    assert len(sim.director.history("demo")) == 1


def test_a_deployment_that_cannot_be_planned_or_breaks_a_rule_hides_no_other_and_can_be_skipped(sim):
    for name, vm_type in {"a": "small", "b": "large", "c": "large"}.items():
        sim.director.deploy(manifest(group("web", vm_type=vm_type), name=name))
    sim.director.update_cloud_config(cloud_config(small=None, large={"ram": 1}))
    sim.director.update_config("rules", {"rules": [{"name": "up", "include": {"deployments": ["b"]}, "max_down": 0}]})

    entries = sim.director.plan_all().entries
    assert [bool(entry.problems) for entry in entries] == [True, True, False]
    assert "'up'" in entries[1].problems[0].cause

    with pytest.raises(DirectorError):
        sim.director.deploy_all()
    assert names(sim.director.deploy_all(skip=["a", "b"])) == ["c"]


def test_given_and_generated_variables_stay_as_they_are(sim):
    kinds = {"given": "converge", "made": "converge", "each-time": "overwrite"}
    variables = [{"name": name, "type": "password", "update_mode": mode} for name, mode in kinds.items()]
    greeting = "((given)) ((made)) ((each-time)) ((undeclared))"
    document = manifest(group("web", job="web", properties={"greeting": greeting}), variables=variables)
    values = {"given": "by-hand", "undeclared": "too", "for-addon": "as-well"}
    sim.director.deploy(document, sources=Sources(values=values))
    before = sim.director.variables("demo")
    sim.director.update_config("runtime", addon(sim.director, "demo", greeting="((for-addon))"))

    [result] = sim.director.deploy_all()

    assert result.plan.variables == ()
    assert sim.director.variables("demo") == before
    assert {difference.path.partition(":")[0] for difference in sim.director.diff("demo", 1, 2)} == {
        "runtime config 'default'",
        "variables given",
    }
    assert sim.director.deploy_all() == []


def test_a_release_from_a_folder_stays_although_the_folder_has_gone(sim):
    folder = write_release(sim.folder / "own", {"node": JOBS["node"]}, {})
    releases = [{"name": "app", "version": "create", "url": f"file://{folder}"}]
    sim.director.deploy(manifest(group("web", vm_type="small"), releases=releases))
    had = sim.director.deployments()[0].releases
    shutil.rmtree(folder)
    sim.director.upload_release(write_release(sim.folder / "release", JOBS | {"node": {"template": "new"}}))
    sim.director.update_cloud_config(cloud_config(small={"ram": 1}))

    assert behind(sim.director) == {"demo": ["config"]}
    assert names(sim.director.deploy_all()) == ["demo"]
    assert sim.director.deployments()[0].releases == had


def test_a_runtime_config_that_is_not_stored_can_bring_a_release(sim):
    sim.director.deploy(manifest(group("web", job="web")))
    sim.director.deploy(manifest(group("web", job="web"), name="spared"))
    folder = write_release(sim.folder / "agent", {"node": JOBS["node"]}, {}, name="agent")
    config = addon(sim.director, "demo") | {
        "releases": [{"name": "agent", "version": "create", "url": f"file://{folder}"}]
    }
    config["addons"][0]["jobs"][0]["release"] = "agent"

    assert actions(sim.director.plan_all(runtime_config=config)) == [("demo", ["update"]), ("spared", [])]
    assert [release.name for release in sim.director.releases()] == ["app"]

    sim.director.update_config("runtime", config)
    assert behind(sim.director) == {"demo": ["config"]}
    sim.director.deploy_all()
    assert behind(sim.director) == {}


def test_nested_deployments_go_with_their_root_which_follows_their_providers(sim):
    sim.director.deploy(database())
    sim.director.deploy(manifest(group("node"), name="a", deployments=[{"name": "app", "manifest": consumer()}]))
    sim.director.deploy(database(instances=2))

    assert actions(sim.director.plan_all()) == [("db", []), ("a", ["update"])]
    assert names(sim.director.deploy_all()) == ["a"]


def test_a_config_that_changes_no_instance_is_taken_up_once_without_a_restart(sim):
    sim.director.deploy(manifest(group("web")))
    sim.director.update_cloud_config(cloud_config(large={"ram": 1}))
    sim.new_calls()

    assert sim.director.plan_all().is_empty
    assert names(sim.director.deploy_all()) == ["demo"]
    assert sim.director.deploy_all() == []
    assert {call["method"] for call in sim.new_calls()} <= {"get_state"}


def test_going_back_from_a_failed_manifest_is_warned_of(sim):
    sim.director.deploy(manifest(group("web")))
    sim.configure(fail=[{"method": "start", "times": 1}])
    with pytest.raises(DirectorError):
        sim.director.deploy(manifest(group("web", properties={"greeting": "new"})))

    [entry] = sim.director.plan_all().entries

    assert "attempt-undone" in entry.plan.warning_codes


def test_a_deployment_that_was_deleted_after_the_plan_does_not_come_back(sim):
    sim.director.deploy(manifest(group("web", vm_type="small")))
    sim.director.update_cloud_config(cloud_config(small={"ram": 1}))
    fleet = sim.director.plan_all()
    sim.director.delete_deployment("demo")

    assert sim.director.deploy_all(agreed=fleet.digests) == []
    assert sim.director.deployments() == []


def test_a_rollout_keeps_a_groups_size_and_finishes_its_resize(sim):
    sim.director.deploy(manifest(group("web", scaling={"min": 1, "max": 3})))
    sim.configure(fail=[{"method": "start", "times": 1}])
    with pytest.raises(DirectorError):
        sim.director.scale("demo", "web", 2)
    assert behind(sim.director) == {"demo": ["failed"]}

    sim.director.deploy_all()

    assert (list(sim.instances()), behind(sim.director)) == (["web/0", "web/1"], {})


def test_an_adopted_deployment_without_a_manifest_is_behind_and_stops_no_rollout(tmp_path):
    with AdoptedDirector(tmp_path, shared_state("troubled")[1], None).director as director:
        entries = {entry.deployment: entry for entry in director.plan_all().entries}

        assert behind(director)["newcomer"] == ["failed"]
        assert entries["newcomer"].left_out
        assert not any(entry.problems for entry in entries.values())
