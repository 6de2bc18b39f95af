"""When agents are sent which DNS records."""

from collections import Counter
from ipaddress import ip_address
from itertools import count
from uuid import uuid4

import pytest

from director import Director, DirectorError, Operator
from director.server.dns import DnsConverger
from models.tables import Document
from tests.support.crashes import dies_at
from tests.support.dns import ON, DnsDirector, job_group, rows_of
from tests.support.sim_director import group, manifest

DYNAMIC = {"networks": [{"name": "dhcp"}]}


@pytest.fixture(autouse=True)
def dhcp(monkeypatch):
    """The sim cloud gives a new address to each VM on a dynamic network, as a real cloud does."""

    def address(network):
        return str(ip_address("fd00::") + uuid4().node) if network["type"] == "dynamic" else network["ip"]

    monkeypatch.setattr("director.clouds.sim.cpi._address", address)


def sent(sim):
    return Counter(f"{call['deployment']}/{call['instance']}" for call in sim.new_calls("sync_dns"))


def assert_true_to_state(sim):
    actual = {
        f"{name}/{instance.name}": (*instance.ips.values(), instance.vm and instance.vm.agent_id)
        for name in sim.workspace.store.deployments.stamps()
        for instance in sim.instances(name).values()
    }
    assert {name: (row["ip"], row["agent_id"]) for name, row in sim.rows().items()} == actual


def test_all_agents_follow_the_state(tmp_path, database):
    sim = DnsDirector(tmp_path, database)
    aliases = {"db": {"aliases": [{"domain": "db.internal", "health_filter": "healthy"}]}}
    sim.director.deploy(manifest(group("other"), name="other"))

    for change in (
        lambda: sim.director.deploy(manifest(job_group("db", "db", 3, provides=aliases))),
        lambda: sim.director.stop("demo", "db/1", hard=True),
        lambda: sim.director.recreate("demo", "db/0", converge=False),
        lambda: sim.director.deploy(manifest(job_group("db", "db", 1, provides=aliases))),
    ):
        change()
        assert_true_to_state(sim)

    [target] = sim.held()["other/other/0"]["aliases"]["db.internal"]
    assert (target["group_id"], target["health_filter"]) == (sim.rows()["demo/db/0"]["group_ids"][1], "healthy")
    sim.director.delete_deployment("demo")
    assert_true_to_state(sim)
    assert sim.held()["other/other/0"]["aliases"] == {}


@pytest.mark.parametrize("order", [{}, {"depends_on": []}], ids=["in order", "overlapping"])
@pytest.mark.parametrize("network", [{}, DYNAMIC], ids=["manual", "dynamic"])
def test_an_instance_has_the_addresses_of_its_peers_before_its_jobs_start(tmp_path, order, network):
    sim = DnsDirector(tmp_path, max_cloud_calls=2)
    sim.configure(latency={"create_vm": 0.01})

    sim.director.deploy(manifest(group("a", 2, **network), group("b", 3, **network, **order)))

    had, wanted = {}, {name: row["ip"] for name, row in sim.rows().items()}
    for call in sim.new_calls("sync_dns", "run_script"):
        if call["method"] == "sync_dns":
            had[call["vm"]] = {name: row["ip"] for name, row in rows_of(sim.document(call)).items()}
        elif call["script"] == "pre-start":
            assert had[call["vm"]] == wanted
    assert len(had) == len(wanted) == 5


def test_sending_costs_no_more_than_the_changes(tmp_path):
    sim = DnsDirector(tmp_path)
    sim.director.deploy(manifest(group("a", 8)))
    assert sent(sim) == {f"demo/a/{index}": 1 for index in range(8)}

    sim.director.deploy(manifest(group("a", 8, properties={"greeting": "other"})))
    DnsConverger(sim.workspace).look()
    assert sent(sim) == {}

    sim.director.recreate("demo")
    assert max(sent(sim).values()) <= 3
    sim.director.deploy(manifest(group("a", 8, **DYNAMIC)))
    assert max(sent(sim).values()) <= 4
    assert_true_to_state(sim)


def test_an_agent_that_lags_is_named_and_caught_up_later(tmp_path):
    notes = []
    sim = DnsDirector(tmp_path, operator=Operator(progress=lambda progress: notes.append(str(progress))))
    sim.director.deploy(manifest(group("a", 2)))
    sim.configure(fail=[{"method": "sync_dns", "instance": "a/1"}])

    sim.director.deploy(manifest(group("b"), name="other"))
    assert any("demo/a/1 did not take the DNS records" in note for note in notes)
    with pytest.raises(DirectorError, match="sync_dns failed"):
        sim.director.restart("demo", "a/1")

    sim.configure()
    sent(sim)
    DnsConverger(sim.workspace).look()
    assert sent(sim) == {"demo/a/1": 1}
    assert_true_to_state(sim)


def test_a_damaged_deployment_keeps_its_records_and_holds_up_no_other(tmp_path):
    sim = DnsDirector(tmp_path)
    sim.director.deploy(manifest(group("a"), name="damaged"))
    sim.workspace.store.database.change(Document.update(sealed=b"x" * 64))

    sim.director.deploy(manifest(group("b")))

    assert list(rows_of(sim.document(sim.new_calls("sync_dns")[-1]))) == ["damaged/a/0", "demo/b/0"]


def test_index_names_follow_the_setting(tmp_path):
    sim = DnsDirector(tmp_path)
    sim.director.deploy(manifest(group("a")))

    sim.director.update_settings({"local_dns": ON["local_dns"] | {"include_index": True}})
    DnsConverger(sim.workspace).look()

    hosts = [sim.instances()["a/0"].id, "0"]
    assert sim.held()["demo/a/0"]["records"] == [["127.10.1.10", f"{host}.a.default.demo.bosh"] for host in hosts]


def test_a_restored_director_goes_on_above_the_versions_that_agents_have(tmp_path):
    sim = DnsDirector(tmp_path)
    sim.director.deploy(manifest(group("a")))
    sim.director.backup(tmp_path / "backup")
    for instances in (2, 1):
        sim.director.deploy(manifest(group("a", instances)))

    with Director(tmp_path / "restored", cloud="sim") as restored:
        restored.restore(tmp_path / "backup")
        assert restored._workspace.store.dns.version() > sim.held()["demo/a/0"]["version"]


@pytest.mark.slow
def test_a_kill_at_any_point_is_made_good_by_the_next_run(tmp_path):
    sim = DnsDirector(tmp_path)
    before, after = manifest(group("a"), group("b")), manifest(group("a"), group("c", **DYNAMIC))
    for point in count(0, 7):
        sim.director.deploy(before)
        sim.director.close()
        sim.workspace.close()
        if not dies_at(point, lambda: sim.another().deploy(after)):
            break
        sim.director.deploy(after)
        assert_true_to_state(sim)
        versions = {}
        for call in sim.new_calls("sync_dns"):
            assert versions.setdefault(call["version"], call["blob"]) == call["blob"]
    assert point > 30
