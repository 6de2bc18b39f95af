"""A mistake that is made a thousand times costs little more than reading it."""

from difflib import SequenceMatcher
from unittest.mock import patch

import pytest

from planners.errors import suggest
from planners.instances.instance_planner import InstancePlanner
from tests.support.binding import group, manifest
from tests.support.planning import planned, refusal

NAMES = [f"service-{number}-worker" for number in range(1000)]


@pytest.mark.parametrize("typed", ["servce-123-worker", "service-123-wroker", "ervice-123-worker", "service123-worker"])
def test_a_suggestion_compares_only_a_few_of_many_names(typed):
    with patch.object(SequenceMatcher, "set_seq1", autospec=True, side_effect=SequenceMatcher.set_seq1) as compared:
        assert suggest(typed, NAMES, "add it").startswith("did you mean 'service-123-worker'?")
    assert compared.call_count < 20


def entry(count, child, **more):
    return {"name": "child", "count": count, "manifest": child, **more}


@pytest.mark.parametrize(
    "nested",
    [
        entry(900, manifest(group(instances=90_000))),
        entry(900, manifest(group(instances=112))),
        entry(900, manifest(group(instances="((size))")), vars={"size": 200}),
        entry(40, manifest(group(), deployments=[entry(40, manifest())])),
    ],
)
def test_nested_deployments_beyond_a_limit_are_refused_before_any_is_planned(nested):
    with patch.object(InstancePlanner, "reserve", side_effect=AssertionError):
        assert refusal(group(), deployments=[nested]).name == "LimitExceeded"


def test_a_size_that_only_planning_can_tell_is_planned():
    assert len(planned(group(), deployments=[entry(3, manifest(group(instances="((index))")))]).changes) == 4
