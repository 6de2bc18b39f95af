"""`recreate`, `restart`, `stop` and `start` plan the whole deployment again, from what its last deploy had."""

import pytest

from director import DirectorError
from tests.support.rehearsal import group, manifest

SWAP = {"vm_strategy": "create-swap-delete"}


def linked(greeting="hello"):
    return manifest(group("db", job="db", update=SWAP), group("web", job="web", properties={"greeting": greeting}))


def started(rehearsal):
    return {call["instance"] for call in rehearsal.new_calls("start")}


def test_links_keep_the_addresses_of_the_last_deploy_until_the_next_one(rehearsal):
    rehearsal.director.deploy(linked())
    rehearsal.new_calls()

    result = rehearsal.director.recreate("demo", "db")
    assert started(rehearsal) == {"db/0"}
    assert any("deploy 'demo' again" in warning for warning in result.plan.warnings)

    rehearsal.director.deploy(linked())
    assert started(rehearsal) == {"web/0"}
    assert not rehearsal.director.restart("demo", "db").plan.warnings


def test_a_deploy_that_touches_no_instance_still_brings_a_shared_link_up_to_date(rehearsal):
    provider, consumer = group("db", job="db", update=SWAP), group("web", job="web")
    provider["jobs"][0]["provides"] = {"db": {"shared": True}}
    consumer["jobs"][0]["consumes"] = {"db": {"from": "db", "deployment": "demo"}}
    rehearsal.director.deploy(manifest(provider))
    rehearsal.director.deploy(manifest(consumer, name="front"))
    rehearsal.director.recreate("demo")
    assert rehearsal.director.plan(manifest(consumer, name="front")).is_empty

    plan = rehearsal.director.deploy(manifest(provider)).plan

    assert (plan.is_empty, plan.changes, plan.root.stores) == (False, (), ("shared link 'db' of type 'db' changed",))
    assert rehearsal.director.plan(manifest(provider)).is_empty
    assert not rehearsal.director.restart("demo").plan.warnings
    assert not rehearsal.director.plan(manifest(consumer, name="front")).is_empty


def test_after_a_failed_deploy_links_list_the_present_instances(rehearsal):
    rehearsal.director.deploy(linked())
    rehearsal.configure(fail=[{"method": "stop", "instance": "web/0", "times": 1}])
    with pytest.raises(DirectorError):
        rehearsal.director.deploy(linked("changed"), recreate=True)

    rehearsal.director.recreate("demo", "db")

    assert rehearsal.director.plan(linked()).is_empty


def test_the_target_may_be_an_instance_that_the_task_rebalances_away(rehearsal):
    rehearsal.director.deploy(manifest(group("a", 2, persistent_disk=10)))
    rehearsal.director.deploy(manifest(group("a", 2, azs=["z1", "z2"])))

    rehearsal.director.restart("demo", "a/1")

    assert {name: instance.az for name, instance in rehearsal.instances().items()} == {"a/0": "z1", "a/2": "z2"}


def test_recreating_everything_gives_a_detached_instance_of_a_swapping_group_a_new_address(rehearsal):
    document = manifest(group("a", update=SWAP))
    rehearsal.director.deploy(document)
    rehearsal.director.stop("demo", hard=True)
    before = rehearsal.instances()["a/0"]

    rehearsal.director.deploy(document, recreate=True)

    after = rehearsal.instances()["a/0"]
    assert (after.state, after.vm_cid, after.ips == before.ips) == ("detached", None, False)


def test_a_plan_warns_of_the_ignored_instances_that_it_leaves_behind(rehearsal):
    rehearsal.director.deploy(manifest(group("web", 2)))
    rehearsal.director.ignore("demo", "web/0")
    plan = rehearsal.director.plan(manifest(group("web", 2, properties={"greeting": "new"})))
    assert [change.name for change in plan.changes] == ["web/1"]
    assert plan.warnings == ("ignored instances of 'demo' are left as they are: web/0",)
