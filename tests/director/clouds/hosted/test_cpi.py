"""The driver tests that the local and the container cloud must both pass."""

import json
import os
import signal
import stat
import subprocess
import sys
import time
from ipaddress import ip_address, ip_network

import pytest

from director.clouds.base import AgentUnreachableError, Context
from tests.support.environment import ROOT
from tests.support.local_vms import is_alive, script, sleeper_job
from tests.support.waiting import eventually

pytestmark = pytest.mark.slow

DIRECTOR = """
import asyncio, json, sys
from pathlib import Path
from director.blobs import BlobFolder
from director.clouds.base import Context
from director.clouds.container.cloud import ContainerCloud
from director.clouds.hosted.cloud import HostedCloud
from director.clouds.local.cpi import LocalCpi

async def main(folder, agent, networks, rounds):
    root = Path(folder)
    blobs = BlobFolder(root.with_name("blobs"))
    cloud = ContainerCloud(root, blobs) if root.name == "container" else HostedCloud(LocalCpi(root), blobs)
    print("ready", flush=True)
    for round in range(int(rounds)):
        if round:
            await cloud.call("delete_vm", [cid], Context())
        cid, _ = await cloud.call("create_vm", [agent, "built-in", {}, json.loads(networks), [], {}], Context())

asyncio.run(main(*sys.argv[1:]))
"""


def other_director(host, agent, ip, rounds=1):
    command = [sys.executable, "-c", DIRECTOR, host.root, agent, json.dumps(host.network(ip)), str(rounds)]
    return subprocess.Popen(command, cwd=ROOT, stdout=subprocess.PIPE, stderr=subprocess.PIPE, start_new_session=True)


def test_asking_questions_writes_nothing(host):
    assert host.call("info")["api_version"] == 2
    assert (host.call("has_vm", "vm-00"), host.call("has_disk", "..")) == (False, False)
    assert (host.call("find_vm", "agent"), host.call("find_disk", "request")) == (None, None)
    assert host.call("calculate_vm_cloud_properties", {"cpu": 2}) == {"cpu": 2}
    assert not host.root.parent.exists()


def test_errors_have_the_types_of_a_cpi(host):
    assert host.refusal("create_network", {}).startswith("NotImplemented")
    assert host.refusal("has_vm").startswith("CpiError")
    assert host.refusal("delete_vm", "../..").startswith("VMNotFound")
    assert host.refusal("delete_disk", "disk-00").startswith("DiskNotFound")
    assert host.refusal("create_disk", 0, {}, None).startswith("CloudError")


def test_creating_again_gives_the_same_vm_and_disk(host):
    vm = host.vm()
    first = vm.processes()[0]
    disk = host.call("create_disk", 64, {}, vm.cid, request_id="request")

    assert host.call("create_vm", vm.agent_id, "built-in", {}, host.network(vm.ip), [], {})[0] == vm.cid
    assert host.call("create_disk", 64, {}, vm.cid, request_id="request") == disk
    assert (host.call("find_vm", vm.agent_id), host.call("find_disk", "request")) == (vm.cid, disk)
    assert vm.processes()[0] == first


def test_an_address_is_free_only_once_its_vm_is_deleted(host):
    vm = host.vm()
    assert f"in use by the VM {vm.cid}" in host.refusal("create_vm", "b", "built-in", {}, host.network(vm.ip), [], {})
    host.call("delete_vm", vm.cid)
    assert host.vm(host.network(vm.ip)).send("ping") == "pong"


def test_a_dynamic_network_gets_an_address_that_the_agent_reports(host):
    networks = {"default": {"type": "dynamic"}}
    vm = host.vm(networks)
    vm.send("apply", {"networks": networks})
    assert ip_address(vm.ip) in ip_network("100.127.0.0/16" if host.root.name == "container" else "127.254.0.0/16")
    assert vm.send("get_state")["networks"]["default"]["ip"] == vm.ip


def test_a_disk_is_attached_to_one_vm_at_a_time(host):
    first, second, disk = host.vm(), host.vm(), host.disk()
    assert host.call("attach_disk", first.cid, disk) == host.call("attach_disk", first.cid, disk)
    assert first.cid in host.refusal("attach_disk", second.cid, disk)
    assert first.cid in host.refusal("delete_disk", disk)
    assert host.refusal("detach_disk", second.cid, disk).startswith("DiskNotAttached")

    host.call("detach_disk", first.cid, disk)
    host.call("attach_disk", second.cid, disk)
    assert (host.call("get_disks", first.cid), host.call("get_disks", second.cid)) == ([], [disk])


def test_the_cloud_knows_which_disk_an_instance_was_given_last(host):
    new, old, other = host.disk(), host.disk(), host.disk()
    for disk, instance, second in ((new, "a", 2), (old, "a", 1), (other, "b", 3)):
        host.call("set_disk_metadata", disk, {"instance_id": instance, "attached_at": f"2026-01-01T00:00:0{second}Z"})
    host.call("set_disk_metadata", named := host.disk(), {"instance_id": "b", "disk_name": "log"})
    host.disk()

    assert [host.call("find_last_disks", id) for id in "abc"] == [{"": new}, {"": other, "log": named}, {}]


def test_a_named_disk_is_linked_and_is_resized_only_while_detached(host):
    vm, disk = host.vm(), host.disk(value="42")
    vm.send("add_persistent_disk", disk, host.call("attach_disk", vm.cid, disk))
    vm.send("update_settings", {"disk_associations": [{"name": "log", "cid": disk}]})
    read = 'cat "${VCAP_ROOT:-/var/vcap}/instance/disks/log/value"'
    assert (vm.shell(read).stdout, vm.send("list_disk")) == ("42", [])
    assert "is attached" in host.refusal("resize_disk", disk, 128)

    vm.send("update_settings", {"disk_associations": []})
    assert vm.shell(read).returncode
    host.call("detach_disk", vm.cid, disk)
    host.call("resize_disk", disk, 128)
    assert host.on_disk(disk) == {"value": "42"}


def test_a_snapshot_gives_a_new_disk_with_the_files_as_they_were(host):
    vm, disk = host.vm(), host.disk()
    vm.attach(disk)
    in_store = 'cd "${VCAP_ROOT:-/var/vcap}/store" && '
    show = f"{in_store} stat -c '%n %a %u %F' . * && cat value"
    fill = "printf 42 > value && mkdir -m 700 own && ln -s /etc/hostname link; chown 1000 own"
    before = vm.shell(f"{in_store} {fill}; {show}").stdout
    snapshot = host.call("snapshot_disk", disk, {}, request_id="first")
    assert vm.shell(f"{in_store} echo changed > value").returncode == 0
    assert [host.call("find_snapshot", key) for key in ("first", "other")] == [snapshot, None]

    restored = host.call("restore_snapshot", snapshot, 64, request_id="again")
    assert restored == host.call("restore_snapshot", snapshot, 64, request_id="again") != disk
    host.call("delete_snapshot", snapshot)
    vm.send("unmount_disk", disk)
    vm.attach(restored)
    assert vm.shell(show).stdout == before
    assert before.endswith("42")
    assert "does not exist" in host.refusal("restore_snapshot", snapshot, 64)


def test_a_deleted_disk_leaves_no_data(host):
    disk = host.disk(value="42")
    host.call("set_disk_metadata", disk, {"deployment": "demo"})
    host.call("delete_disk", disk)
    assert not host.call("has_disk", disk)
    assert not [path for path in host.root.rglob("*") if path.is_file()]


def test_deleting_a_vm_leaves_nothing_but_its_disk(host):
    hook = """
    cd "$VCAP_ROOT/sys/run/app"
    mkdir -p locked/in; chmod 0 locked
    (env -i setsid sleep 600 &)
    exec sleep 600"""
    vm, disk = host.vm(), host.disk(value="42")
    vm.attach(disk)
    vm.start(sleeper_job(**{"app/bin/post-start": script(hook)}))
    vm.post("run_script", "post-start", {})
    eventually(lambda: sum(process.command_line() == "sleep 600" for process in vm.processes()) == 3)
    pids = [process.pid for process in vm.processes()]

    host.call("delete_vm", vm.cid)

    assert not any(map(is_alive, pids))
    assert list((host.root / "vms").iterdir()) == []
    assert host.on_disk(disk) == {"value": "42"}


def test_a_disk_says_when_it_was_last_given_to_an_instance(host):
    disk = host.disk()
    assert host.call("find_last_use", disk) is None
    host.call("set_disk_metadata", disk, {"instance_id": "a"})
    assert host.call("find_last_use", disk) == {"instance_id": "a", "at": pytest.approx(time.time(), abs=600)}


def test_a_reboot_brings_a_dead_vm_back_with_its_disk_and_jobs(host):
    vm, disk = host.vm(), host.disk(value="42")
    vm.attach(disk)
    vm.start(sleeper_job())
    vm.lose_power()
    assert host.call("has_vm", vm.cid)
    with pytest.raises(AgentUnreachableError):
        vm.send("ping")

    host.call("reboot_vm", vm.cid)

    eventually(lambda: vm.job_state() == "running")
    assert vm.send("list_disk") == [disk]
    assert vm.shell('cat "${VCAP_ROOT:-/var/vcap}/store/value"').stdout == "42"


def test_a_reboot_keeps_stopped_jobs_stopped_and_a_detached_disk_unmounted(host):
    vm, disk = host.vm(), host.disk(value="42")
    vm.attach(disk)
    vm.start(sleeper_job())
    vm.send("stop")
    vm.lose_power()
    host.call("detach_disk", vm.cid, disk)
    host.call("reboot_vm", vm.cid)
    assert (vm.job_state(), vm.send("list_disk")) == ("stopped", [])
    assert vm.shell('ls "${VCAP_ROOT:-/var/vcap}/store/" && echo empty').stdout == "empty\n"


@pytest.mark.parametrize("loss", ["detached", "gone"])
def test_a_vm_that_boots_without_its_disk_starts_no_job(host, loss):
    vm, disk = host.vm(), host.disk(value="42")
    vm.attach(disk)
    vm.start(sleeper_job())
    vm.lose_power()
    if loss == "detached":
        host.call("detach_disk", vm.cid, disk)
    else:
        host.remove_by_hand(vm.folder.parent.parent / "disks" / disk)
    for _ in range(2):
        host.call("reboot_vm", vm.cid)
        assert (vm.job_state(), vm.send("list_disk")) == ("stopped", [])


def test_a_vm_whose_folder_is_removed_by_hand_ends_itself(host):
    vm = host.vm()
    vm.start(sleeper_job())
    running = vm.processes()
    host.remove_by_hand(vm.folder)
    assert eventually(lambda: not any(process.is_alive() for process in running))


def test_of_directors_racing_for_an_address_one_wins_and_its_vm_outlives_it(host):
    ip = host.network()["default"]["ip"]
    directors = {agent: other_director(host, agent, ip) for agent in "abc"}
    errors = {agent: director.communicate()[1] for agent, director in directors.items()}

    [winner] = [agent for agent, error in errors.items() if b"is in use" not in error]
    assert host.vm_class(host, winner, host.call("find_vm", winner), ip).send("ping") == "pong"


@pytest.mark.parametrize("delay", [0.003, 0.02, 0.1, 0.25, 0.4, 0.7])
def test_whatever_a_killed_director_leaves_is_found_and_deleted(host, delay):
    ip = host.network()["default"]["ip"]
    with other_director(host, "agent", ip, rounds=1000) as director:
        assert director.stdout.readline() == b"ready\n"
        time.sleep(delay)
        os.killpg(director.pid, signal.SIGKILL)
    if cid := host.call("find_vm", "agent"):
        vm = host.vm_class(host, "agent", cid, ip)
        running = vm.processes()
        host.call("delete_vm", cid)
        assert not any(process.is_alive() for process in running)
        assert vm.processes() == []
    assert host.vm(host.network(ip)).send("ping") == "pong"
    assert len(list((host.root / "vms").iterdir())) == 1


def test_packages_in_the_current_folder_do_not_reach_the_agent(host, tmp_path, monkeypatch):
    for name in ("director", "models", "planners", "json"):
        (tmp_path / name).mkdir()
        (tmp_path / name / "__init__.py").write_text("raise SystemExit('wrong package')")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    assert host.vm().send("ping") == "pong"


def test_only_the_owner_can_reach_an_agents_socket(host):
    vm = host.vm()
    assert stat.S_IMODE(vm.folder.stat().st_mode) == 0o700
    assert stat.S_IMODE((vm.folder / "agent.sock").stat().st_mode) == 0o600


def test_an_unknown_agent_is_silent(host):
    with pytest.raises(AgentUnreachableError):
        host.run(host.cloud.send("nobody", "ping", [], Context()))
