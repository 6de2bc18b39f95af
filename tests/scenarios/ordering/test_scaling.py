"""Resizes on the sim cloud: what they touch, in which order, and what they leave after a failure."""

import pytest

from director import DirectorError, Operator
from director.clouds.local.defaults import DEFAULT_CLOUD_CONFIG
from director.signals.receiving import store_signal
from models.signals import Signal
from planners.views.text import plan_lines
from tests.support.invariants import assert_invariants
from tests.support.scaling import SCALING_JOBS, Shop, balancer, lister, web
from tests.support.sim_director import group, manifest, write_release
from tests.support.stacks import nested


@pytest.fixture
def shop(tmp_path):
    shop = Shop(tmp_path)
    with shop.director:
        yield shop


def deploy(shop, *groups, **more):
    shop.director.deploy(manifest(*groups, **more))
    shop.touches()


def refusal(action, *arguments):
    with pytest.raises(DirectorError) as caught:
        action(*arguments)
    return caught.value


def test_instances_join_the_balancer_once_they_run_and_leave_it_before_they_stop(shop):
    deploy(shop, balancer(), group("other"), web())

    shop.director.scale("demo", "web", 4)
    assert shop.touches() == ["start web/2", "start web/3", "start lb/0"]
    assert shop.backends() == shop.addresses()

    text = "\n".join(map(str, plan_lines(shop.director.scale("demo", "web", 3).plan, redact=True)))
    assert "Order: the consumers, then the deletions" in text
    calls = [(call["method"], call["instance"]) for call in shop.new_calls("start", "drain", "delete_vm")]
    assert calls == [("drain", "lb/0"), ("start", "lb/0"), ("drain", "web/3"), ("delete_vm", "web/3")]
    assert shop.backends() == shop.addresses()
    assert shop.director.plan(manifest(balancer(), group("other"), web())).is_empty
    assert_invariants(shop, {})


def test_a_redeploy_a_rollback_and_a_repair_leave_the_size_alone(shop):
    deploy(shop, web())
    shop.director.scale("demo", "web", 4)

    deploy(shop, web(properties={"port": 81}))
    shop.director.rollback("demo")
    shop.cloud.lose_vm(shop.instances()["web/3"].vm_cid)
    shop.director.cloud_check("demo")
    shop.director.restart("demo")

    assert (len(shop.addresses()), shop.file_of("web/3")) == (4, "80")
    assert [revision.verb for revision in shop.director.history("demo")] == ["deploy", "deploy", "rollback"]


@pytest.mark.parametrize("later", [group("web", 3, "server"), web(migrated_from=[{"name": "web"}]) | {"name": "front"}])
def test_a_rollback_that_brings_back_a_groups_scaling_or_its_name_leaves_the_size_alone(shop, later):
    deploy(shop, web(3))
    deploy(shop, web(1))
    deploy(shop, later)
    shop.director.rollback("demo")
    assert len(shop.addresses()) == 3


def test_a_resize_rolls_out_nothing_that_is_newer(shop, tmp_path):
    deploy(shop, web(), balancer(), group("other"))
    jobs = {name: job | {"template": job["template"] + "\nnew"} for name, job in SCALING_JOBS.items()}
    shop.director.upload_release(write_release(tmp_path / "newer", jobs))
    shop.director.update_cloud_config(
        DEFAULT_CLOUD_CONFIG.replace("- name: z1", "- name: z1\n  cloud_properties: {a: b}")
    )

    plan = shop.director.scale("demo", "web", 3).plan

    assert {change.name: change.action for change in plan.changes} == {"web/2": "create", "lb/0": "update"}
    assert "new" not in shop.file_of("web/2") + shop.file_of()
    assert plan["web/2"].spec.vm.cloud_properties == {}


def test_peers_learn_of_a_new_member_once_it_runs_and_of_its_end_before_it(shop):
    deploy(shop, web(job="peer"))
    shop.director.scale("demo", "web", 3)
    assert shop.touches() == ["start web/2", "start web/0", "start web/1"]
    shop.director.scale("demo", "web", 1)
    assert shop.touches() == ["start web/0", "delete_vm web/1", "delete_vm web/2"]


@pytest.mark.parametrize("method", ["create_vm", "start"])
def test_after_a_failed_resize_the_balancer_has_those_that_run_and_a_rerun_finishes_it(shop, method):
    deploy(shop, web(), balancer())
    shop.configure(fail=[{"method": method, "instance": "web/3"}])

    assert "scale web 5" in str(refusal(shop.director.scale, "demo", "web", 5))
    running = [vm.ips[0] for vm in shop.cloud.vms() if vm.job_state == "running"]
    assert shop.backends() == [address for address in shop.addresses() if address in running]
    assert len(shop.backends()) == {"create_vm": 2, "start": 3}[method]
    assert "resize of 'web' to 5" in str(shop.director.status())

    shop.configure()
    shop.director.scale("demo", "web", 5)
    assert (shop.backends(), len(shop.backends())) == (shop.addresses(), 5)
    assert shop.director.plan(manifest(web(), balancer())).is_empty
    assert_invariants(shop, {})


def test_no_instance_is_deleted_while_a_balancer_that_failed_may_list_it_and_signals_do_not_add_up(shop):
    deploy(shop, web(3), balancer())
    shop.configure(fail=[{"method": "apply", "instance": "lb/0"}])
    refusal(shop.apply_policy, "down")
    assert len(shop.addresses()) == 3
    shop.configure()
    shop.apply_policy("down")
    assert (shop.backends(), len(shop.backends())) == (shop.addresses(), 2)


def test_an_instance_that_a_resize_has_left_down_goes_first_and_is_started_if_it_stays(shop):
    deploy(shop, web(1, persistent_disk=10), balancer(), update={"canaries": 0, "max_in_flight": 2})
    shop.configure(fail=[{"method": "start", "instance": "web/1"}, {"method": "delete_vm", "instance": "web/2"}])
    refusal(shop.director.scale, "demo", "web", 3)
    assert [change.name for change in shop.director.scale("demo", "web", 2).plan.changes] == ["web/1"]

    assert "list only instances that run" in str(refusal(shop.director.scale, "demo", "web", 1))
    shop.configure()
    shop.touches()
    shop.director.scale("demo", "web", 2)
    assert shop.touches() == ["delete_vm web/2", "start web/2", "start lb/0"]
    assert_invariants(shop, {})


def test_a_policy_counts_from_the_instances_that_joined_and_a_failure_starts_no_cooldown(shop):
    deploy(shop, web(scaling={"cooldown": 600}), balancer())
    shop.configure(fail=[{"method": "start", "instance": "web/2"}])
    refusal(shop.apply_policy, "up")
    shop.configure()

    shop.apply_policy("up")
    shop.apply_policy("up")

    assert (shop.backends(), len(shop.backends())) == (shop.addresses(), 3)


def test_a_policy_gives_up_a_disk_only_if_the_manifest_allows_it(shop):
    deploy(shop, web(persistent_disk=10))
    assert refusal(shop.apply_policy, "down").name == "DeletingPersistentDiskError"
    assert (shop.touches(), shop.director.orphaned_disks()) == ([], [])

    deploy(shop, web(persistent_disk=10, scaling={"may_orphan_disks": True}))
    shop.apply_policy("down")
    assert shop.director.restart("demo").plan.warnings == ()
    shop.apply_policy("up")
    assert (len(shop.addresses()), len(shop.director.orphaned_disks())) == (2, 1)


def test_a_policy_obeys_the_rules_and_needs_no_approval(shop):
    deploy(shop, web(persistent_disk=10, scaling={"may_orphan_disks": True}))
    rules = "rules: [{name: keep, forbid: [orphan_disk]}, {name: eyes, approvals: 1}]"
    shop.director.update_config("rules", rules)

    shop.apply_policy("up")

    assert "'keep'" in str(refusal(shop.apply_policy, "down"))
    assert "'eyes'" in str(refusal(shop.director.scale, "demo", "web", 4))
    assert len(shop.addresses()) == 3


def test_what_cannot_be_resized_is_refused_without_a_task(shop):
    deploy(shop, web(), balancer())
    tasks = shop.director.tasks()
    names = [refusal(shop.director.scale, "demo", *how).name for how in (("web", 6), ("lb", 2), ("wbe", 2))]
    assert names == ["ValidationInvalidValue", "ResourceNotFound", "InstanceNotFound"]
    assert shop.director.tasks() == tasks


def test_a_failed_deploy_is_neither_undone_nor_spread(shop):
    deploy(shop, web(), balancer(), group("other"))
    shop.configure(fail=[{"method": "start", "instance": "other/0"}])
    refusal(shop.director.deploy, manifest(web(), balancer(), group("other", 2, properties={"greeting": "v2"})))
    shop.touches()
    shop.director.scale("demo", "web", 3)
    assert shop.touches() == ["start web/2", "start lb/0"]

    refusal(shop.director.deploy, manifest(web(properties={"port": 81}), balancer(), group("other")))
    shop.touches()
    assert "rollback" in str(refusal(shop.director.scale, "demo", "web", 2))
    assert shop.touches() == []


def test_a_signal_to_grow_does_not_remove_what_a_failed_deploy_has_added(shop):
    deploy(shop, web(1))
    shop.configure(fail=[{"method": "start", "instance": "web/2"}])
    refusal(shop.director.deploy, manifest(web(1, scaling={"min": 3})))
    assert "size of 'web' from 1 to 3" in str(refusal(shop.apply_policy, "up"))


IPS = {"ips": "((instance_groups.web.ips))"}
TREES = {
    "a property": ("demo", "demo", manifest(lister(IPS["ips"]), web())),
    "the parent": (
        "demo-app",
        "demo",
        manifest(lister("((deployments.app.ips))"), deployments=[nested("app", web(), outputs=IPS)]),
    ),
    "a child": (
        "demo",
        "demo-edge",
        manifest(web(), deployments=[nested("edge", lister("((ips))"), entry={"vars": IPS})]),
    ),
    "a sibling": (
        "demo-app",
        "demo-edge",
        manifest(
            deployments=[
                nested("app", web(shared=True)),
                nested("edge", balancer("demo-app"), entry={"depends_on": ["app"]}),
            ]
        ),
    ),
}


def assert_follows(shop, provider, consumer):
    shop.touches()
    shop.director.scale(provider, "web", 3)
    assert shop.touches() == ["start web/2", "start lb/0"]
    shop.director.restart(consumer, "lb")
    assert shop.backends(deployment=consumer) == shop.addresses(provider)
    shop.touches()
    shop.apply_policy("down", provider)
    assert shop.touches() == ["start lb/0", "delete_vm web/2"]
    assert shop.backends(deployment=consumer) == shop.addresses(provider)


@pytest.mark.parametrize("where", TREES)
def test_a_balancer_anywhere_in_the_tree_follows_a_resize(shop, where):
    provider, consumer, document = TREES[where]
    shop.director.deploy(document)
    assert_follows(shop, provider, consumer)
    assert shop.director.plan(document).is_empty


def test_a_parent_that_consumes_the_link_of_its_child_follows_a_resize(shop):
    children = [nested("app", web(shared=True))]
    deploy(shop, deployments=children)
    deploy(shop, balancer("demo-app"), deployments=children)
    assert_follows(shop, "demo-app", "demo")


def test_another_deployment_follows_the_members_and_nothing_else(shop):
    deploy(shop, web(shared=True))
    deploy(shop, balancer("demo"), name="edge")
    deploy(shop, web(shared=True, properties={"port": 81}))

    assert_follows(shop, "demo", "edge")

    assert shop.file_of(deployment="edge").endswith("\n80")
    shop.configure(fail=[{"method": "start", "instance": "web/3"}])
    refusal(shop.director.scale, "demo", "web", 4)
    assert shop.backends(deployment="edge") == shop.addresses()[:3]


def test_another_deployment_that_fails_keeps_instances_from_going_but_not_others_from_hearing_of_new_ones(shop):
    deploy(shop, web(shared=True))
    deploy(shop, balancer("demo"), name="edge")
    deploy(shop, balancer("demo") | {"name": "proxy"}, name="second")
    shop.configure(fail=[{"method": "apply", "instance": "lb/0"}])
    assert "consumer 'edge'" in str(refusal(shop.director.scale, "demo", "web", 1))
    assert len(shop.addresses()) == 2
    refusal(shop.director.scale, "demo", "web", 3)
    assert (shop.backends("proxy/0", "second"), len(shop.addresses())) == (shop.addresses(), 3)


def test_a_rollback_finishes_a_failed_resize_with_new_disks(shop):
    deploy(shop, web(persistent_disk=10))
    shop.configure(fail=[{"method": "create_vm", "instance": "web/2"}])
    refusal(shop.director.scale, "demo", "web", 3)
    shop.configure()
    shop.director.rollback("demo", to=1)
    assert len(shop.addresses()) == 3


def test_a_deployment_of_another_team_is_left_alone_with_a_warning(shop):
    deploy(shop, web(shared=True))
    deploy(shop, balancer("demo"), name="edge")
    shop.director.set_teams("demo", "shop")

    [warning] = shop.director.scale("demo", "web", 3).plan.warnings

    assert ("'edge'" in warning, shop.touches()) == (True, ["start web/2"])


def test_a_new_instance_joins_once_it_has_signalled_as_its_peers_did(shop):
    def signal_on_start(progress):
        if (progress.stage, progress.state) == ("Updating instance", "finished") and not muted:
            with shop.workspace() as workspace:
                store_signal(workspace, "demo", "ready", Signal(progress.subject.split()[0], True, "", None))

    muted = False
    ready = {"name": "ready", "depends_on": ["web"], "count": 2, "timeout": 0.2}
    with shop.another(Operator(progress=signal_on_start)) as director:
        director.deploy(manifest(web(), balancer(depends_on=["ready"]), wait_conditions=[ready]))
        muted = True
        assert refusal(director.scale, "demo", "web", 3).name == "WaitConditionTimeout"
        assert len(shop.backends()) == 2
        muted = False
        director.scale("demo", "web", 3)
    assert shop.backends() == shop.addresses()


def test_a_new_instance_need_not_signal_if_only_the_first_ever_did(shop):
    def signal_once(progress):
        if (progress.stage, progress.state) == ("Waiting for", "started"):
            with shop.workspace() as workspace:
                store_signal(workspace, "demo", "ready", Signal("web/0", True, "", None))

    ready = {"name": "ready", "depends_on": ["web"], "count": 1, "timeout": 0.2}
    with shop.another(Operator(progress=signal_once)) as director:
        director.deploy(manifest(web(), wait_conditions=[ready]))
    assert not shop.director.scale("demo", "web", 3).plan.root.waits


def test_a_group_grows_from_nothing_on_static_addresses(shop):
    static = [{"name": "default", "static_ips": ["127.10.1.200", "127.10.1.201"]}]
    deploy(shop, web(0, scaling={"min": 0, "max": 2}, networks=static), balancer())
    shop.director.scale("demo", "web", 2)
    assert shop.backends() == static[0]["static_ips"]
    shop.director.scale("demo", "web", 0)
    assert shop.backends() == shop.addresses() == []
