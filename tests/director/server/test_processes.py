"""Servers and workers: starting, stopping, and dying."""

import fcntl
import os
import signal
from contextlib import ExitStack

import httpx
import pytest

from director import Director, Options
from director.server.processes import taking_signals
from director.system.host_port import Address
from director.workspace import Workspace
from tests.support import cpi_clouds
from tests.support.command_line import Command
from tests.support.cpi_clouds import free_address
from tests.support.postgres import fresh_database
from tests.support.serving import on_sim, running, serving, task_of
from tests.support.sim_director import SimDirector, group, manifest
from tests.support.waiting import eventually

pytestmark = pytest.mark.slow

HALTING = manifest(
    group("first", 2, persistent_disk=8),
    group("second", 2, persistent_disk=8, depends_on=["approved"]),
    update={"max_in_flight": 2, "canaries": 0},
    wait_conditions=[{"name": "approved", "depends_on": ["first"], "timeout": 600}],
)


def deploy_halfway(admin):
    task = task_of(admin.send_yaml("/deployments", HALTING))
    eventually(lambda: '"approved' in admin.get(f"/tasks/{task}/output?type=event").text)
    return task


def approve(sim):
    httpx.post(sim.director.wait_conditions("demo")[0].url, trust_env=False).raise_for_status()


def assert_converged(sim, document):
    instances = sim.director.instances("demo")
    assert len(instances) == 4
    assert {vm.cid: vm.job_state for vm in sim.cloud.vms()} == {i.vm_cid: "running" for i in instances}
    assert {disk.cid: disk.vm for disk in sim.cloud.disks()} == {i.disk_cid: i.vm_cid for i in instances}
    assert {change.action for change in sim.director.plan(document).root.instances} == {"keep"}


def test_with_two_workers_on_postgresql_killing_one_in_mid_deploy_ends_in_a_converged_deployment(tmp_path):
    sim = SimDirector(tmp_path, database=(database := fresh_database()))
    sim.configure(fail=[{"method": "attach_disk", "instance": "db/2", "hang": True, "times": 1}])
    command = on_sim(tmp_path, "--database", database)
    document = manifest(group("db", 4, persistent_disk=8))
    with serving(command, "--workers", "0") as server, ExitStack() as stack:
        workers = [stack.enter_context(running(command, "worker", ready="working")) for _ in range(2)]
        task = task_of(server.admin.send_yaml("/deployments", document))
        eventually(lambda: len(sim.cloud.disks()) == 3)
        busy, idle = sorted(workers, key=lambda worker: "task started" not in worker.log)
        assert "task started" not in idle.log

        busy.process.send_signal(signal.SIGSTOP)
        sim.configure()
        busy.kill()
        ended = server.admin.follow(task)

        assert "attempt=2" in idle.log
        assert any("another takes it up" in event.get("message", "") for event in ended.events)
        assert_converged(sim, document)
        assert len(sim.new_calls("create_vm")) == 4
    sim.director.close()


def test_a_paused_worker_does_not_hold_up_its_successors_blobs_nor_write_to_its_logs(tmp_path):
    with cpi_clouds.cpi_rig(tmp_path) as rig, ExitStack() as stack:
        command = Command(tmp_path, *rig.flags(), "--database", (database := fresh_database()), "--lease", "2")
        with Director(rig.state, cloud=rig.cloud.path, database=database, options=rig.options) as director:
            rig.prepare(director)
        server = stack.enter_context(serving(command, "--workers", "0"))
        paused = stack.enter_context(running(command, "worker", ready="working"))
        rig.cloud.stage_fault("set_vm_metadata", until=str(tmp_path / "go"))
        task = task_of(server.admin.send_yaml("/deployments", cpi_clouds.manifest(cpi_clouds.group("app", ["app"]))))
        eventually(lambda: rig.cloud.requests("set_vm_metadata"))
        with (rig.state / "nats" / "lock").open() as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)  # So that the worker is not paused in the moment that it has this.
            paused.process.send_signal(signal.SIGSTOP)
            os.waitpid(paused.process.pid, os.WUNTRACED)
        (tmp_path / "go").touch()

        stack.enter_context(running(command, "worker", ready="working"))
        server.admin.follow(task)
        logs = [rig.state / "tasks" / str(task) / kind for kind in ("event", "debug", "timeline")]
        written = [log.read_text() for log in logs]
        paused.process.send_signal(signal.SIGCONT)
        eventually(lambda: paused.log.count(f"task={task}") > 1)

        assert [log.read_text() for log in logs] == written
        assert len(rig.cloud.vms()) == 1


def test_a_killed_server_comes_back_with_its_credentials_and_finishes_the_task(tmp_path):
    sim, command = SimDirector(tmp_path), on_sim(tmp_path)
    signals = "--signal-address", free_address()
    with serving(command, *signals) as first:
        task = deploy_halfway(first.admin)

    with serving(command, *signals) as second:
        second.daemon.wait_for("attempt=2")
        second.daemon.process.terminate()
        second.daemon.wait_for("stopping once these tasks end")
        eventually(lambda: second.admin.get(f"/tasks/{task}/output?type=event").text.count('"approved') > 1)
        approve(sim)

        assert second.daemon.process.wait() == 0

    assert sim.director.task(task).state == "done"
    assert_converged(sim, HALTING)
    assert first.variables | {"BOSH_ENVIRONMENT": ""} == second.variables | {"BOSH_ENVIRONMENT": ""}


def test_a_signal_address_of_another_machine_is_left_to_that_machine(tmp_path, monkeypatch):
    workspace = Workspace(tmp_path, None, "sim", Options(signal_address=(address := free_address())))
    workspace.begin()
    monkeypatch.setattr(Address, "bind", lambda *_, **__: None)

    with taking_signals(workspace), pytest.raises(httpx.ConnectError):
        httpx.post(f"http://{address}", trust_env=False)

    assert workspace.store.settings()["signal_address"] == address


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["serve", "--listen", "25555"], "HOST:PORT"),
        (["serve", "--listen", "127.0.0.1:0", "--name", "host:1"], "without a port"),
        (["serve", "--listen", "127.0.0.1:0", "--signal-address", "nowhere"], "--signal-address"),
        (["worker"], "start 'director serve'"),
        (["print-env"], "start 'director serve'"),
    ],
)
def test_a_bad_start_is_explained_and_leaves_no_state(tmp_path, arguments, cause):
    command = on_sim(tmp_path)

    outcome = command(*arguments, status=None)

    assert outcome.status in (1, 2)
    assert cause in outcome.err
    assert not command.state.exists()


def test_a_port_that_is_taken_is_explained(server, tmp_path):
    taken = server.variables["BOSH_ENVIRONMENT"].removeprefix("https://")

    assert f"cannot listen on {taken}" in on_sim(tmp_path)("serve", "--listen", taken, status=1).err
