"""What real CPIs and BOSH's agent need to be sent, and the answers of theirs that are no failure."""

import pytest

from director import DirectorError, Operator
from director.clouds.base import AgentError
from director.clouds.sim.agent import AGENT_MESSAGES
from director.clouds.sim.cpi import CPI_METHODS
from tests.support.sim_director import SimDirector, group, manifest


def recorded(monkeypatch, handlers, method):
    """Returns a list that gets the arguments of each call."""
    calls, handler = [], handlers[method]
    monkeypatch.setitem(handlers, method, lambda own, *given: calls.append(given) or handler(own, *given))
    return calls


def test_the_groups_of_a_vm_have_canonical_names(tmp_path, monkeypatch):
    calls = recorded(monkeypatch, CPI_METHODS, "create_vm")
    SimDirector(tmp_path).director.deploy(manifest(group("Web_1"), name="My.App"))

    bosh = calls[0][-1]["bosh"]
    own = bosh["groups"][0]
    assert bosh["groups"] == [own, "myapp", "web-1", f"{own}-myapp", "myapp-web-1", f"{own}-myapp-web-1"]
    assert bosh["group"] == f"{own}-myapp-web-1"


def test_a_stop_that_times_out_is_a_warning_and_any_other_failure_of_it_an_error(tmp_path, monkeypatch):
    said, answers = [], ["monit is gone", "Stopping Monitored Services: Timed out waiting for services 'a' to stop"]
    sim = SimDirector(tmp_path, operator=Operator(progress=lambda progress: said.append(progress.detail)))
    sim.director.deploy(manifest(group("web")))

    def stop(agent):
        raise AgentError(answers.pop(0))

    monkeypatch.setitem(AGENT_MESSAGES, "stop", stop)
    with pytest.raises(DirectorError, match="monit is gone"):
        sim.director.restart("demo")
    sim.new_calls()
    sim.director.restart("demo")

    assert any(text.startswith("Warning: web/0") and "Timed out" in text for text in said)
    assert "post-stop" in [call["script"] for call in sim.new_calls("run_script")]
