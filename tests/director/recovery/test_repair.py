import pytest

from director import DirectorError
from director.operations.repair import Resolution
from tests.support.command_line import Command
from tests.support.promises import assert_promises, data_of, stored
from tests.support.rehearsal import group, manifest

WANTED = manifest(group("db", 2, persistent_disk=10))
DAMAGE = {
    "missing_vm": lambda cloud, instance: cloud.lose_vm(instance.vm_cid),
    "unresponsive_agent": lambda cloud, instance: cloud.silence_agent(instance.vm_cid),
    "mount_info_mismatch": lambda cloud, instance: cloud.detach_disk(instance.disk_cid),
}


@pytest.fixture
def data(rehearsal):
    rehearsal.director.deploy(WANTED)
    rehearsal.new_calls()
    return data_of(rehearsal)


@pytest.fixture
def command(rehearsal):
    return Command(rehearsal.folder, "-n", "-d", "demo", *rehearsal.flags)


def faults(rehearsal):
    return [(finding.instance, finding.fault) for finding in rehearsal.director.scan("demo")]


@pytest.mark.parametrize("fault", DAMAGE)
@pytest.mark.parametrize("remedy", ["cloud-check", "deploy --fix"])
def test_r2_damage_is_found_and_mended_with_the_same_disk(rehearsal, data, command, fault, remedy):
    DAMAGE[fault](rehearsal.cloud, rehearsal.instances()["db/1"])
    assert [(row["instance"], row["fault"]) for row in command.json("cck", "--report", status=1)] == [("db/1", fault)]
    if remedy == "cloud-check":
        command("cloud-check", "--auto")
    else:
        rehearsal.director.deploy(WANTED, fix=True)
    assert {call["instance"] for call in rehearsal.new_calls("stop", "start", "create_vm")} == {"db/1"}
    assert command("cloud-check", "--report").out == "No problems found\n"
    assert_promises(rehearsal, data)


@pytest.mark.parametrize(
    ("fault", "resolution"),
    [
        ("unresponsive_agent", "delete_vm"),
        ("unresponsive_agent", "delete_vm_reference"),
        ("missing_vm", "delete_vm_reference"),
    ],
)
def test_a_vm_that_is_given_up_leaves_its_instance_and_disk_to_the_next_deploy(
    rehearsal, data, command, fault, resolution
):
    DAMAGE[fault](rehearsal.cloud, rehearsal.instances()["db/1"])

    command("cloud-check", "--resolution", resolution)

    assert (rehearsal.instances()["db/1"].vm_cid, len(rehearsal.cloud.vms())) == (None, 1)
    rehearsal.director.deploy(WANTED)
    assert_promises(rehearsal, data)


def test_recreate_vm_without_wait_starts_the_jobs_and_asks_nothing_more(rehearsal, data):
    rehearsal.cloud.lose_vm(rehearsal.instances()["db/1"].vm_cid)

    rehearsal.director.cloud_check("demo", choose=lambda finding: Resolution.RECREATE_VM_WITHOUT_WAIT)

    assert rehearsal.new_calls("start", "get_state", "run_script")[-1]["method"] == "start"
    assert_promises(rehearsal, data)


@pytest.mark.parametrize(
    "operation",
    [
        lambda director, vm: director.delete_deployment("demo"),
        lambda director, vm: director.deploy(manifest(group("db", 1, persistent_disk=10))),
        lambda director, vm: director.recreate("demo", "db/1"),
        lambda director, vm: director.stop("demo", "db/1", hard=True),
        lambda director, vm: (director.delete_vm(vm), director.deploy(WANTED)),
    ],
    ids=["delete-deployment", "scale down", "recreate", "stop --hard", "delete-vm"],
)
def test_r2_deleting_a_vm_that_is_gone_succeeds(rehearsal, data, operation):
    vm = rehearsal.instances()["db/1"].vm_cid
    rehearsal.cloud.lose_vm(vm)
    operation(rehearsal.director, vm)
    assert vm not in [instance.vm_cid for instance in rehearsal.director.instances()]
    assert_promises(rehearsal, data)


def test_a_deploy_does_not_pass_over_a_dead_vm(rehearsal, data):
    rehearsal.cloud.silence_agent(rehearsal.instances()["db/0"].vm_cid)
    with pytest.raises(DirectorError, match=r"(?s)db/0 does not answer; nothing was changed.*--fix"):
        rehearsal.director.deploy(WANTED)


def test_a_silent_agent_can_be_rebooted_instead(rehearsal, data):
    before = rehearsal.instances()
    rehearsal.cloud.silence_agent(before["db/0"].vm_cid)
    rehearsal.director.cloud_check("demo", choose=lambda finding: Resolution.REBOOT_VM)
    assert (faults(rehearsal), rehearsal.instances()) == ([], before)


def test_a_missing_disk_is_never_replaced_unless_the_operator_gives_it_up(rehearsal, data, command):
    rehearsal.cloud.lose_disk(rehearsal.instances()["db/0"].disk_cid)
    assert "missing_disk" in command("cloud-check", "--auto", status=1).out
    with pytest.raises(DirectorError, match="the disk of db/0 is gone"):
        rehearsal.director.deploy(WANTED, fix=True)
    assert rehearsal.new_calls("create_disk") == []
    command("cloud-check", "--resolution", "delete_disk_reference")
    assert len(rehearsal.new_calls("create_disk")) == 1
    assert_promises(rehearsal, {})


@pytest.mark.parametrize("resizing", [False, True], ids=["first disk", "resize"])
def test_a_new_disk_that_is_lost_before_it_has_the_data_is_made_again(rehearsal, resizing):
    if resizing:
        rehearsal.director.deploy(manifest(group("db", persistent_disk=5)))
    data, wanted = data_of(rehearsal), manifest(group("db", persistent_disk=10))
    rehearsal.configure(fail=[{"method": "attach_disk", "times": 1}])
    with pytest.raises(DirectorError):
        rehearsal.director.deploy(wanted)
    rehearsal.cloud.lose_disk(rehearsal.cloud.disks()[-1].cid)

    rehearsal.director.deploy(wanted)

    assert rehearsal.instances()["db/0"].disk_mb == 10
    assert_promises(rehearsal, data)


def test_r4_repair_brings_back_nothing_that_was_stopped_hard(rehearsal, data):
    rehearsal.configure(fail=[{"method": "delete_vm", "takes_effect": True, "error": "NotSupported"}])
    with pytest.raises(DirectorError):
        rehearsal.director.stop("demo", hard=True)
    rehearsal.configure()
    assert rehearsal.director.cloud_check("demo") == {}
    assert rehearsal.new_calls("create_vm") == []


def test_r4_repair_brings_back_nothing_of_a_half_deleted_deployment(rehearsal, data):
    rehearsal.configure(fail=[{"method": "stop", "instance": "db/1"}])
    with pytest.raises(DirectorError):
        rehearsal.director.delete_deployment("demo")
    rehearsal.configure()
    rehearsal.cloud.lose_vm(rehearsal.instances()["db/1"].vm_cid)
    assert rehearsal.director.cloud_check("demo") == {}
    with pytest.raises(DirectorError, match="is being deleted"):
        rehearsal.director.start("demo")
    assert rehearsal.director.delete_deployment("demo")
    assert rehearsal.director.delete_deployment("demo") is None
    assert rehearsal.new_calls("create_vm") == []
    assert_promises(rehearsal, data)


def test_r5_an_instance_is_rebuilt_from_what_was_last_applied_to_it(rehearsal, data):
    def applied():
        return [instance.applied for instance in stored(rehearsal)[0]["demo"].instances]

    rehearsal.configure(fail=[{"method": "prepare", "instance": "db/1", "times": 1}])
    with pytest.raises(DirectorError):
        rehearsal.director.deploy(manifest(group("db", 2, properties={"greeting": "new"}, persistent_disk=10)))
    before = applied()
    assert before[0].rendered != before[1].rendered
    for instance in rehearsal.instances().values():
        rehearsal.cloud.lose_vm(instance.vm_cid)
    rehearsal.director.cloud_check("demo")
    assert applied() == before
    assert_promises(rehearsal, data)


def test_r5_what_cannot_be_rebuilt_fails_visibly_once_the_rest_is_mended(rehearsal, data):
    rehearsal.configure(fail=[{"method": "create_vm", "instance": "db/0", "times": 1}])
    with pytest.raises(DirectorError):
        rehearsal.director.deploy(manifest(group("db", 2, persistent_disk=10, networks=[{"name": "signalling"}])))
    rehearsal.cloud.lose_vm(rehearsal.instances()["db/1"].vm_cid)
    with pytest.raises(DirectorError, match="db/0 cannot be built from what was last applied"):
        rehearsal.director.cloud_check("demo")
    assert faults(rehearsal) == [("db/0", "missing_vm")]


def test_an_orphaned_disk_can_be_attached_again(rehearsal, data, command):
    old = rehearsal.instances()["db/1"]
    rehearsal.director.deploy(manifest(group("db", 1, persistent_disk=10)))
    assert [row["disk_cid"] for row in command.json("disks", "--orphaned")] == [old.disk_cid]
    first = rehearsal.instances()["db/0"]
    command("attach-disk", "db/0", old.disk_cid)
    assert data_of(rehearsal) == {first.id: data[old.id]}
    assert [orphan.disk.cid for orphan in rehearsal.director.orphaned_disks()] == [first.disk_cid]
    assert_promises(rehearsal, {})


def test_only_an_orphan_can_be_deleted_and_none_is_attached_once_that_has_begun(rehearsal, data, command):
    disks = [instance.disk_cid for instance in rehearsal.instances().values()]
    rehearsal.director.deploy(manifest(group("db", 1, persistent_disk=10)))
    assert "no orphaned disk" in command("delete-disk", disks[0], status=1).err
    rehearsal.configure(fail=[{"method": "delete_disk", "error": "NotSupported", "times": 1}])
    command("delete-disk", disks[1], status=1)
    assert "no orphaned disk" in command("attach-disk", "db/0", disks[1], status=1).err
    command("delete-disk", disks[1])
    assert [disk.cid for disk in rehearsal.cloud.disks()] == disks[:1]


def test_clean_up_spares_orphaned_disks_unless_told_and_never_what_is_in_use(rehearsal, data, command):
    smaller = manifest(group("db", 1, persistent_disk=10))
    rehearsal.director.deploy(smaller)
    assert command("clean-up").out == "Nothing is unused\n"
    assert len(command.json("clean-up", "--all", "--dry-run")["disks"]) == 1
    assert len(rehearsal.cloud.disks()) == 2
    command("clean-up", "--all")
    assert len(rehearsal.cloud.disks()) == 1
    rehearsal.director.recreate("demo")

    rehearsal.director.delete_deployment("demo")
    assert command.json("clean-up", "--all", "--keep-orphaned-disks")["releases"]
    assert (list((rehearsal.state / "blobs").iterdir()), len(rehearsal.cloud.disks())) == ([], 1)
