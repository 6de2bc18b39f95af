from dataclasses import replace

from planners import state_after
from tests.support.binding import cloud, group, subnet
from tests.support.planning import actions, deployed, planned, refusal, slots

BOTH = ["z1", "z2"]


def zones(plan):
    return {name: slot[0] for name, slot in slots(plan).items()}


def static(*ips, **keys):
    return group(instances=len(ips), azs=BOTH, networks=[{"name": "net", "static_ips": list(ips)}], **keys)


def ignoring(state, name):
    stored = state.deployments["d"]
    instances = tuple(replace(instance, ignored=instance.name == name) for instance in stored.instances)
    return replace(state, deployments={"d": replace(stored, instances=instances)})


def test_new_instances_go_to_the_emptiest_az_and_ties_to_the_first_name():
    assert zones(planned(group(instances=3, azs=["z2", "z1"]))) == {"a/0": "z1", "a/1": "z2", "a/2": "z1"}


def test_a_new_az_takes_a_new_instance_with_a_new_index():
    plan = planned(group(instances=2, azs=BOTH), on=deployed(group(instances=2)))

    assert (actions(plan), plan["a/2"].az) == ({"a/1": "delete", "a/2": "create"}, "z2")


def test_instances_with_disks_stay_however_unbalanced_that_is():
    state = deployed(group(instances=2, persistent_disk=10))

    plan = planned(group(instances=2, azs=BOTH, persistent_disk=10), on=state)

    assert plan.is_empty
    assert any("(z1: 2, z2: 0)" in warning for warning in plan.warnings)


def test_a_plan_that_takes_disks_away_warns_that_the_next_one_rebalances():
    plan = planned(group(instances=2, azs=BOTH), on=deployed(group(instances=2, persistent_disk=10)))

    assert any("the next deploy will rebalance it" in warning for warning in plan.warnings)
    assert actions(planned(group(instances=2, azs=BOTH), on=state_after(plan))) == {"a/1": "delete", "a/2": "create"}


def test_the_bootstrap_passes_to_the_lowest_index_when_its_az_goes():
    plan = planned(group(instances=2, azs=["z2"]), on=deployed(group(instances=2, azs=BOTH)))

    assert [change.name for change in plan.instances if change.instance.bootstrap and change.action != "delete"] == [
        "a/1"
    ]


def test_a_merge_renumbers_from_zero_and_keeps_vms_and_one_bootstrap():
    state = deployed(group("a"), group("b", azs=["z2"]))

    plan = planned(group("c", instances=2, azs=BOTH, migrated_from=[{"name": "a"}, {"name": "b"}]), on=state)

    assert [(c.name, c.az, c.vm, c.instance.bootstrap) for c in plan.instances] == [
        ("c/0", "z1", "none", True),
        ("c/1", "z2", "none", False),
    ]


def test_static_addresses_decide_the_azs_and_who_goes():
    first = planned(static("10.0.2.200", "10.0.1.200", "10.0.2.201"))

    assert zones(first) == {"a/0": "z2", "a/1": "z1", "a/2": "z2"}
    assert actions(planned(static("10.0.2.201", "10.0.2.200"), on=state_after(first))) == {"a/1": "delete"}


def test_a_replaced_static_address_keeps_the_instance_only_in_the_same_az():
    state = deployed(static("10.0.1.200"))

    assert actions(planned(static("10.0.1.201"), on=state)) == {"a/0": "recreate"}
    assert actions(planned(static("10.0.2.200"), on=state)) == {"a/0": "delete", "a/1": "create"}


def test_the_walk_over_stretched_subnets_counts_across_networks():
    config = cloud(*({"name": f"n{number}", "subnets": [subnet(number, az=None, azs=BOTH)]} for number in (3, 4)))
    networks = [
        {"name": "n3", "static_ips": ["10.0.3.200 - 10.0.3.202"], "default": ["dns", "gateway"]},
        {"name": "n4", "static_ips": ["10.0.4.200 - 10.0.4.202"]},
    ]

    assert list(slots(planned(group(instances=3, azs=BOTH, networks=networks), config=config)).values()) == [
        ("z1", "10.0.3.200", "10.0.4.201"),
        ("z2", "10.0.3.201", "10.0.4.200"),
        ("z1", "10.0.3.202", "10.0.4.202"),
    ]


def test_an_ignored_instance_survives_a_scale_down_and_forbids_its_groups_removal():
    state = ignoring(deployed(static("10.0.1.200"), group("b", instances=3)), "b/2")

    assert actions(planned(static("10.0.1.200"), group("b"), on=state)) == {"b/0": "delete", "b/1": "delete"}
    assert refusal(static("10.0.1.200") | {"name": "c"}, on=state).code == 190021


def test_an_errand_whose_instances_with_vms_all_go_gets_no_vm():
    plan = planned(group(azs=["z2"], lifecycle="errand"), on=deployed(group()))

    assert [(change.name, change.vm) for change in plan.changes] == [("a/0", "delete"), ("a/1", "none")]


def test_of_two_merged_instances_with_one_index_and_disks_that_of_the_az_met_first_stays():
    def with_disks(name, count, azs, **keys):
        return group(name, instances=count, azs=azs, persistent_disk=10, **keys)

    state = deployed(with_disks("a", 2, BOTH), with_disks("b", 2, ["z1"]))

    plan = planned(with_disks("c", 3, BOTH, migrated_from=[{"name": "a"}, {"name": "b"}]), on=state)

    assert zones(plan) == {"c/0": "z1", "c/1": "z1", "c/2": "z1"}


def test_a_deleted_instance_of_a_swapping_group_orphans_its_vm_also_with_an_address_from_a_vip_pool():
    pool = {"name": "vip", "type": "vip", "subnets": [{"az": "z1", "static": ["192.0.2.1 - 192.0.2.9"]}]}
    networks = [{"name": "net", "default": ["dns", "gateway"]}, {"name": "vip"}]
    state = None
    for count in (2, 1, 2):
        swapping = group(instances=count, networks=networks, update={"vm_strategy": "create-swap-delete"})
        state = state_after(plan := planned(swapping, on=state, config=cloud(pool)))

    assert plan["a/1"].ips == {"net": "10.0.1.4", "vip": "192.0.2.3"}


def test_a_group_without_azs_takes_and_keeps_a_vip_address_of_any_az():
    pool = {"name": "vip", "type": "vip", "subnets": [{"az": "z2", "static": ["192.0.2.9", "192.0.2.1"]}]}
    config = cloud(pool, {"name": "flat", "subnets": [subnet(5, az=None)]})
    flat = group(azs=None, networks=[{"name": "flat", "default": ["dns", "gateway"]}, {"name": "vip"}])

    plan = planned(flat, config=config)

    assert plan["a/0"].ips["vip"] == "192.0.2.9"
    assert planned(flat, on=state_after(plan), config=config).is_empty
