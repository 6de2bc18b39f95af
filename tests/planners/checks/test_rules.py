"""Rules are pure functions of a plan, so they also hold offline."""

import pytest

from planners import DirectorError, plan_deploy, state_after
from tests.support.binding import cloud, group, manifest

AT_ONCE = {"canaries": 0, "max_in_flight": "100%", "canary_watch_time": 1, "update_watch_time": 1}


def causes(before, after, *rules, **flags):
    """What the rules say against a change, each as `RULE: CAUSE`."""
    state = state_after(plan_deploy(before, cloud_config=cloud()))
    config = {"rules": [{"name": f"r{number}", **rule} for number, rule in enumerate(rules)]}
    try:
        plan_deploy(after, cloud_config=cloud(), state=state, rules=config, **flags)
    except DirectorError as error:
        if error.name != "RuleBroken":
            raise
        return [problem.cause for problem in error.problems]
    return []


def recreating(size, in_flight, rule):
    deployment = manifest(group("a", instances=size), update=AT_ONCE | {"max_in_flight": in_flight})
    return causes(deployment, deployment, rule, recreate=True)


@pytest.mark.parametrize(
    ("size", "in_flight", "max_down", "is_refused"),
    [
        (5, 1, 1, False),
        (5, 2, 1, True),
        (5, "100%", 5, False),
        (5, 2, "50%", False),
        (5, 3, "50%", True),
        (1, 1, "10%", False),
        (1, 1, 0, True),
        (1, 1, "0%", True),
    ],
)
def test_max_down_is_compared_with_what_the_plan_takes_down(size, in_flight, max_down, is_refused):
    assert bool(recreating(size, in_flight, {"max_down": max_down})) is is_refused


def test_new_instances_are_not_down():
    before, after = (manifest(group("a", instances=size), update=AT_ONCE) for size in (1, 6))

    assert causes(before, after, {"max_down": 0}) == []


@pytest.mark.parametrize(
    ("scope", "groups"),
    [
        ({}, "ab"),
        ({"include": {"instance_groups": ["a"]}}, "a"),
        ({"include": {"deployments": ["d"], "instance_groups": ["b"]}}, "b"),
        ({"include": {"deployments": ["other"], "instance_groups": ["b"]}}, ""),
        ({"exclude": {"instance_groups": ["a"]}}, "b"),
        ({"exclude": {"deployments": ["d"]}}, ""),
        ({"exclude": {"deployments": ["other"], "instance_groups": ["a"]}}, "ab"),
    ],
)
def test_a_rule_covers_what_it_includes_and_does_not_exclude(scope, groups):
    both = manifest(group("a"), group("b"))

    found = causes(both, both, {"max_down": 0, **scope}, recreate=True)

    assert [cause.split("'")[3] for cause in found] == list(groups)


def test_a_group_does_not_escape_its_rule_by_a_new_name():
    before = manifest(group("a", instances=2, persistent_disk=100))
    after = manifest(group("b", instances=1, persistent_disk=100, migrated_from=[{"name": "a"}]))

    [cause] = causes(before, after, {"forbid": ["orphan_disk"], "include": {"instance_groups": ["a"]}})

    assert "orphans a disk" in cause


def test_a_rule_for_a_deployment_covers_those_nested_in_it():
    child = {"name": "db", "manifest": manifest(group("a", persistent_disk=100))}
    rule = {"forbid": ["delete_deployment", "orphan_disk"], "include": {"deployments": ["d"]}}

    found = causes(manifest(group("a"), deployments=[child]), manifest(group("a")), rule)

    assert [cause.partition("the plan for ")[2] for cause in found] == [
        "'d-db' deletes it",
        "'d-db' orphans a disk of a/0",
    ]


def test_a_disk_whose_data_is_copied_is_not_orphaned_but_may_shrink():
    before, after = (manifest(group("a", persistent_disk=size)) for size in (200, 100))

    [cause] = causes(before, after, {"forbid": ["orphan_disk"]}, {"forbid": ["shrink_disk"]})

    assert cause == "rule 'r1' refuses this: it forbids shrink_disk, and the plan for 'd' shrinks a disk of a/0"


def test_an_offline_plan_says_which_approvals_it_needs():
    rules = "rules: [{name: four-eyes, approvals: 2, include: {instance_groups: [a]}}]"
    state = state_after(plan_deploy(manifest(group("a"), group("b")), cloud_config=cloud()))

    def codes(*groups):
        return plan_deploy(manifest(*groups), cloud_config=cloud(), state=state, rules=rules).warning_codes

    assert "needs-approval" in codes(group("a", instances=2), group("b"))
    assert "needs-approval" not in codes(group("a"), group("b", instances=2))


def test_rules_that_are_checked_against_no_earlier_deploy_say_so():
    plan = plan_deploy(manifest(group("a")), cloud_config=cloud(), rules="rules: [{name: r, max_down: 1}]")

    assert "assumed-state" in plan.warning_codes


def test_a_faulty_rule_is_reported_with_its_line(tmp_path):
    (tmp_path / "rules.yml").write_text("rules:\n- name: quorum\n  max_down: one\n")

    with pytest.raises(DirectorError) as raised:
        plan_deploy(manifest(group("a")), cloud_config=cloud(), rules=tmp_path / "rules.yml")

    assert "rules.yml:3" in str(raised.value)
