import pytest

from planners.domain.desired import Dependency, Nested, WaitCondition
from tests.support.binding import bound, codes, group, manifest


def child(name="db", **keys):
    return {"name": name, "manifest": {"name": "any"}, **keys}


def condition(name="ready", **keys):
    return {"name": name, "timeout": 60, **keys}


def test_groups_conditions_and_children_depend_on_each_other():
    deployment = bound(
        manifest(
            group("a"),
            group("b", depends_on=[]),
            group("c", depends_on=["db"]),
            wait_conditions=[condition(depends_on=["a"], count="all"), condition("gate", timeout="0.5")],
            deployments=[child(count=2, vars={"k": "((pw))"}, depends_on=["ready"])],
            outputs={"address": "((instance_groups.a.ips))"},
            features={"update_order": "links"},
        )
    )

    assert [group.depends_on for group in deployment.groups] == [None, (), (Dependency("db"),)]
    assert deployment.wait_conditions == (
        WaitCondition("ready", 60, None, (Dependency("a"),)),
        WaitCondition("gate", 0.5),
    )
    assert deployment.nested == (Nested("db", {"name": "any"}, {"k": "((pw))"}, 2, (Dependency("ready"),)),)
    assert deployment.outputs == {"address": "((instance_groups.a.ips))"}
    assert deployment.order_by_links


def test_a_parent_needs_nothing_but_its_children():
    deployment = bound({"name": "parent", "deployments": [child()]})

    assert (deployment.groups, deployment.releases, len(deployment.nested)) == ((), (), 1)


@pytest.mark.parametrize(
    ("keys", "code"),
    [
        ({"instance_groups": [group(depends_on=["nothing"])]}, "UnknownDependency"),
        ({"wait_conditions": [condition("a")]}, "ValidationInvalidValue"),
        ({"wait_conditions": [condition("db")], "deployments": [child()]}, "ValidationInvalidValue"),
        ({"wait_conditions": [condition(count=0)]}, "ValidationInvalidType"),
        ({"wait_conditions": [condition(count="all")]}, "ValidationInvalidValue"),
        ({"wait_conditions": [condition(timeout=float("inf"))]}, "ValidationInvalidType"),
        ({"wait_conditions": [{"name": "ready"}]}, "ValidationMissingField"),
        ({"deployments": [child(manifest="db.yml")]}, "NestedDeployment"),
        ({"deployments": [child(count=10**9)]}, "LimitExceeded"),
        ({"deployments": [child("a_b"), child("a-b")]}, "DeploymentCanonicalNameTaken"),
        ({"deployments": [child(count=2), child("db-1")]}, "DeploymentCanonicalNameTaken"),
        ({"features": {"update_order": "random"}}, "ValidationInvalidValue"),
    ],
)
def test_a_faulty_addition_gets_one_error(keys, code):
    assert codes(manifest(**keys)) == [code]
