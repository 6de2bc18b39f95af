"""nats-server: started and supervised by the director, or run by someone else."""

import queue
import signal
import socket
import subprocess
from contextlib import contextmanager

import pytest

from director.clouds.base import Context
from director.clouds.cpi import following_heartbeats, hosting
from director.endpoints import Addresses
from director.system.host_port import Address
from planners.errors import DirectorError
from tests.support.cpi_clouds import cloud_config, cpi_rig, group, manifest
from tests.support.waiting import eventually

pytestmark = pytest.mark.slow

DEMO = manifest(group("app"))


@contextmanager
def running(*command):
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            assert any("Server is ready" in line for line in server.stderr)
            yield server
        finally:
            server.kill()


def refused_deploy(rig, **options):
    """The error of a deploy that must not get as far as a VM."""
    with rig.director() as director:
        rig.prepare(director)
    with rig.director(**options) as director:
        with pytest.raises(DirectorError) as raised:
            director.deploy(DEMO)
        assert (rig.cloud.requests("create_vm"), director.deployments()) == ([], [])
    return str(raised.value)


def test_a_nats_server_that_dies_is_started_again_and_heartbeats_are_heard_again(rig):
    beats = queue.SimpleQueue()
    with rig.workspace() as workspace, hosting(workspace), rig.director() as director:
        rig.prepare(director)
        director.deploy(DEMO)
        (instance,) = director.instances("demo")
        with following_heartbeats(workspace, lambda agent_id, job_state: beats.put(agent_id)):
            first = rig.nats_server()
            rig.kill_nats_server()

            assert eventually(rig.nats_server) != first
            assert director.instances("demo", ask_agents=True)[0].process_state == "running"
            with rig.session() as session:  # An agent that starts sends a heartbeat at once.
                session.run(session.cloud.reboot_vm(instance.vm_cid, Context()))
            assert beats.get(timeout=90) == instance.agent_id


def test_a_given_nats_server_is_used_with_the_config_that_the_director_writes(rig):
    config = rig.state.resolve() / "nats/nats-server.conf"
    assert f"run 'nats-server --config {config}'" in refused_deploy(rig, external_nats=True, agent_timeout=1)
    assert rig.nats_server() is None

    with running("nats-server", "--config", config) as server, rig.director() as director:
        director.deploy(DEMO)
        assert director.instances("demo", ask_agents=True)[0].process_state == "running"
        assert rig.nats_server().pid == server.pid


def test_no_vm_is_created_until_nats_lets_its_agent_in(rig):
    with rig.workspace(external_nats=True) as workspace, hosting(workspace):
        text = (rig.state / "nats/nats-server.conf").read_text()
    never_reloaded = rig.folder / "copy.conf"
    never_reloaded.write_text(text)

    with running("nats-server", "--config", never_reloaded):
        with rig.director() as director:
            rig.prepare(director)

        def error():
            with rig.director(agent_timeout=1) as director, pytest.raises(DirectorError) as raised:
                director.deploy(DEMO)
            return str(raised.value)

        eventually(lambda: "did not let a new agent in" in error())
    assert rig.cloud.requests("create_vm") == []


def test_a_nats_server_without_tls_is_told_nothing(rig):
    address = Address.parse(rig.options.nats_address, "")
    with running("nats-server", "--addr", address.host, "--port", str(address.port)):
        assert "is not this director's" in refused_deploy(rig)


def test_another_directors_ports_are_not_used(rig, tmp_path):
    with cpi_rig(tmp_path / "other") as other, other.workspace() as workspace, hosting(workspace):
        assert "is not this director's" in refused_deploy(rig, nats_address=other.options.nats_address)
        assert "another director listens" in refused_deploy(rig, blob_address=other.options.blob_address)


def test_a_blob_port_that_is_taken_is_found_before_there_is_a_vm(rig):
    address = Address.parse(rig.options.blob_address, "")
    with socket.create_server((address.host, address.port)):
        assert "give a free port with --blob-address" in refused_deploy(rig)


def test_a_missing_nats_server_is_named(rig, monkeypatch):
    monkeypatch.setenv("PATH", str(rig.folder))
    assert "nats-server, through which the director talks to a CPI's VMs, is not on PATH" in refused_deploy(rig)


def test_the_addresses_are_remembered_by_whichever_command_first_stores_something(rig):
    with rig.director() as director:
        director.update_cloud_config(cloud_config())

    with rig.workspace(nats_address=None, blob_address=None) as workspace:
        addresses = Addresses.of(workspace.store.settings())
    assert (str(addresses.nats), str(addresses.blobs)) == (rig.options.nats_address, rig.options.blob_address)


@pytest.mark.parametrize("text", ["4222", "host", "0.0.0.0:4222", "[::]:4222", "host:0", "host:65536", "a b:1", 'a":1'])
def test_an_address_that_no_vm_could_dial_is_refused(text):
    with pytest.raises(DirectorError, match="--nats-address cannot be"):
        Address.parse(text, "--nats-address")


def test_a_long_log_is_turned_over_under_the_running_server(rig, monkeypatch):
    log = rig.state / "nats/nats-server.log"
    with rig.workspace() as workspace, hosting(workspace):
        server = eventually(rig.nats_server)
        eventually(lambda: "Server is ready" in log.read_text())
        monkeypatch.setattr("director.clouds.cpi.nats.server._MOST_LOG_BYTES", 50_000)
        with log.open("a") as file:
            file.write("old\n" * 20_000)

        eventually(lambda: "old\n" not in log.read_text())
        server.signal(signal.SIGHUP)

        eventually(lambda: "Reloaded" in log.read_text())
    assert ("\0" in log.read_text(), log.with_suffix(".log.1").stat().st_size) == (False, 50_000)
