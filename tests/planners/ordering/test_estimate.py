"""A plan's estimate: the earlier runs' durations, played through the task graph."""

from dataclasses import replace

import pytest

from planners.ordering.estimate import estimate
from planners.views.outlook import estimate_in_words
from tests.support.binding import group
from tests.support.planning import deployed, planned

NEW = {"env": {"new": True}}
PACE = {"canaries": 1, "max_in_flight": 2, "canary_watch_time": "3000-60000", "update_watch_time": "1000-60000"}
QUICK = dict.fromkeys(("drain", "stop", "prepare", "apply", "start", "come-up", "post-start", "post-deploy"), 0)


def five(name="a", **keys):
    return group(name, **{"instances": 5} | keys | {"update": PACE | keys.get("update", {})})


def timed(state, seconds):
    """The state after runs that measured these seconds, each for the group `a` unless it is given by subject."""
    timings = {activity: its if isinstance(its, dict) else {"a": its} for activity, its in seconds.items()}
    stored = state.deployments["d"]
    return replace(state, deployments={"d": replace(stored, record=replace(stored.record, timings=timings))})


@pytest.mark.parametrize(
    ("keys", "seconds"),
    [
        ({}, 3 + 2 * 1),
        ({"update": {"max_in_flight": 1}}, 3 + 4 * 1),
        ({"update": {"max_in_flight": "100%", "canaries": 0}}, 1),
        ({"azs": ["z1", "z2"], "update": {"max_in_flight": 5}}, 3 + 1 + 1),
    ],
)
def test_without_earlier_runs_the_least_watch_times_give_a_lower_bound(keys, seconds):
    plan = planned(five(**keys))

    assert plan.estimate_seconds == seconds
    assert estimate_in_words(plan).startswith(f"at least {seconds} s")


@pytest.mark.parametrize(
    ("keys", "seconds", "expected"),
    [
        ({}, {"create-vm": 10, "delete-vm": 5}, 18 + 2 * 16),
        ({}, {"create-vm": 0, "delete-vm": 0, "come-up": 2, "post-deploy": 7}, 3 + 2 * 2 + 7),
        ({"update": {"vm_strategy": "create-swap-delete"}}, {"create-vm": 10}, 10 + 3 + 2 * 1),
        ({"instances": 1}, {"create-vm": 10, "delete-vm": 5}, 2 * 5 + 18),
    ],
)
def test_each_step_takes_what_its_work_took_before(keys, seconds, expected):
    plan = planned(five(**keys, **NEW), on=timed(deployed(five()), QUICK | seconds))

    assert (plan.estimate_seconds, plan.estimate.is_complete) == (expected, True)


@pytest.mark.parametrize(("serial", "expected"), [(True, 30 + 60 + 45), (False, 60)])
def test_a_group_has_its_own_times_or_else_the_mean_and_parallel_groups_overlap(serial, expected):
    names, update = ("a", "b", "c"), {"serial": serial}
    state = timed(deployed(*map(five, names)), {"come-up": {"a": 10, "b": 20}})

    assert planned(*(five(name, update=update, **NEW) for name in names), on=state).estimate_seconds == expected


def test_vms_are_made_only_as_many_at_once_as_the_cloud_is_asked():
    plan = planned(five(instances=10), on=timed(deployed(five()), {"create-vm": 100}))

    assert (estimate(plan).seconds, estimate(plan, most_cloud_calls=2).seconds) == (105, 305)


def test_a_plan_without_changes_takes_no_time():
    assert planned(five(), on=timed(deployed(five()), {"post-deploy": 9})).estimate_seconds == 0
