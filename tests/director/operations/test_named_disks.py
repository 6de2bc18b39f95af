"""Named `persistent_disks`: each is attached and linked, and has every protection that the unnamed disk has."""

import pytest

from director import DirectorError
from director.tasks import bosh_steps
from planners.repair.resolutions import Resolution
from planners.views.document import plan_document
from planners.views.text import plan_lines
from tests.support.disks import cids, contents, named, with_disk_types
from tests.support.invariants import assert_invariants, data_of, stored
from tests.support.sim_director import JOBS, SimDirector, group, manifest, write_release

TWO = named(data="small", log="small")


@pytest.fixture
def sim(tmp_path):
    sim = with_disk_types(SimDirector(tmp_path))
    sim.director.deploy(TWO)
    yield sim
    sim.director.close()


def last_told(sim):
    return sim.new_calls("update_settings")[-1].get("disks", {})


def test_named_disks_are_attached_and_never_mounted_and_an_unchanged_deploy_plans_nothing(sim):
    assert [(disk["name"], disk["mb"]) for disk in sim.instances()["db/0"].disks] == [("data", 10), ("log", 10)]
    assert (sim.instances()["db/0"].disk_cid, last_told(sim)) == (None, cids(sim))
    assert_invariants(sim, {})
    assert sim.director.plan(TWO).is_empty


def test_a_job_learns_a_disks_name_from_its_link(sim):
    job = {"consumes": [{"name": "journal", "type": "disk"}], "template": "{{ link('journal').p('name') }}"}
    sim.director.upload_release(write_release(sim.folder / "second", JOBS | {"node": job}))
    document = named(data="small", log="small")
    with pytest.raises(DirectorError, match="2 providers"):
        sim.director.plan(document)

    document["instance_groups"][0]["jobs"][0]["consumes"] = {"journal": {"from": "log"}}
    document["instance_groups"].append(document["instance_groups"][0] | {"name": "twin"})
    link = sim.director.plan(document)["twin/0"].spec.software.jobs[0].context["links"]["journal"]
    assert link == {"deployment_name": "demo", "properties": {"name": "log"}, "networks": [], "instances": []}
    assert len(sim.director.deploy(document).plan.changes) >= 2


@pytest.mark.parametrize("how", ["recreate", "swap", "hard stop", "lost VM", "detached disk", "new disks requested"])
def test_every_disk_keeps_its_data_and_the_agent_is_told_of_all(sim, how):
    director, data, before = sim.director, data_of(sim), cids(sim)
    sim.new_calls()
    if how == "hard stop":
        director.stop("demo", hard=True)
        director.start("demo")
    elif how == "lost VM":
        sim.cloud.lose_vm(sim.instances()["db/0"].vm_cid)
        director.cloud_check("demo")
    elif how == "detached disk":
        sim.cloud.detach_disk(before["log"])
        assert [f.description for f in director.cloud_check("demo")] == [
            f"its disk ('log', {before['log']}) is not attached"
        ]
    elif how == "new disks requested":
        assert (
            "cannot be copied" in director.deploy(TWO, recreate_persistent_disks=True, recreate=True).plan.warnings[0]
        )
    else:
        strategy = {"vm_strategy": "create-swap-delete" if how == "swap" else "delete-create"}
        director.deploy(TWO | {"update": TWO["update"] | strategy}, recreate=True)
    assert cids(sim) == last_told(sim) == before
    assert_invariants(sim, data)


def test_each_disk_has_its_own_line_and_only_the_removed_one_is_orphaned(sim):
    data, before = data_of(sim), cids(sim)
    plan = sim.director.deploy(named(data="large", cache="small")).plan

    assert [line.text.strip() for line in plan_lines(plan)[3:6]] == [
        f"! disk {before['log']} ('log', 10 MB) will be ORPHANED with the data still on it",
        "~ disk 'data' is resized in place: disk size 10 MB -> 20 MB",
        "+ disk 'cache' is created with 10 MB",
    ]
    shown = {d["name"]: (d["action"], d["mb_before"], d["mb"]) for d in plan_document(plan)["instances"][0]["disks"]}
    assert shown == {"data": ("resize", 10, 20), "log": ("orphan", 10, None), "cache": ("create", None, 10)}
    assert [(o.disk.cid, o.disk.name) for o in sim.director.orphaned_disks()] == [(before["log"], "log")]
    assert last_told(sim) == cids(sim)
    assert_invariants(sim, data)


def test_a_disk_that_cannot_be_changed_in_place_is_emptied_only_on_request(sim):
    sim.director.deploy(named(data="large", log="small"))
    before = contents(sim)
    with pytest.raises(DirectorError, match=r"'data' of instance group 'db' would lose its data.*cannot shrink"):
        sim.director.deploy(TWO)
    assert "stays as it is" in sim.director.rollback("demo", to=1).plan.warnings[0]
    assert contents(sim) == before

    old = cids(sim)["data"]
    plan = sim.director.deploy(TWO, allow_empty_disks=True).plan
    assert any("replaced by an EMPTY one" in line.text for line in plan_lines(plan))
    assert [orphan.disk.cid for orphan in sim.director.orphaned_disks()] == [old]
    assert (contents(sim)["data"] == before["data"], contents(sim)["log"] == before["log"]) == (False, True)


def test_a_cloud_that_declines_leaves_the_jobs_running_on_the_old_disk_and_fails_the_deploy(sim):
    data = data_of(sim)
    sim.configure(fail=[{"method": "update_disk", "error": "NotSupported"}])
    with pytest.raises(DirectorError, match="'data' is unchanged"):
        sim.director.deploy(named(data="fast", log="small"))
    assert_invariants(sim, data)
    assert not sim.director.plan(named(data="fast", log="small")).is_empty


def test_a_lost_disk_stops_a_recreate_and_giving_it_up_spares_the_other(sim):
    before = contents(sim)
    sim.cloud.lose_disk(cids(sim)["log"])
    for attempt in (sim.director.recreate, sim.director.restart):
        with pytest.raises(DirectorError, match="gone from the cloud"):
            attempt("demo")
    assert set(sim.director.cloud_check("demo").values()) == {Resolution.IGNORE}

    sim.director.cloud_check("demo", choose=lambda finding: Resolution.DELETE_DISK_REFERENCE)
    assert (contents(sim)["data"] == before["data"], contents(sim)["log"] == before["log"]) == (True, False)
    assert_invariants(sim, {})


def test_a_rollback_gives_each_instance_its_own_disks_back(sim):
    three = named(3, data="small", log="small")
    sim.director.deploy(three)
    before = [contents(sim, f"db/{index}") for index in range(3)]
    sim.director.deploy(named(1, data="small"))
    assert len(sim.director.orphaned_disks()) == 5

    sim.director.rollback("demo")
    assert [contents(sim, f"db/{index}") for index in range(3)] == before
    assert sim.director.orphaned_disks() == []
    assert_invariants(sim, {})


def test_a_rollback_is_refused_if_one_of_the_disks_has_been_deleted(sim):
    log = cids(sim)["log"]
    sim.director.deploy(named(data="small"))
    sim.director.delete_disk(log)
    with pytest.raises(DirectorError, match=f"{log} has been deleted"):
        sim.director.rollback("demo")


def test_an_attached_disk_goes_by_its_own_name_or_by_the_one_given(sim):
    director, old = sim.director, cids(sim)
    director.delete_deployment("demo")
    director.deploy(TWO)
    director.attach_disk("demo", "db/0", old["log"])
    assert cids(sim)["log"] == old["log"]
    with pytest.raises(DirectorError, match="has no disk 'logs'"):
        director.attach_disk("demo", "db/0", old["data"], disk_name="logs")
    with pytest.raises(DirectorError, match="already"):
        director.attach_disk("demo", "db/0", old["log"], disk_name="data")

    director.stop("demo")
    director.attach_disk("demo", "db/0", old["data"], disk_name="log")
    assert cids(sim) == last_told(sim)
    assert cids(sim)["log"] == old["data"]
    assert_invariants(sim, {})


def test_an_instance_with_named_disks_stays_in_its_az(sim):
    sim.director.deploy(named(2, data="small", log="small"))
    spread = named(2, data="small", log="small")
    spread["instance_groups"][0]["azs"] = ["z1", "z2"]
    assert [change.az for change in sim.director.plan(spread).instances] == ["z1", "z1"]


def test_going_between_an_unnamed_disk_and_named_ones_orphans_the_former(sim):
    data = data_of(sim)
    sim.director.deploy(manifest(group("db", persistent_disk=10)))
    assert_invariants(sim, data)
    sim.director.rollback("demo")
    assert data_of(sim) == data


def test_a_scan_counts_and_describes_each_named_disk_as_bosh_does(sim):
    sim.cloud.lose_disk(log := cids(sim)["log"])
    [finding], state = sim.director.cloud_check("demo"), stored(sim)[0]["demo"]
    [instance] = state.instances

    assert "1 OK, 1 missing" in str(bosh_steps.scan_results(state, [finding])[-1])
    described = bosh_steps.problem_description(finding, {instance.id: instance})
    assert described == f"Disk '{log}' (db/{instance.id}, 10M) is missing"
