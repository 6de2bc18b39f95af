import pytest

from director.clouds.base import AgentError, AgentSilentError

SPEC = {
    "deployment": "shop",
    "index": 0,
    "networks": {"default": {"ip": "10.0.0.10"}},
    "job": {"name": "web", "templates": [{"name": "nginx", "version": "1"}, {"name": "smoke", "version": "1"}]},
    "properties": {"password": "hunter2"},
}


@pytest.fixture
def vm(sim):
    return sim.create_vm()


def test_the_state_follows_apply_start_and_stop(sim, vm):
    assert sim.send("get_state")["job_state"] == "stopped"
    sim.send("apply", SPEC)
    sim.send("start")
    state = sim.send("get_state")
    assert (state["job_state"], state["deployment"], state["networks"]) == ("running", "shop", SPEC["networks"])
    assert state["processes"] == [{"name": "nginx", "state": "running"}, {"name": "smoke", "state": "running"}]
    sim.send("stop")
    assert sim.send("get_state")["job_state"] == "stopped"


def test_failing_jobs_fail_until_they_are_healed(sim, vm, records):
    records.fail_jobs(vm)
    sim.send("start")
    assert sim.send("get_state")["job_state"] == "failing"
    records.heal_jobs(vm)
    assert sim.send("get_state")["job_state"] == "running"


def test_the_agent_of_a_deleted_vm_is_silent(sim, vm):
    sim.send("ping")
    sim.call("delete_vm", vm)
    with pytest.raises(AgentSilentError):
        sim.send("ping")


def test_migration_carries_the_contents_and_may_be_repeated(sim, vm, records):
    old, new = sim.mounted_disk(vm), sim.mounted_disk(vm)
    data, blank = (disk.contents for disk in records.disks())
    assert data != blank
    for _ in range(2):
        sim.send("migrate_disk", old, new)
    assert [disk.contents for disk in records.disks()] == [data, data]
    assert sim.send("list_disk") == [new]
    assert records.calls()[-2].items() >= {"from_disk": old, "to_disk": new, "vm": vm}.items()


def test_disk_messages_may_be_repeated(sim, vm):
    disk = sim.mounted_disk(vm)
    sim.send("add_persistent_disk", disk, sim.call("attach_disk", vm, disk))
    assert sim.send("list_disk") == [disk]
    for message in ["mount_disk"] + ["unmount_disk", "remove_persistent_disk"] * 2:
        sim.send(message, disk)
    assert sim.send("list_disk") == []


def test_an_agent_refuses_disks_that_it_cannot_see(sim, vm):
    mounted, loose = sim.mounted_disk(vm), sim.call("create_disk", 1, {}, vm)
    for message in [("mount_disk", loose), ("migrate_disk", mounted, loose), ("migrate_disk", loose, mounted)]:
        with pytest.raises(AgentError, match="not attached"):
            sim.send(*message)
    sim.call("attach_disk", vm, loose)
    with pytest.raises(AgentError, match="add_persistent_disk"):
        sim.send("mount_disk", loose)


def test_only_an_installed_errand_runs(sim, vm):
    sim.send("apply", SPEC)
    assert sim.send("run_errand", "smoke")["exit_code"] == 0
    with pytest.raises(AgentError, match="not installed"):
        sim.send("run_errand", "other")


def test_an_unknown_message_is_refused(sim, vm):
    with pytest.raises(AgentError, match="unknown message dance"):
        sim.send("dance")


def test_lines_name_what_was_touched_and_no_file_holds_a_secret(sim, vm, records, root):
    sim.send("apply", SPEC)
    sim.send("run_script", "pre-start", {"env": {"TOKEN": "hunter2"}})
    sim.send("compile_package", "blob", "digest", "ruby", "1.1", {}, instance=None)
    lines = [{key: value for key, value in call.items() if key not in ("start", "end")} for call in records.calls()]
    common = {"deployment": "shop", "vm": vm}
    assert lines == [
        {"method": "create_vm", "instance": "web/0", "ips": ["10.0.0.10"], **common},
        {"method": "apply", "instance": "web/0", **common},
        {"method": "run_script", "instance": "web/0", "script": "pre-start", **common},
        {"method": "compile_package", "package": "ruby", **common},
    ]
    assert not any(b"hunter2" in path.read_bytes() for path in root.iterdir())
