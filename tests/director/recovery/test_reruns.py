"""Commands other than a plain deploy are cut short, and run again."""

import pytest

from director import DirectorError
from tests.support.crashes import dies_at
from tests.support.operating import Desk, actions
from tests.support.promises import assert_promises, data_of
from tests.support.rehearsal import Rehearsal, group, manifest

SECRET = {"variables": [{"name": "secret", "type": "password"}]}
BEFORE = manifest(group("db", 2, persistent_disk=10), group("old"), group("idle"))
AFTER = manifest(group("db", 3, properties={"greeting": "((secret))"}, persistent_disk=20), group("idle"), **SECRET)


def fail(desk, method=None, **where):
    desk.write(".director/sim/config.yml", {"fail": [{"method": method, **where}] if method else []})


@pytest.mark.parametrize("point", [12, 60, 110, 160])
def test_an_apply_that_was_killed_does_the_rest_of_its_plan(tmp_path, point):
    rehearsal = Rehearsal(tmp_path)
    with rehearsal.director as director:
        director.deploy(BEFORE)
        data = data_of(rehearsal)
        director.plan(AFTER, out=tmp_path / "saved")
        director.close()
        assert dies_at(point, lambda: director.apply(tmp_path / "saved"))
        director.apply(tmp_path / "saved")
        assert director.plan(AFTER).is_empty
        assert_promises(rehearsal, data)
        with pytest.raises(DirectorError, match="the state has moved"):
            director.apply(tmp_path / "saved")


@pytest.fixture
def half_applied(tmp_path):
    desk = Desk(tmp_path)
    desk.deploy(BEFORE)
    desk.plan(AFTER, "--out", "saved", "--cloud-config", "cloud.yml")
    fail(desk, "migrate_disk", instance="db/1")
    desk("apply", "saved", status=1)
    fail(desk)
    return desk


def test_an_apply_that_failed_goes_on_with_what_is_left(half_applied):
    left = actions(half_applied.json("apply", "saved"))
    assert "db/1" in left
    assert "db/0" not in left


MOVES = {
    "a rollback": lambda desk: desk("-d", "demo", "rollback"),
    "a stop": lambda desk: desk("-d", "demo", "stop", "db/0"),
    "a lost VM": lambda desk: desk("delete-vm", next(vm.cid for vm in desk.cloud.vms() if vm.instance == "idle/0")),
    "a config": lambda desk: desk(
        "update-cloud-config", desk.write("new.yml", (desk.folder / "cloud.yml").read_text() + "vm_extensions: []\n")
    ),
}


@pytest.mark.parametrize("move", MOVES)
def test_an_apply_that_failed_does_no_more_than_its_plan(half_applied, move):
    MOVES[move](half_applied)
    assert half_applied.json("apply", "saved", status=1)["error"]["name"] == "StateMoved"


def test_an_attach_disk_that_failed_is_finished_by_the_same_command(tmp_path):
    rehearsal = Rehearsal(tmp_path)
    with rehearsal.director as director:
        for count in (2, 1):
            director.deploy(manifest(group("db", count, persistent_disk=10)))
        cid = director.orphaned_disks()[0].disk.cid
        rehearsal.configure(fail=[{"method": "mount_disk", "times": 1}])
        with pytest.raises(DirectorError, match="mount_disk failed"):
            director.attach_disk("demo", "db/0", cid)
        director.attach_disk("demo", "db/0", cid)
        assert rehearsal.instances()["db/0"].disk_cid == cid
        assert_promises(rehearsal, {})


@pytest.mark.parametrize("command", [("deploy", "manifest.yml", "--recreate"), ("-d", "demo", "recreate")])
def test_a_recreate_that_goes_on_leaves_a_finished_nested_deployment_alone(tmp_path, command):
    desk = Desk(tmp_path)
    nested = [{"name": "inner", "manifest": desk.write("inner.yml", manifest(group("db"))), "depends_on": []}]
    desk.deploy(manifest(group("web", depends_on=["inner"]), deployments=nested))
    fail(desk, "drain", instance="web/0", times=1)
    desk(*command, status=1)
    assert actions(desk.json(*command)) == {"web/0": "recreate"}
    assert actions(desk.json(*command)) == {"db/0": "recreate", "web/0": "recreate"}


def test_a_deployment_that_cannot_be_mended_does_not_keep_the_others_down(tmp_path):
    desk = Desk(tmp_path)
    for name in ("first", "second"):
        desk.deploy(manifest(group(name), name=name))
    for vm in desk.cloud.vms():
        desk.cloud.lose_vm(vm.cid)
    fail(desk, "create_vm", instance="first/0")
    assert "Error: first: " in desk("cloud-check", "--auto", status=1).err
    assert [(vm.instance, vm.job_state) for vm in desk.cloud.vms()] == [("second/0", "running")]
