"""Other people's files, through the command line."""

import hashlib
import json

import pytest

from planners.documents import load, to_json
from tests.support.command_line import Command
from tests.support.environment import require_shared

pytestmark = pytest.mark.slow

DEPLOYMENTS = ["cf-deployment", "cf-deployment-latest-lite", "zookeeper", "concourse-cluster", "nats", "bosh-director"]


def digest_of_output(command, case):
    outcome = command("interpolate", *case["args"], status=None)
    if outcome.status:
        return None
    printed = json.loads(to_json(load(outcome.out, "output")))
    return hashlib.sha256(json.dumps(printed, sort_keys=True, separators=(",", ":")).encode()).hexdigest()


def test_interpolate_prints_what_the_bosh_cli_does():
    folder = require_shared("corpus/interpolate")
    cases = json.loads((folder / "cases.json").read_text())

    assert len(cases) >= 112
    assert [
        case["name"] for case in cases if digest_of_output(Command(folder.parent), case) != case.get("sha256")
    ] == []


@pytest.mark.parametrize("name", DEPLOYMENTS)
def test_a_public_deployment_plans_offline(name, tmp_path):
    folder = require_shared("corpus/deployments") / name
    facts = next(entry for entry in json.loads((folder.parent / "index.json").read_text()) if entry["name"] == name)
    flags = ["--offline", "--cloud-config", folder / "cloud-config.yml", "--release-specs", folder / "releases"]

    plan = Command(tmp_path).json("plan", folder / "manifest.yml", *flags)

    wanted = sorted((group["name"], index) for group in facts["groups"] for index in range(group["instances"]))
    assert [(instance["group"], instance["index"]) for instance in plan["instances"]] == wanted
    addresses = [ip for instance in plan["instances"] for ip in instance["ips"].values()]
    assert len(set(addresses)) == len(addresses) > 0
    assert (
        any("provider" in warning or "has no spec" in warning for warning in plan["warnings"])
        != facts["complete_specs"]
    )
    assert bool(plan["compile"]) == facts["package_specs"]
    assert list(tmp_path.iterdir()) == []
