"""An agent that answers with an error concerns its own instance, and no other."""

import pytest

from director.clouds.base import AgentError
from director.clouds.sim.agent import AGENT_MESSAGES
from tests.support.invariants import assert_invariants, data_of
from tests.support.sim_director import SimDirector, group, manifest


@pytest.mark.parametrize("message", ["get_state", "list_disk"])
def test_an_agent_that_fails_to_report_is_unresponsive_and_holds_up_no_repair(tmp_path, monkeypatch, message):
    sim = SimDirector(tmp_path)
    sim.director.deploy(manifest(group("db", 3, persistent_disk=10)))
    data, instances, answer = data_of(sim), sim.instances(), AGENT_MESSAGES[message]
    sim.cloud.lose_vm(instances["db/1"].vm_cid)

    def handler(agent, *arguments):
        if agent._vm.cid == instances["db/0"].vm_cid:
            raise AgentError("Getting processes status: connection refused")
        return answer(agent, *arguments)

    monkeypatch.setitem(AGENT_MESSAGES, message, handler)

    found = {finding.instance: finding.fault for finding in sim.director.scan("demo")}
    assert found == {"db/0": "unresponsive_agent", "db/1": "missing_vm"}
    sim.director.cloud_check("demo")
    assert sim.director.scan("demo") == []
    assert_invariants(sim, data)
