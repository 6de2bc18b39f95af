"""A plan's groups: their sizes, batches, and the most instances down at once."""

import pytest

from planners import state_after
from planners.deployments.deletion import plan_deletion
from planners.deployments.from_state import plan_in_place
from planners.domain.observations import Observations
from planners.domain.request import Damage, Request, Verb
from tests.support.binding import group
from tests.support.planning import deployed, instances_of, planned

NEW = {"env": {"new": True}}
FIVE = deployed(group(instances=5))


def figures(plan):
    return {g.name: (g.instances_before, g.instances, g.most_down, g.removed) for g in plan.groups}


def batches(plan):
    return [(batch.azs, batch.instances, batch.at_once, batch.canary) for batch in plan.groups[0].batches]


def alone(state, verb, target=None, **more):
    return plan_in_place("d", state, Request(verb, target, converge=False, **more), Observations())


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ({}, (5, 5, 0, 0)),
        ({"instances": 9}, (5, 9, 0, 0)),
        (NEW, (5, 5, 2, 0)),
        (NEW | {"update": {"vm_strategy": "create-swap-delete"}}, (5, 5, 2, 0)),
        (NEW | {"update": {"max_in_flight": "100%"}}, (5, 5, 4, 0)),
        (NEW | {"update": {"max_in_flight": "100%", "canaries": 0}}, (5, 5, 5, 0)),
        (NEW | {"update": {"max_in_flight": 1, "canaries": 4}}, (5, 5, 1, 0)),
        (NEW | {"instances": 20, "update": {"max_in_flight": 10}}, (5, 20, 4, 0)),
        ({"instances": 4}, (5, 4, 1, 1)),
        ({"instances": 1, "update": {"max_in_flight": 1}}, (5, 1, 1, 4)),
        ({"instances": 1, "update": {"max_in_flight": 3}}, (5, 1, 3, 4)),
        ({"azs": ["z2"]}, (5, 5, 2, 5)),
    ],
)
def test_only_instances_that_were_serving_count_as_down(keys, expected):
    assert figures(planned(group(**{"instances": 5} | keys), on=FIVE)) == {"a": expected}


def test_a_first_deploy_takes_nothing_down():
    assert figures(planned(group(instances=3), group("b"))) == {"a": (0, 3, 0, 0), "b": (0, 1, 0, 0)}


def test_azs_take_turns_and_only_the_first_has_canaries():
    spread = {"instances": 8, "azs": ["z1", "z2"], "update": {"max_in_flight": "100%"}}

    plan = planned(group(**spread, **NEW), on=deployed(group(**spread)))

    assert batches(plan) == [(("z1",), 1, 1, True), (("z1",), 3, 3, False), (("z2",), 4, 4, False)]
    assert (plan.groups[0].canaries, plan.groups[0].most_down) == (1, 4)


def test_a_renamed_group_keeps_its_size_and_says_where_it_comes_from():
    plan = planned(group("b", instances=4, migrated_from=[{"name": "a"}]), on=FIVE)

    assert figures(plan) == {"b": (5, 4, 2, 1)}
    assert plan.groups[0].former_names == ("a",)


def test_a_removed_group_or_deployment_goes_all_at_once():
    assert figures(planned(group("b"), on=FIVE)) == {"b": (0, 1, 0, 0), "a": (5, 0, 5, 5)}
    assert figures(plan_deletion("d", FIVE, Request(Verb.DELETE), Observations())) == {"a": (5, 0, 5, 5)}


def test_stopped_instances_add_up_and_are_not_counted_again_later():
    assert alone(FIVE, Verb.RESTART).groups[0].most_down == 2
    assert alone(FIVE, Verb.STOP).groups[0].most_down == 5
    one_stopped = state_after(alone(FIVE, Verb.STOP, "a/0"))

    (rest,) = alone(one_stopped, Verb.STOP, hard=True).groups

    assert (rest.most_down, rest.already_down) == (4, 1)


def test_a_repair_takes_down_nothing_that_was_serving():
    first, second, *_ = instances_of(FIVE)
    damage = {first.id: frozenset({Damage.VM_LOST}), second.id: frozenset({Damage.JOBS_DOWN})}

    (repaired,) = alone(FIVE, Verb.REPAIR, damage=damage).groups

    assert (repaired.most_down, repaired.already_down) == (0, 2)


def test_an_errand_group_is_never_down():
    errand = group(lifecycle="errand")

    (kept,) = planned(errand, on=deployed(errand)).groups

    assert (kept.instances, kept.most_down, kept.already_down) == (1, 0, 0)


@pytest.mark.parametrize(("size", "expected"), [(5, (("", 10, 5),)), (10, ()), (20, ()), (0, ())])
def test_a_change_names_the_disks_that_shrink(size, expected):
    plan = planned(group(persistent_disk=size), on=deployed(group(persistent_disk=10)))

    assert plan["a/0"].shrinking_disks == expected
