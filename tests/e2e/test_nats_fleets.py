"""Fleets of light agents on a real nats-server: how they are let in, and what a restart of the server does to them."""

import asyncio
import json
import time

import pytest

from director.clouds.cpi.agent_users import AgentUsers
from director.clouds.cpi.expected_agents import ExpectedAgents
from director.mbus.subjects import DIRECTOR
from tests.support.command_line import Command
from tests.support.cpi_clouds import group, manifest
from tests.support.light_agents import light_rig
from tests.support.serving import serving
from tests.support.waiting import eventually

pytestmark = pytest.mark.slow


@pytest.fixture
def rig(tmp_path):
    with light_rig(tmp_path) as rig:
        yield rig


def users_in(rig):
    config = json.loads((rig.state / "nats/nats-server.conf").read_text().replace(r"\x2d", "-"))
    return {entry["user"] for entry in config["authorization"]["users"]} - {DIRECTOR}


def test_vms_that_are_made_one_by_one_share_reloads_and_leave_only_their_own_users(rig, monkeypatch):
    monkeypatch.setattr("director.clouds.cpi.nats.server._PAUSES_PER_WITHDRAWAL", 10**6)
    monkeypatch.setattr("director.clouds.cpi.expected_agents._FEWEST_IN_BATCH", 2)
    with rig.director(max_cloud_calls=1) as director:
        director.deploy(manifest(group("app", instances=13)))
        instances = director.instances("demo", ask_agents=True)

    assert [instance.process_state for instance in instances] == ["running"] * 13
    assert users_in(rig) == {f"{instance.agent_id}.agent.bosh-internal" for instance in instances}
    # One for each of the first two VMs, for the batches of 2, 4 and 8, and for the end of the run.
    assert (rig.state / "nats/nats-server.log").read_text().count("Reloaded server configuration") <= 6


def test_what_a_killed_run_expected_has_no_agent_with_a_certificate_and_is_dropped_in_time(rig, monkeypatch):
    async def confirm():
        pass

    with rig.workspace() as workspace:
        users = AgentUsers(workspace.store)
        killed = ExpectedAgents(users)
        used = [killed.new_id() for _ in range(10)]
        for agent_id in used:
            asyncio.run(killed.admit(agent_id, confirm))
        left = {user.agent_id for user in users.with_expected()}
        assert (len(left), left & set(used)) == (6, set())

        monkeypatch.setattr("director.clouds.cpi.agent_users._EXPECTED_SECONDS", -1)
        later = ExpectedAgents(users)
        later.new_id()
        later.close()
        assert users.with_expected() == []


@pytest.mark.parametrize("nats_too", [False, True])
def test_a_server_that_was_down_for_longer_than_the_silence_limit_rebuilds_no_healthy_vm(rig, nats_too):
    command, limit = Command(rig.folder, *rig.flags()), 1.5
    with serving(command) as server:
        server.admin.deploy(manifest(group("app", instances=3)))  # Too few to be spared as an outage.
    made = rig.cloud.created()
    if nats_too:
        rig.kill_nats_server()
    time.sleep(limit)

    with serving(command, "--silence", limit) as server:
        time.sleep(2 * limit)
        eventually(lambda: not server.admin.json("/tasks", state="queued,processing", verbose=2))
        instances = server.admin.instances().values()

    assert {(instance["vm_cid"], instance["job_state"]) for instance in instances} == {(c, "running") for c in made}
    assert rig.cloud.created() == made
    assert "state=error" not in server.daemon.log  # This cloud would refuse to delete a VM.
