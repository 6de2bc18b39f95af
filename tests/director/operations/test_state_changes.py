"""What `start`, `stop`, `restart` and `recreate` refuse to do, and what `--fix` adds to them."""

import pytest

from director import DirectorError
from planners.repair.resolutions import Resolution
from tests.support.command_line import Command
from tests.support.invariants import assert_invariants, data_of
from tests.support.sim_director import group, manifest

DB, WEB = group("db", 2, persistent_disk=10), group("web", 2)
CHANGING = ("drain", "stop", "detach_disk", "delete_vm", "create_vm")


@pytest.fixture
def database():
    return None


@pytest.fixture
def data(sim):
    sim.director.deploy(manifest(DB, WEB))
    sim.new_calls()
    return data_of(sim)


def fail_to_deploy(sim, document, method="post-deploy"):
    sim.configure(fail=[{"method": method}])
    with pytest.raises(DirectorError):
        sim.director.deploy(document)
    sim.configure()
    sim.new_calls()


FAILED_DEPLOYS = {
    "cache/0": manifest(DB, WEB, group("cache", persistent_disk=10)),
    "db/2": manifest(group("db", 3, persistent_disk=10), WEB),
    "db/0, db/1": manifest(group("db", 2, persistent_disk=20), WEB),
    "demo-inner/db/0": manifest(DB, WEB, deployments=[{"name": "inner", "manifest": manifest(DB | {"instances": 1})}]),
}


@pytest.mark.slow
@pytest.mark.parametrize("owners", FAILED_DEPLOYS)
@pytest.mark.parametrize("verb", ["start", "stop", "restart", "recreate"])
def test_a_command_takes_no_disk_from_an_instance_outside_its_target(sim, data, verb, owners):
    fail_to_deploy(sim, FAILED_DEPLOYS[owners])
    command, disks = getattr(sim.director, verb), data_of(sim)
    orphans = sim.director.orphaned_disks()

    with pytest.raises(DirectorError, match=rf"(?s)orphan the disk of {owners};.*--no-converge.*-d demo rollback"):
        command("demo", "web/1")
    assert sim.new_calls() == []

    command("demo", "web/1", converge=False)
    assert (data_of(sim), sim.director.orphaned_disks()) == (disks, orphans)
    sim.director.rollback("demo")
    command("demo", "web/1")
    assert_invariants(sim, disks)


@pytest.mark.parametrize("target", [None, "db", "db/2"])
def test_a_command_deletes_no_instance_with_a_disk_even_in_its_target(sim, data, target):
    fail_to_deploy(sim, FAILED_DEPLOYS["db/2"])
    with pytest.raises(DirectorError, match="orphan the disk of db/2;"):
        sim.director.restart("demo", target)
    assert sim.new_calls() == []


def test_a_command_still_undoes_what_a_failed_deploy_did_without_disks(sim, data):
    fail_to_deploy(sim, manifest(DB, WEB, group("cache")))
    sim.director.restart("demo", "web/1")
    assert "cache/0" not in sim.instances()


def test_a_stopped_instance_gets_its_larger_disk_when_it_is_started(sim, data):
    sim.director.stop("demo", "db/0")
    sim.director.deploy(manifest(group("db", 2, persistent_disk=20), WEB))
    sim.director.start("demo", "db/0")
    assert sim.instances()["db/0"].disk_mb == 20
    assert_invariants(sim, data)


REPLACING = {
    "recreate": lambda director: director.recreate("demo", "db/1"),
    "recreate --no-converge": lambda director: director.recreate("demo", "db/1", converge=False),
    "recreate --fix": lambda director: director.recreate("demo", fix=True),
    "recreate --no-converge --fix": lambda director: director.recreate("demo", "db/1", converge=False, fix=True),
    "deploy --recreate": lambda director: director.deploy(manifest(DB, WEB), recreate=True),
    "deploy a new VM type": lambda director: director.deploy(manifest(DB | {"env": {"new": True}}, WEB)),
}


@pytest.mark.parametrize("command", REPLACING)
def test_no_vm_is_replaced_if_its_disk_is_gone(sim, data, command):
    sim.cloud.lose_disk(sim.instances()["db/1"].disk_cid)
    with pytest.raises(DirectorError, match=r"(?s)the disk of db/1 is gone.*delete_disk_reference"):
        REPLACING[command](sim.director)
    assert sim.new_calls(*CHANGING) == []


def test_fix_mends_the_target_and_passes_over_the_damage_of_others(sim, data):
    before = sim.instances()
    sim.cloud.silence_agent(before["db/0"].vm_cid)
    sim.cloud.lose_disk(before["db/1"].disk_cid)

    Command(sim.folder, "-n", "-d", "demo")("recreate", "db/0", "--fix")

    assert [call["instance"] for call in sim.new_calls("create_vm")] == ["db/0"]
    assert sim.director.scan("demo")[0].instance == "db/1"


@pytest.mark.slow
@pytest.mark.parametrize("damage", ["lose_vm", "silence_agent"])
@pytest.mark.parametrize("remedy", ["start", "restart", "recreate", "cloud_check"])
def test_an_instance_that_was_never_applied_is_not_rebuilt_alone_and_keeps_its_vm(sim, remedy, damage):
    fail_to_deploy(sim, manifest(WEB), method="prepare")
    getattr(sim.cloud, damage)(sim.instances()["web/0"].vm_cid)
    alone = {} if remedy == "cloud_check" else {"target": "web/0", "converge": False, "fix": True}

    with pytest.raises(DirectorError, match=r"web/0 cannot be built.*it has never been deployed"):
        getattr(sim.director, remedy)("demo", **alone)

    assert sim.new_calls(*CHANGING) == []
    sim.director.deploy(manifest(WEB), fix=True)
    assert_invariants(sim, {})


def reboot(sim, *names):
    for name in names:
        sim.cloud.silence_agent(sim.instances()[name].vm_cid)
    return sim.director.cloud_check("demo", choose=lambda finding: Resolution.REBOOT_VM)


def test_a_reboot_is_followed_by_mounting_the_disk_and_starting_the_jobs(sim, data):
    sim.cloud.detach_disk(sim.instances()["db/0"].disk_cid)

    done = reboot(sim, "db/0")

    assert list(done.values()) == [Resolution.REBOOT_VM, Resolution.REATTACH_DISK]
    assert [call["method"] for call in sim.new_calls("mount_disk", "start", "create_vm")] == [
        "mount_disk",
        "start",
    ]
    assert_invariants(sim, data)


def test_a_reboot_fails_if_the_jobs_do_not_come_up(sim):
    sim.director.deploy(manifest(WEB, update={"canary_watch_time": "0-50", "update_watch_time": "0-50"}))
    sim.cloud.fail_jobs(sim.instances()["web/0"].vm_cid)
    with pytest.raises(DirectorError, match="its jobs are not running"):
        reboot(sim, "web/0")


def test_a_reboot_that_fails_holds_up_no_other_repair(sim, data):
    sim.cloud.detach_disk(sim.instances()["db/1"].disk_cid)
    sim.configure(fail=[{"method": "reboot_vm", "instance": "db/0"}])
    with pytest.raises(DirectorError, match="db/0"):
        reboot(sim, "db/0", "db/1")
    assert [finding.instance for finding in sim.director.scan("demo")] == ["db/0"]
