"""The contract that scripts rely on: streams, exit statuses and JSON."""

import json
import os
import pty
import stat
from contextlib import suppress

import pytest

from tests.support.command_line import Command
from tests.support.sim_director import SimDirector, group, manifest


@pytest.fixture
def sim(tmp_path):
    sim = SimDirector(tmp_path)
    sim.director.close()
    (tmp_path / "demo.yml").write_text(json.dumps(manifest(group("db", 1, "db", persistent_disk=10), group("web", 2))))
    return sim


@pytest.fixture
def command(sim):
    return Command(sim.folder)


@pytest.mark.parametrize("answer", ["n\n", "\n", ""])
def test_deploy_shows_the_plan_and_does_nothing_without_a_yes(command, answer):
    outcome = command("deploy", "demo.yml", stdin=answer, status=1)
    assert "3 to create" in outcome.out
    assert "nothing was changed" in outcome.err
    assert command.json("deployments") == []


def test_results_go_to_stdout_and_progress_to_stderr_as_plain_lines(command):
    outcome = command("deploy", "demo.yml", stdin="y\n")
    assert "Deployed 'demo' (task 2" in outcome.out
    assert "Updating instance: web/1: done" in outcome.err
    assert "\x1b" not in outcome.out + outcome.err


@pytest.mark.slow
def test_on_a_terminal_progress_is_live(command):
    ours, theirs = pty.openpty()
    command.environment["TERM"] = "xterm"
    run = command.start("-n", "deploy", "demo.yml", stderr=theirs)
    os.close(theirs)
    screen = b""
    with suppress(OSError), os.fdopen(ours, "rb", buffering=0) as terminal:
        while more := terminal.read(4096):
            screen += more
    assert "Deployed 'demo'" in run.communicate()[0]
    assert "✓".encode() in screen
    assert screen.rindex(b"\x1b[?25h") > screen.rindex(b"\x1b[?25l"), "the cursor is shown again"


def test_json_has_the_fixed_keys(command):
    plan = command.json("plan", "demo.yml")
    assert (plan["deployment"], plan["compile"], plan["warnings"]) == ("demo", ["base", "engine"], [])
    first = {"group": "db", "index": 0, "az": "z1", "ips": {"default": "127.10.1.10"}}
    assert plan["instances"][0].items() >= (first | {"action": "create"}).items()
    command.json("-n", "deploy", "demo.yml")
    db, web, _ = command.json("instances")
    assert db.items() >= (first | {"bootstrap": True, "state": "started", "disk_mb": 10}).items()
    assert all([db["id"], db["vm_cid"], db["disk_cid"]])
    assert (web["disk_cid"], web["disk_mb"]) == (None, None)


@pytest.mark.parametrize(
    ("arguments", "status", "name"),
    [
        (["-d", "nothing", "instances"], 1, "DeploymentNotFound"),
        (["-n", "-d", "nothing", "delete-deployment"], 1, "DeploymentNotFound"),
        (["plan", "missing.yml"], 1, "FileUnreadable"),
        (["task", "99"], 1, "TaskNotFound"),
        (["--cloud", "local", "instances"], 1, "CloudMismatch"),
        (["stop"], 2, "BadUsage"),
        (["deploy", "demo.yml", "--canaries", "few"], 2, "BadUsage"),
        (["instances", "--no-such-flag"], 2, "BadUsage"),
        (["instances", "--database", "mysql://u:hunter2@h/d"], 2, "BadUsage"),
    ],
)
def test_an_error_is_one_document_and_a_status(command, arguments, status, name):
    outcome = command("--json", *arguments, status=status)
    assert outcome.json["error"].keys() == {"name", "code", "message"}
    assert outcome.json["error"]["name"] == name
    assert "hunter2" not in outcome.out + outcome.err


def test_every_listing_works_before_and_after_a_deploy(sim, command):
    listings = [
        "instances",
        "vms",
        "deployments",
        "releases",
        "stemcells",
        "tasks",
        "events",
        "locks",
        "disks",
        "configs",
        "wait-conditions",
    ]
    for listing in listings:
        assert isinstance(command.json(listing, "--state", "unused"), list)
    assert not (sim.folder / "unused").exists()
    command("-n", "deploy", "demo.yml")
    assert all(command(listing).out for listing in listings)
    assert "db: running" in command("instances", "--ps").out
    assert command.json("-d", "demo", "manifest")["name"] == "demo"
    assert '"method": "create_vm"' in command("task", 2, "--debug").out
    assert stat.S_IMODE(command.state.stat().st_mode) == 0o700


def test_global_flags_work_before_or_after_the_verb_and_win_over_variables(command):
    command("deploy", "demo.yml", "-n")
    command.environment["DIRECTOR_DEPLOYMENT"] = "other"
    command("instances", status=1)
    assert command("-d", "demo", "instances").out == command("instances", "-d", "demo").out


@pytest.mark.slow
def test_instances_are_named_by_group_index_or_id(command):
    def states():
        return [(row["state"], row["vm_cid"] is not None) for row in command.json("instances")]

    command.flags = ["-n", "-d", "demo"]
    command("deploy", "demo.yml")
    command("stop", f"web/{command.json('instances')[2]['id']}")
    command("stop", "db", "--hard")
    assert states() == [("detached", False), ("started", True), ("stopped", True)]
    command("ignore", "web/1")
    (command.folder / "no-web.yml").write_text(json.dumps(manifest(group("db", 1, "db", persistent_disk=10))))
    (command.folder / "none.yml").write_text(json.dumps(manifest(group("web", 0))))
    for refused in [
        "start web/1",
        "start web/1 --no-converge",
        "plan no-web.yml",
        "plan none.yml",
        "delete-deployment",
    ]:
        assert "'director -d demo unignore web/1'" in command(*refused.split(), status=1).err
    command("unignore", "web/1")
    command("start")
    assert states() == [("started", True)] * 3
    assert "did you mean 'web'" in command("restart", "webb/0", status=1).err
