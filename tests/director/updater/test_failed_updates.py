"""What operators have reported of updates that fail half-way."""

from itertools import cycle, islice

import pytest

from director import DirectorError
from planners.views.document import plan_document
from planners.views.text import plan_lines
from tests.support.promises import assert_promises, stored
from tests.support.rehearsal import group, manifest


def touched(rehearsal):
    return {call["instance"] for call in rehearsal.new_calls("stop", "start", "create_vm", "delete_vm")}


@pytest.mark.parametrize("strategy", ["delete-create", "create-swap-delete"])
def test_u2_failed_moves_between_networks_hold_a_bounded_number_of_addresses(rehearsal, strategy):
    def on(network):
        return manifest(group("web", 2, networks=[{"name": network}]), update={"vm_strategy": strategy})

    rehearsal.director.deploy(on("default"))
    rehearsal.configure(fail=[{"method": "post-start"}])
    held = []
    for _ in range(5):
        with pytest.raises(DirectorError, match="canary web/0"):
            rehearsal.director.deploy(on("signalling"))
        held.append(len(stored(rehearsal)[1]))
    assert max(held) == held[0] <= 4
    rehearsal.configure()
    rehearsal.director.deploy(on("signalling"))
    rehearsal.director.clean_up()
    assert set(stored(rehearsal)[1]) == {instance.ips["signalling"] for instance in rehearsal.instances().values()}


def test_u2_failed_moves_back_and_forth_hold_no_more(rehearsal):
    rehearsal.director.deploy(manifest(group("web", 2)))
    rehearsal.configure(fail=[{"method": "post-start"}])
    for network in islice(cycle(["signalling", "default"]), 6):
        with pytest.raises(DirectorError):
            rehearsal.director.deploy(manifest(group("web", 2, networks=[{"name": network}])))
        assert len(stored(rehearsal)[1]) <= 4


def test_u3_an_address_is_free_only_once_its_vm_is_known_to_be_gone(rehearsal):
    rehearsal.director.deploy(manifest(group("old"), group("web")))
    address = rehearsal.instances()["old/0"].ips["default"]
    rehearsal.configure(fail=[{"method": "delete_vm", "instance": "old/0"}])
    rehearsal.new_calls()
    with pytest.raises(DirectorError, match="delete_vm failed"):
        rehearsal.director.deploy(manifest(group("web", job="web")))
    rehearsal.director.deploy(manifest(group("other"), name="other"))
    assert address not in [ip for call in rehearsal.new_calls("create_vm") for ip in call["ips"]]

    rehearsal.configure()
    rehearsal.director.deploy(manifest(group("web", job="web")))
    assert address not in stored(rehearsal)[1]
    assert_promises(rehearsal, {})


def test_u4_post_deploy_is_owed_until_it_succeeds(rehearsal):
    wanted = manifest(group("web", 2))
    rehearsal.configure(fail=[{"method": "post-deploy", "instance": "web/1"}])
    for _ in range(2):
        with pytest.raises(DirectorError, match="web/1: post-deploy failed"):
            rehearsal.director.deploy(wanted)
    rehearsal.configure()
    rehearsal.new_calls()
    assert not rehearsal.director.deploy(wanted).plan.is_empty
    ran = [(call["script"], call["instance"]) for call in rehearsal.new_calls("run_script")]
    assert ran == [("post-deploy", "web/0"), ("post-deploy", "web/1")]
    assert rehearsal.director.plan(wanted).is_empty


@pytest.mark.parametrize(("converge", "expected"), [(True, {"web/0", "web/1"}), (False, {"web/1"})])
def test_u5_the_plan_of_a_recreate_shows_every_instance_that_it_touches(rehearsal, converge, expected):
    rehearsal.director.deploy(manifest(group("web", 3)))
    rehearsal.configure(fail=[{"method": "post-start", "instance": "web/1", "times": 1}])
    with pytest.raises(DirectorError):
        rehearsal.director.deploy(manifest(group("web", 3, properties={"greeting": "new"})))
    rehearsal.new_calls()
    plan = rehearsal.director.recreate("demo", "web/1", converge=converge).plan
    assert {change.name for change in plan.changes} == touched(rehearsal) == expected


def test_a_property_is_listed_once_although_a_failed_deploy_left_two_values_of_it(rehearsal):
    def saying(greeting):
        return manifest(group("web", 2, properties={"greeting": greeting}))

    rehearsal.director.deploy(saying("one"))
    rehearsal.configure(fail=[{"method": "pre-start"}])
    with pytest.raises(DirectorError):
        rehearsal.director.deploy(saying("two"))
    plan = rehearsal.director.plan(saying("three"))
    assert [str(line) for line in plan_lines(plan)].count("    web: node: greeting: <redacted> -> <redacted>") == 1
    assert len(plan_document(plan)["properties"]) == 1
    assert sorted(row["before"] for row in plan_document(plan, redact=False)["properties"]) == ["one", "two"]


@pytest.mark.parametrize("hook", ["pre-stop", "drain", "post-stop", "pre-start", "post-start", "post-deploy"])
def test_a_failed_hook_points_to_the_logs_of_its_instance(rehearsal, hook):
    rehearsal.director.deploy(manifest(group("web")))
    rehearsal.configure(fail=[{"method": hook}])
    with pytest.raises(DirectorError, match=f"(?s){hook} failed.*director -d demo logs web/0") as raised:
        rehearsal.director.restart("demo")
    assert ("--skip-drain" in str(raised.value)) == (hook in ("pre-stop", "drain"))


def test_u6_a_restart_after_an_unchanged_redeploy_runs_the_same_jobs(rehearsal):
    wanted = manifest(group("db", job="db"), group("web", 2, job="web"))
    rehearsal.director.deploy(wanted)
    before = rehearsal.director.instances("demo", ask_agents=True)
    rehearsal.director.deploy(wanted)
    rehearsal.new_calls()
    rehearsal.director.restart("demo", "web/1", converge=False)
    assert touched(rehearsal) == {"web/1"}
    assert rehearsal.director.instances("demo", ask_agents=True) == before
    assert [process["name"] for process in before[-1].processes] == ["web"]
    assert rehearsal.director.plan(wanted).is_empty
