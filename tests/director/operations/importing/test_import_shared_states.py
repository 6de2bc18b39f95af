"""Imports the states that real BOSH directors wrote, and compares with what BOSH said and did."""

import json

import pytest
import yaml

from director.workspace import Workspace
from planners.dns.records import deployment_records, records_document
from tests.support.adopted_director import AdoptedDirector, shared_state, touched
from tests.support.invariants import assert_no_data_lost, data_of, stored

pytestmark = pytest.mark.slow
STATES = ["simple", "simple-282.0.9", "estate", "troubled"]


def adopt(name, tmp_path):
    folder, keywords = shared_state(name)
    sim = AdoptedDirector(tmp_path, keywords, json.loads((folder / "cloud.json").read_text()))
    sim.folder, sim.expected = folder, json.loads((folder / "expected.json").read_text())
    return sim


@pytest.fixture(scope="module", params=STATES)
def adopted(request, tmp_path_factory):
    sim = adopt(request.param, tmp_path_factory.mktemp("adopted"))
    with sim.director:
        yield sim


@pytest.fixture
def store(adopted):
    workspace = Workspace(adopted.state, None, None, None)
    yield workspace.store
    workspace.close()


def test_instances_vms_disks_and_addresses_are_those_of_bosh(adopted, store):
    expected = adopted.expected
    assert (store.settings()["uuid"], adopted.result.name) == (expected["info"]["uuid"], expected["info"]["name"])
    for name, deployment in expected["deployments"].items():
        keys = "id", "az", "bootstrap", "state", "ignore", "vm_cid", "agent_id"
        assert {
            i.name: (
                i.id,
                i.az,
                i.bootstrap,
                i.state,
                i.ignored,
                i.vm_cid,
                i.agent_id,
                sorted(i.ips.values()) if i.vm_cid else [],
                sorted(disk["cid"] for disk in i.disks),
            )
            for i in adopted.director.instances(name)
        } == {
            f"{i['job_name']}/{i['index']}": (*map(i.get, keys), sorted(i["ips"]), sorted(i["disk_cids"]))
            for i in deployment["instances"]
        }
    recorded = {vm.cid for state in store.deployments.all().values() for vm in state.vms()}
    assert {vm.cid for vm in adopted.cloud.vms()} <= recorded
    assert {ip for vm in adopted.cloud.vms() for ip in vm.ips} <= stored(adopted)[1].keys()
    orphans = [orphan.disk.cid for orphan in adopted.director.orphaned_disks()]
    assert orphans == [disk["disk_cid"] for disk in expected["orphaned_disks"]]


def test_a_plan_touches_no_instance_that_bosh_left_alone(adopted):
    for attempts in adopted.expected["redeploy"].values():
        for attempt in (each for each in attempts if not each["error"]):
            plan = adopted.director.plan(adopted.folder / attempt["manifest"], fix="--fix" in attempt["flags"])
            restarted = {each["instance"] for each in attempt["touched"] if each["told_to_start"]}
            by_bosh = {each["instance"] for each in (*attempt["touched"], *attempt["deleted"])}
            assert touched(plan).keys() <= by_bosh, attempt["manifest"]
            assert restarted - {"gateway/0"} <= touched(plan).keys()  # Its interrupted swap misleads BOSH.


def test_the_rendered_files_are_those_on_the_vms(adopted, store):
    on_vms = {vm["cid"]: vm["rendered_files"] for vm in json.loads((adopted.folder / "cloud.json").read_text())["vms"]}
    compared = 0
    for state in store.deployments.all().values():
        for instance in (each for each in state.instances if each.vm and each.applied and each.vm.cid in on_vms):
            files = {
                f"{job.name}/{path}": text
                for job, key in zip(instance.applied.software.jobs, instance.applied.rendered, strict=True)
                for path, text in {
                    ".bosh/links.json": "[]\n",
                    **store.deployments.rendered_files(state.name, key),
                }.items()
            }
            assert files == on_vms[instance.vm.cid], instance.name
            compared += 1
    assert compared == sum(bool(on_vms.get(instance.vm_cid)) for instance in adopted.director.instances())
    assert not [
        warning for warning in adopted.result.warnings if "settings.json" not in warning and "newcomer" not in warning
    ]


def test_the_dns_records_and_the_ids_of_links_are_those_of_bosh(adopted, store):
    published = json.loads((adopted.folder / "records.json").read_text())
    shares = [deployment_records(state, store.dns.ids()) for state in store.deployments.all().values()]
    ours = records_document(shares, store.dns.version(), include_index=False)

    def rows(document):
        return {row[0] + row[6]: [*row[:3], sorted(row[3]), *row[4:11], row[12]] for row in document["record_infos"]}

    assert (ours["version"], ours["aliases"]) == (published["version"], published["aliases"])
    assert rows(ours) == rows(published)
    for name, deployment in adopted.expected["deployments"].items():
        listing = store.link_listings.get(name)
        assert {str(end.id) for end in listing.providers} == {each["id"] for each in deployment["link_providers"]}
        assert {str(link.id) for link in listing.links} <= {each["id"] for each in deployment["links"]}


@pytest.mark.parametrize("name", ["simple", "simple-282.0.9", "estate", "troubled"])
def test_each_deployment_is_changed_recreated_scaled_and_deleted(name, tmp_path):
    """The sim cloud refuses an address that one of its VMs has."""
    sim = adopt(name, tmp_path)
    director, data = sim.director, data_of(sim)
    attempts = {name: sim.folder / some[0]["manifest"] for name, some in sim.expected["redeploy"].items()}
    for deployment, file in attempts.items():
        for instance in (each for each in director.instances(deployment) if each.ignored):
            director.unignore(deployment, instance.name)
        manifest = yaml.safe_load(file.read_text())
        director.deploy(manifest, fix=True)
        for group in manifest["instance_groups"]:
            group["env"] = {"changed": True}
            if "persistent_disk" in group:
                group["persistent_disk"] *= 2
        assert director.deploy(manifest).plan.changes
        before = {instance.vm_cid for instance in director.instances(deployment)} - {None}
        director.recreate(deployment)
        assert before.isdisjoint(instance.vm_cid for instance in director.instances(deployment))
        for group in manifest["instance_groups"]:
            group["instances"] += not any("static_ips" in network for network in group["networks"])
        assert "create" in touched(director.deploy(manifest).plan).values()
        assert not director.plan(manifest).changes
        held = [ip for state in stored(sim)[0].values() for ip in state.held()]
        assert len(held) == len(set(held))
        assert_no_data_lost(sim, data)
    for deployment in attempts:
        director.delete_deployment(deployment)
    assert (sim.cloud.vms(), stored(sim)) == ([], ({}, {}))
    assert {disk.cid for disk in sim.cloud.disks()} == {orphan.disk.cid for orphan in director.orphaned_disks()}
    assert_no_data_lost(sim, data)
    director.close()
