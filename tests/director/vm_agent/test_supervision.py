import os
import signal
import sys
import time

import pytest

from director.clouds.base import AgentError
from tests.support.local_vms import SLEEPER, check, in_both_modes, is_alive, script, sleeper_job
from tests.support.waiting import eventually

pytestmark = pytest.mark.slow


def test_a_vm_without_jobs_stops_drains_and_starts(host):
    vm = host.vm()
    assert (vm.send("drain", "shutdown", {}), vm.send("stop"), vm.job_state()) == (0, "stopped", "stopped")
    assert vm.send("run_script", "post-stop", {}) == {}
    assert vm.start() == "running"


@in_both_modes
def test_a_process_that_dies_is_restarted(host):
    vm = host.vm()
    assert vm.start(sleeper_job()) == "running"
    os.kill(first := vm.pid(), signal.SIGKILL)
    eventually(lambda: vm.pid() != first and vm.job_state() == "running")
    assert is_alive(vm.pid())


@in_both_modes
def test_a_restarted_agent_adopts_its_jobs_and_ends_the_hook_it_was_running(host):
    vm = host.vm()
    vm.start(sleeper_job(**{"app/bin/post-start": script(f"set hook; {SLEEPER}")}))
    task = vm.post("run_script", "post-start", {})
    job, hook = vm.pid(), vm.pid("hook")

    vm.kill_agent()

    assert (vm.job_state(), vm.pid(), is_alive(hook)) == ("running", job, False)
    with pytest.raises(AgentError, match="could not be found"):
        vm.result_of(task)
    vm.send("stop")
    assert not is_alive(job)


def test_repeating_apply_and_start_leaves_the_process_alone(host):
    vm = host.vm()
    spec = vm.apply(sleeper_job())
    vm.start()
    first = vm.pid()
    vm.send("apply", spec)
    assert (vm.start(), vm.pid()) == ("running", first)


def test_a_process_whose_job_is_dropped_is_stopped(host):
    vm = host.vm()
    vm.start(sleeper_job())
    pid = vm.pid()
    vm.apply({"other/monit": ""})
    assert not is_alive(pid)
    assert [job.name for job in (vm.vcap / "jobs").iterdir()] == ["other"]


@pytest.mark.parametrize(
    ("start", "logged"),
    [
        (script('echo busy >&2; sleep 0.01 & echo $! > "$VCAP_ROOT/sys/run/app/app.pid"'), "busy\nagent: app died"),
        (script("exit 3"), "failed with exit status 3"),
        (script("exec sleep 600"), "did not start within 1 s"),
        ("#!/missing/shell\n", "check its #! line"),
    ],
)
def test_a_process_that_does_not_come_up_is_failing_and_its_log_says_why(host, start, logged):
    vm = host.vm()
    timeout = 1 if "within 1 s" in logged else 60
    assert vm.start({"app/monit": check("app", f"with timeout {timeout} seconds"), "app/bin/ctl": start}) == "failing"
    assert logged in vm.logs()["app/app.start.stderr.log"]
    vm.send("stop")
    assert len(vm.processes()) == 2


def test_until_post_start_a_process_that_has_died_must_outlive_its_last_try_to_count_as_running(host):
    vm = host.vm()
    vm.start(sleeper_job())
    time.sleep(1)
    first, killed = vm.pid(), time.monotonic()
    os.kill(first, signal.SIGKILL)
    eventually(lambda: vm.pid() != first and vm.job_state() == "running")
    assert time.monotonic() - killed > 2


def test_processes_start_after_and_stop_before_those_they_depend_on(host):
    stop = 'stop program "/var/vcap/jobs/app/bin/halt {}"'
    vm = host.vm()
    vm.start(
        {
            "app/monit": check("web", f"{stop.format('web')} depends on db") + check("db", stop.format("db")),
            "app/bin/ctl": script(f'echo "start $1" >> order; {SLEEPER}'),
            "app/bin/halt": script('echo "stop $1" >> order; kill "$(cat "sys/run/app/$1.pid")"'),
        }
    )
    vm.send("stop")
    assert (vm.vcap / "order").read_text().splitlines() == ["start db", "start web", "stop web", "stop db"]
    assert [process["state"] for process in vm.send("get_state")["processes"]] == ["stopped", "stopped"]


def test_a_stop_that_times_out_ends_in_a_kill(host):
    vm = host.vm()
    monit = check("app", 'stop program "/bin/sleep 600" with timeout 1 seconds')
    vm.start({"app/monit": monit, "app/bin/ctl": script(f"trap '' TERM; {SLEEPER}")})
    assert vm.send("stop") == "stopped"
    assert len(vm.processes()) == 2


def test_a_process_can_be_found_by_its_command_line(host):
    vm = host.vm()
    assert vm.start({"app/monit": 'check process a matching "sleep 601$" start program "/bin/sleep 601"'}) == "running"
    vm.send("stop")
    assert len(vm.processes()) == 2


def test_a_process_that_its_drain_script_ends_stays_down(host):
    vm = host.vm()
    vm.start(sleeper_job(**{"app/bin/drain": script('kill "$(cat sys/run/app/app.pid)"; echo 1')}))
    pid = vm.pid()
    vm.send("drain", "shutdown", {})
    assert (vm.pid(), is_alive(pid)) == (pid, False)


@pytest.mark.parametrize("message", [("drain", "shutdown", {}), ("stop",)])
def test_a_script_that_kills_a_process_and_waits_for_its_pid_to_go_comes_to_an_end(host, message):
    halt = script(
        "pid=$(cat sys/run/app/app.pid); kill $pid\n"
        "for try in $(seq 200); do kill -0 $pid || { touch gone; break; }; sleep 0.05; done; echo 0"
    )
    monit = check("app", 'stop program "/var/vcap/jobs/app/bin/drain"')
    vm = host.vm()
    vm.start(sleeper_job(**{"app/monit": monit, "app/bin/drain": halt}))
    vm.send(*message)
    assert (vm.vcap / "gone").exists()


def test_without_bubblewrap_a_program_that_misses_var_vcap_is_told_why(host):
    needs = script("cat /var/vcap/packages/absent/file")
    vm = host.vm()
    with pytest.raises(AgentError, match="install a working bubblewrap"):
        vm.compile("app", {"packaging": needs})
    assert vm.start(sleeper_job(**{"app/bin/ctl": needs, "app/bin/pre-start": needs})) == "failing"
    assert "install a working bubblewrap" in vm.logs()["app/app.start.stderr.log"]
    with pytest.raises(AgentError, match="install a working bubblewrap"):
        vm.send("run_script", "pre-start", {})


@pytest.mark.parametrize("mode", ["sandboxed"])
def test_with_bubblewrap_a_job_can_hand_its_files_and_its_process_to_vcap(host):
    start = script(
        "set -e; run=/var/vcap/data/sys/run/app; chown -R vcap:vcap $run; echo $$ > $run/app.pid\n"
        "exec chpst -u vcap:vcap -o 1024 sleep 600"
    )
    assert host.vm().start(sleeper_job(**{"app/bin/ctl": start})) == "running"


def test_the_full_state_has_vitals_and_process_figures(host):
    vm = host.vm()
    vm.attach(host.disk())
    vm.start(sleeper_job(), deployment="demo")
    state = vm.send("get_state", "full")
    assert (state["deployment"], state["agent_id"]) == ("demo", vm.agent_id)
    assert set(state["vitals"]) == {"cpu", "disk", "load", "mem", "swap", "uptime"}
    assert set(state["vitals"]["disk"]) == {"system", "ephemeral", "persistent"}
    assert [(each["name"], each["state"], each["mem"]["kb"] > 0) for each in state["processes"]] == [
        ("app", "running", True)
    ]


@in_both_modes
def test_jobs_get_the_vms_folder_and_python_but_not_the_directors_environment(host, mode, monkeypatch):
    monkeypatch.setenv("DIRECTOR_DATABASE", "secret")
    vm = host.vm()
    vm.start(sleeper_job(**{"app/bin/run": "#!/usr/bin/env python3\nimport sys; print(sys.executable)"}))
    assert "DIRECTOR_DATABASE" not in vm.environment_of()
    assert vm.environment_of()["VCAP_ROOT"] == ("/var/vcap" if mode == "sandboxed" else str(vm.vcap))
    assert vm.send("run_errand", "app")["stdout"].strip() == sys.executable


@pytest.mark.parametrize("mode", ["sandboxed"])
def test_with_bubblewrap_each_vm_has_its_own_var_vcap(host):
    start = script("echo $$ > /var/vcap/store/pid; echo $$ > /var/vcap/sys/run/app/app.pid; exec sleep 600")
    for vm, disk in [(host.vm(), host.disk()) for _ in range(2)]:
        vm.attach(disk)
        assert vm.start(sleeper_job(**{"app/bin/ctl": start})) == "running"
        assert host.on_disk(disk) == {"pid": (vm.vcap / "sys/run/app/app.pid").read_text()}
