import asyncio
import os

import pytest

from director.clouds.base import AgentError, AgentUnreachableError, Context, CpiError
from planners.errors import DirectorError


def still_waiting(sim_cloud, method, *arguments):
    """Whether a call is unanswered after a turn of the event loop. It is then cancelled."""

    async def attempt():
        task = asyncio.create_task(sim_cloud.cloud.call(method, arguments, Context()))
        await asyncio.sleep(0)
        return task.cancel()

    return sim_cloud.run(attempt())


def test_a_slow_call_takes_effect_only_at_its_end(open_sim, records):
    sim_cloud = open_sim("latency: {create_disk: 3600, create_vm: 0.02}")
    assert still_waiting(sim_cloud, "create_disk", 1, {}, None)
    assert not still_waiting(sim_cloud, "info")
    sim_cloud.create_vm()
    created = records.calls()[-1]
    assert created["end"] - created["start"] >= 0.019
    assert records.disks() == []


def test_start_returns_at_once_and_its_line_ends_when_the_jobs_run(open_sim, records):
    sim_cloud = open_sim("latency: {start: 3600}")
    sim_cloud.create_vm()
    sim_cloud.send("start")
    sim_cloud.send("start")
    state = sim_cloud.send("get_state")
    _, first, repeat, asked = records.calls()
    assert first["end"] == repeat["end"] == pytest.approx(first["start"] + 3600, abs=1e-5)
    assert state["job_state"] == "starting"
    assert state["ready_in"] == pytest.approx(first["end"] - asked["end"], abs=1e-5)


def test_a_fault_is_counted_across_runs_until_the_file_is_rewritten(open_sim, records, root):
    with pytest.raises(CpiError) as caught:
        open_sim("fail: [{method: create_vm, times: 1}]").create_vm(0)
    assert (caught.value.type, caught.value.ok_to_retry) == ("CloudError", False)
    assert (records.vms(), records.calls()) == ([], [])
    open_sim().create_vm(0)
    os.utime(root / "config.yml", (1, 1))
    with pytest.raises(CpiError):
        open_sim().create_vm(1)


def test_a_fault_without_times_always_strikes_its_instance_alone(open_sim, records):
    sim_cloud = open_sim("fail: [{method: create_vm, instance: web/1, error: VMCreationFailed, ok_to_retry: true}]")
    sim_cloud.create_vm(0)
    for _ in range(3):
        with pytest.raises(CpiError) as caught:
            sim_cloud.create_vm(1)
        assert (caught.value.type, caught.value.ok_to_retry) == ("VMCreationFailed", True)
    assert [vm.instance for vm in records.vms()] == ["web/0"]


def test_a_fault_that_takes_effect_leaves_its_vm_behind(open_sim, records):
    with pytest.raises(CpiError):
        open_sim("fail: [{method: create_vm, takes_effect: true}]").create_vm()
    assert [call["vm"] for call in records.calls()] == [records.vms()[0].cid]


@pytest.mark.parametrize(("takes_effect", "disks"), [("false", 0), ("true", 1)])
def test_a_hanging_call_never_answers(open_sim, records, takes_effect, disks):
    sim_cloud = open_sim(f"fail: [{{method: create_disk, hang: true, takes_effect: {takes_effect}}}]")
    assert still_waiting(sim_cloud, "create_disk", 1, {}, None)
    assert len(records.disks()) == disks


def test_agent_faults_single_out_a_script_or_a_package(open_sim, records):
    sim_cloud = open_sim(
        "latency: {pre-start: 0.02}\n"
        "fail: [{method: post-deploy}, {method: compile_package, package: ruby}, {method: ping}]"
    )
    sim_cloud.create_vm()
    sim_cloud.send("run_script", "pre-start", {})
    sim_cloud.send("compile_package", "blob", "digest", "go", "1", {})
    with pytest.raises(AgentError):
        sim_cloud.send("run_script", "post-deploy", {})
    with pytest.raises(AgentError):
        sim_cloud.send("compile_package", "blob", "digest", "ruby", "1", {})
    with pytest.raises(AgentUnreachableError):
        sim_cloud.send("ping")
    _, script, _ = records.calls()
    assert script["end"] - script["start"] >= 0.019


@pytest.mark.parametrize("config", ["", "latency:\nfail:\n", "latency: {snapshot_disk: 1, get_task: 1}"])
def test_a_config_may_have_nothing_that_applies(open_sim, config):
    assert open_sim(config).call("info")["api_version"] == 2


@pytest.mark.parametrize(
    ("config", "line", "words"),
    [
        ("- latency", 1, "must be a mapping"),
        ("fail: []\nlatancy: {}", 2, "did you mean 'latency'"),
        ("latency:\n  create_mv: 1", 2, "did you mean 'create_vm'"),
        ("latency:\n  start: soon", 2, "number of seconds"),
        ("latency:\n  start: -1", 2, "number of seconds"),
        ("latency:\n  start: true", 2, "number of seconds"),
        ("fail: {method: start}", 1, "must be a list"),
        ("fail:\n- start", 2, "must be a mapping"),
        ("fail:\n- times: 1", 2, "needs a 'method'"),
        ("fail:\n- times: 1\n  method: strat", 3, "did you mean 'start'"),
        ("fail:\n- method: start\n  times: 1.5", 3, "whole number"),
        ("fail:\n- method: start\n  instance: web", 3, "GROUP/INDEX"),
        ("fail:\n- method: start\n  package: ruby", 3, "only to the method compile_package"),
        ("fail:\n- method: start\n  count: 1", 3, "unknown key 'count'"),
    ],
)
def test_a_bad_config_is_refused_with_its_line(open_sim, root, config, line, words):
    with pytest.raises(DirectorError, match=words) as caught:
        open_sim(config)
    assert str(caught.value).startswith(f"{root / 'config.yml'}:{line}: ")
    assert [path.name for path in root.iterdir()] == ["config.yml"]
