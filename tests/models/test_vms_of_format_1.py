"""The VMs of a migrated state are left alone by the keys that format 1 ignored, until they are recreated anyway."""

import json
import sqlite3
from contextlib import closing
from ipaddress import ip_address

import pytest

from director import DirectorError
from director.artifacts.archives import extract
from models.store import StateFolder
from tests.support.dns import DnsDirector
from tests.support.old_states import FOLDER
from tests.support.sim_director import group, manifest


@pytest.fixture
def sim(tmp_path):
    return DnsDirector(tmp_path, settings={})


def as_if_migrated(sim):
    with closing(sqlite3.connect(sim.state / "director.db")) as database, database:
        for agent_id, details in database.execute("SELECT agent_id, details FROM vm").fetchall():
            marked = json.dumps(json.loads(details) | {"is_from_format_1": True})
            database.execute("UPDATE vm SET details = ? WHERE agent_id = ?", (marked, agent_id))
    sim.director.close()
    sim.director = sim.another()


def test_the_migration_marks_every_vm(tmp_path):
    extract(FOLDER / "1-server.tgz", tmp_path)
    store = StateFolder(tmp_path / ".director").open()
    with closing(store.database):
        assert {vm.is_from_format_1 for state in store.deployments.all().values() for vm in state.vms()} == {True}


def on_two_networks(nic_group, **more):
    networks = [{"name": "default", "default": ["dns", "gateway"]}, {"name": "signalling"}]
    return manifest(group("a", 2, networks=[network | {"nic_group": nic_group} for network in networks], **more))


def test_a_vm_gets_its_nic_group_when_it_is_recreated_for_another_reason(sim):
    sim.director.deploy(on_two_networks(None))
    assert not sim.director.plan(on_two_networks(1)).is_empty
    as_if_migrated(sim)

    plan = sim.director.deploy(on_two_networks(1)).plan
    assert plan.is_empty
    assert ["'nic_group' takes effect" in warning for warning in plan.warnings] == [True]
    assert sim.director.plan(on_two_networks(1, env={"a": 1}))["a/1"].spec.vm.networks["default"]["nic_group"] == "1"

    sim.director.recreate("demo", "a/0")
    assert [i.vm.spec.networks["default"].get("nic_group") for i in sim.instances().values()] == ["1", None]
    assert sim.director.plan(on_two_networks(1)).is_empty


def test_exported_from_takes_effect_once_the_old_vms_are_gone(sim):
    plain = manifest(group("db", job="db"), group("check", job="web", lifecycle="errand"))
    release = {"name": "app", "version": "latest", "exported_from": [{"os": "ubuntu-jammy", "version": "1.1"}]}
    sim.director.deploy(plain)
    as_if_migrated(sim)

    plan = sim.director.plan(plain | {"releases": [release]})
    assert plan.is_empty
    assert ["keeps the packages" in warning for warning in plan.warnings] == [True]

    sim.director.recreate("demo")
    with pytest.raises(DirectorError, match="must be exported from"):
        sim.director.plan(plain | {"releases": [release]})


def test_a_vm_on_a_dynamic_network_keeps_the_name_that_was_its_address(sim):
    def on_dhcp(**more):
        return manifest(group("a", job="self", networks=[{"name": "dhcp"}], **more))

    sim.director.deploy(on_dhcp())
    as_if_migrated(sim)

    sim.director.deploy(on_dhcp(persistent_disk=10))
    assert sim.file("a/0") == f"{sim.instances()['a/0'].id}.a.dhcp.demo.bosh"
    sim.director.deploy(on_dhcp(persistent_disk=20, env={"a": 1}))
    assert ip_address(sim.file("a/0"))
