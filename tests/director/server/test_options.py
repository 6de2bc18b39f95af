"""Options of the `bosh` CLI that would change how a run goes."""

from datetime import datetime, timedelta, timezone
from itertools import accumulate

import pytest

from director.clouds.base import Context
from director.clouds.session import cloud_session
from planners.codes import Code
from tests.support.serving import stemcell_tarball
from tests.support.sim_director import group, manifest


@pytest.mark.parametrize(
    ("query", "name"),
    [
        ("state=recreate&force_latest_variables=true", "--force-latest-variables"),
        ("state=restart&recreate_vms_created_before=2020-01-01T00:00:00Z", "--vms-created-before"),
    ],
)
def test_an_option_that_is_not_honoured_is_refused_by_name(admin, query, name):
    admin.deploy(manifest(name="optional"))
    refusal = admin.put(f"/deployments/optional/jobs/*?{query}").json()
    assert refusal["code"] == Code.NotSupported
    assert name in refusal["description"]


def test_only_the_vms_that_are_older_than_a_time_are_recreated(admin):
    document = manifest(group("web", 2), name="aging")
    admin.deploy(document)
    then = datetime.now(timezone(timedelta(hours=2))).isoformat()
    admin.follow(admin.put("/deployments/aging/jobs/web/0?state=recreate"))

    def recreate(time):
        return admin.put("/deployments/aging/jobs/*", params={"state": "recreate", "recreate_vms_created_before": time})

    def vms():
        return [vm["cid"] for vm in admin.json("/deployments/aging/vms")]

    before = vms()
    admin.follow(recreate(then))
    after = vms()
    assert (after[0] == before[0], after[1] == before[1]) == (True, False)
    admin.deploy(document, recreate=True, recreate_vms_created_before=then)
    assert vms() == after
    assert [recreate(text).json()["code"] for text in ("yesterday", "2020-01-01")] == [Code.BadUsage] * 2


@pytest.mark.parametrize(("override", "most"), [("1", 1), ("50%", 2), ("9", 4)])
def test_a_recovery_has_no_more_instances_down_at_once_than_its_override_allows(admin, sim, override, most):
    name = f"recovering-{most}"
    admin.deploy(manifest(group("web", 4), name=name))
    for vm in admin.json(f"/deployments/{name}/vms"):
        sim.cloud.silence_agent(vm["cid"])
    admin.follow(admin.post(f"/deployments/{name}/scans"))
    path = f"/deployments/{name}/problems"
    answers = {"resolutions": {problem["id"]: "recreate_vm" for problem in admin.json(path)}}
    assert "'web'" in admin.put(path, json=answers | {"max_in_flight_overrides": {"web": "0"}}).json()["description"]
    sim.new_calls()

    admin.follow(admin.put(path, json=answers | {"max_in_flight_overrides": {"web": override}}))

    calls = [call["method"] for call in sim.new_calls("delete_vm", "start") if call["deployment"] == name]
    assert (max(accumulate(1 if method == "delete_vm" else -1 for method in calls)), len(calls)) == (most, 8)


@pytest.mark.parametrize("properties", ["", "copy"])
def test_attach_disk_takes_a_disk_that_only_the_cloud_knows(admin, sim, properties):
    name = f"restored{properties}"
    admin.deploy(document := manifest(group("db", persistent_disk=10), name=name))
    [vm] = admin.json(f"/deployments/{name}/vms")
    with cloud_session(sim.director._workspace) as session:
        cid = session.run(session.cloud.create_disk(10, {}, vm["cid"], Context()))
    query = {"deployment": name, "job": "db", "instance_id": vm["id"], "disk_properties": properties}

    assert "no such disk" in admin.follow(admin.put("/disks/none/attachments", params=query), "error").error["message"]
    admin.follow(admin.put(f"/disks/{cid}/attachments", params=query))

    assert sim.instances(name)["db/0"].disk_cid == cid
    admin.deploy(document)
    assert (sim.instances(name)["db/0"].disk_cid == cid) is bool(properties)


@pytest.mark.slow
def test_force_drops_a_stemcell_that_the_cloud_fails_to_delete(admin, sim):
    admin.follow(admin.send_tarball("/stemcells", stemcell_tarball("stuck", "linux")))
    sim.configure(fail=[{"method": "delete_stemcell"}])
    try:
        assert "--force" in admin.follow(admin.delete("/stemcells/stuck/1"), "error").error["message"]
        admin.follow(admin.delete("/stemcells/stuck/1?force=true"))
    finally:
        sim.configure()
    assert "stuck" not in [stemcell["name"] for stemcell in admin.json("/stemcells")]


def test_force_latest_variables_renews_one_that_waits_for_a_stemcell(admin):
    waiting = {"name": "pin", "type": "password", "update_mode": "overwrite"}
    document = manifest(name="waiting", variables=[waiting | {"update": {"strategy": "on-stemcell-change"}}])
    ids = []

    for query in ({}, {}, {"force_latest_variables": True}):
        admin.deploy(document, **query)
        ids += [variable["id"] for variable in admin.json("/deployments/waiting/variables")]

    assert ids[0] == ids[1] != ids[2]
