"""What operators and scripts that are used to BOSH rely on in the server's answers."""

import json

import pytest
import yaml

from director.progress import Progress
from planners.codes import Code
from tests.support.serving import release_tarball, task_of
from tests.support.sim_director import group, manifest
from tests.support.tarballs import files_in
from tests.support.waiting import eventually


def test_the_menu_of_cck_is_numbered_as_in_bosh(admin, sim):
    admin.deploy(manifest(group("web", 2), name="menus"))
    silent, missing = sim.instances("menus").values()
    sim.cloud.silence_agent(silent.vm_cid)
    sim.cloud.lose_vm(missing.vm_cid)

    admin.follow(admin.post("/deployments/menus/scans"))

    menus = {p["type"]: [how["name"] for how in p["resolutions"]] for p in admin.json("/deployments/menus/problems")}
    admin.follow(admin.delete("/deployments/menus?force=true"))
    recreating = ["recreate_vm_without_wait", "recreate_vm"]
    assert menus == {
        "unresponsive_agent": ["ignore", "reboot_vm", *recreating, "delete_vm", "delete_vm_reference"],
        "missing_vm": ["ignore", *recreating, "delete_vm_reference"],
    }


def test_addresses_are_listed_in_numeric_order(admin):
    networks = [{"name": "signalling", "default": ["dns", "gateway"]}, {"name": "default"}, {"name": "public"}]
    networks[2]["static_ips"] = ["69.69.69.69"]
    admin.send_yaml("/cloud_configs", {"networks": [{"name": "public", "type": "vip"}]}, name="vip").raise_for_status()
    admin.deploy(manifest(group("web", networks=networks), name="sorted"))

    [short], full = admin.json("/deployments/sorted/vms"), admin.instances("sorted")["web/0"]

    admin.follow(admin.delete("/deployments/sorted"))
    admin.delete("/configs?type=cloud&name=vip").raise_for_status()
    assert short["ips"] == full["ips"]
    assert [ip.rsplit(".", 2)[0] for ip in full["ips"]] == ["69.69", "127.10", "127.11"]


@pytest.mark.slow
def test_a_compilation_vm_is_listed_while_it_works(admin, sim):
    release = release_tarball("slow", "1", {"j": {"templates": {}, "packages": ["slow"]}}, {"slow": []})
    admin.follow(admin.send_tarball("/releases", release))
    jobs, releases = [{"name": "j", "release": "slow"}], [{"name": "slow", "version": "1"}]
    sim.configure(latency={"compile_package": 2})
    task = task_of(admin.send_yaml("/deployments", manifest(group("web", jobs=jobs), name="busy", releases=releases)))

    def compilers():
        listed = admin.get("/deployments/busy/vms")
        return listed.is_success and [vm for vm in listed.json() if vm["job"].startswith("compilation-")]

    [vm] = eventually(compilers)
    sim.configure()
    admin.follow(task)

    assert (bool(vm["cid"]), len(vm["ips"]), vm["expects_vm"]) == (True, 1, False)
    assert [vm["job"] for vm in admin.json("/deployments/busy/vms")] == ["web"]


def test_a_deploy_that_finds_too_few_addresses_holds_none(admin):
    subnet = {"az": "z1", "range": "127.12.0.0/29", "gateway": "127.12.0.1", "reserved": ["127.12.0.4 - 127.12.0.7"]}
    config = {"networks": [{"name": "tiny", "type": "manual", "subnets": [subnet]}]}
    admin.send_yaml("/cloud_configs", config, name="tiny").raise_for_status()

    failed = admin.deploy(manifest(group("web", 3, networks=[{"name": "tiny"}]), name="greedy"), "error")
    admin.deploy(manifest(group("web", 2, networks=[{"name": "tiny"}]), name="modest"))

    admin.follow(admin.delete("/deployments/modest"))
    admin.delete("/configs?type=cloud&name=tiny").raise_for_status()
    assert failed.error["code"] == Code.NetworkReservationNotEnoughCapacity


def test_a_change_has_an_event_for_its_beginning_and_one_for_its_end(admin, sim):
    admin.deploy(manifest(group("web", 2), name="paired"))
    task = admin.follow(admin.put("/deployments/paired/jobs/web/0?state=recreate")).document["id"]
    web = f"web/{sim.instances('paired')['web/0'].id}"

    events = [event for event in admin.json("/events", task=task) if event["object_type"] != "vm"]

    changes = [("update", "paired"), ("recreate", web)]
    assert [(event["action"], event["object_name"]) for event in events] == [*changes, *reversed(changes)]
    assert [event.get("parent_id") for event in events] == [events[3]["id"], events[2]["id"], None, None]
    assert [admin.json(f"/events/{event['id']}") for event in events] == events
    assert list(sim.director.events(task=task, object_type="instance")) == [int(events[1]["id"])]


def test_progress_names_an_instance_as_bosh_does_and_reads_back_by_index(admin, sim):
    ended = admin.deploy(manifest(group("web", 2), name="named"))
    first, second = (instance.id for instance in sim.instances("named").values())

    updates = [e for e in ended.events if e.get("stage") == "Updating instance" and e["state"] == "finished"]

    assert [(e["tags"], e["task"]) for e in updates] == [
        (["web"], f"web/{first} (0) (canary)"),
        (["web"], f"web/{second} (1)"),
    ]
    stored = map(json.loads, sim.director.task_output(ended.document["id"]))
    own = [
        Progress.of_event(0, e) for e in stored if e.get("stage") == "Updating instance" and e["state"] == "finished"
    ]
    assert [step.subject for step in own] == ["web/0 (canary)", "web/1"]


def test_an_inspected_release_shows_the_digests_of_its_own_manifest(admin):
    release = release_tarball("inspected", "1", {"seen": {"templates": {}}}, {"seen": []})
    admin.follow(admin.send_tarball("/releases", release))

    shown, listed = admin.json("/releases/inspected", version="1"), yaml.safe_load(files_in(release)["release.MF"])

    for kind in ("jobs", "packages"):
        assert [entry["sha1"] for entry in shown[kind]] == [entry["sha1"] for entry in listed[kind]]


def test_a_manifest_without_groups_deploys_unless_that_would_delete_instances(admin, sim):
    bare = {key: value for key, value in manifest(name="bare").items() if key != "instance_groups"}

    admin.deploy(bare)
    admin.follow(admin.put("/deployments/bare/jobs/*?state=recreate"))
    assert yaml.safe_load(admin.json("/deployments/bare")["manifest"]) == bare
    admin.deploy(manifest(group("web"), name="bare"))
    refused = admin.deploy(bare, "error")

    assert list(sim.instances("bare")) == ["web/0"]
    assert "write 'instance_groups: []'" in refused.error["message"]
    admin.follow(admin.delete("/deployments/bare"))


def test_the_cloud_is_asked_once_for_each_size_of_vm(admin, sim):
    def sized(name, cpu):
        entry = group(name, 2, vm_resources={"cpu": cpu, "ram": 1024, "ephemeral_disk_size": 10})
        return {key: value for key, value in entry.items() if key != "vm_type"}

    task = admin.deploy(manifest(sized("a", 1), sized("b", 2), sized("c", 1), name="sized")).document["id"]
    admin.follow(admin.delete("/deployments/sized"))

    assert admin.get(f"/tasks/{task}/output?type=debug").text.count("calculate_vm_cloud_properties") == 2
