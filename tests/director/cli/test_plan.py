"""The plan as an operator reads, saves and applies it."""

import json
from unittest.mock import ANY

import pytest

from tests.support.sim_cli import SimCli, actions
from tests.support.sim_director import group, manifest

OFFLINE = ("--offline", "--cloud-config", "cloud.yml")
SPECS = ("--release-specs", "specs")


@pytest.fixture
def cli(tmp_path):
    return SimCli(tmp_path)


def greeting(text, instances=1, **more):
    return manifest(group("web", instances, properties={"greeting": text}), **more)


def test_the_summary_comes_first_then_each_changed_instance_with_its_reasons(cli):
    cli.deploy(manifest(group("a"), group("b"), group("c"), group("d")))

    text = cli.plan_text(
        manifest(group("a", 2), group("b", env={"x": 1}), group("c", properties={"greeting": "s3cret"}))
    )

    assert text.splitlines() == [
        "Plan for 'demo': 1 to create, 1 to recreate, 1 to update, 1 to delete, 1 unchanged",
        "",
        "  + create    a/1  z1  127.10.1.14  new instance",
        "-/+ recreate  b/0  z1  127.10.1.11  env changed: x",
        "  ~ update    c/0  z1  127.10.1.12  job 'node' renders differently: property 'greeting'",
        "  - delete    d/0  z1  127.10.1.13  its group is no longer in the manifest",
        "",
        "Changed properties:",
        "    c: node: greeting: <redacted> -> <redacted>",
        "",
        "Changed files:",
        "  ~ c/0: node: config/file",
        "",
        "Rollout:",
        "    a  canaries 1, max_in_flight 1, watch 0-2000 ms",
        "    b  canaries 1, max_in_flight 1, watch 0-2000 ms; after a",
        "       1 canary; at most 1 of 1 down",
        "    c  canaries 1, max_in_flight 1, watch 0-2000 ms; after b",
        "       1 canary; at most 1 of 1 down",
        "    d  all at once",
        "       1 removed; at most 1 of 1 down",
        "",
        ANY,
    ]
    assert text.splitlines()[-1].startswith("Duration: ")


def test_many_alike_instances_are_folded_unless_that_is_turned_off(cli):
    assert "web/0-39 (40 instances)  z1  127.10.1.10 ... 127.10.1.49" in cli.plan_text(greeting("hi", 40))
    assert cli.plan_text(greeting("hi", 40), "--no-fold").count("+ create") == 40


def test_property_values_are_shown_only_with_no_redact(cli):
    cli.deploy(greeting("old-secret"))
    new = greeting("new-secret")

    assert "secret" not in cli.plan_text(new) + json.dumps(cli.plan(new))
    assert '"old-secret" -> "new-secret"' in cli.plan_text(new, "--no-redact")
    assert cli.plan(new, "--no-redact")["properties"][0]["after"] == "new-secret"


def test_disks_to_be_orphaned_stand_out_and_many_make_one_warning(cli):
    cli.deploy(manifest(group("db", 8, persistent_disk=10), update={"max_in_flight": 8}))
    last = cli.json("-d", "demo", "instances")[-1]["disk_cid"]

    one, many = (cli.plan_text(manifest(group("db", count, persistent_disk=10))) for count in (7, 1))

    assert "1 disk to be ORPHANED" in one.splitlines()[0]
    assert f"! disk {last} (10 MB) will be ORPHANED with the data still on it" in one
    assert ("! 7 disks will be ORPHANED" in many, many.count("Warning:")) == (True, 1)


def test_the_detailed_exit_code_tells_changes_from_none_and_from_errors(cli):
    cli.plan(greeting("hi"), "--detailed-exitcode", status=3)
    cli.deploy(greeting("hi"))

    assert actions(cli.plan(greeting("hi"), "--detailed-exitcode", status=0)) == {}
    assert cli.plan(greeting("((unset))"), "--detailed-exitcode", status=1)["error"]["message"].count("unset") == 2


def test_every_problem_is_reported_once_with_the_file_that_brought_it(cli):
    cli.write("ops.yml", "- type: replace\n  path: /instance_groups/0/vm_type\n  value: smal\n")
    faulty = manifest(group("a"), group("b", "((count))", networks=[{"name": "signaling"}]))

    message = cli.plan(faulty, "-o", "ops.yml", status=1)["error"]["message"]

    assert [line.partition(":")[0] for line in message.splitlines()[::2]] == ["manifest.yml", "ops.yml", "manifest.yml"]
    assert all(text in message for text in ("ops.yml:3:", "did you mean 'small'", "did you mean 'signalling'"))


def test_apply_does_the_saved_plan_whatever_became_of_its_files(cli):
    secret = greeting("((word))-((generated))", 2, variables=[{"name": "generated", "type": "password"}])
    planned = cli.plan(secret, "-v", "word=s3cret", "--out", "saved")
    cli.write("manifest.yml", greeting("other", 5))

    applied = cli.json("apply", "saved")

    saved = cli.folder / "saved"
    assert applied["instances"] == planned["instances"] == json.loads(saved.read_text())["plan"]["instances"]
    assert ("s3cret" in saved.read_text(), saved.stat().st_mode & 0o777) == (False, 0o600)
    assert actions(cli.plan(secret, "-v", "word=s3cret")) == {}


MOVES = {
    "its own apply": lambda cli: cli("apply", "saved"),
    "another deploy": lambda cli: cli.deploy(greeting("other")),
    "a stop": lambda cli: cli("-d", "demo", "stop"),
    "an ignore": lambda cli: cli("-d", "demo", "ignore", "web/0"),
    "a deletion": lambda cli: cli("-d", "demo", "delete-deployment"),
    "a config": lambda cli: cli("update-runtime-config", cli.write("runtime.yml", {"tags": {"a": "b"}})),
    "a taken address": lambda cli: cli.deploy(greeting("hi", name="neighbour")),
    "a newer release": lambda cli: (
        cli.write("specs/app/jobs/node/templates/file.j2", "new"),
        cli("upload-release", "specs/app"),
    ),
}


@pytest.mark.parametrize("move", MOVES)
def test_apply_refuses_when_the_state_has_moved(cli, move):
    cli.deploy(greeting("hi"))
    cli.plan(greeting("hi", 2), "--out", "saved")
    MOVES[move](cli)
    calls = cli.cloud.calls()

    assert cli.json("apply", "saved", status=1)["error"]["name"] == "StateMoved"
    assert cli.cloud.calls() == calls


def test_apply_refuses_when_a_shared_variable_has_been_made_since(cli):
    shared = {"variables": [{"name": "/shared", "type": "password"}]}
    cli.plan(greeting("((/shared))", **shared), "--out", "saved")
    other = manifest(group("web", 1, properties={"greeting": "((/shared))"}, azs=["z2"]), name="other", **shared)
    cli.deploy(other)

    assert cli.json("apply", "saved", status=1)["error"]["name"] == "StateMoved"
    assert actions(cli.plan(other)) == {}


def test_a_saved_plan_replaces_an_earlier_one_but_no_other_document(cli):
    cli.write("creds.yml", {"password": "the only copy"})
    cli.plan(greeting("hi"), "--out", "saved")
    cli.plan(greeting("hi", 2), "--out", "saved")

    for name in ("manifest.yml", "creds.yml"):
        before = (cli.folder / name).read_text()
        assert "not overwritten" in cli("plan", "manifest.yml", "--out", name, status=1).err
        assert (cli.folder / name).read_text() == before
    assert len(cli.json("apply", "saved")["instances"]) == 2


def test_warnings_are_reported_along_with_errors(cli):
    cli.write("manifest.yml", manifest(group("web", vm_type="huge", properties={"greting": "hi"})))

    report = cli("plan", "manifest.yml", status=1).err

    assert ("VM type 'huge' is not defined" in report, "'greting' is not in the job spec" in report) == (True, True)


def test_apply_goes_on_after_a_deploy_that_does_not_concern_it(cli):
    cli.plan(greeting("hi"), "--out", "saved")
    cli.deploy(manifest(group("far", azs=["z3"]), name="neighbour"))

    assert actions(cli.json("apply", "saved")) == {"web/0": "create"}


def test_apply_refuses_a_file_that_is_edited_newer_foreign_or_no_plan(cli, tmp_path_factory):
    cli.plan(greeting("hi"), "--out", "saved")
    saved = json.loads((cli.folder / "saved").read_text())
    files = {
        "has been edited": saved | {"plan": saved["plan"] | {"instances": []}},
        "has format 99": saved | {"format": 99},
        "is damaged": saved | {"sealed": saved["sealed"][8:]},
        "not a saved plan": greeting("hi"),
    }

    for cause, content in files.items():
        assert cause in cli("apply", cli.write("bad", json.dumps(content)), status=1).err
    assert (
        "another state folder" in SimCli(tmp_path_factory.mktemp("other"))("apply", cli.folder / "saved", status=1).err
    )
    assert cli.json("deployments") == []


def test_an_offline_plan_compares_with_the_previous_manifest_and_needs_no_state(tmp_path):
    cli = SimCli(tmp_path, uploads=False)
    cli.environment["PATH"] = ""
    cli.write("old.yml", manifest(group("db", 1, "db"), group("web", 1, "web")))
    new = manifest(group("db", 2, "db"), group("web", 1, "web"))

    with_specs = cli.plan(new, *OFFLINE, *SPECS, "--previous", "old.yml", "--detailed-exitcode", status=3)
    without = cli.plan(new, *OFFLINE, "--previous", "old.yml")

    assert actions(with_specs) == {"db/1": "create", "web/0": "update"}
    assert actions(without) == {"db/1": "create"}
    assert any("has no specs" in warning for warning in without["warnings"])
    assert not cli.state.exists()


def test_an_offline_plan_warns_of_what_it_cannot_know(tmp_path):
    def document(length):
        web = group("web", 1, "web", {"greeting": "((unset))"})
        web["jobs"][0]["consumes"] = {"db": {"from": "db", "deployment": "far"}}
        password = {"name": "word", "type": "password", "update_mode": "converge", "options": {"length": length}}
        return manifest(web, variables=[password])

    cli = SimCli(tmp_path, uploads=False)
    (tmp_path / "specs/app/packages/base/spec").unlink()

    first = " ".join(cli.plan(document(20), *OFFLINE, *SPECS)["warnings"])
    second = " ".join(cli.plan(document(30), *OFFLINE, "--previous", cli.write("old.yml", document(20)))["warnings"])

    assert all(text in first for text in ("'unset' has no value", "'far' cannot be checked", "'latest'", "compilation"))
    assert "a first deploy of --previous" in second


def test_a_flag_a_variable_or_a_setting_silences_a_warning_by_its_code(cli):
    document = greeting("a", colour="blue")
    assert cli.plan(document)["warning_codes"] == ["unknown-key"]

    assert cli.deploy(document, "--silence-warnings", "unknown-key")["warnings"] == []
    assert cli.plan(document, "--silence-warnings", "unknown", status=None)["error"]["name"] == "BadUsage"
    cli.environment["DIRECTOR_SILENCE_WARNINGS"] = "no-effect,unknown-key"
    assert cli.plan(document)["warnings"] == []
    del cli.environment["DIRECTOR_SILENCE_WARNINGS"]
    cli("update-settings", cli.write("settings.yml", {"silence_warnings": ["unknown-key"]}))
    assert cli.plan(document)["warnings"] == []
