"""Errands on the sim cloud."""

import os
import signal
from concurrent.futures import ThreadPoolExecutor
from unittest.mock import patch

import pytest

from director import DirectorError, Operator, Sources
from director.clouds.sim.agent import AGENT_MESSAGES
from tests.support.crashes import dies_at
from tests.support.sim_director import JOBS, SimDirector, group, manifest, write_release

SMOKE = manifest(group("smoke", 1, "check", lifecycle="errand"), group("web", 1, "node"))


@pytest.fixture
def sim(tmp_path):
    return SimDirector(tmp_path)


@pytest.fixture
def director(sim):
    return sim.director


def test_an_errand_group_has_a_vm_and_an_address_only_while_it_runs(sim, director):
    document = manifest(group("smoke", 1, "check", lifecycle="errand"))
    director.deploy(document)
    assert (director.errands("demo"), sim.new_calls("create_vm")) == (["check", "smoke"], [])

    (result,) = director.run_errand("demo", "smoke")

    calls = [call["method"] for call in sim.new_calls("create_vm", "run_errand", "delete_vm")]
    assert (result.exit_code, calls) == (0, ["create_vm", "run_errand", "delete_vm"])
    assert (director.plan(document).is_empty, sim.instances()["smoke/0"].ips) == (True, {})


def test_an_errand_s_output_loses_credentials_and_keeps_other_values(director, monkeypatch):
    properties = {"greeting": "((domain)) ((pin)) ((api_token))", "db_password": "((plain))", "secret": "written-here"}
    declared = [{"name": "pin", "type": "password"}]
    document = manifest(group("smoke", 1, "check", properties, lifecycle="errand"), variables=declared)
    given = {"domain": "shop.example", "api_token": "given-token", "plain": "placed-value"}
    director.deploy(document, sources=Sources(values=given))
    said = f"shop.example {director.variables('demo')['pin']} given-token placed-value written-here"
    monkeypatch.setitem(AGENT_MESSAGES, "run_errand", lambda *_: {"exit_code": 1, "stdout": said, "stderr": said})

    [result] = director.run_errand("demo", "smoke")

    assert result.stdout == result.stderr == "shop.example" + " <redacted>" * 4


def test_an_errand_that_is_kept_alive_runs_again_on_the_same_vm(sim, director):
    director.deploy(manifest(group("smoke", 1, "check", lifecycle="errand")))

    director.run_errand("demo", "check", keep_alive=True)
    director.run_errand("demo", "check")

    assert [call["method"] for call in sim.new_calls("create_vm", "delete_vm")] == ["create_vm", "delete_vm"]


def test_a_colocated_errand_runs_on_all_its_instances_or_on_those_named(sim, director):
    director.deploy(manifest(group("a", 3, "check")))
    sim.new_calls()

    assert [result.index for result in director.run_errand("demo", "check")] == [0, 1, 2]
    assert [result.index for result in director.run_errand("demo", "check", instances=["a/first", "a/2"])] == [0, 2]
    assert sim.new_calls("create_vm", "stop", "delete_vm") == []
    with pytest.raises(DirectorError, match="did you mean 'check'"):
        director.run_errand("demo", "chek")


def test_an_errand_group_runs_its_errand_once_unless_instances_are_named(director):
    director.deploy(manifest(group("smoke", 3, "check", lifecycle="errand")))

    assert [result.index for result in director.run_errand("demo", "smoke")] == [0]
    assert [result.index for result in director.run_errand("demo", "check", instances=["smoke/1", "smoke/2"])] == [1, 2]


def test_an_errand_is_refused_on_an_ignored_or_stopped_instance_rather_than_passed(sim, director):
    director.deploy(manifest(group("smoke", 1, "check", lifecycle="errand"), group("a", 3, "check")))
    director.ignore("demo", "smoke/0")
    director.stop("demo", "a/0")
    director.stop("demo", "a/1", hard=True)
    sim.new_calls()

    for targets, cause in (
        (["smoke"], "smoke/0, which is ignored"),
        (["a"], "a/0, which is stopped"),
        (["a/1"], "has no"),
    ):
        with pytest.raises(DirectorError, match=cause):
            director.run_errand("demo", "check", instances=targets)
    assert sim.new_calls() == []
    assert [result.index for result in director.run_errand("demo", "check", instances=["a/1", "a/2"])] == [2]


def test_an_errand_group_that_a_failed_deploy_adds_cannot_be_run_and_spoils_no_other(sim, director):
    director.deploy(manifest(group("a", 1, "check")))
    wanted = manifest(group("a", 1, "check"), group("new", 1, "check", lifecycle="errand"), group("z", 1, "node"))
    sim.configure(fail=[{"method": "start", "instance": "z/0"}])
    with pytest.raises(DirectorError):
        director.deploy(wanted)
    sim.configure()

    assert director.errands("demo") == ["check"]
    assert [result.group for result in director.run_errand("demo", "check")] == ["a"]
    with pytest.raises(DirectorError, match="finish the deploy that adds it"):
        director.run_errand("demo", "new")
    director.deploy(wanted)
    assert [result.group for result in director.run_errand("demo", "new")] == ["new"]


def test_an_errand_group_is_one_again_when_a_restart_undoes_its_failed_turn_into_a_service(sim, director):
    director.deploy(SMOKE)
    sim.configure(fail=[{"method": "start", "times": 1}])
    with pytest.raises(DirectorError):
        director.deploy(manifest(group("smoke", 1, "check"), group("web", 1, "node")))

    director.restart("demo")

    assert (director.errands("demo"), director.plan(SMOKE).root.stores) == (["check", "smoke"], ())


def test_a_change_to_an_errand_group_is_in_the_plan_until_it_is_deployed(sim, director):
    def with_env(value):
        return manifest(group("smoke", 1, "check", lifecycle="errand", env={"key": value}))

    director.deploy(with_env("old"))
    plan = director.plan(with_env("new"))
    assert (plan.is_empty, plan.changes, plan.root.stores) == (False, (), ("errand 'smoke' changed",))

    director.deploy(with_env("new"))
    director.run_errand("demo", "smoke")
    assert director.plan(with_env("new")).is_empty


def test_a_saved_plan_is_refused_once_its_errand_would_come_from_another_release(sim, director):
    document = manifest(group("smoke", 1, "check", lifecycle="errand"))
    director.plan(document, out=sim.folder / "plan")
    director.upload_release(write_release(sim.folder / "next", {"check": JOBS["check"] | {"template": "other"}}))

    with pytest.raises(DirectorError, match="the state has moved"):
        director.apply(sim.folder / "plan")


def kill_while_it_runs(sim, **flags):
    def run():
        with patch.dict(AGENT_MESSAGES, run_errand=lambda *_: os.kill(os.getpid(), signal.SIGKILL)):
            sim.another().run_errand("demo", "check", **flags)

    sim.director.close()
    assert dies_at(-1, run)
    return sim.instances()["smoke/0"].vm_cid


NEXT_TASKS = {
    "deploy": lambda director: director.deploy(SMOKE),
    "cloud-check": lambda director: director.cloud_check("demo"),
    "restart": lambda director: director.restart("demo", "web/0", converge=False),
    "run-errand": lambda director: director.run_errand("demo", "check"),
}


@pytest.mark.parametrize("task", NEXT_TASKS)
def test_the_next_task_deletes_the_vm_of_an_errand_that_was_killed(sim, director, task):
    director.deploy(SMOKE)
    cid = kill_while_it_runs(sim)
    assert [(finding.fault, finding.cid) for finding in director.scan("demo")] == [("interrupted_errand", cid)]
    assert [unassigned.vm.cid for unassigned in director.plan(SMOKE).root.clean_up] == [cid]

    NEXT_TASKS[task](director)

    assert (len(sim.cloud.vms()), sim.instances()["smoke/0"].ips) == (1, {})
    assert (director.plan(SMOKE).is_empty, director.scan("demo")) == (True, [])


@pytest.mark.parametrize("was_a_service", [False, True])
def test_a_killed_errand_keeps_a_vm_that_is_kept_alive_or_was_a_services(sim, director, was_a_service):
    if was_a_service:
        director.deploy(manifest(group("smoke", 1, "check")))
    director.deploy(SMOKE)
    cid = kill_while_it_runs(sim, keep_alive=not was_a_service)

    director.deploy(SMOKE)

    assert (director.scan("demo"), sim.instances()["smoke/0"].vm_cid) == ([], cid or "a VM")


def test_an_errand_that_is_running_is_no_problem(sim):
    found = []

    def look(progress):
        if progress.stage == "Running errand":
            with ThreadPoolExecutor() as thread:
                found.append(thread.submit(sim.another().scan, "demo").result())

    sim.director.deploy(SMOKE)
    sim.another(Operator(progress=look)).run_errand("demo", "check")

    assert found == [[], []]


@pytest.mark.slow
@pytest.mark.parametrize("lifecycle", ["errand", "service"])
def test_when_changed_skips_only_what_last_succeeded_on_the_same_instances_and_files(sim, director, lifecycle):
    def deploy(word):
        director.deploy(manifest(group("smoke", 2, "check", {"word": word}, lifecycle=lifecycle)))

    def runs(*instances):
        return len(director.run_errand("demo", "check", instances=instances, when_changed=True))

    check = JOBS["check"] | {"properties": {"word": {}}, "template": "{{ p('word') }}"}
    director.upload_release(write_release(sim.folder / "next", {"check": check}))
    deploy("one")
    every = {"errand": 1, "service": 2}[lifecycle]
    assert runs() == every
    deploy("one")
    sim.new_calls()
    assert (runs(), sim.new_calls(), director.tasks()[0].result) == (0, [], "skipped - no changes detected")

    deploy("two")
    assert [runs(), runs("smoke/1"), runs("smoke/0"), runs("smoke/0")] == [every, 1, 1, 0]
    with patch.dict(AGENT_MESSAGES, run_errand=lambda *_: {"exit_code": 1}):
        director.run_errand("demo", "check", instances=["smoke/0"])
    assert runs("smoke/0") == 1
    kill_while_it_runs(sim)
    assert runs("smoke/0") == 1
