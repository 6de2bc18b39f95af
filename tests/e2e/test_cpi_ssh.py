"""`bosh ssh` behind a CPI: the message that agents get, and the account's record."""

import time

import pytest

from director import Operator
from director.operations.vm_access.ssh_accounts import LONGEST_SECONDS, remove_expired
from tests.support.command_line import Command
from tests.support.cpi_clouds import cpi_rig, group, manifest
from tests.support.serving import serving

SETUP = {"command": "setup", "target": {"ids": []}, "params": {"user": "bosh_abc", "public_key": "ssh-rsa AAAA\n"}}


@pytest.fixture
def served(tmp_path, request):
    with cpi_rig(tmp_path, request.param) as rig, rig.director() as director, rig.workspace() as workspace:
        rig.prepare(director)
        gateway = {"gateway_host": "jump.invalid", "gateway_user": "vcap"}
        director.update_settings({"default_ssh_options": gateway, "generate_vm_passwords": False})
        director.deploy(manifest(group("app", ["plain"])))
        assert "password" not in rig.cloud.requests("create_vm")[-1]["arguments"][5]["bosh"]
        with serving(Command(tmp_path, *rig.flags()), "--silence", "86400") as server:
            yield director, workspace, server.admin


@pytest.mark.parametrize("served", ["bosh-agent"], indirect=True)
def test_the_agent_of_bosh_makes_an_account_which_goes_when_it_expires(served):
    director, workspace, admin = served
    [instance] = director.instances("demo")

    [[reply]] = admin.follow(admin.post("/deployments/demo/ssh", json=SETUP)).results

    assert reply == {
        "command": "setup",
        "status": "success",
        "host_public_key": "dummy-public-key",
        "ip": next(iter(instance.ips.values())),
        "job": "app",
        "id": instance.id,
        "index": 0,
        "gateway_host": "jump.invalid",
        "gateway_user": "vcap",
    }
    assert [account.name for account in workspace.store.ssh_accounts.all()] == ["bosh_abc"]
    remove_expired(workspace, Operator(), time.time() + LONGEST_SECONDS)
    assert workspace.store.ssh_accounts.all() == []
    assert [event.action for event in director.events(limit=2).values()] == ["cleanup ssh", "setup ssh"]


@pytest.mark.parametrize("served", ["own"], indirect=True)
def test_a_setup_that_is_malformed_or_fails_leaves_no_account(served):
    director, workspace, admin = served
    for params in ({"user": "root"}, {"public_key": "ssh-rsa AAAA\nssh-rsa BBBB"}, {"public_key": ""}):
        body = SETUP | {"params": SETUP["params"] | params}
        assert admin.post("/deployments/demo/ssh", json=body).status_code == 400
    assert admin.post("/deployments/demo/ssh", json={"command": "cleanup", "params": {}}).status_code == 400
    elsewhere = SETUP | {"target": {"job": "app", "ids": ["7"]}}

    missing = admin.follow(admin.post("/deployments/demo/ssh", json=elsewhere), "error")
    failed = admin.follow(admin.post("/deployments/demo/ssh", json=SETUP), "error")

    assert "No instance with a VM in deployment 'demo'" in missing.error["message"]
    assert "shares the accounts of its host" in failed.error["message"]
    [event] = director.events(action="setup ssh").values()
    assert "ssh failed" in event.error
    assert workspace.store.ssh_accounts.all() == []
