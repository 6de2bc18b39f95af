"""fixtures/telecom on the local cloud: real processes, which signal with curl."""

import json

import pytest

from tests.support.command_line import Command
from tests.support.environment import ROOT, require_program
from tests.support.loopback import deleting_everything, http, own_cloud_config, processes_of
from tests.support.waiting import eventually

TELECOM = ROOT / "fixtures/telecom"
FIVE = ["edge", "router", "billing", "telecom-profiles: store", "telecom-documents: store"]


@pytest.fixture
def director(tmp_path):
    require_program("curl")
    director = Command(tmp_path, "-n", own_process=True)
    with deleting_everything(director.state):
        yield director


def updates(director, task):
    """When each unit's first update began, and when its last one ended."""
    spans = [json.loads(line) for line in (director.state / f"tasks/{task}/timeline").read_text().splitlines()]
    units = {span["unit"]: [s for s in spans if s["unit"] == span["unit"] and s["kind"] == "update"] for span in spans}
    return {unit: (min(s["start"] for s in its), max(s["end"] for s in its)) for unit, its in units.items() if its}


def test_the_stack_comes_up_in_order_and_rolls_a_broken_portal_back(director):
    manifest = TELECOM / "manifest.yml"
    task = director.json("deploy", manifest, "--cloud-config", own_cloud_config(director.folder))["task"]

    ran = updates(director, task)
    [names], [portal] = (condition["signals"] for condition in director.json("-d", "telecom", "wait-conditions"))
    assert (names["id"], portal["id"]) == ("names/0", "portal/0")
    assert ran["names"][0] + 2 < names["received_at"] < ran["portal"][0]
    assert ran["portal"][0] + 2 < portal["received_at"] < min(ran[unit][0] for unit in FIVE)
    assert max(ran[unit][0] for unit in FIVE) < min(ran[unit][1] for unit in FIVE)

    # Each of these tried once, through the name service, and either would have refused it before being ready.
    outputs = director.json("-d", "telecom", "outputs")
    portal_url = f"http://{outputs['portal'][0]}:8081/"
    assert http(f"{portal_url}members").split() == [
        "telecom-documents/store/0",
        "telecom-profiles/store/0",
        "telecom/billing/0",
        "telecom/edge/0",
        "telecom/edge/1",
        "telecom/router/0",
    ]
    assert http(f"http://{outputs['profiles'][0]}:8082/") == "telecom-profiles/store/0\n"
    [addresses] = [i["ips"] for i in director.json("-d", "telecom", "instances") if i["group"] == "names"]
    assert [http(f"http://{ip}:8053/portal").strip() for ip in addresses.values()] == outputs["portal"] * 2
    director("plan", manifest, "--detailed-exitcode")

    errors = director("deploy", manifest, "-o", TELECOM / "broken-portal.yml", status=1).err

    assert "FAILURE was signalled: the name service does not know the portal" in errors
    assert "rolled back to revision 1" in errors
    assert http(portal_url) == "Provisioning portal 1.0\n"

    director("-d", "telecom", "delete-deployment")
    assert director.json("deployments") == []
    eventually(lambda: not processes_of(director.state))
