"""Errands on the sim cloud."""

import os
import signal
from concurrent.futures import ThreadPoolExecutor
from unittest.mock import patch

import pytest

from director import DirectorError, Operator
from director.clouds.sim.agent import AGENT_MESSAGES
from tests.support.crashes import dies_at
from tests.support.rehearsal import JOBS, Rehearsal, group, manifest, write_release

SMOKE = manifest(group("smoke", 1, "check", lifecycle="errand"), group("web", 1, "node"))


@pytest.fixture
def rehearsal(tmp_path):
    return Rehearsal(tmp_path)


@pytest.fixture
def director(rehearsal):
    return rehearsal.director


def test_an_errand_group_has_a_vm_and_an_address_only_while_it_runs(rehearsal, director):
    document = manifest(group("smoke", 1, "check", lifecycle="errand"))
    director.deploy(document)
    assert (director.errands("demo"), rehearsal.new_calls("create_vm")) == (["check", "smoke"], [])

    (result,) = director.run_errand("demo", "smoke")

    calls = [call["method"] for call in rehearsal.new_calls("create_vm", "run_errand", "delete_vm")]
    assert (result.exit_code, calls) == (0, ["create_vm", "run_errand", "delete_vm"])
    assert (director.plan(document).is_empty, rehearsal.instances()["smoke/0"].ips) == (True, {})


def test_an_errand_that_is_kept_alive_runs_again_on_the_same_vm(rehearsal, director):
    director.deploy(manifest(group("smoke", 1, "check", lifecycle="errand")))

    director.run_errand("demo", "check", keep_alive=True)
    director.run_errand("demo", "check")

    assert [call["method"] for call in rehearsal.new_calls("create_vm", "delete_vm")] == ["create_vm", "delete_vm"]


def test_a_colocated_errand_runs_on_all_its_instances_or_on_those_named(rehearsal, director):
    director.deploy(manifest(group("a", 3, "check")))
    rehearsal.new_calls()

    assert [result.index for result in director.run_errand("demo", "check")] == [0, 1, 2]
    assert [result.index for result in director.run_errand("demo", "check", instances=["a/first", "a/2"])] == [0, 2]
    assert rehearsal.new_calls("create_vm", "stop", "delete_vm") == []
    with pytest.raises(DirectorError, match="did you mean 'check'"):
        director.run_errand("demo", "chek")


def kill_while_it_runs(rehearsal, **flags):
    def run():
        with patch.dict(AGENT_MESSAGES, run_errand=lambda *_: os.kill(os.getpid(), signal.SIGKILL)):
            rehearsal.another().run_errand("demo", "check", **flags)

    rehearsal.director.close()
    assert dies_at(-1, run)
    return rehearsal.instances()["smoke/0"].vm_cid


NEXT_TASKS = {
    "deploy": lambda director: director.deploy(SMOKE),
    "cloud-check": lambda director: director.cloud_check("demo"),
    "restart": lambda director: director.restart("demo", "web/0", converge=False),
    "run-errand": lambda director: director.run_errand("demo", "check"),
}


@pytest.mark.parametrize("task", NEXT_TASKS)
def test_the_next_task_deletes_the_vm_of_an_errand_that_was_killed(rehearsal, director, task):
    director.deploy(SMOKE)
    cid = kill_while_it_runs(rehearsal)
    assert [(finding.fault, finding.cid) for finding in director.scan("demo")] == [("interrupted_errand", cid)]
    assert [loose.vm.cid for loose in director.plan(SMOKE).root.clean_up] == [cid]

    NEXT_TASKS[task](director)

    assert (len(rehearsal.cloud.vms()), rehearsal.instances()["smoke/0"].ips) == (1, {})
    assert (director.plan(SMOKE).is_empty, director.scan("demo")) == (True, [])


@pytest.mark.parametrize("was_a_service", [False, True])
def test_a_killed_errand_keeps_a_vm_that_is_kept_alive_or_was_a_services(rehearsal, director, was_a_service):
    if was_a_service:
        director.deploy(manifest(group("smoke", 1, "check")))
    director.deploy(SMOKE)
    cid = kill_while_it_runs(rehearsal, keep_alive=not was_a_service)

    director.deploy(SMOKE)

    assert (director.scan("demo"), rehearsal.instances()["smoke/0"].vm_cid) == ([], cid or "a VM")


def test_an_errand_that_is_running_is_no_problem(rehearsal):
    found = []

    def look(progress):
        if progress.stage == "Running errand":
            with ThreadPoolExecutor() as thread:
                found.append(thread.submit(rehearsal.another().scan, "demo").result())

    rehearsal.director.deploy(SMOKE)
    rehearsal.another(Operator(progress=look)).run_errand("demo", "check")

    assert found == [[], []]


@pytest.mark.parametrize("lifecycle", ["errand", "service"])
def test_when_changed_skips_only_what_last_succeeded_on_the_same_instances_and_files(rehearsal, director, lifecycle):
    def deploy(word):
        director.deploy(manifest(group("smoke", 2, "check", {"word": word}, lifecycle=lifecycle)))

    def runs(*instances):
        return len(director.run_errand("demo", "check", instances=instances, when_changed=True))

    check = JOBS["check"] | {"properties": {"word": {}}, "template": "{{ p('word') }}"}
    director.upload_release(write_release(rehearsal.folder / "next", {"check": check}))
    deploy("one")
    assert runs() == 2
    deploy("one")
    rehearsal.new_calls()
    assert (runs(), rehearsal.new_calls(), director.tasks()[0].result) == (0, [], "skipped - no changes detected")

    deploy("two")
    assert [runs(), runs("smoke/0"), runs("smoke/0")] == [2, 1, 0]
    with patch.dict(AGENT_MESSAGES, run_errand=lambda *_: {"exit_code": 1}):
        director.run_errand("demo", "check", instances=["smoke/0"])
    assert runs("smoke/0") == 1
    kill_while_it_runs(rehearsal)
    assert runs("smoke/0") == 1
