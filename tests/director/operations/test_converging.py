"""`recreate`, `restart`, `stop` and `start` plan the whole deployment again, from what its last deploy had."""

import pytest

from director import DirectorError
from tests.support.sim_director import group, manifest

SWAP = {"vm_strategy": "create-swap-delete"}


def linked(greeting="hello"):
    return manifest(group("db", job="db", update=SWAP), group("web", job="web", properties={"greeting": greeting}))


def started(sim):
    return {call["instance"] for call in sim.new_calls("start")}


@pytest.mark.parametrize("target", ["db/0", "db", None])
def test_the_plan_that_moves_a_provider_updates_its_consumers(sim, target):
    sim.director.deploy(linked())
    sim.new_calls()

    plan = sim.director.recreate("demo", target).plan

    assert (started(sim), plan.warnings) == ({"db/0", "web/0"}, ())
    assert "job 'web' renders differently: link 'db'" in plan["web/0"].reasons
    assert sim.director.plan(linked()).is_empty


def test_a_provider_that_moves_is_shared_at_its_new_address(sim):
    provider, consumer = group("db", job="db", update=SWAP), group("web", job="web")
    provider["jobs"][0]["provides"] = {"db": {"shared": True}}
    consumer["jobs"][0]["consumes"] = {"db": {"from": "db", "deployment": "demo"}}
    sim.director.deploy(manifest(provider))
    sim.director.deploy(manifest(consumer, name="front"))

    sim.director.recreate("demo")

    assert sim.director.plan(manifest(provider)).is_empty
    assert [change.name for change in sim.director.plan(manifest(consumer, name="front")).changes] == ["web/0"]


def test_after_a_failed_deploy_links_list_the_present_instances(sim):
    sim.director.deploy(linked())
    sim.configure(fail=[{"method": "stop", "instance": "web/0", "times": 1}])
    with pytest.raises(DirectorError):
        sim.director.deploy(linked("changed"), recreate=True)

    sim.director.recreate("demo", "db")

    assert sim.director.plan(linked()).is_empty


def test_the_target_may_be_an_instance_that_the_task_rebalances_away(sim):
    sim.director.deploy(manifest(group("a", 2, persistent_disk=10)))
    sim.director.deploy(manifest(group("a", 2, azs=["z1", "z2"])))

    sim.director.restart("demo", "a/1")

    assert {name: instance.az for name, instance in sim.instances().items()} == {"a/0": "z1", "a/2": "z2"}


def test_recreating_everything_gives_a_detached_instance_of_a_swapping_group_a_new_address(sim):
    document = manifest(group("a", update=SWAP))
    sim.director.deploy(document)
    sim.director.stop("demo", hard=True)
    before = sim.instances()["a/0"]

    sim.director.deploy(document, recreate=True)

    after = sim.instances()["a/0"]
    assert (after.state, after.vm_cid, after.ips == before.ips) == ("detached", None, False)


def test_a_plan_warns_of_the_ignored_instances_that_it_leaves_behind(sim):
    sim.director.deploy(manifest(group("web", 2)))
    sim.director.ignore("demo", "web/0")
    plan = sim.director.plan(manifest(group("web", 2, properties={"greeting": "new"})))
    assert [change.name for change in plan.changes] == ["web/1"]
    assert plan.warnings[0] == "ignored instances of 'demo' are left as they are: web/0"
