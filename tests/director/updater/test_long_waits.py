"""Waits for an agent: how long they may last, and how a cancellation ends them."""

import math

import pytest

from director import DirectorError, Operator, Options
from director.clouds.base import AgentUnreachableError
from director.clouds.sim.agent import AGENT_MESSAGES
from tests.support.invariants import assert_invariants
from tests.support.sim_director import SimDirector, group, manifest

pytestmark = pytest.mark.slow

RUNNING = {"agent_task_id": "long", "state": "running"}
PLAIN, COMPILED = manifest(group("web", persistent_disk=10)), manifest(group("web", job="web", persistent_disk=20))


@pytest.fixture
def operator(monkeypatch):
    for name in ("_CANCEL_POLL_SECONDS", "_SHORT_GRACE_SECONDS", "_LONG_GRACE_SECONDS"):
        monkeypatch.setattr(f"director.clouds.connection.{name}", 0.01)
    return Operator()


@pytest.fixture
def deployed(tmp_path, operator):
    sim = SimDirector(tmp_path, operator=operator)
    sim.director.deploy(PLAIN)
    return sim


def cancelling(operator, answer):
    """Returns the handler of a message, during which the operator cancels."""

    def handler(agent, *arguments):
        operator.cancelled.set()
        if isinstance(answer, Exception):
            raise answer
        return answer

    return handler


@pytest.mark.parametrize("message", ["drain", "compile_package", "run_script", "migrate_disk"])
def test_a_cancellation_ends_an_endless_task_of_the_agent_and_a_rerun_finishes(deployed, operator, message):
    cancelled = []
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(AGENT_MESSAGES, message, cancelling(operator, RUNNING))
        patch.setitem(AGENT_MESSAGES, "get_task", lambda agent, task: RUNNING)
        patch.setitem(AGENT_MESSAGES, "cancel_task", lambda agent, task: cancelled.append(task))
        with pytest.raises(DirectorError, match="cancelled while it waited") as raised:
            deployed.director.deploy(COMPILED)

    assert (raised.value.name, cancelled, len(deployed.cloud.vms())) == ("TaskCancelled", ["long"], 1)
    deployed.another(lock_timeout=0).deploy(COMPILED)
    assert_invariants(deployed, {})


@pytest.mark.parametrize("seconds", [3600, -3600, -0.001])
def test_a_cancellation_ends_the_wait_that_a_drain_asks_for_even_in_a_forced_deletion(
    deployed, operator, monkeypatch, seconds
):
    monkeypatch.setitem(AGENT_MESSAGES, "drain", cancelling(operator, seconds))
    with pytest.raises(DirectorError, match="cancelled while it waited for drain"):
        deployed.director.delete_deployment("demo", force=True)
    assert len(deployed.cloud.vms()) == 1


def test_a_cancellation_ends_the_wait_for_a_boot(tmp_path, operator, monkeypatch):
    sim = SimDirector(tmp_path, operator=operator, boot_timeout=3600)
    monkeypatch.setitem(AGENT_MESSAGES, "ping", cancelling(operator, AgentUnreachableError()))
    with pytest.raises(DirectorError, match="cancelled while it waited for its agent"):
        sim.director.deploy(PLAIN)
    assert sim.cloud.vms() == []


def test_an_agent_that_restarts_for_its_settings_gets_as_long_as_a_boot(tmp_path, monkeypatch):
    lost_polls = [math.inf]

    def get_task(agent, task):
        lost_polls[0] -= 1
        if lost_polls[0] >= 0:
            raise AgentUnreachableError
        return "ok"

    monkeypatch.setitem(AGENT_MESSAGES, "update_settings", lambda agent, settings: RUNNING)
    monkeypatch.setitem(AGENT_MESSAGES, "get_task", get_task)
    sim = SimDirector(tmp_path, agent_timeout=0.01, boot_timeout=0.05)
    with pytest.raises(DirectorError, match=r"update_settings: it fell silent for 0\.05 s"):
        sim.director.deploy(PLAIN)

    lost_polls[0] = 5
    sim.another(agent_timeout=0.01, boot_timeout=600).deploy(PLAIN)
    assert_invariants(sim, {})


def test_calls_that_move_data_have_a_limit_only_if_one_is_given(deployed, monkeypatch):
    default = Options()
    assert [default.cloud_limit(method) for method in ("attach_disk", "create_vm")] == [math.inf, 1800]
    assert [default.agent_task_limit(method) for method in ("migrate_disk", "drain")] == [math.inf, 4 * 3600]

    monkeypatch.setitem(AGENT_MESSAGES, "migrate_disk", lambda agent, old, new: RUNNING)
    monkeypatch.setitem(AGENT_MESSAGES, "get_task", lambda agent, task: RUNNING)
    with pytest.raises(DirectorError, match=r"migrate_disk failed: it did not finish within 0\.02 s"):
        deployed.another(agent_task_timeout=0.02).deploy(COMPILED)


@pytest.mark.parametrize("wanted", [PLAIN, COMPILED], ids=["an instance's", "a compilation's"])
def test_a_vm_that_never_answers_can_be_kept_until_the_next_run(tmp_path, wanted):
    sim = SimDirector(tmp_path, boot_timeout=0.01)
    sim.configure(fail=[{"method": "ping"}])
    with pytest.raises(DirectorError, match="again with --keep-unreachable-vms"):
        sim.director.deploy(wanted)
    assert sim.cloud.vms() == []

    with pytest.raises(DirectorError) as raised:
        sim.another(boot_timeout=0.01, keep_unreachable_vms=True).deploy(wanted)
    [kept] = sim.cloud.vms()
    assert f"VM {kept.cid} is kept" in str(raised.value)

    sim.configure()
    sim.director.deploy(wanted)
    assert kept.cid not in [vm.cid for vm in sim.cloud.vms()]
    assert_invariants(sim, {})
