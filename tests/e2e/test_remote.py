"""`director -e` against real servers and workers, which die and come back."""

import signal

from tests.support.command_line import Command
from tests.support.cpi_clouds import free_address
from tests.support.serving import on_sim, running, serving
from tests.support.sim_director import SimDirector, group, manifest
from tests.support.token_issuer import issuing, uaa_settings
from tests.support.waiting import eventually

MANIFEST = manifest(group("web", 2), update={"canary_watch_time": "0-60000", "update_watch_time": "0-60000"})


WITHOUT_THE_EXTRAS = """
import sys
sys.modules.update(dict.fromkeys(["asyncssh", "huey", "jwt", "nats", "prometheus_client", "psycopg"]))
from director.cli import main
main()
"""


def client_of(server, folder, **variables):
    """A command line in a folder of its own, with no state, and in its own process with no extra."""
    folder.mkdir()
    client = Command(folder, "-n", "-e", server.variables["BOSH_ENVIRONMENT"])
    client.program[1:] = ["-c", WITHOUT_THE_EXTRAS]
    client.environment |= server.variables | variables
    release = {"name": "app", "version": "create", "url": "../release"}
    (folder / "demo.yml").write_text(str(MANIFEST | {"releases": [release]}))
    return client


def wait_for(text, process):
    assert any(text in line for line in process.stderr)


def test_a_task_outlives_its_client_and_then_its_server(tmp_path):
    sim = SimDirector(tmp_path)
    sim.configure(latency={"start": 0.5})
    address = "--listen", free_address()
    with serving(on_sim(tmp_path), *address) as server:
        client = client_of(server, tmp_path / "laptop")
        with client.start("deploy", "demo.yml") as first:
            wait_for("Updating instance", first)
            first.kill()
        assert "Task 2 (create deployment): done" in client("task", 2).out

        sim.configure(latency={"create_vm": 0.5})
        second = client.start("deploy", "demo.yml", "--recreate")
        wait_for("Updating instance", second)
        eventually(lambda: sim.new_calls("delete_vm"))
    with second, serving(on_sim(tmp_path), *address):
        out, err = second.communicate()

    assert (second.returncode, out.count("Plan for"), "Deployed 'demo' (task 3" in out) == (0, 1, True), out + err
    assert [revision.status for revision in sim.director.history("demo")][-1] == "succeeded"
    assert not client.state.exists()


def test_a_server_without_workers_leaves_the_task_to_one_and_takes_a_uaas_tokens(tmp_path):
    sim = SimDirector(tmp_path)
    with (
        issuing(tmp_path, {"ci": ("secret", ["bosh.admin"])}) as uaa,
        serving(on_sim(tmp_path), "--workers", 0) as server,
        running(on_sim(tmp_path), "worker", ready="working"),
    ):
        sim.director.update_settings(uaa_settings(uaa.url))
        cas = server.variables["BOSH_CA_CERT"] + uaa.ca
        client = client_of(server, tmp_path / "laptop", BOSH_CLIENT="ci", BOSH_CLIENT_SECRET="secret", BOSH_CA_CERT=cas)

        assert client("deploy", "demo.yml").out.count("Plan for") == 1

        sim.configure(latency={"start": 1})
        with client.start("-d", "demo", "restart") as restarting:
            wait_for("Updating instance", restarting)
            restarting.send_signal(signal.SIGINT)
            assert "was cancelled" in restarting.communicate()[1]
        client.environment["BOSH_CLIENT_SECRET"] = "wrong"
        assert "gave the client 'ci' no token" in client("tasks", status=1).err

    assert [(task.user, task.state) for task in sim.director.tasks("demo")] == [("ci", "cancelled"), ("ci", "done")]
