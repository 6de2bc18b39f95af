"""A plan says when the manifest drops a verification or its rollback, although no instance changes for that."""

import pytest

from planners import plan_deploy, state_after
from planners.views.dangers import dangers
from tests.support.binding import cloud, group, manifest
from tests.support.planning import planned

UPDATE = manifest()["update"]
SMOKE = group("smoke", lifecycle="errand")
VERIFIED = group("web", update={"verify": "smoke"})


def removed(plan):
    return [warning.text for warning in plan.coded_warnings if warning.code == "safeguard-removed"]


def test_a_plan_warns_of_each_safeguard_that_goes_and_only_once():
    state = state_after(planned(VERIFIED, SMOKE, update=UPDATE | {"on_failure": "rollback"}))

    plan = planned(group("web"), SMOKE, on=state)

    assert removed(plan) == [
        "web: updates are no longer verified by 'smoke'",
        "deployment d: a failed deploy is no longer rolled back",
    ]
    assert (plan.changes, plan.is_empty) == ((), False)
    assert [danger.subject for danger in dangers(plan)] == ["web", "deployment d"]
    assert removed(planned(group("web"), SMOKE, on=state_after(plan))) == []


def test_a_safeguard_that_stays_or_goes_with_its_group_is_no_news():
    state = state_after(planned(VERIFIED, SMOKE))

    assert removed(planned(VERIFIED, SMOKE, on=state)) == removed(planned(group("other"), on=state)) == []


@pytest.mark.parametrize(("web", "on_failure"), [(group("web"), "rollback"), (VERIFIED, "stop")])
def test_a_rule_for_a_group_asks_for_approval_of_losing_a_safeguard(web, on_failure):
    state = state_after(planned(VERIFIED, SMOKE, update=UPDATE | {"on_failure": "rollback"}))
    rules = {"rules": [{"name": "four-eyes", "approvals": 1, "include": {"instance_groups": ["web"]}}]}
    edited = manifest(web, SMOKE, update=UPDATE | {"on_failure": on_failure})

    assert "needs-approval" in plan_deploy(edited, cloud_config=cloud(), state=state, rules=rules).warning_codes
