"""The scenarios in which BOSH does something that looks like a bug. Apart from that, the result is still BOSH's."""

from copy import deepcopy

import pytest

from tests.support.conformance import Player, as_recorded, scenarios

QUIRKS = {name: scenario for name, scenario in scenarios().items() if "bosh_quirk" in scenario}
ALONE = {"address-vip-listed-scale-down", "ignore-address-reserved", "state-stopped-new-address"}
IGNORED = {"ignore-dynamic-network", "ignore-vip-network", "ignore-static-and-automatic"}


def like(name):
    return [other for other, scenario in QUIRKS.items() if scenario["bosh_quirk"] == QUIRKS[name]["bosh_quirk"]]


def played(name, folder):
    """The result of each step after the uploads and the first cloud config."""
    player = Player(folder)
    return [player.play(step) for step in QUIRKS[name]["steps"]][2:]


def assert_as_bosh_but(name, folder, correct):
    """`correct` is given each step with each instance that BOSH ended it with, and changes that to what is sensible."""
    player = Player(folder)
    for step in deepcopy(QUIRKS[name]["steps"]):
        actual = player.play(step)
        for theirs in step.get("expect", {}).get("instances", ()):
            correct(step, theirs)
        if "expect" in step:
            assert as_recorded(actual, step["expect"]) == step["expect"]


@pytest.mark.slow
@pytest.mark.parametrize("name", like("disk-recreate-flag"))
def test_recreating_disks_leaves_instances_without_one_alone(name, tmp_path):
    def correct(step, theirs):
        if step.get("flags") == ["--recreate-persistent-disks"] and theirs["disk"] == "none" and theirs["vm"] == "same":
            theirs["restarted"] = False

    assert_as_bosh_but(name, tmp_path, correct)


@pytest.mark.slow
@pytest.mark.parametrize("name", like("errand-from-service"))
def test_a_service_turned_into_an_errand_is_restarted_only_for_a_reason(name, tmp_path):
    player, errands = Player(tmp_path), set()
    for step in deepcopy(QUIRKS[name]["steps"]):
        actual = player.play(step)
        if "manifest" in step:
            errands = {g["name"] for g in step["manifest"]["instance_groups"] if g.get("lifecycle") == "errand"}
        if "instances" not in step.get("expect", {}):
            assert actual.get("error") == step.get("expect", {}).get("error")
            continue
        for theirs, ours in zip(step["expect"]["instances"], actual["instances"], strict=True):
            if theirs["group"] in errands and theirs["vm"] == "same" and theirs["disk"] != "new":
                theirs["restarted"] &= ours["restarted"]
        assert as_recorded(actual, step["expect"]) == step["expect"]
        if errands and "manifest" in step:
            assert player.director.plan(step["manifest"]).is_empty


@pytest.mark.slow
@pytest.mark.parametrize("name", like("state-hard-then-soft"))
def test_a_plain_stop_leaves_a_detached_instance_without_a_vm(name, tmp_path):
    def correct(step, theirs):
        if step["do"] == "stop" and theirs["vm"] == "new":
            theirs.update(state="detached", vm="none")

    assert_as_bosh_but(name, tmp_path, correct)


@pytest.mark.parametrize("name", sorted(IGNORED))
def test_an_unchanged_deploy_with_an_ignored_instance_succeeds_and_touches_nothing(name, tmp_path):
    first, _, again = played(name, tmp_path)

    assert again["instances"] == [first["instances"][0] | {"was": "a/0", "vm": "same", "restarted": False}]


def test_an_ignored_instance_gets_no_second_address(tmp_path):
    last = played("ignore-address-reserved", tmp_path)[-1]

    assert [instance["ips"] for instance in last["instances"]] == [{"default": "10.0.1.2"}, {"default": "10.0.1.3"}]


def test_a_scale_down_keeps_the_holder_of_the_vip_address_that_stays_listed(tmp_path):
    (kept,) = played("address-vip-listed-scale-down", tmp_path)[-1]["instances"]

    assert (kept["was"], kept["vm"], kept["ips"]["public"]) == ("a/1", "same", "203.0.113.6")


def test_a_stopped_vm_keeps_its_old_address_from_others_until_it_is_started(tmp_path):
    player, steps = Player(tmp_path), QUIRKS["state-stopped-new-address"]["steps"]
    *_, refused, started = [player.play(step) for step in steps]
    retried = player.play(steps[-2])

    assert refused["error"]["code"] == 130008
    assert "the VM of stopped instance a/0" in refused["message"]
    assert [instance["ips"]["default"] for instance in started["instances"]] == ["10.0.1.201"]
    assert [instance["ips"]["default"] for instance in retried["instances"]] == ["10.0.1.201", "10.0.1.200"]


def test_every_quirk_has_a_test():
    kinds = ("disk-recreate-flag", "errand-from-service", "state-hard-then-soft")

    assert ALONE.union(IGNORED, *map(like, kinds)) == set(QUIRKS)
