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
from tests.support.promises import assert_promises, data_of
from tests.support.rehearsal import group, manifest
from tests.support.waiting import eventually

GATED = {"wait_conditions": [{"name": "go", "timeout": 200}]}
SLOW = manifest(group("web", 10))


@pytest.fixture
def command(rehearsal):
    return Command(rehearsal.folder, "-n", *rehearsal.flags)


@pytest.fixture
def start(rehearsal, command):
    """Begins a deploy in a process of its own."""
    runs = []

    def deploy(document, *flags):
        file = rehearsal.folder / f"{len(runs)}.yml"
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


def slow(rehearsal, start, *flags):
    """A deploy of SLOW, which has just begun on the first instance and will take 2 s over each."""
    rehearsal.configure(latency={"pre-start": 2})
    run = start(SLOW, *flags)
    read_until(run, "Updating instance: web/0")
    rehearsal.configure()
    return run


def test_eight_processes_deploy_on_one_subnet_at_once(rehearsal, start):
    rehearsal.configure(latency={"create_vm": 0.05})
    runs = [start(manifest(group("web", 5, job="web", persistent_disk=10), name=f"d{n}")) for n in range(8)]
    for run in runs:
        status, err = ended(run)
        assert status == 0, err
    assert len({instance.ips["default"] for instance in rehearsal.director.instances()}) == 40
    assert_promises(rehearsal, {})


def test_a_lost_race_for_an_address_is_planned_again_and_shown_again(rehearsal):
    shown = []

    def confirm(plan):
        shown.append(plan["web/0"].ips["default"])
        if len(shown) == 1:
            rehearsal.director.deploy(manifest(group("web"), name="other"))
        return True

    with rehearsal.another(Operator(confirm=confirm)) as director:
        director.deploy(manifest(group("web")))
    assert shown == ["127.10.1.10", "127.10.1.11"]


def test_a_lost_race_for_an_address_refuses_a_saved_plan(rehearsal):
    rehearsal.director.plan(manifest(group("web")), out=rehearsal.folder / "plan")
    rehearsal.director.deploy(manifest(group("web"), name="other"))
    with pytest.raises(DirectorError, match="the state has moved"):
        rehearsal.director.apply(rehearsal.folder / "plan")


def test_a_second_run_waits_and_names_the_holder_while_reading_goes_on(rehearsal, command, start):
    wanted = manifest(group("web", depends_on=["go"]), **GATED)
    first = start(wanted)
    read_until(first, "Waiting for: go")
    holder = f"task 2 (process {first.pid} on "
    assert holder in command("locks").out
    assert [row["group"] for row in command.json("instances")] == ["web"]
    assert not rehearsal.director.plan(wanted).is_empty
    assert f"'demo' is locked by {holder}" in command("-d", "demo", "stop", "--lock-timeout", "0", status=1).err

    second = start(wanted)
    read_until(second, f"which is held by {holder}")
    rehearsal.director.signal("demo", "go")
    assert (ended(first)[0], ended(second)[0]) == (0, 0)
    assert len(rehearsal.new_calls("start")) == 1


def test_r6_a_dead_run_holds_no_lock_and_its_task_has_ended(rehearsal, start):
    run = slow(rehearsal, start, "--lease", "1h")
    run.kill()
    run.wait()
    assert rehearsal.director.locks() == []
    assert (rehearsal.director.task(2).state, rehearsal.director.history("demo")[0].status) == ("error", "interrupted")
    with rehearsal.another(lock_timeout=0) as director:
        director.deploy(SLOW)
    assert_promises(rehearsal, {})


def test_r6_a_run_that_computes_for_longer_than_its_lease_keeps_its_lock(rehearsal):
    held = []

    def compute(progress):
        if progress.detail == "starting":
            [first] = eventually(rehearsal.director.locks)
            while time.time() < first.alive_until + 0.1:
                pass
            held.append([holder.token == first.token for holder in eventually(rehearsal.director.locks)])

    with rehearsal.another(Operator(progress=compute), lease=2) as director:
        director.deploy(manifest(group("web")))
    assert held == [[True]]


@contextmanager
def between_writes_and_calls(rehearsal):
    """A process that is paused inside a transaction, or inside the sim cloud, would hold up all others."""
    store = StateFolder(rehearsal.state, rehearsal.database).open()
    with closing(store.database), store.database.writing(), (rehearsal.state / "sim/lock").open() as cloud:
        store.database.change(Lock.update(task=Lock.task))
        fcntl.flock(cloud, fcntl.LOCK_EX)
        yield


def test_a_paused_holder_that_has_lost_its_lease_writes_and_calls_nothing(rehearsal, start):
    wanted = manifest(group("web", depends_on=["go"]), **GATED)
    run = start(wanted, "--lease", "1")
    read_until(run, "Creating VM: web/0: done")
    with between_writes_and_calls(rehearsal):
        run.send_signal(signal.SIGSTOP)
        os.waitpid(run.pid, os.WUNTRACED)
    rehearsal.director.signal("demo", "go")
    rehearsal.director.deploy(manifest(group("web", 2, depends_on=["go"], persistent_disk=10), **GATED))
    after, data = rehearsal.instances(), data_of(rehearsal)
    rehearsal.new_calls()

    run.send_signal(signal.SIGCONT)
    status, err = ended(run)
    assert status == 1
    assert "lost its lock on 'demo'" in err
    assert (rehearsal.new_calls(), rehearsal.instances()) == ([], after)
    assert_promises(rehearsal, data)


@pytest.mark.parametrize("how", ["Ctrl-C", "cancel-task"])
def test_a_cancelled_run_finishes_what_is_in_flight_and_says_how_to_go_on(rehearsal, command, start, how):
    run = slow(rehearsal, start)
    if how == "Ctrl-C":
        run.send_signal(signal.SIGINT)
    else:
        command("cancel-task", 2)
    finished = len(rehearsal.new_calls("start"))
    status, err = ended(run)
    assert (status, rehearsal.director.task(2).state) == (1, "cancelled")
    assert "run the same command again" in err
    states = [vm.job_state for vm in sorted(rehearsal.cloud.vms(), key=lambda vm: vm.instance)]
    running = states.count("running")
    assert states == ["running"] * running + ["stopped"] * (10 - running)
    assert 1 <= running <= finished + 2 < 10  # The one in flight, and one more if it began before the news arrived.
    rehearsal.new_calls()
    rehearsal.director.deploy(SLOW)
    assert len(rehearsal.new_calls("start")) == states.count("stopped")


def test_a_second_ctrl_c_leaves_at_once(rehearsal, start):
    rehearsal.configure(fail=[{"method": "pre-start", "hang": True, "times": 1}])
    run = start(manifest(group("web")), "--agent-timeout", "1h")
    read_until(run, "Updating instance: web/0")
    eventually(lambda: len([call for call in rehearsal.cloud.calls() if call["method"] == "apply"]) == 2)
    run.send_signal(signal.SIGINT)
    read_until(run, "Press Ctrl-C again")
    run.send_signal(signal.SIGINT)
    assert run.wait() == 1
    rehearsal.configure()
    rehearsal.director.deploy(manifest(group("web")))
    assert_promises(rehearsal, {})
