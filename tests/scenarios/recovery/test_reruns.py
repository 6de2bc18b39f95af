"""Commands other than a plain deploy are cut short, and run again."""

import pytest

from director import DirectorError
from tests.support.crashes import dies_at
from tests.support.invariants import assert_invariants, data_of
from tests.support.sim_cli import SimCli, actions
from tests.support.sim_director import SimDirector, group, manifest

SECRET = {"variables": [{"name": "secret", "type": "password"}]}
BEFORE = manifest(group("db", 2, persistent_disk=10), group("old"), group("idle"))
AFTER = manifest(group("db", 3, properties={"greeting": "((secret))"}, persistent_disk=20), group("idle"), **SECRET)


def fail(cli, method=None, **where):
    cli.write(".director/sim/config.yml", {"fail": [{"method": method, **where}] if method else []})


@pytest.mark.parametrize("point", [12, 60, 110, 160])
def test_an_apply_that_was_killed_does_the_rest_of_its_plan(tmp_path, point):
    sim = SimDirector(tmp_path)
    with sim.director as director:
        director.deploy(BEFORE)
        data = data_of(sim)
        director.plan(AFTER, out=tmp_path / "saved")
        director.close()
        assert dies_at(point, lambda: director.apply(tmp_path / "saved"))
        director.apply(tmp_path / "saved")
        assert director.plan(AFTER).is_empty
        assert_invariants(sim, data)
        with pytest.raises(DirectorError, match="the state has moved"):
            director.apply(tmp_path / "saved")


@pytest.fixture
def half_applied(tmp_path):
    cli = SimCli(tmp_path)
    cli.deploy(BEFORE)
    cli.plan(AFTER, "--out", "saved", "--cloud-config", "cloud.yml")
    fail(cli, "migrate_disk", instance="db/1")
    cli("apply", "saved", status=1)
    fail(cli)
    return cli


def test_an_apply_that_failed_goes_on_with_what_is_left(half_applied):
    left = actions(half_applied.json("apply", "saved"))
    assert "db/1" in left
    assert "db/0" not in left


MOVES = {
    "a rollback": lambda cli: cli("-d", "demo", "rollback"),
    "a stop": lambda cli: cli("-d", "demo", "stop", "db/0"),
    "a lost VM": lambda cli: cli("delete-vm", next(vm.cid for vm in cli.cloud.vms() if vm.instance == "idle/0")),
    "a config": lambda cli: cli(
        "update-cloud-config", cli.write("new.yml", (cli.folder / "cloud.yml").read_text() + "vm_extensions: []\n")
    ),
}


@pytest.mark.parametrize("move", MOVES)
def test_an_apply_that_failed_does_no_more_than_its_plan(half_applied, move):
    MOVES[move](half_applied)
    assert half_applied.json("apply", "saved", status=1)["error"]["name"] == "StateMoved"


def test_an_attach_disk_that_failed_is_finished_by_the_same_command(tmp_path):
    sim = SimDirector(tmp_path)
    with sim.director as director:
        for count in (2, 1):
            director.deploy(manifest(group("db", count, persistent_disk=10)))
        cid = director.orphaned_disks()[0].disk.cid
        sim.configure(fail=[{"method": "mount_disk", "times": 1}])
        with pytest.raises(DirectorError, match="mount_disk failed"):
            director.attach_disk("demo", "db/0", cid)
        director.attach_disk("demo", "db/0", cid)
        assert sim.instances()["db/0"].disk_cid == cid
        assert_invariants(sim, {})


@pytest.mark.parametrize("command", [("deploy", "manifest.yml", "--recreate"), ("-d", "demo", "recreate")])
def test_a_recreate_that_goes_on_leaves_a_finished_nested_deployment_alone(tmp_path, command):
    cli = SimCli(tmp_path)
    nested = [{"name": "inner", "manifest": cli.write("inner.yml", manifest(group("db"))), "depends_on": []}]
    cli.deploy(manifest(group("web", depends_on=["inner"]), deployments=nested))
    fail(cli, "drain", instance="web/0", times=1)
    cli(*command, status=1)
    assert actions(cli.json(*command)) == {"web/0": "recreate"}
    assert actions(cli.json(*command)) == {"db/0": "recreate", "web/0": "recreate"}


def test_a_deployment_that_cannot_be_mended_does_not_keep_the_others_down(tmp_path):
    cli = SimCli(tmp_path)
    for name in ("first", "second"):
        cli.deploy(manifest(group(name), name=name))
    for vm in cli.cloud.vms():
        cli.cloud.lose_vm(vm.cid)
    fail(cli, "create_vm", instance="first/0")
    assert "Error: first: " in cli("cloud-check", "--auto", status=1).err
    assert [(vm.instance, vm.job_state) for vm in cli.cloud.vms()] == [("second/0", "running")]
