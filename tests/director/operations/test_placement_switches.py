"""`features.randomize_az_placement`, `nic_group` and `compilation.orphan_workers`."""

from collections import Counter

import pytest
import yaml

from director import DirectorError
from director.clouds.container.network import wiring_of
from director.clouds.local.defaults import DEFAULT_CLOUD_CONFIG
from tests.support.sim_director import SimDirector, group, manifest, write_release

AZS = ["z1", "z2", "z3"]


@pytest.fixture
def sim(tmp_path):
    return SimDirector(tmp_path)


def azs_of(plan):
    return {change.name: change.az for change in plan.instances}


def test_random_placement_spreads_singletons_and_falls_the_same_way_in_every_plan(sim):
    singletons = [group(f"g{number}", azs=AZS) for number in range(90)]
    document = manifest(*singletons, group("many", 7, azs=AZS), features={"randomize_az_placement": True})

    planned = azs_of(sim.director.plan(document))

    assert min(Counter(planned[f"g{number}/0"] for number in range(90))[az] for az in AZS) >= 15
    assert sorted(Counter(planned[f"many/{index}"] for index in range(7)).values()) == [2, 2, 3]
    assert azs_of(sim.director.plan(document)) == planned
    assert azs_of(sim.director.plan(document | {"name": "other"})) != planned
    assert set(azs_of(sim.director.plan(manifest(*singletons))).values()) == {"z1"}


def test_turning_random_placement_on_moves_nothing(sim):
    groups = [group(f"g{number}", azs=AZS) for number in range(4)]
    sim.director.deploy(manifest(*groups))

    assert sim.director.plan(manifest(*groups, features={"randomize_az_placement": True})).is_empty


def two_networks(first, second):
    return [{"name": "default", "default": ["dns", "gateway"], **first}, {"name": "signalling", **second}]


def test_a_nic_group_reaches_the_cloud_as_text_and_a_change_of_it_needs_a_new_vm(sim):
    done = sim.director.deploy(manifest(group("a", networks=two_networks({"nic_group": 1}, {"nic_group": "1"}))))
    networks = done.plan["a/0"].spec.vm.networks

    assert [network["nic_group"] for network in networks.values()] == ["1", "1"]
    assert not done.plan.warnings
    apart = sim.director.plan(manifest(group("a", networks=two_networks({"nic_group": 1}, {"nic_group": 2}))))
    assert apart["a/0"].reasons == ("settings of network 'signalling' changed: nic_group",)
    with pytest.raises(DirectorError, match="'nic_group' must be a whole number"):
        sim.director.plan(manifest(group("a", networks=two_networks({"nic_group": "front"}, {}))))


def test_the_static_addresses_of_one_nic_group_are_paired_by_their_subnets(sim):
    config = yaml.safe_load(DEFAULT_CLOUD_CONFIG)
    for network in config["networks"]:
        for subnet, name in zip(network["subnets"], "abc", strict=True):
            subnet |= {"az": "z1", "cloud_properties": {"subnet": name}}

    def plan(*second):
        first = {"nic_group": 1, "static_ips": ["127.10.1.200", "127.10.2.200"]}
        networks = two_networks(first, {"nic_group": 1, "static_ips": list(second)})
        return sim.director.plan(manifest(group("a", 2, networks=networks)), cloud_config=config)

    assert [list(change.ips.values()) for change in plan("127.11.2.200", "127.11.1.200").instances] == [
        ["127.10.1.200", "127.11.1.200"],
        ["127.10.2.200", "127.11.2.200"],
    ]
    with pytest.raises(DirectorError, match="'signalling' on a matching subnet in nic_group '1'"):
        plan("127.11.3.200", "127.11.1.200")


def test_the_networks_of_one_nic_group_share_a_containers_interface():
    networks = {
        "a": {"ip": "10.0.0.5", "netmask": "255.255.255.0", "nic_group": "1"},
        "b": {"ip": "10.0.1.5", "netmask": "255.255.255.0"},
        "c": {"ip": "10.0.2.5", "netmask": "255.255.255.0", "nic_group": "1"},
    }

    wiring = wiring_of(networks)

    assert [line.split()[-1] for line in wiring.on_vm if line.startswith("address add")] == ["eth0", "eth1", "eth0"]
    assert sum(line.startswith("link add") for line in wiring.on_switch) == 2


@pytest.mark.parametrize(
    ("reuse", "last_reserved", "created", "orphaned"), [(False, 9, 4, 4), (True, 9, 1, 1), (False, 251, 4, 2)]
)
def test_orphaned_workers_outlast_the_deploy_as_far_as_addresses_allow(sim, reuse, last_reserved, created, orphaned):
    jobs = {"node": {"packages": list("abcd"), "template": ""}}
    sim.director.upload_release(write_release(sim.folder / "four", jobs, dict.fromkeys("abcd", ())))
    config = yaml.safe_load(DEFAULT_CLOUD_CONFIG)
    config["compilation"] |= {"orphan_workers": True, "reuse_compilation_vms": reuse, "workers": 1}
    config["networks"][0]["subnets"][0] |= {"reserved": [f"127.10.1.2 - 127.10.1.{last_reserved}"], "static": []}

    done = sim.director.deploy(manifest(group("a")), cloud_config=config)

    calls = Counter(call["method"] for call in sim.new_calls())
    assert (calls["create_vm"] - 1, calls["delete_vm"]) == (created, created - orphaned)
    assert len(sim.cloud.vms()) == 1 + orphaned
    assert not done.plan.warnings
    assert sim.director.plan(manifest(group("a"))).is_empty
    assert len(sim.director.clean_up().vms) == orphaned
    assert len(sim.cloud.vms()) == 1
