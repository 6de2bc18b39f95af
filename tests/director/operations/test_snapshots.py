"""Snapshots are taken on request, in updates and on a schedule; they follow their disk, and can be restored."""

import time
from contextlib import closing
from unittest.mock import patch

import pytest

from director import DirectorError, Operator
from director.server.queue import TaskQueue
from director.server.schedule import queue_due_snapshots
from director.system.cron import next_time
from director.workspace import Workspace
from planners.repair.resolutions import Resolution
from tests.support.disks import cids, contents, named, with_disk_types
from tests.support.invariants import assert_invariants
from tests.support.sim_director import SimDirector, group, manifest

ON = {"snapshots": {"enabled": True}}
DAY = 24 * 3600


def demo(greeting="hello", size=10):
    return manifest(group("db", properties={"greeting": greeting}, persistent_disk=size), group("web"))


@pytest.fixture
def sim(tmp_path):
    sim = with_disk_types(SimDirector(tmp_path))
    sim.director.update_settings(ON)
    sim.director.deploy(demo())
    yield sim
    assert sorted(info.cid for info in sim.director.snapshots()) == sorted(each.cid for each in sim.cloud.snapshots())
    sim.director.close()


def test_an_update_takes_a_clean_snapshot_after_the_stop_and_a_request_an_unclean_one(sim):
    assert sim.director.snapshots("demo") == []
    sim.new_calls()
    plan = sim.director.deploy(demo("hi")).plan
    assert [change.name for change in plan.changes if change.snapshots] == ["db/0"]
    assert [call["method"] for call in sim.new_calls("stop", "snapshot_disk", "start")] == [
        "stop",
        "snapshot_disk",
        "start",
    ]

    sim.director.take_snapshot("demo")
    listed = [(s.group, s.disk_cid, s.cause, s.clean) for s in sim.director.snapshots("demo", "db/0")]
    assert listed == [("db", cids(sim)[""], "update", True), ("db", cids(sim)[""], "request", False)]
    assert sim.director.snapshots("demo", "web") == []


def test_taking_none_is_an_error_that_says_why(sim):
    with pytest.raises(DirectorError, match="no snapshot was taken: 'web' uses no persistent disk"):
        sim.director.take_snapshot("demo", "web")
    sim.configure(fail=[{"method": "snapshot_disk", "error": "NotImplemented"}])
    with pytest.raises(DirectorError, match="this cloud takes none"):
        sim.director.take_snapshot("demo")
    task = sim.director.deploy(demo("hi")).task
    assert any("no snapshot of db/0 was taken" in line for line in sim.director.task_output(task, "event"))

    sim.director.update_settings({})
    with pytest.raises(DirectorError, match="snapshots are turned off"):
        sim.director.take_snapshot("demo")
    assert not any(change.snapshots for change in sim.director.plan(demo()).changes)


def test_a_failed_snapshot_stops_the_update_and_its_rerun_takes_one(sim):
    sim.configure(fail=[{"method": "snapshot_disk", "times": 1}])
    with pytest.raises(DirectorError, match="snapshot_disk failed"):
        sim.director.deploy(demo("hi"))
    sim.director.deploy(demo("hi"))
    assert [info.clean for info in sim.director.snapshots("demo")] == [True]


def test_an_instance_whose_disk_is_gone_can_still_be_stopped(sim):
    sim.cloud.lose_disk(cids(sim)[""])
    sim.director.stop("demo")
    assert [vm.job_state for vm in sim.cloud.vms()] == ["stopped"] * 2


def test_snapshots_follow_their_disk_out_of_a_deployment_into_another_and_are_deleted_with_it(sim):
    director, disk = sim.director, cids(sim)[""]
    [taken] = director.take_snapshot("demo")
    director.delete_deployment("demo")
    assert [(info.cid, info.orphaned) for info in director.snapshots("demo")] == [(taken.cid, True)]

    director.deploy(manifest(group("heir", persistent_disk=10), name="other"))
    director.attach_disk("other", "heir/0", disk)
    assert [(info.deployment, info.group, info.orphaned) for info in director.snapshots()] == [("other", "heir", False)]
    with pytest.raises(DirectorError, match="not found in deployment demo"):
        director.delete_snapshot(taken.cid, "demo")

    director.delete_deployment("other")
    assert director.clean_up(all=True).snapshots == [taken.cid]
    assert director.snapshots() == []


def test_deleting_a_deployments_snapshots_spares_those_of_its_orphans(sim):
    sim.director.deploy(demo(size=20))
    [new] = sim.director.take_snapshot("demo")
    assert sim.director.delete_snapshots("demo") == [new.cid]
    [left] = sim.director.snapshots("demo")
    assert left.orphaned
    sim.director.delete_snapshot(left.cid)
    assert sim.cloud.snapshots() == []


def test_old_automatic_snapshots_expire_and_requested_ones_never_do(sim):
    sim.director.update_settings({"snapshots": {"enabled": True, "keep": 2}})
    [requested] = sim.director.take_snapshot("demo")
    for _ in range(3):
        sim.director.restart("demo", "db")
    first_day = [info.cid for info in sim.director.snapshots("demo")]
    assert len(first_day) == 4

    with patch("director.updater.snapshots.time") as clock:
        clock.time.return_value = time.time() + 2 * DAY
        sim.director.restart("demo", "db")
    *kept, _ = (info.cid for info in sim.director.snapshots("demo"))
    assert kept == [requested.cid, first_day[-1]]


def test_a_restore_gives_a_new_disk_each_time_and_keeps_the_present_one_as_an_orphan(sim):
    before = contents(sim)
    [taken] = sim.director.take_snapshot("demo")
    for number in range(2):
        sim.cloud.write_disk(cids(sim)[""], f"written {number}")
        sim.director.restore_snapshot("demo", taken.cid)
        assert contents(sim) == before
    held = {disk.cid: disk.contents for disk in sim.cloud.disks()}
    assert [held[orphan.disk.cid] for orphan in sim.director.orphaned_disks()] == ["written 0", "written 1"]
    assert sim.director.plan(demo()).is_empty
    assert_invariants(sim, {})


def test_a_declined_restore_makes_no_disk(sim):
    [taken] = sim.director.take_snapshot("demo")
    with sim.another(Operator(confirm=lambda plan: False)) as director, pytest.raises(DirectorError, match="stopped"):
        director.restore_snapshot("demo", taken.cid)
    with pytest.raises(DirectorError, match="not been deployed with a persistent disk"):
        sim.director.restore_snapshot("demo", taken.cid, "web/0")
    assert len(sim.cloud.disks()) == 1


def test_the_snapshot_of_a_lost_named_disk_outlives_it_and_brings_its_data_back(sim):
    sim.director.deploy(named(data="small", log="small"))
    before = contents(sim)
    taken = {info.disk_name: info.cid for info in sim.director.take_snapshot("demo")}
    sim.cloud.lose_disk(cids(sim)["log"])
    sim.director.cloud_check("demo", choose=lambda finding: Resolution.DELETE_DISK_REFERENCE)

    sim.director.restore_snapshot("demo", taken["log"])
    assert contents(sim) == before
    assert_invariants(sim, {})


def test_each_scheduled_time_queues_one_task_for_each_deployment_with_a_disk(sim):
    sim.director.deploy(manifest(group("web"), name="diskless"))
    seven = next_time("0 0 7 * * * UTC", time.time())
    with closing(Workspace(sim.state, None, None, None)) as workspace:

        def queued_by(now):
            queue_due_snapshots(workspace, TaskQueue(workspace), now)
            return [(task.deployment, task.user) for task in sim.director.tasks() if task.state == "queued"]

        assert [queued_by(seven - 60), queued_by(seven - 1)] == [[], []]
        assert queued_by(seven + 3) == queued_by(seven + 8) == queued_by(seven + DAY) == [("demo", "scheduler")]


@pytest.mark.parametrize(
    ("schedule", "hour"),
    [("0 0 7 * * * UTC", 7), ("0 7 * * *", 7), ("0 9 * * THU Asia/Tokyo", 168), ("0 0 3 * * THU", 3)],
)
def test_a_schedule_may_have_seconds_and_a_time_zone(schedule, hour):
    assert next_time(schedule, 0) == hour * 3600


@pytest.mark.parametrize(
    "schedule", ["daily", "", "0 0 25 * * *", "0 0 7 * * * Mars/Base", "0 0 7 * * * ../x", "0 0 30 2 *"]
)
def test_a_faulty_schedule_is_refused(tmp_path, schedule):
    with SimDirector(tmp_path).director as director, pytest.raises(DirectorError, match="is no schedule"):
        director.update_settings({"scheduled_jobs": [{"command": "SnapshotDeployments", "schedule": schedule}]})


def test_a_snapshot_replaces_a_disk_of_another_name_only_on_request(sim):
    sim.director.deploy(named(data="small", log="small"))
    before = contents(sim)
    log = next(each.cid for each in sim.director.take_snapshot("demo") if each.disk_name == "log")
    sim.director.deploy(named(data="small"))

    with pytest.raises(DirectorError, match="is of the disk 'log', which instance db/0 does not have"):
        sim.director.restore_snapshot("demo", log)
    assert contents(sim) == {"data": before["data"]}

    sim.director.restore_snapshot("demo", log, disk_name="data")
    assert contents(sim) == {"data": before["log"]}
