"""The unmodified `bosh` CLI against `director serve`. With `pytest -s` it shows all that the CLI prints."""

import re

import pytest

from tests.support.bosh_cli import Bosh
from tests.support.environment import require_program
from tests.support.operators_day import staged_day

SAYS = {
    "env": "User +admin",
    "env-anonymous": "not logged in",
    "login": "Logged in to",
    "bad-password": "'401'",
    "update-cloud-config": r"\+ .*disk_size: 1024",
    "upload-stemcell-again": "already exists",
    "deploy-dry-run": "web/1",
    "deploy-fail-template": "greeting",
    "deploy-fail-pre-start": "pre-start",
    "deploy-cancelled": r"Task \d+ cancelled",
    "tasks-running": "processing.*create deployment",
    "locks": "deployment +demo",
    "instances": "store/.* started +vm-.* small +disk-",
    "vms": "3 vms",
    "deployments": "demo +tiny/1 +tiny-stemcell/1",
    "deployment": "1 cloud/default",
    "releases": r"tiny +1\*",
    "inspect-release": "greeter/",
    "stemcells": r"tiny-stemcell +1\* +ubuntu-jammy",
    "manifest": "greeting: howdy",
    "cloud-config": "disk_size: 2048",
    "runtime-config": "name: motd",
    "configs": "2 configs",
    "manifest-missing": '"code":70000',
    "tasks": "5 tasks",
    "tasks-all": "retrieve vm-stats",
    "task": "Updating instance",
    "task-event": '"state": "finished"',
    "task-debug": "task started",
    "events": "update +deployment +demo",
    "events-filtered": "create +release +tiny/1",
    "instances-detached": "detached",
    "delete-deployment-ignored": "ignored",
    "errands": "smoke",
    "run-errand": "Exit Code +0",
    "logs": "Downloading resource",
    "cck-clean": "0 problems",
    "vms-agent-dead": "unresponsive agent",
    "cck-report": "unresponsive_agent",
    "disks-orphaned": "1.0 GiB +demo +store/",
    "clean-up-dry-run": "tiny-stemcell",
}


@pytest.mark.timeout(900)
@pytest.mark.parametrize("cloud", ["sim", "local", "cpi", "bosh-agent"])
def test_the_cli_runs_the_recorded_day_with_the_recorded_exit_codes(tmp_path, cloud):
    require_program("bosh")
    with staged_day(tmp_path, cloud) as day:
        bosh = Bosh(day.server, tmp_path)
        (tmp_path / "tiny-1.tgz").write_bytes(day.release)
        (tmp_path / "stemcell.tgz").write_bytes(day.stemcell)
        anonymous = {"BOSH_CLIENT": "", "BOSH_CLIENT_SECRET": ""}
        observations = {
            "env-anonymous": anonymous,
            "login": anonymous | {"stdin": f"admin\n{bosh.environment['BOSH_CLIENT_SECRET']}\n"},
            "bad-password": {"BOSH_CLIENT_SECRET": "wrong"},
        }
        if not day.cloud.runs_scripts:
            observations["run-errand-failing"] = {"status": 0}

        def perform(step):
            arguments = [day.ours(word).replace("<dir>", str(tmp_path)) for word in step.command]
            for place, word in enumerate(arguments):
                if word in ("task", "cancel-task", "--task"):
                    arguments[place + 1] = day.our_task(arguments[place + 1])
                elif word.endswith(".yml"):
                    (tmp_path / word).write_text(day.ours(next(r["body"] for r, _ in step.exchanges if r.get("body"))))
            output = bosh(*arguments, **{"status": step.exit} | observations.get(step.name, {}))
            assert re.search(SAYS.get(step.name, ""), output), step.name

        day.run(perform)

        assert day.admin.json("/deployments") == []
