"""Stored rules hold for every change, whichever command makes it."""

import pytest

from director import DirectorError, Operator, Sources
from director.operations.disks import orphan_disk
from tests.support.sim_director import SimDirector, group, manifest

SECRET = [{"name": "token", "type": "password"}]


def demo(greeting="hello", instances=3, disk=1024, **more):
    nodes = group("node", instances, properties={"greeting": greeting}, persistent_disk=disk)
    return manifest(nodes, group("smoke", job="check", lifecycle="errand"), **more)


@pytest.fixture
def sim(tmp_path):
    sim = SimDirector(tmp_path)
    with sim.director:
        sim.director.deploy(demo())
        sim.new_calls()
        yield sim


def store(sim, name="default", **rule):
    sim.director.update_config("rules", {"rules": [{"name": "careful", **rule}]}, name=name)


def refusal(change):
    with pytest.raises(DirectorError) as raised:
        change()
    assert raised.value.name == "RuleBroken"
    return str(raised.value)


def test_each_command_is_refused_before_it_changes_anything(sim):
    store(sim, max_down=1, forbid=["orphan_disk", "shrink_disk", "skip_drain", "delete_deployment"])
    director, before = sim.director, sim.instances()
    changes = [
        lambda: director.plan(demo("hi", update={"max_in_flight": "100%"})),
        lambda: director.deploy(demo("hi"), max_in_flight=2),
        lambda: director.deploy(demo(instances=2)),
        lambda: director.deploy(demo(disk=512)),
        lambda: director.recreate("demo", max_in_flight="100%"),
        lambda: director.restart("demo", "node/0", skip_drain=True),
        lambda: director.stop("demo"),
        lambda: director.delete_deployment("demo", force=True),
    ]

    for change in changes:
        assert "rule 'careful' refuses this" in refusal(change)

    assert sim.instances() == before
    assert not sim.new_calls("stop", "drain", "apply", "delete_vm", "detach_disk")
    assert len(director.history("demo")) == 1


def test_a_plan_within_the_rules_is_carried_out(sim):
    store(sim, max_down=1, forbid=["orphan_disk", "shrink_disk", "skip_drain", "regenerate_variable"])

    result = sim.director.deploy(demo("((token))", instances=4, disk=2048, variables=SECRET))

    assert (len(result.plan.changes), result.plan.warnings) == (4, ())


def test_a_saved_plan_and_a_rollback_meet_the_rules_of_today(sim, tmp_path):
    sim.director.deploy(demo(instances=4))
    sim.director.plan(demo(), out=tmp_path / "saved")
    store(sim, forbid=["orphan_disk"])

    assert "node/3" in refusal(lambda: sim.director.rollback("demo"))
    with pytest.raises(DirectorError, match="a config"):
        sim.director.apply(tmp_path / "saved")
    assert "node/3" in sim.instances()


def test_a_credential_is_not_replaced_by_rotation_a_flag_or_by_hand(sim):
    sim.director.deploy(demo("((token))", variables=SECRET))
    store(sim, forbid=["regenerate_variable"])
    before, given = sim.director.variables("demo"), Sources(values={"token": "another"})

    assert "'token'" in refusal(lambda: sim.director.plan_rotation("demo", "token"))
    assert "'token'" in refusal(lambda: sim.director.rotate("demo", "token"))
    assert "'token'" in refusal(lambda: sim.director.deploy(demo("((token))", variables=SECRET), sources=given))
    assert "'token'" in refusal(lambda: sim.director.set_variables("demo", {"new": "one", "token": "another"}))
    assert "'token'" in refusal(lambda: sim.director.delete_variable("demo", "token"))
    assert sim.director.variables("demo") == before


def test_a_shared_variable_is_protected_by_the_rules_of_those_who_use_it(sim):
    shared = [{"name": name, "type": "password", "update_mode": "converge"} for name in ("/used", "/unused")]

    def owner(variables):
        return manifest(group("node", properties={"greeting": "((/used))((/unused))"}), name="a", variables=variables)

    sim.director.deploy(owner(shared))
    sim.director.deploy(demo("((/used))"))
    store(sim, forbid=["regenerate_variable"], include={"deployments": ["demo"]})
    before = sim.director.variables("a")

    assert "'/used' in 'demo'" in refusal(lambda: sim.director.rotate("a", "/used"))
    assert "'/used'" in refusal(lambda: sim.director.plan(owner([shared[0] | {"options": {"length": 9}}, shared[1]])))
    store(sim, approvals=1, forbid=["regenerate_variable"], include={"deployments": ["demo"]})
    assert "changes 'demo', which needs 1 approval" in refusal(lambda: sim.director.rotate("a", "/used"))
    assert sim.director.variables("a") == before
    assert sim.director.set_variables(None, {"/unused": "another"}) == ["/unused"]


def test_instances_that_stay_stopped_count_as_down(sim):
    store(sim, max_down=1)
    sim.director.stop("demo", "node/0")

    assert "2 down at once (with 1 down already)" in refusal(lambda: sim.director.stop("demo", "node/1"))
    assert "first start" in refusal(lambda: sim.director.plan(demo("hi")))
    assert sim.director.plan(demo(instances=4)).changes


def test_the_rollback_after_a_failure_slows_down_for_a_rule(sim):
    sim.director.deploy(demo(update={"canaries": 0, "max_in_flight": "100%"}))
    store(sim, max_down=1)
    sim.configure(fail=[{"method": "start", "instance": "node/2", "times": 1}])

    with pytest.raises(DirectorError, match="was rolled back"):
        sim.director.deploy(demo("hi", update={"on_failure": "rollback"}))


def test_approvals_for_a_group_cover_what_its_scaling_could_do_but_not_the_rest(sim):
    def two(greeting="hello", most=3, other="hello", **more):
        nodes = group("node", 1, properties={"greeting": greeting}, scaling={"min": 0, "max": most})
        return manifest(nodes, group("other", properties={"greeting": other}), name="two", **more)

    def needs_approval(document):
        return "needs-approval" in sim.director.plan(document).warning_codes

    sim.director.deploy(two())
    store(sim, approvals=1, include={"instance_groups": ["node"]})

    assert not needs_approval(two(other="((token))", variables=SECRET))
    assert needs_approval(two(most=30))
    sim.director.ignore("two", "node")
    assert needs_approval(two("hi"))


def test_a_disk_is_not_orphaned_by_hand(sim):
    sim.director.stop("demo", "node/0", hard=True)
    store(sim, forbid=["orphan_disk"])
    disk = sim.instances()["node/0"].disk_cid

    assert "node/0" in refusal(lambda: orphan_disk(sim.director._workspace, Operator(), disk))
    assert sim.instances()["node/0"].disk_cid == disk


def test_an_override_lets_one_rule_pass_and_becomes_an_event(sim):
    store(sim, max_down=1)
    sim.director.update_config("rules", {"rules": [{"name": "keep-data", "forbid": ["orphan_disk"]}]}, name="data")

    with sim.another(Operator(name="ops", overrides={"careful": "it is down anyway"})) as admin:
        assert "'keep-data'" in refusal(lambda: admin.deploy(demo("hi", instances=2), max_in_flight=3))
        admin.deploy(demo("ho"))
        result = admin.deploy(demo("hi"), max_in_flight=3)

    [event] = [event for event in sim.director.events().values() if event.action == "override"]
    assert (event.user, event.object_name, event.task, event.deployment) == ("ops", "careful", result.task, "demo")
    assert event.context["reason"] == "it is down anyway"
    assert result.plan.warning_codes == ("rule-overridden",)


@pytest.mark.parametrize("overrides", [{"carful": "a typo"}, {"careful": " "}])
def test_an_override_needs_a_rule_and_a_reason(sim, overrides):
    store(sim, max_down=1)

    with sim.another(Operator(overrides=overrides)) as admin, pytest.raises(DirectorError) as raised:
        admin.deploy(demo("hi"))

    assert raised.value.name == "BadUsage"


def test_a_change_needs_its_approvals_but_a_repair_an_errand_and_the_same_manifest_do_not(sim):
    store(sim, approvals=1, max_down=0, forbid=["skip_drain"], exclude={"instance_groups": ["other"]})
    director = sim.director

    assert director.plan(demo(instances=4)).warning_codes == ("needs-approval",)
    assert "needs 1 approval" in refusal(lambda: director.deploy(demo(instances=4)))
    assert "needs 1 approval" in refusal(lambda: director.deploy(demo(update={"max_in_flight": 3})))
    assert "needs 1 approval" in refusal(lambda: director.delete_deployment("demo"))

    lost = sim.instances()["node/1"].vm_cid
    sim.cloud.lose_vm(lost)
    director.cloud_check("demo", auto=True)
    director.run_errand("demo", "smoke")
    assert director.deploy(demo()).plan.is_empty
    assert sim.instances()["node/1"].vm_cid not in (lost, None)


@pytest.mark.parametrize(
    ("rule", "cause"),
    [
        ({"name": "other", "max_dwn": 1}, "did you mean 'max_down'"),
        ({"name": "other", "forbid": ["orphan_disks"]}, "did you mean 'orphan_disk'"),
        ({"name": "other", "max_down": 1, "include": {"deployment": ["db"]}}, "did you mean 'deployments'"),
        ({"name": "other"}, "limits nothing"),
        ({"name": "a=b", "max_down": 1}, "has a '='"),
        ({"name": "careful", "approvals": 2}, "another rule has this name"),
    ],
)
def test_a_faulty_rules_config_is_not_stored(tmp_path, rule, cause):
    sim = SimDirector(tmp_path)
    store(sim, max_down=1)

    with sim.director, pytest.raises(DirectorError, match=cause):
        sim.director.update_config("rules", {"rules": [rule]}, name="second")

    assert [config.name for config in sim.director.configs() if config.type == "rules"] == ["default"]
