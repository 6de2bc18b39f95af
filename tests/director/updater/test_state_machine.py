"""The messages that one instance gets, and the order of a group's instances."""

import pytest

from director import Director, DirectorError
from director.updater.state_machine import TABLE
from tests.support.environment import ROOT
from tests.support.invariants import assert_invariants, data_of
from tests.support.sim_director import group, manifest

STOP = ["pre-stop", "drain", "stop", "post-stop"]
START = ["apply", "pre-start", "start", "post-start", "post-deploy"]
SHOWN = {*STOP, *START, "prepare", "create_vm", "delete_vm", "attach_disk", "detach_disk", "migrate_disk"}


def messages(sim):
    return [name for call in sim.new_calls() if (name := call.get("script", call["method"])) in SHOWN]


def web(instances=1, greeting="hello", **more):
    return group("web", instances, properties={"greeting": greeting}, **more)


def deployed(sim, *groups, **more):
    sim.director.deploy(manifest(*groups, **more))
    sim.new_calls()
    return data_of(sim)


def test_an_update_in_place_prepares_while_the_jobs_still_run(sim):
    deployed(sim, web())
    sim.director.deploy(manifest(web(greeting="hi")))
    assert messages(sim) == ["prepare", *STOP, *START]


def test_an_unchanged_deploy_sends_nothing_but_a_look_at_each_agent(sim):
    deployed(sim, web(2))
    assert sim.director.deploy(manifest(web(2))).plan.is_empty
    assert [call["method"] for call in sim.new_calls()] == ["get_state"] * 2


def test_a_recreate_takes_the_disk_to_the_new_vm(sim):
    data = deployed(sim, web(persistent_disk=10))
    sim.director.recreate("demo")
    assert messages(sim) == [*STOP, "detach_disk", "delete_vm", "create_vm", "attach_disk", "apply", *START]
    assert_invariants(sim, data)


def test_a_swap_makes_the_new_vm_before_the_jobs_stop(sim):
    data = deployed(sim, web(persistent_disk=10), update={"vm_strategy": "create-swap-delete"})
    old = sim.instances()["web/0"]
    sim.director.recreate("demo")
    assert messages(sim) == ["create_vm", "apply", "prepare", *STOP, "detach_disk", "attach_disk", *START]
    assert sim.instances()["web/0"].ips != old.ips
    assert_invariants(sim, data)
    assert sim.director.clean_up().vms == [("demo", old.vm_cid)]
    assert len(sim.cloud.vms()) == 1


def test_a_resize_migrates_the_data_and_orphans_the_old_disk(sim):
    data = deployed(sim, web(persistent_disk=10))
    old = sim.instances()["web/0"].disk_cid
    sim.director.deploy(manifest(web(persistent_disk=20)))
    assert messages(sim) == ["prepare", *STOP, "attach_disk", "migrate_disk", "detach_disk", *START]
    assert [orphan.disk.cid for orphan in sim.director.orphaned_disks()] == [old]
    assert_invariants(sim, data)


def test_skip_drain_runs_neither_pre_stop_nor_drain(sim):
    deployed(sim, web())
    sim.director.restart("demo", skip_drain=True)
    assert messages(sim) == ["prepare", "stop", "post-stop", *START]


def most_at_once(calls):
    down, most = set(), 0
    for call in calls:
        if call.get("script") == "pre-stop":
            down.add(call["instance"])
        elif call.get("script") == "post-start" or call["method"] == "delete_vm":
            down.discard(call["instance"])
        most = max(most, len(down))
    return most


@pytest.mark.parametrize(("max_in_flight", "expected"), [(1, 1), (2, 2), ("75%", 3), (9, 4)])
def test_a_rollout_goes_canary_first_and_az_by_az(sim, max_in_flight, expected):
    deployed(sim, web(8, azs=["z1", "z2"]), update={"max_in_flight": 9})
    sim.director.deploy(manifest(web(8, "hi", azs=["z1", "z2"])), max_in_flight=max_in_flight)
    calls, instances = sim.new_calls("run_script"), sim.instances()
    order = [call["instance"] for call in calls if call["script"] in ("pre-stop", "post-start")]
    assert order[:2] == ["web/0", "web/0"]
    assert [instances[name].az for name in order] == ["z1"] * 8 + ["z2"] * 8
    assert most_at_once(calls) == expected


def test_a_failed_canary_leaves_the_other_instances_alone(sim):
    quick = {"canary_watch_time": "0-50"}
    deployed(sim, web(3), update=quick)
    sim.cloud.fail_jobs(sim.instances()["web/0"].vm_cid)
    with pytest.raises(DirectorError, match=r"canary web/0: its jobs are not running") as raised:
        sim.director.deploy(manifest(web(3, "hi"), update=quick))
    assert raised.value.name == "AgentJobNotRunning"
    assert {call["instance"] for call in sim.new_calls("stop", "apply")} == {"web/0"}


def test_u1_a_new_instance_runs_before_the_one_that_it_replaces_goes(sim):
    deployed(sim, web(2))
    sim.director.deploy(manifest(web(2, "hi", azs=["z1", "z2"])))
    calls = sim.new_calls()
    new = next(instance for instance in sim.instances().values() if instance.az == "z2")
    old = next(call["vm"] for call in calls if call["method"] == "delete_vm")
    steps = [(call.get("script"), call.get("vm")) for call in calls]
    assert steps.index(("post-start", new.vm_cid)) < steps.index(("pre-stop", old))
    assert most_at_once(calls) == 1


@pytest.mark.parametrize("pace", [{"max_in_flight": 0}, {"max_in_flight": "0%"}, {"canaries": -1}, {"canaries": "few"}])
def test_a_pace_that_makes_no_sense_is_refused(tmp_path, pace):
    with pytest.raises(DirectorError, match="or more, or a percentage"):
        Director(tmp_path, cloud="sim").deploy(manifest(group("web")), **pace)


def test_u1_deletions_count_against_max_in_flight(sim):
    deployed(sim, web(6), update={"max_in_flight": 6})
    sim.director.deploy(manifest(web(1), update={"max_in_flight": 2}))
    assert most_at_once(sim.new_calls()) == 2


def diagram() -> str:
    """The table as a Mermaid state diagram, without the moves to `failed` that every busy state has."""
    moves = (
        f"    {source} --> {target}{f': {guard}' if guard else ''}"
        for trigger, sources, target, guard in TABLE
        for source in sources
        if trigger != "fail"
    )
    return "\n".join(["stateDiagram-v2", "    [*] --> planned", *moves, "    done --> [*]"])


def test_the_documented_state_diagram_is_that_of_the_table():
    assert f"```mermaid\n{diagram()}\n```" in (ROOT / "docs/architecture.md").read_text()
