"""Heat's rules for the size that a signal gives a group, and the size that a deploy gives it."""

from dataclasses import replace

import pytest

from planners.domain.scaling import (
    Adjustment,
    Dropped,
    GroupSize,
    Scaling,
    ScalingPolicy,
    UnfinishedResize,
    after_resize,
    judge_signal,
)
from tests.support.binding import cloud, group
from tests.support.planning import actions, deployed, planned

ADD, PERCENT, SET = Adjustment.ADD, Adjustment.ADD_PERCENT, Adjustment.SET
UP = ScalingPolicy("up", ADD, 1, cooldown=60)
THREE = GroupSize(3, Scaling(0, 20, cooldown=10))


@pytest.mark.parametrize(
    ("size", "adjustment", "amount", "min_step", "bounds", "expected"),
    [
        (3, ADD, 2, 0, (0, 20), 5),
        (3, ADD, -2, 0, (0, 20), 1),
        (3, SET, 7, 0, (0, 20), 7),
        (3, SET, 0, 0, (0, 20), 0),
        (10, PERCENT, 50, 0, (0, 20), 15),
        # A share of less than one instance is rounded away from zero, and any other towards it.
        (3, PERCENT, 10, 0, (0, 20), 4),
        (3, PERCENT, -10, 0, (0, 20), 2),
        (3, PERCENT, 66, 0, (0, 20), 4),
        (3, PERCENT, -66, 0, (0, 20), 2),
        (3, PERCENT, 67, 0, (0, 20), 5),
        (3, PERCENT, -100, 0, (0, 20), 0),
        (0, PERCENT, 50, 0, (0, 20), Dropped.SAME_SIZE),
        # It is then raised to the least step.
        (4, PERCENT, 25, 3, (0, 20), 7),
        (4, PERCENT, -25, 3, (0, 20), 1),
        (10, PERCENT, 50, 2, (0, 20), 15),
        (0, PERCENT, 50, 2, (0, 20), 2),  # Heat would take this step downwards, and so stay at 0.
        # The result is clamped.
        (3, ADD, 9, 0, (2, 5), 5),
        (3, ADD, -9, 0, (2, 5), 2),
        (3, SET, 9, 0, (2, 5), 5),
        (3, PERCENT, -25, 3, (2, 5), 2),
        (5, ADD, 1, 0, (2, 5), Dropped.SAME_SIZE),
        (3, SET, 3, 0, (2, 5), Dropped.SAME_SIZE),
    ],
)
def test_a_policy_changes_the_size_by_heats_rules(size, adjustment, amount, min_step, bounds, expected):
    policy = ScalingPolicy("policy", adjustment, amount, min_step)
    assert judge_signal(GroupSize(size, Scaling(*bounds)), policy, now=0) == expected


@pytest.mark.parametrize(
    ("resized_by", "had_work", "now", "is_resizing", "expected"),
    [
        (UP, True, 159, False, Dropped.COOLDOWN),
        (UP, True, 160, False, 4),
        (UP, True, 160, True, Dropped.RESIZING),
        (UP, False, 100, False, 4),
        (None, True, 109, False, Dropped.COOLDOWN),
        (None, True, 110, False, 4),
    ],
)
def test_a_cooldown_starts_when_a_change_has_finished(resized_by, had_work, now, is_resizing, expected):
    before = replace(THREE, unfinished=UnfinishedResize() if had_work else None)
    assert judge_signal(after_resize(before, resized_by, now=100), UP, now, is_resizing) == expected


def test_a_shorter_cooldown_does_not_end_a_longer_one():
    before = replace(THREE, cooldown_ends=500, unfinished=UnfinishedResize())
    assert after_resize(before, None, now=100).cooldown_ends == 500


def web(instances, least=1, most=9, name="web", **more):
    made = group(name, instances=instances, scaling={"min": least, "max": most}, **more)
    return {key: value for key, value in made.items() if value is not None}


@pytest.mark.parametrize(
    ("before", "after", "size"),
    [
        (None, web(3), 3),
        (None, web(None, least=2), 2),
        (web(3), web(5), 3),
        (web(3), web(None), 3),
        (web(3), web(3, least=4), 4),
        (web(3), web(3, most=2), 2),
        (web(3), group("web", instances=1), 1),
        (group("web", instances=3), web(None), 3),
        (group("web", instances=3), web(4), 4),
        (web(3), web(1, name="front", migrated_from=[{"name": "web"}]), 3),
    ],
)
def test_a_deploy_changes_a_stored_size_only_to_keep_it_within_the_bounds(before, after, size):
    assert planned(after, on=before and deployed(before)).groups[0].instances == size


def test_a_group_takes_as_many_of_its_listed_vip_addresses_as_it_has_instances():
    networks = [{"name": "net", "default": ["dns", "gateway"]}, {"name": "vip", "static_ips": ["192.0.2.1-192.0.2.9"]}]
    plan = planned(web(2, networks=networks), config=cloud({"name": "vip", "type": "vip"}))
    assert [change.ips["vip"] for change in plan.changes] == ["192.0.2.1", "192.0.2.2"]


def test_an_edit_of_instances_that_has_no_effect_is_pointed_out():
    [warning] = (each for each in planned(web(5), on=deployed(web(3))).all_warnings if each.code == "no-effect")
    assert "stays at 3" in warning.text


def test_new_bounds_alone_are_a_change_to_deploy():
    plan = planned(web(3, most=4), on=deployed(web(3)))
    assert (actions(plan), plan.is_empty) == ({}, False)
