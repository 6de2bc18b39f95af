import pytest

from director.clouds.base import AgentError, AgentUnreachableError

SPEC = {
    "deployment": "shop",
    "index": 0,
    "networks": {"default": {"ip": "10.0.0.10"}},
    "job": {"name": "web", "templates": [{"name": "nginx", "version": "1"}, {"name": "smoke", "version": "1"}]},
    "properties": {"password": "hunter2"},
}


@pytest.fixture
def vm(sim_cloud):
    return sim_cloud.create_vm()


def test_the_state_follows_apply_start_and_stop(sim_cloud, vm):
    assert sim_cloud.send("get_state")["job_state"] == "stopped"
    sim_cloud.send("apply", SPEC)
    sim_cloud.send("start")
    state = sim_cloud.send("get_state")
    assert (state["job_state"], state["deployment"], state["networks"]) == ("running", "shop", SPEC["networks"])
    assert state["processes"] == [{"name": "nginx", "state": "running"}, {"name": "smoke", "state": "running"}]
    sim_cloud.send("stop")
    assert sim_cloud.send("get_state")["job_state"] == "stopped"


def test_failing_jobs_fail_until_they_are_healed(sim_cloud, vm, records):
    records.fail_jobs(vm)
    sim_cloud.send("start")
    assert sim_cloud.send("get_state")["job_state"] == "failing"
    records.heal_jobs(vm)
    assert sim_cloud.send("get_state")["job_state"] == "running"


def test_the_agent_of_a_deleted_vm_is_silent(sim_cloud, vm):
    sim_cloud.send("ping")
    sim_cloud.call("delete_vm", vm)
    with pytest.raises(AgentUnreachableError):
        sim_cloud.send("ping")


def test_migration_carries_the_contents_and_may_be_repeated(sim_cloud, vm, records):
    old, new = sim_cloud.mounted_disk(vm), sim_cloud.mounted_disk(vm)
    data, blank = (disk.contents for disk in records.disks())
    assert data != blank
    for _ in range(2):
        sim_cloud.send("migrate_disk", old, new)
    assert [disk.contents for disk in records.disks()] == [data, data]
    assert sim_cloud.send("list_disk") == [new]
    assert records.calls()[-2].items() >= {"from_disk": old, "to_disk": new, "vm": vm}.items()


def test_disk_messages_may_be_repeated(sim_cloud, vm):
    disk = sim_cloud.mounted_disk(vm)
    sim_cloud.send("add_persistent_disk", disk, sim_cloud.call("attach_disk", vm, disk))
    assert sim_cloud.send("list_disk") == [disk]
    for message in ["mount_disk"] + ["unmount_disk", "remove_persistent_disk"] * 2:
        sim_cloud.send(message, disk)
    assert sim_cloud.send("list_disk") == []


def test_an_agent_refuses_disks_that_it_cannot_see(sim_cloud, vm):
    mounted, unmounted = sim_cloud.mounted_disk(vm), sim_cloud.call("create_disk", 1, {}, vm)
    for message in [
        ("mount_disk", unmounted),
        ("migrate_disk", mounted, unmounted),
        ("migrate_disk", unmounted, mounted),
    ]:
        with pytest.raises(AgentError, match="not attached"):
            sim_cloud.send(*message)
    sim_cloud.call("attach_disk", vm, unmounted)
    with pytest.raises(AgentError, match="add_persistent_disk"):
        sim_cloud.send("mount_disk", unmounted)


def test_only_an_installed_errand_runs(sim_cloud, vm):
    sim_cloud.send("apply", SPEC)
    assert sim_cloud.send("run_errand", "smoke")["exit_code"] == 0
    with pytest.raises(AgentError, match="not installed"):
        sim_cloud.send("run_errand", "other")


def test_an_unknown_message_is_refused(sim_cloud, vm):
    with pytest.raises(AgentError, match="unknown message dance"):
        sim_cloud.send("dance")


def test_lines_name_what_was_touched_and_no_file_holds_a_secret(sim_cloud, vm, records, root):
    sim_cloud.send("apply", SPEC)
    sim_cloud.send("run_script", "pre-start", {"env": {"TOKEN": "hunter2"}})
    sim_cloud.send("compile_package", "blob", "digest", "ruby", "1.1", {}, instance=None)
    lines = [{key: value for key, value in call.items() if key not in ("start", "end")} for call in records.calls()]
    common = {"deployment": "shop", "vm": vm}
    assert lines == [
        {"method": "create_vm", "instance": "web/0", "ips": ["10.0.0.10"], **common},
        {"method": "apply", "instance": "web/0", **common},
        {"method": "run_script", "instance": "web/0", "script": "pre-start", **common},
        {"method": "compile_package", "package": "ruby", **common},
    ]
    assert not any(b"hunter2" in path.read_bytes() for path in root.iterdir())
