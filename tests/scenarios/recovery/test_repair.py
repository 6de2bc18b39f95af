import pytest

from director import DirectorError, Operator
from planners.repair.resolutions import Resolution
from tests.support.command_line import Command
from tests.support.invariants import assert_invariants, data_of, stored
from tests.support.sim_director import group, manifest

WANTED = manifest(group("db", 2, persistent_disk=10))
DAMAGE = {
    "missing_vm": lambda cloud, instance: cloud.lose_vm(instance.vm_cid),
    "unresponsive_agent": lambda cloud, instance: cloud.silence_agent(instance.vm_cid),
    "mount_info_mismatch": lambda cloud, instance: cloud.detach_disk(instance.disk_cid),
}


@pytest.fixture
def data(sim):
    sim.director.deploy(WANTED)
    sim.new_calls()
    return data_of(sim)


@pytest.fixture
def command(sim):
    return Command(sim.folder, "-n", "-d", "demo", *sim.flags)


def faults(sim):
    return [(finding.instance, finding.fault) for finding in sim.director.scan("demo")]


@pytest.mark.parametrize("fault", DAMAGE)
@pytest.mark.parametrize("remedy", ["cloud-check", "deploy --fix"])
def test_r2_damage_is_found_and_mended_with_the_same_disk(sim, data, command, fault, remedy):
    DAMAGE[fault](sim.cloud, sim.instances()["db/1"])
    assert [(row["instance"], row["fault"]) for row in command.json("cck", "--report", status=1)] == [("db/1", fault)]
    if remedy == "cloud-check":
        command("cloud-check", "--auto")
    else:
        sim.director.deploy(WANTED, fix=True)
    assert {call["instance"] for call in sim.new_calls("stop", "start", "create_vm")} == {"db/1"}
    assert command("cloud-check", "--report").out == "No problems found\n"
    assert_invariants(sim, data)


@pytest.mark.parametrize(
    ("fault", "resolution"),
    [
        ("unresponsive_agent", "delete_vm"),
        ("unresponsive_agent", "delete_vm_reference"),
        ("missing_vm", "delete_vm_reference"),
    ],
)
def test_a_vm_that_is_given_up_leaves_its_instance_and_disk_to_the_next_deploy(sim, data, command, fault, resolution):
    DAMAGE[fault](sim.cloud, sim.instances()["db/1"])

    command("cloud-check", "--resolution", resolution)

    assert (sim.instances()["db/1"].vm_cid, len(sim.cloud.vms())) == (None, 1)
    sim.director.deploy(WANTED)
    assert_invariants(sim, data)


def test_recreate_vm_without_wait_starts_the_jobs_and_asks_nothing_more(sim, data):
    sim.cloud.lose_vm(sim.instances()["db/1"].vm_cid)

    sim.director.cloud_check("demo", choose=lambda finding: Resolution.RECREATE_VM_WITHOUT_WAIT)

    assert sim.new_calls("start", "get_state", "run_script")[-1]["method"] == "start"
    assert_invariants(sim, data)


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
def test_r2_deleting_a_vm_that_is_gone_succeeds(sim, data, operation):
    vm = sim.instances()["db/1"].vm_cid
    sim.cloud.lose_vm(vm)
    operation(sim.director, vm)
    assert vm not in [instance.vm_cid for instance in sim.director.instances()]
    assert_invariants(sim, data)


def test_a_deploy_does_not_pass_over_a_dead_vm(sim, data):
    sim.cloud.silence_agent(sim.instances()["db/0"].vm_cid)
    with pytest.raises(DirectorError, match=r"(?s)db/0 does not answer; nothing was changed.*--fix"):
        sim.director.deploy(WANTED)


def test_a_silent_agent_can_be_rebooted_instead(sim, data):
    before = sim.instances()
    sim.cloud.silence_agent(before["db/0"].vm_cid)
    sim.director.cloud_check("demo", choose=lambda finding: Resolution.REBOOT_VM)
    assert (faults(sim), sim.instances()) == ([], before)


def test_a_missing_disk_is_never_replaced_unless_the_operator_gives_it_up(sim, data, command):
    sim.cloud.lose_disk(sim.instances()["db/0"].disk_cid)
    assert "missing_disk" in command("cloud-check", "--auto", status=1).out
    with pytest.raises(DirectorError, match="the disk of db/0 is gone"):
        sim.director.deploy(WANTED, fix=True)
    assert sim.new_calls("create_disk") == []
    command("cloud-check", "--resolution", "delete_disk_reference")
    assert len(sim.new_calls("create_disk")) == 1
    assert_invariants(sim, {})


@pytest.mark.parametrize("resizing", [False, True], ids=["first disk", "resize"])
def test_a_new_disk_that_is_lost_before_it_has_the_data_is_made_again(sim, resizing):
    if resizing:
        sim.director.deploy(manifest(group("db", persistent_disk=5)))
    data, wanted = data_of(sim), manifest(group("db", persistent_disk=10))
    sim.configure(fail=[{"method": "attach_disk", "times": 1}])
    with pytest.raises(DirectorError):
        sim.director.deploy(wanted)
    sim.cloud.lose_disk(sim.cloud.disks()[-1].cid)

    sim.director.deploy(wanted)

    assert sim.instances()["db/0"].disk_mb == 10
    assert_invariants(sim, data)


def test_r4_repair_brings_back_nothing_that_was_stopped_hard(sim, data):
    sim.configure(fail=[{"method": m, "takes_effect": True, "error": "NotSupported"} for m in ("delete_vm", "has_vm")])
    with pytest.raises(DirectorError):
        sim.director.stop("demo", hard=True)
    sim.configure()
    assert sim.director.cloud_check("demo") == {}
    assert sim.new_calls("create_vm") == []


def test_r4_repair_brings_back_nothing_of_a_half_deleted_deployment(sim, data):
    sim.configure(fail=[{"method": "stop", "instance": "db/1"}])
    with pytest.raises(DirectorError):
        sim.director.delete_deployment("demo")
    sim.configure()
    sim.cloud.lose_vm(sim.instances()["db/1"].vm_cid)
    assert sim.director.cloud_check("demo") == {}
    with pytest.raises(DirectorError, match="is being deleted"):
        sim.director.start("demo")
    assert sim.director.delete_deployment("demo")
    assert sim.director.delete_deployment("demo") is None
    assert sim.new_calls("create_vm") == []
    assert_invariants(sim, data)


def test_r5_an_instance_is_rebuilt_from_what_was_last_applied_to_it(sim, data):
    def applied():
        return [instance.applied for instance in stored(sim)[0]["demo"].instances]

    sim.configure(fail=[{"method": "prepare", "instance": "db/1", "times": 1}])
    with pytest.raises(DirectorError):
        sim.director.deploy(manifest(group("db", 2, properties={"greeting": "new"}, persistent_disk=10)))
    before = applied()
    assert before[0].rendered != before[1].rendered
    for instance in sim.instances().values():
        sim.cloud.lose_vm(instance.vm_cid)
    sim.director.cloud_check("demo")
    assert applied() == before
    assert_invariants(sim, data)


def test_r5_what_cannot_be_rebuilt_fails_visibly_once_the_rest_is_mended(sim, data):
    sim.configure(fail=[{"method": "create_vm", "instance": "db/0", "times": 1}])
    with pytest.raises(DirectorError):
        sim.director.deploy(manifest(group("db", 2, persistent_disk=10, networks=[{"name": "signalling"}])))
    sim.cloud.lose_vm(sim.instances()["db/1"].vm_cid)
    with pytest.raises(DirectorError, match="db/0 cannot be built from what was last applied"):
        sim.director.cloud_check("demo")
    assert faults(sim) == [("db/0", "missing_vm")]


def test_an_orphaned_disk_can_be_attached_again(sim, data, command):
    old = sim.instances()["db/1"]
    sim.director.deploy(manifest(group("db", 1, persistent_disk=10)))
    assert [row["disk_cid"] for row in command.json("disks", "--orphaned")] == [old.disk_cid]
    first = sim.instances()["db/0"]
    command("attach-disk", "db/0", old.disk_cid)
    assert data_of(sim) == {first.id: data[old.id]}
    assert [orphan.disk.cid for orphan in sim.director.orphaned_disks()] == [first.disk_cid]
    assert_invariants(sim, {})


def test_only_an_orphan_can_be_deleted_and_none_is_attached_once_that_has_begun(sim, data, command):
    disks = [instance.disk_cid for instance in sim.instances().values()]
    sim.director.deploy(manifest(group("db", 1, persistent_disk=10)))
    assert "no orphaned disk" in command("delete-disk", disks[0], status=1).err
    sim.configure(fail=[{"method": "delete_disk", "error": "NotSupported", "times": 1}])
    command("delete-disk", disks[1], status=1)
    assert "no orphaned disk" in command("attach-disk", "db/0", disks[1], status=1).err
    command("delete-disk", disks[1])
    assert [disk.cid for disk in sim.cloud.disks()] == disks[:1]


def test_clean_up_spares_orphaned_disks_unless_told_and_never_what_is_in_use(sim, data, command):
    smaller = manifest(group("db", 1, persistent_disk=10))
    sim.director.deploy(smaller)
    assert command("clean-up").out == "Nothing is unused\n"
    assert len(command.json("clean-up", "--all", "--dry-run")["disks"]) == 1
    assert len(sim.cloud.disks()) == 2
    command("clean-up", "--all")
    assert len(sim.cloud.disks()) == 1
    sim.director.recreate("demo")

    sim.director.delete_deployment("demo")
    assert command.json("clean-up", "--all", "--keep-orphaned-disks")["releases"]
    assert (list((sim.state / "blobs").iterdir()), len(sim.cloud.disks())) == ([], 1)


def test_silent_vms_are_rebooted_no_faster_than_max_in_flight(sim, data):
    for instance in sim.instances().values():
        sim.cloud.silence_agent(instance.vm_cid)
    steps = []
    sim.another(Operator(progress=steps.append)).cloud_check("demo", resolution="reboot_vm")
    assert [step.state for step in steps if step.stage == "Rebooting VM"] == ["started", "finished"] * 2


@pytest.mark.parametrize(
    ("damage", "most", "order"),
    [("silence_agent", 1, "dcsdcsdcs"), ("silence_agent", "100%", "dddcccsss"), ("lose_vm", 1, "cccsss")],
)
def test_silent_vms_are_replaced_no_faster_than_max_in_flight_and_missing_ones_at_once(sim, damage, most, order):
    sim.director.deploy(manifest(group("db", 3, persistent_disk=10), update={"max_in_flight": most}))
    data = data_of(sim)
    for instance in sim.instances().values():
        getattr(sim.cloud, damage)(instance.vm_cid)
    sim.new_calls()
    sim.director.cloud_check("demo")
    assert "".join(call["method"][0] for call in sim.new_calls("delete_vm", "create_vm", "start")) == order
    assert_invariants(sim, data)


@pytest.mark.parametrize("method", ["has_disk", "has_vm"])
def test_an_instance_that_the_cloud_cannot_answer_for_is_left_and_holds_up_no_repair(sim, data, command, method):
    before = sim.instances()
    sim.cloud.silence_agent(before["db/0"].vm_cid)
    sim.cloud.lose_vm(before["db/1"].vm_cid)
    sim.configure(fail=[{"method": method, "instance": "db/0", "error": "NotSupported"}])
    assert faults(sim) == [("db/0", "unchecked"), ("db/1", "missing_vm")]
    with pytest.raises(DirectorError, match=f"{method} failed"):
        sim.director.deploy(WANTED, fix=True)

    assert f"{method} failed" in command.json("cloud-check", "--auto", status=1)[0]["problem"]

    assert (faults(sim), sim.instances()["db/0"].vm_cid) == ([("db/0", "unchecked")], before["db/0"].vm_cid)
