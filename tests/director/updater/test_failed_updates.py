"""What operators have reported of updates that fail half-way."""

from itertools import cycle, islice

import pytest

from director import DirectorError
from planners.views.document import plan_document
from planners.views.text import plan_lines
from tests.support.invariants import assert_invariants, stored
from tests.support.sim_director import group, manifest


def touched(sim):
    return {call["instance"] for call in sim.new_calls("stop", "start", "create_vm", "delete_vm")}


@pytest.mark.slow
@pytest.mark.parametrize("strategy", ["delete-create", "create-swap-delete"])
def test_u2_failed_moves_between_networks_hold_a_bounded_number_of_addresses(sim, strategy):
    def on(network):
        return manifest(group("web", 2, networks=[{"name": network}]), update={"vm_strategy": strategy})

    sim.director.deploy(on("default"))
    sim.configure(fail=[{"method": "post-start"}])
    held = []
    for _ in range(5):
        with pytest.raises(DirectorError, match="canary web/0"):
            sim.director.deploy(on("signalling"))
        held.append(len(stored(sim)[1]))
    assert max(held) == held[0] <= 4
    sim.configure()
    sim.director.deploy(on("signalling"))
    sim.director.clean_up()
    assert set(stored(sim)[1]) == {instance.ips["signalling"] for instance in sim.instances().values()}


@pytest.mark.slow
def test_u2_failed_moves_back_and_forth_hold_no_more(sim):
    sim.director.deploy(manifest(group("web", 2)))
    sim.configure(fail=[{"method": "post-start"}])
    for network in islice(cycle(["signalling", "default"]), 6):
        with pytest.raises(DirectorError):
            sim.director.deploy(manifest(group("web", 2, networks=[{"name": network}])))
        assert len(stored(sim)[1]) <= 4


def test_u3_an_address_is_free_only_once_its_vm_is_known_to_be_gone(sim):
    sim.director.deploy(manifest(group("old"), group("web")))
    address = sim.instances()["old/0"].ips["default"]
    sim.configure(fail=[{"method": "delete_vm", "instance": "old/0"}])
    sim.new_calls()
    with pytest.raises(DirectorError, match="delete_vm failed"):
        sim.director.deploy(manifest(group("web", job="web")))
    sim.director.deploy(manifest(group("other"), name="other"))
    assert address not in [ip for call in sim.new_calls("create_vm") for ip in call["ips"]]

    sim.configure()
    sim.director.deploy(manifest(group("web", job="web")))
    assert address not in stored(sim)[1]
    assert_invariants(sim, {})


def test_u4_post_deploy_is_owed_until_it_succeeds(sim):
    wanted = manifest(group("web", 2))
    sim.configure(fail=[{"method": "post-deploy", "instance": "web/1"}])
    for _ in range(2):
        with pytest.raises(DirectorError, match="web/1: post-deploy failed"):
            sim.director.deploy(wanted)
    sim.configure()
    sim.new_calls()
    assert not sim.director.deploy(wanted).plan.is_empty
    ran = [(call["script"], call["instance"]) for call in sim.new_calls("run_script")]
    assert ran == [("post-deploy", "web/0"), ("post-deploy", "web/1")]
    assert sim.director.plan(wanted).is_empty


@pytest.mark.parametrize(("converge", "expected"), [(True, {"web/0", "web/1"}), (False, {"web/1"})])
def test_u5_the_plan_of_a_recreate_shows_every_instance_that_it_touches(sim, converge, expected):
    sim.director.deploy(manifest(group("web", 3)))
    sim.configure(fail=[{"method": "post-start", "instance": "web/1", "times": 1}])
    with pytest.raises(DirectorError):
        sim.director.deploy(manifest(group("web", 3, properties={"greeting": "new"})))
    sim.new_calls()
    plan = sim.director.recreate("demo", "web/1", converge=converge).plan
    assert {change.name for change in plan.changes} == touched(sim) == expected


def test_a_property_is_listed_once_although_a_failed_deploy_left_two_values_of_it(sim):
    def saying(greeting):
        return manifest(group("web", 2, properties={"greeting": greeting}))

    sim.director.deploy(saying("one"))
    sim.configure(fail=[{"method": "pre-start"}])
    with pytest.raises(DirectorError):
        sim.director.deploy(saying("two"))
    plan = sim.director.plan(saying("three"))
    assert [str(line) for line in plan_lines(plan)].count("    web: node: greeting: <redacted> -> <redacted>") == 1
    assert len(plan_document(plan)["properties"]) == 1
    assert sorted(row["before"] for row in plan_document(plan, redact=False)["properties"]) == ["one", "two"]


@pytest.mark.parametrize("hook", ["pre-stop", "drain", "post-stop", "pre-start", "post-start", "post-deploy"])
def test_a_failed_hook_points_to_the_logs_of_its_instance(sim, hook):
    sim.director.deploy(manifest(group("web")))
    sim.configure(fail=[{"method": hook}])
    with pytest.raises(DirectorError, match=f"(?s){hook} failed.*director -d demo logs web/0") as raised:
        sim.director.restart("demo")
    assert ("--skip-drain" in str(raised.value)) == (hook in ("pre-stop", "drain"))


def test_u6_a_restart_after_an_unchanged_redeploy_runs_the_same_jobs(sim):
    wanted = manifest(group("db", job="db"), group("web", 2, job="web"))
    sim.director.deploy(wanted)
    before = sim.director.instances("demo", ask_agents=True)
    sim.director.deploy(wanted)
    sim.new_calls()
    sim.director.restart("demo", "web/1", converge=False)
    assert touched(sim) == {"web/1"}
    assert sim.director.instances("demo", ask_agents=True) == before
    assert [process["name"] for process in before[-1].processes] == ["web"]
    assert sim.director.plan(wanted).is_empty
