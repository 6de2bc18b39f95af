"""A CPI whose `create_vm` gives no valid answer may have left a VM all the same."""

import json

import pytest

from director import Operator
from director.clouds.cpi.agent_users import AgentUsers
from director.clouds.cpi.nats.session import NatsSession
from planners.errors import DirectorError
from planners.repair.resolutions import Resolution
from tests.support.command_line import Command
from tests.support.cpi_clouds import cpi_rig, group, manifest
from tests.support.waiting import eventually

FIRST_IP = "127.60.0.2"
GARBLED = {"error": ["CloudError", "so that it makes no VM"], "output": "out of memory"}


@pytest.fixture
def rig(tmp_path):
    with cpi_rig(tmp_path) as rig:
        with rig.director() as director:
            rig.prepare(director)
        yield rig


def planned_ip(director):
    (change,) = director.plan(manifest(group("app"))).root.instances
    return change.ips["default"]


def requested_agent(rig):
    return rig.cloud.requests("create_vm")[-1]["arguments"][0]


@pytest.mark.parametrize("fault", [GARBLED, {"until": "/never"}], ids=["garbled", "silence"])
def test_the_vm_is_recorded_and_reported_and_its_address_held_back_until_delete_vm(rig, fault):
    rig.cloud.stage_fault("create_vm", **fault)
    with (
        rig.director(cloud_timeout=1 if "until" in fault else 600) as director,
        pytest.raises(DirectorError, match=f"may exist, so {FIRST_IP} is held back") as raised,
    ):
        director.deploy(manifest(group("app")))

    with rig.director() as director:
        (agent_id,) = (finding.cid for finding in director.scan("demo") if finding.fault == "unacknowledged_vm")
        assert f"delete-vm {agent_id}" in str(raised.value)
        assert agent_id in "".join(director.plan(manifest(group("app"))).warnings)
        assert planned_ip(director) != FIRST_IP

        director.delete_vm(agent_id)

        assert planned_ip(director) == FIRST_IP
        assert agent_id not in (rig.state / "nats/nats-server.conf").read_text()


@pytest.mark.parametrize("force", [False, True])
def test_the_vm_outlives_its_deployment_and_holds_its_address_until_delete_vm(rig, force):
    command = Command(rig.folder, *rig.flags(), "-n")
    rig.cloud.stage_fault("create_vm", **GARBLED)
    with rig.director() as director:
        with pytest.raises(DirectorError, match="may exist"):
            director.deploy(manifest(group("app")))
        agent_id = requested_agent(rig)

        (warning,) = director.delete_deployment("demo", force=force).plan.warnings

        assert f"director delete-vm {agent_id}" in warning
        assert director.deployments() == []
        with rig.workspace() as workspace:
            assert AgentUsers(workspace.store).users() == []
        assert planned_ip(director) != FIRST_IP
        assert [row["cid"] for row in command.json("cloud-check", "--report", status=1)] == [agent_id]
        director.deploy(manifest(group("app", instances=0)))  # Its name may be used again, and deleted again.
        director.delete_deployment("demo")
        assert planned_ip(director) != FIRST_IP

        director.delete_vm(agent_id)

        assert (planned_ip(director), director.stray_vms()) == (FIRST_IP, [])


@pytest.mark.parametrize("kind", ["VMCreationFailed", "Unknown"])
def test_a_creation_that_is_answered_with_an_error_holds_nothing_back(rig, kind):
    rig.cloud.stage_fault("create_vm", error=[kind, "no capacity", False])
    with rig.director() as director:
        with pytest.raises(DirectorError, match="no capacity"):
            director.deploy(manifest(group("app")))

        assert planned_ip(director) == FIRST_IP
    assert requested_agent(rig) not in (rig.state / "nats/nats-server.conf").read_text()


def test_a_vm_that_is_made_after_its_director_was_killed_is_found_and_deleted(rig):
    director = Command(rig.folder, *rig.flags(), "-n")
    (rig.folder / "demo.yml").write_text(json.dumps(manifest(group("app"))))
    rig.cloud.stage_fault("create_vm", until=str(rig.folder / "go"))
    with director.start("deploy", "demo.yml") as deploying:
        eventually(lambda: rig.cloud.requests("create_vm"))
        eventually(lambda: any(path.read_text() for path in (rig.state / "cpi-calls").glob("*.json")))
        deploying.kill()
    (rig.folder / "go").touch()
    (cid,) = eventually(rig.cloud.vms)

    outcome = director("delete-vm", requested_agent(rig))

    assert f"an interrupted run made the VM {cid}" in outcome.err
    assert rig.cloud.vms() == []
    assert list((rig.state / "cpi-calls").iterdir()) == []


@pytest.mark.parametrize("has_answered", [True, False], ids=["answered", "still running"])
def test_a_rerun_deletes_the_vm_that_a_killed_run_made_and_keeps_its_address(rig, has_answered):
    (rig.folder / "demo.yml").write_text(json.dumps(manifest(group("app"))))
    go, calls = rig.folder / "go", rig.state / "cpi-calls"
    rig.cloud.stage_fault("create_vm", until=str(go))
    with Command(rig.folder, *rig.flags(), "-n").start("deploy", "demo.yml") as deploying:
        eventually(lambda: rig.cloud.requests("create_vm"))
        eventually(lambda: any(path.read_text() for path in calls.glob("*.json")))
        deploying.kill()

    def let_it_answer(progress):
        if "waiting for the create_vm" in repr(progress):
            go.touch()

    with rig.director(Operator(progress=let_it_answer)) as director:
        if has_answered:
            go.touch()
            eventually(lambda: any(path.read_text().strip().endswith("}") for path in calls.glob("*.out")))
            files = sorted(calls.iterdir())
            assert (planned_ip(director), director.scan("demo"), sorted(calls.iterdir())) == (FIRST_IP, [], files)

        assert director.deploy(manifest(group("app"))).plan.warnings == ()

        assert [([i.vm_cid], i.ips) for i in director.instances("demo")] == [(rig.cloud.vms(), {"default": FIRST_IP})]
    assert list(calls.iterdir()) == []


def test_a_lost_vm_stays_reported_through_failed_repairs_and_comes_back_at_its_address(rig):
    with rig.director() as director:
        director.deploy(manifest(group("app")))
        director.delete_vm(*rig.cloud.vms())
        rig.cloud.stage_fault("create_vm", error=["VMCreationFailed", "no capacity", False])
        with pytest.raises(DirectorError, match="no capacity"):
            director.cloud_check("demo")
        rig.cloud.stage_fault("create_vm", **GARBLED)
        with pytest.raises(DirectorError, match="no valid response"):
            director.cloud_check("demo")
        with pytest.raises(DirectorError, match=f"(?s){FIRST_IP} is held back.*delete-vm {requested_agent(rig)}"):
            director.cloud_check("demo")
        director.delete_vm(requested_agent(rig))

        assert [finding.fault for finding in director.scan("demo")] == ["missing_vm"]
        director.cloud_check("demo")

        assert [([i.vm_cid], i.ips) for i in director.instances("demo")] == [(rig.cloud.vms(), {"default": FIRST_IP})]


def test_delete_vm_reference_forgets_a_vm_without_asking_the_cloud_to_delete_it(rig, monkeypatch):
    with rig.director() as director:
        director.deploy(manifest(group("app")))
    rig.cloud.power_off(*rig.cloud.vms())
    dial = NatsSession._dial
    # Only the agent is given little time.
    monkeypatch.setattr(NatsSession, "_dial", lambda nats, tls, _: dial(nats, tls, 60))
    with rig.director(agent_timeout=0.2) as director:
        director.cloud_check("demo", choose=lambda finding: Resolution.DELETE_VM_REFERENCE)

        assert [(i.vm_cid, i.ips) for i in director.instances("demo")] == [(None, {"default": FIRST_IP})]
    assert rig.cloud.requests("delete_vm") == []


def test_a_vm_whose_agent_never_answers_is_deleted(rig):
    rig.cloud.stage_fault("create_vm", output=json.dumps({"result": ["vm-1", {}], "error": None, "log": ""}))
    rig.cloud.stage_fault("set_vm_metadata", error=["NotImplemented", "no"])
    (stemcell,) = rig.cloud.folder.glob("stemcell-*")
    stemcell.rmdir()  # So that the CPI makes no VM, and no agent.
    with rig.director(boot_timeout=0.1) as director:
        with pytest.raises(DirectorError, match="did not answer within"):
            director.deploy(manifest(group("app")))

        assert [request["arguments"] for request in rig.cloud.requests("delete_vm")] == [["vm-1"]]
        assert planned_ip(director) == FIRST_IP
