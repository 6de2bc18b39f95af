"""Several `director` processes on one state."""

import fcntl
import json
import os
import signal
import time
from contextlib import closing, contextmanager

import pytest

from director import DirectorError, Operator
from models.store import StateFolder
from models.tables import Lock
from tests.support.command_line import Command
from tests.support.invariants import assert_invariants, data_of
from tests.support.sim_director import group, manifest
from tests.support.waiting import eventually

GATED = {"wait_conditions": [{"name": "go", "timeout": 200}]}
SLOW = manifest(group("web", 10))


@pytest.fixture
def command(sim):
    return Command(sim.folder, "-n", *sim.flags)


@pytest.fixture
def start(sim, command):
    """Begins a deploy in a process of its own."""
    runs = []

    def deploy(document, *flags):
        file = sim.folder / f"{len(runs)}.yml"
        file.write_text(json.dumps(document))
        runs.append(command.start("deploy", file, *flags))
        return runs[-1]

    yield deploy
    for run in runs:
        run.kill()
        run.communicate()


def read_until(run, text):
    assert any(text in line for line in run.stderr), f"it never said {text!r}"


def ended(run):
    err = run.communicate()[1]
    return run.returncode, err


def slow(sim, start, *flags):
    """A deploy of SLOW, which has just begun on the first instance and will take 2 s over each."""
    sim.configure(latency={"pre-start": 2})
    run = start(SLOW, *flags)
    read_until(run, "Updating instance: web/0")
    sim.configure()
    return run


def test_eight_processes_deploy_on_one_subnet_at_once(sim, start):
    sim.configure(latency={"create_vm": 0.05})
    runs = [start(manifest(group("web", 5, job="web", persistent_disk=10), name=f"d{n}")) for n in range(8)]
    for run in runs:
        status, err = ended(run)
        assert status == 0, err
    assert len({instance.ips["default"] for instance in sim.director.instances()}) == 40
    assert_invariants(sim, {})


def test_a_lost_race_for_an_address_is_planned_again_and_shown_again(sim):
    shown = []

    def confirm(plan):
        shown.append(plan["web/0"].ips["default"])
        if len(shown) == 1:
            sim.director.deploy(manifest(group("web"), name="other"))
        return True

    with sim.another(Operator(confirm=confirm)) as director:
        director.deploy(manifest(group("web")))
    assert shown == ["127.10.1.10", "127.10.1.11"]


def test_a_lost_race_for_an_address_refuses_a_saved_plan(sim):
    sim.director.plan(manifest(group("web")), out=sim.folder / "plan")
    sim.director.deploy(manifest(group("web"), name="other"))
    with pytest.raises(DirectorError, match="the state has moved"):
        sim.director.apply(sim.folder / "plan")


def test_a_second_run_waits_and_names_the_holder_while_reading_goes_on(sim, command, start):
    wanted = manifest(group("web", depends_on=["go"]), **GATED)
    first = start(wanted)
    read_until(first, "Waiting for: go")
    holder = f"task 2 (process {first.pid} on "
    assert holder in command("locks").out
    assert [row["group"] for row in command.json("instances")] == ["web"]
    assert not sim.director.plan(wanted).is_empty
    assert f"'demo' is locked by {holder}" in command("-d", "demo", "stop", "--lock-timeout", "0", status=1).err

    second = start(wanted)
    read_until(second, f"which is held by {holder}")
    sim.director.signal("demo", "go")
    assert (ended(first)[0], ended(second)[0]) == (0, 0)
    assert len(sim.new_calls("start")) == 1


def test_r6_a_dead_run_holds_no_lock_and_its_task_has_ended(sim, start):
    run = slow(sim, start, "--lease", "1h")
    run.kill()
    run.wait()
    assert sim.director.locks() == []
    assert (sim.director.task(2).state, sim.director.history("demo")[0].status) == ("error", "interrupted")
    with sim.another(lock_timeout=0) as director:
        director.deploy(SLOW)
    assert_invariants(sim, {})


def test_r6_a_run_that_computes_for_longer_than_its_lease_keeps_its_lock(sim):
    held = []

    def compute(progress):
        if progress.detail == "starting":
            [first] = eventually(sim.director.locks)
            while time.time() < first.alive_until + 0.1:
                pass
            held.append([holder.token == first.token for holder in eventually(sim.director.locks)])

    with sim.another(Operator(progress=compute), lease=2) as director:
        director.deploy(manifest(group("web")))
    assert held == [[True]]


@contextmanager
def between_writes_and_calls(sim):
    """A process that is paused inside a transaction, or inside the sim cloud, would hold up all others."""
    store = StateFolder(sim.state, sim.database).open()
    with closing(store.database), store.database.writing(), (sim.state / "sim/lock").open() as cloud:
        store.database.change(Lock.update(task=Lock.task))
        fcntl.flock(cloud, fcntl.LOCK_EX)
        yield


def test_a_paused_holder_that_has_lost_its_lease_writes_and_calls_nothing(sim, start):
    wanted = manifest(group("web", depends_on=["go"]), **GATED)
    run = start(wanted, "--lease", "1")
    read_until(run, "Creating VM: web/0: done")
    with between_writes_and_calls(sim):
        run.send_signal(signal.SIGSTOP)
        os.waitpid(run.pid, os.WUNTRACED)
    sim.director.signal("demo", "go")
    sim.director.deploy(manifest(group("web", 2, depends_on=["go"], persistent_disk=10), **GATED))
    after, data = sim.instances(), data_of(sim)
    sim.new_calls()

    run.send_signal(signal.SIGCONT)
    status, err = ended(run)
    assert status == 1
    assert "lost its lock on 'demo'" in err
    assert (sim.new_calls(), sim.instances()) == ([], after)
    assert_invariants(sim, data)


@pytest.mark.parametrize("how", ["Ctrl-C", "cancel-task"])
def test_a_cancelled_run_finishes_what_is_in_flight_and_says_how_to_go_on(sim, command, start, how):
    run = slow(sim, start)
    if how == "Ctrl-C":
        run.send_signal(signal.SIGINT)
    else:
        command("cancel-task", 2)
    finished = len(sim.new_calls("start"))
    status, err = ended(run)
    assert (status, sim.director.task(2).state) == (1, "cancelled")
    assert "run the same command again" in err
    states = [vm.job_state for vm in sorted(sim.cloud.vms(), key=lambda vm: vm.instance)]
    running = states.count("running")
    assert states == ["running"] * running + ["stopped"] * (10 - running)
    assert 1 <= running <= finished + 2 < 10  # The one in flight, and one more if it began before the news arrived.
    sim.new_calls()
    sim.director.deploy(SLOW)
    assert len(sim.new_calls("start")) == states.count("stopped")


def test_a_second_ctrl_c_leaves_at_once(sim, start):
    sim.configure(fail=[{"method": "pre-start", "hang": True, "times": 1}])
    run = start(manifest(group("web")), "--agent-timeout", "1h")
    read_until(run, "Updating instance: web/0")
    eventually(lambda: len([call for call in sim.cloud.calls() if call["method"] == "apply"]) == 2)
    run.send_signal(signal.SIGINT)
    read_until(run, "Press Ctrl-C again")
    run.send_signal(signal.SIGINT)
    assert run.wait() == 1
    sim.configure()
    sim.director.deploy(manifest(group("web")))
    assert_invariants(sim, {})
