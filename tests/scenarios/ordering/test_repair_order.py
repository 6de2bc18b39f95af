import pytest

from director import DirectorError
from tests.support.sim_director import group, manifest
from tests.support.stacks import UPDATING, WAITING, gated, nested, post

TREE = manifest(
    group("web", depends_on=["db"]),
    deployments=[nested("db", group("db", 2)), nested("app", group("app"), entry={"depends_on": ["web"]})],
)
IN_ORDER = ["demo-db/db/0", "demo-db/db/1", "web/0", "demo-app/app/0"]


def lose(stack, *instances):
    """The VMs of those instances, or all."""
    for vm in stack.cloud.vms():
        if not instances or vm.instance in instances:
            stack.cloud.lose_vm(vm.cid)
    stack.started()


@pytest.mark.parametrize(
    ("lost", "started"), [((), IN_ORDER), (("app/0", "db/1"), ["demo-db/db/1", "demo-app/app/0"])], ids=["all", "some"]
)
def test_a_repair_follows_the_order_across_nested_deployments(stack, lost, started):
    stack.deploy(TREE)
    lose(stack, *lost)

    stack.director.cloud_check("demo")

    assert stack.started() == started


@pytest.mark.parametrize("method", ["delete_vm", "create_vm", "pre-start"])
def test_one_failure_holds_up_no_other_repair(stack, method):
    stack.deploy(TREE)
    lose(stack)
    cannot_tell = {"method": "has_vm", "instance": "db/0", "error": "NotImplemented"}  # Or the VM counts as deleted.
    stack.configure(fail=[{"method": method, "instance": "db/0", "error": "NotSupported"}, cannot_tell])

    with pytest.raises(DirectorError, match="demo > demo-db > "):
        stack.director.cloud_check("demo")
    assert stack.started() == IN_ORDER[1:]

    stack.configure()
    stack.director.cloud_check("demo")
    assert (stack.started(), stack.director.scan("demo")) == (IN_ORDER[:1], [])


def test_a_repair_waits_for_a_job_that_signals(stack):
    stack.deploy(gated(), {"id": "dns/0"})
    lose(stack)
    seen = []
    stack.when(WAITING, "ready", lambda: (seen.extend(stack.started()), post(stack.condition().url, {"id": "dns/0"})))

    stack.director.cloud_check("demo")

    assert (seen, stack.started()) == (["dns/0"], ["portal/0"])


def test_a_repair_waits_for_the_condition_of_a_nested_deployment_only_if_it_holds_something_back(stack):
    ready = [{"name": "ready", "depends_on": ["db"], "timeout": 0.01}]
    stack.signal_at(UPDATING, "demo-db: db/0", {"id": "db/0"})
    stack.deploy(
        manifest(group("web", depends_on=["db"]), deployments=[nested("db", group("db"), wait_conditions=ready)])
    )
    lose(stack, "db/0")
    stack.director.cloud_check("demo")
    lose(stack)

    with pytest.raises(DirectorError, match="demo-db > wait condition ready: timed out"):
        stack.director.cloud_check("demo")


@pytest.mark.parametrize(
    ("signals", "error"), [([], "missing: dns/0"), ([{"id": "dns/0", "status": "FAILURE"}], "FAILURE was signalled")]
)
def test_a_sender_that_is_not_ready_is_reported_and_leaves_the_condition_met(stack, signals, error):
    stack.deploy(gated(), {"id": "dns/0"})
    lose(stack)
    stack.signal_at(UPDATING, "dns/0", *signals)

    with pytest.raises(DirectorError, match=error):
        stack.director.cloud_check("demo")
    assert (stack.started(), stack.condition().status) == (["dns/0", "portal/0"], "met")

    lose(stack)
    stack.signal_at(UPDATING, "dns/0", {"id": "dns/0"})
    stack.director.cloud_check("demo")


def test_a_repair_waits_neither_for_a_person_who_named_an_instance_nor_for_a_sender_that_failed(stack):
    stack.failure(gated())
    stack.director.signal("demo", "ready", id="dns/0")
    stack.deploy(gated())
    lose(stack)
    stack.director.cloud_check("demo")
    stack.failure(gated("v2"), {"status": "FAILURE", "id": "dns/0"})
    lose(stack)

    stack.director.cloud_check("demo")

    assert stack.started() == ["dns/0", "portal/0"]


def test_a_repair_neither_waits_for_an_approval_nor_gives_one(stack):
    stack.deploy(gated(), {})
    lose(stack)
    stack.director.cloud_check("demo")
    stack.failure(gated("v2"), {"status": "FAILURE"})
    lose(stack)

    stack.director.cloud_check("demo")

    assert (stack.started(), stack.condition().status) == (["dns/0", "portal/0"], "failed")
    assert "0 of 1 signal" in str(stack.failure(gated("v2")))
