"""Plans that delete a deployment."""

from dataclasses import replace

import pytest

from planners import DirectorError, State, state_after
from planners.deployments.deletion import plan_deletion
from planners.deployments.from_state import plan_in_place
from planners.domain.observations import Observations
from planners.domain.request import Request, Verb
from tests.support.binding import group, manifest
from tests.support.planning import deployed, edited, instances_of


def deletion(state, name="d", **more):
    return plan_deletion(name, state, Request(Verb.DELETE, **more), Observations())


def test_a_deletion_frees_the_addresses_and_keeps_the_disks():
    before = deployed(group(instances=2, persistent_disk=10))

    plan = deletion(before)

    after = state_after(plan)
    assert (after.deployments, after.addresses, plan.warnings) == ({}, {}, ())
    assert [(o.disk.cid, o.held_data) for o in after.orphaned_disks] == [
        (i.disk.cid, True) for i in instances_of(before)
    ]


def test_a_group_goes_before_the_one_that_it_depends_on():
    steps = deletion(deployed(group("db", depends_on=[]), group("web", depends_on=["db"]))).graph.steps

    assert [step.label for step in steps if step.kind == "update"] == ["web/0", "db/0"]


def test_an_ignored_instance_is_deleted_only_by_force():
    state = deployed(group())
    state = edited(state, replace(instances_of(state)[0], ignored=True))

    with pytest.raises(DirectorError) as raised:
        deletion(state)
    assert raised.value.name == "DeploymentIgnoredInstancesDeletion"
    assert deletion(state, force=True)["a/0"].action == "delete"


def test_a_nested_deployment_goes_with_its_parent_and_never_alone():
    state = deployed(group(), deployments=[{"name": "child", "manifest": manifest()}])

    assert state_after(deletion(state)).deployments == {}
    with pytest.raises(DirectorError) as raised:
        deletion(state, "d-child")
    assert raised.value.name == "NestedDeployment"


def test_a_half_deleted_deployment_can_be_deleted_but_not_started():
    half_deleted = State({"d": deletion(deployed(group())).root.reserved})

    assert state_after(deletion(half_deleted)).deployments == {}
    with pytest.raises(DirectorError) as raised:
        plan_in_place("d", half_deleted, Request(Verb.START, converge=False), Observations())
    assert raised.value.name == "DeploymentNotFound"
