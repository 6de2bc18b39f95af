from dataclasses import replace

from planners import state_after
from planners.deployments.from_manifest import plan_manifest
from planners.deployments.offline_lookups import OfflineLookups
from planners.domain.observations import Observations
from planners.domain.request import Request, Verb
from planners.domain.state import State
from planners.manifests.sources import Configs
from tests.support.binding import cloud, group, manifest, subnet
from tests.support.planning import actions, deployed, planned, refusal, slots

MAIN = {"name": "net", "default": ["dns", "gateway"]}
RESOURCES = ("cpu", "ram", "ephemeral_disk_size")
SWAP = {"vm_strategy": "create-swap-delete"}
DYNAMIC = {"name": "dyn", "type": "dynamic", "subnets": [{"azs": ["z1", "z2"]}]}


def only(*subnets):
    return cloud(networks=[{"name": "net", "subnets": list(subnets)}])


def addresses(plan):
    return [slot[1:] for slot in slots(plan).values()]


def asked(verb, state, *groups, observations=None, **request):
    lookups, observations = OfflineLookups(None), observations or Observations()
    return plan_manifest(manifest(*groups), Configs((cloud(),)), state, lookups, Request(verb, **request), observations)


def test_the_lowest_free_address_goes_first_and_a_full_subnet_spills_over():
    small = subnet(range="10.0.1.0/29", reserved=["10.0.1.2"], static=["10.0.1.4 - 10.0.1.5"])

    plan = planned(group(instances=3), config=only(small, subnet(2, az="z1")))

    assert addresses(plan) == [("10.0.1.3",), ("10.0.1.6",), ("10.0.2.2",)]


def test_a_full_network_is_refused_with_its_size():
    error = refusal(group(instances=6), config=only(subnet(range="10.0.1.0/29", static=None)))

    assert error.code == 130011
    assert "all 5 usable addresses of 10.0.1.0/29" in str(error)


def test_an_ipv6_subnet_with_half_of_it_reserved_plans_at_once():
    huge = {"az": "z1", "range": "2001:db8::/64", "gateway": "2001:db8::1", "reserved": ["2001:db8::/65"]}

    plan = planned(group(instances=2), config=only(huge))

    assert addresses(plan) == [("2001:db8:0:0:8000::",), ("2001:db8::8000:0:0:1",)]


def test_another_deployments_addresses_are_taken_under_any_network_name():
    state = deployed(group(instances=2), name="other")
    renamed = cloud({"name": "alias", "subnets": [subnet()]})

    assert addresses(planned(group(networks=[{"name": "alias"}]), on=state, config=renamed)) == [("10.0.1.4",)]


def test_an_address_given_up_is_free_only_in_the_next_deploy():
    plan = planned(group("b"), on=deployed(group("a")))

    assert slots(plan) == {"b/0": ("z1", "10.0.1.3")}
    assert slots(planned(group("b"), group("c"), on=state_after(plan)))["c/0"] == ("z1", "10.0.1.2")


def test_an_instance_whose_address_becomes_reserved_moves_alone():
    plan = planned(group(instances=2), on=deployed(group(instances=2)), config=only(subnet(reserved=["10.0.1.2"])))

    assert (actions(plan), plan["a/0"].ips) == ({"a/0": "recreate"}, {"net": "10.0.1.4"})


def test_a_dynamic_network_leaves_the_address_to_the_cloud():
    plan = planned(group(networks=[MAIN, {"name": "dyn"}]), config=cloud(DYNAMIC))

    assert plan["a/0"].ips == {"net": "10.0.1.2", "dyn": None}


def test_a_vip_pool_is_used_in_the_order_written():
    pool = {"name": "vip", "type": "vip", "subnets": [{"az": "z1", "static": ["203.0.113.9", "203.0.113.1"]}]}

    plan = planned(group(instances=2, networks=[{"name": "vip"}, MAIN]), config=cloud(pool))

    assert [change.ips["vip"] for change in plan.instances] == ["203.0.113.9", "203.0.113.1"]


def test_instances_keep_listed_vip_addresses_when_the_list_is_reordered():
    def listing(*ips):
        return group(instances=len(ips), networks=[MAIN, {"name": "vip", "static_ips": list(ips)}])

    config = cloud({"name": "vip", "type": "vip"})
    state = deployed(listing("203.0.113.1", "203.0.113.2"), config=config)

    plan = planned(listing("203.0.113.3", "203.0.113.2", "203.0.113.1"), on=state, config=config)

    assert (actions(plan), plan["a/2"].ips["vip"]) == ({"a/2": "create"}, "203.0.113.3")


def test_a_swap_takes_new_addresses_and_its_orphan_keeps_the_old_ones():
    changed = group(update=SWAP, env={"new": True})
    state = deployed(changed, on=deployed(group(update=SWAP)))

    assert slots(planned(changed, group("b"), on=state)) == {"a/0": ("z1", "10.0.1.3"), "b/0": ("z1", "10.0.1.4")}


def test_joining_a_dynamic_network_is_a_reason_to_swap():
    state = deployed(group(update=SWAP))

    plan = planned(group(update=SWAP, networks=[MAIN, {"name": "dyn"}]), on=state, config=cloud(DYNAMIC))

    assert (plan["a/0"].vm, plan["a/0"].ips["net"]) == ("swap", "10.0.1.3")


def test_a_detached_instance_of_a_swapping_group_moves_only_for_a_reason_to_swap():
    same, changed = group(update=SWAP), group(update=SWAP, vm_type=None, vm_resources=dict.fromkeys(RESOURCES, 1))
    detached = state_after(asked(Verb.STOP, deployed(same), same, hard=True))
    moved = deployed(changed, on=detached)

    assert addresses(asked(Verb.START, detached, same)) == [("10.0.1.2",)]
    assert addresses(asked(Verb.RECREATE, detached, same)) == [("10.0.1.3",)]
    assert list(moved.addresses) == list(deployed(changed, on=moved).addresses) == ["10.0.1.3"]


def test_an_address_that_no_record_names_is_recovered_from_the_agents_report():
    stored = deployed(group("a"), group("b")).deployments["d"]
    b = stored.instances[1]
    forgetful = State({"d": replace(stored, instances=(replace(b, vm=replace(b.vm, ips={}), reserved={}),))})
    reported = Observations(reported_networks={b.id: {"net": {"type": "manual", "ip": "10.0.1.3"}}})

    plan = asked(Verb.DEPLOY, forgetful, group("c", instances=2), group("b"), observations=reported)

    assert slots(plan) == {"b/0": ("z1", "10.0.1.3"), "c/0": ("z1", "10.0.1.2"), "c/1": ("z1", "10.0.1.4")}
    assert plan["b/0"].action == "keep"
