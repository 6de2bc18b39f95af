"""An offline plan compares each input that it is given the earlier form of, and names those that it is not."""

import shutil

import pytest
import yaml

from planners import plan_deploy
from tests.support.sim_cli import SimCli, actions
from tests.support.sim_director import group, manifest

CERTIFICATE = "-----BEGIN CERTIFICATE-----\nQUJD\n-----END CERTIFICATE-----\n"
ADDON = {
    "releases": [{"name": "app", "version": "1"}],
    "addons": [{"name": "a", "jobs": [{"name": "check", "release": "app"}]}],
}
NOW = "-o ops.yml -l vars.yml --cloud-config cloud.yml --runtime-config runtime.yml --release-specs specs"
EARLIER = {
    "ops files": "--previous-ops old/ops.yml",
    "variables": "--previous-vars-file old/vars.yml",
    "cloud config": "--previous-cloud-config old/cloud.yml",
    "runtime config": "--previous-runtime-config old/runtime.yml",
    "release specs": "--previous-release-specs old/specs",
    "settings": "--previous-settings old/settings.yml",
}
EDITS = [
    ("ops files", "ops.yml", "value: 1", "value: 2", {"web/1": "create"}),
    ("variables", "vars.yml", "hi", "ho", {"web/0": "update"}),
    ("cloud config", "cloud.yml", "127.10.1.", "127.10.9.", {"web/0": "recreate"}),
    ("runtime config", "runtime.yml", "check", "node", {"web/0": "update"}),
    ("release specs", "specs/app/jobs/web/spec", "hello", "howdy", {"web/0": "update"}),
    ("release specs", "specs/app/jobs/web/templates/file.j2", "{{", "a{{", {"web/0": "update"}),
    ("release specs", "specs/app/jobs/db/templates/file.j2", "{{", "a{{", {}),
    ("release specs", "specs/app/packages/base/packaging", "true", "make", {"web/0": "update"}),
    ("release specs", "specs/app/src/base/main.c", "main", "niam", {"web/0": "update"}),
    ("release specs", "specs/app/config/blobs.yml", "abc", "abd", {"web/0": "update"}),
    ("settings", "settings.yml", "QUJD", "QUJE", {"web/0": "update"}),
]


@pytest.fixture
def cli(tmp_path):
    (tmp_path / "new").mkdir()
    cli = SimCli(tmp_path / "new", uploads=False)
    document = manifest(group("web", job="web", properties={"greeting": "((word))"}))
    cli.write("manifest.yml", document | {"releases": ADDON["releases"]})
    cli.write("ops.yml", [{"type": "replace", "path": "/instance_groups/0/instances", "value": 1}])
    cli.write("vars.yml", {"word": "hi"})
    cli.write("runtime.yml", ADDON)
    cli.write("settings.yml", {"trusted_certs": CERTIFICATE})
    (cli.folder / "specs/app/src/base").mkdir(parents=True)
    cli.write("specs/app/src/base/main.c", "main")
    cli.write("specs/app/config/blobs.yml", {"base/a.tgz": {"sha": "abc"}})
    cli.write("specs/app/packages/base/spec", {"name": "base", "files": ["base/**/*"]})
    shutil.copytree(cli.folder, tmp_path / "old").rename(cli.folder / "old")
    return cli


def plan(cli, *flags):
    return cli.json(
        "plan", "manifest.yml", "--offline", *NOW.split(), "--settings", "settings.yml", *" ".join(flags).split()
    )


def assumed(plan):
    coded = zip(plan["warning_codes"], plan["warnings"], strict=True)
    return " ".join(text for code, text in coded if code == "assumed-unchanged")


@pytest.mark.parametrize(("what", "file", "old", "new", "expected"), EDITS)
def test_an_edit_is_seen_with_its_flag_and_assumed_away_without(cli, what, file, old, new, expected):
    text = (cli.folder / file).read_text()
    assert old in text
    cli.write(file, text.replace(old, new))

    blind, seeing = plan(cli, "--previous old/manifest.yml"), plan(cli, EARLIER[what])

    assert (actions(blind), actions(seeing)) == ({}, expected)
    assert what in assumed(blind)
    assert what not in assumed(seeing)


def test_with_every_earlier_input_nothing_is_assumed_and_equal_ones_change_nothing(cli):
    result = plan(cli, "--previous old/manifest.yml", *EARLIER.values())

    assert (result["changes"], assumed(result)) == (False, "")


def test_an_empty_file_stands_for_no_ops_file_or_runtime_config(cli):
    result = plan(cli, "--previous-ops", cli.write("empty", ""), "--previous-runtime-config empty")

    assert [(file["job"], file["path"], file["action"]) for file in result["files"]] == [
        ("check", "bin/run", "add"),
        ("check", "monit", "add"),
        ("web", "config/file", "unknown"),
        ("web", "monit", "unknown"),
    ]


def test_another_checkout_brings_its_own_nested_manifests_and_release_folder(cli):
    child = manifest(group("kid"), releases=[{"name": "app", "version": "create", "url": "file://specs/app"}])
    parent = child | {"instance_groups": [group("db", job="db")], "deployments": [{"name": "c", "manifest": "c.yml"}]}
    for name in ("parent.yml", "old/parent.yml", "beside.yml"):
        cli.write(name, parent)
    cli.write("old/c.yml", child)
    cli.write("c.yml", child | {"instance_groups": [group("kid", 2)]})
    cli.write("specs/app/jobs/db/monit", "# new")
    command = "plan", "parent.yml", "--offline", "--cloud-config", "cloud.yml", "--previous"

    seeing, blind = cli.json(*command, "old/parent.yml"), cli.json(*command, "beside.yml")

    assert (actions(seeing), actions(blind)) == ({"db/0": "update", "kid/1": "create"}, {})
    assert "c.yml" in assumed(blind)
    assert "c.yml" not in assumed(seeing)


def test_earlier_specs_that_lack_a_release_are_warned_of(cli):
    assert any(
        text.startswith("in the previous specs") for text in plan(cli, "--previous-release-specs old")["warnings"]
    )


def test_the_planners_api_takes_the_same_inputs(cli):
    folder, old = cli.folder, cli.folder / "old"
    cli.write("cloud.yml", (old / "cloud.yml").read_text().replace("127.10.1.", "127.10.9."))
    cli.write("specs/app/jobs/web/monit", "# new")
    two = yaml.safe_load((old / "ops.yml").read_text().replace("value: 1", "value: 2"))
    now = {"cloud_config": folder / "cloud.yml", "release_specs": folder / "specs", "variables": {"word": "hi"}}

    def changes(**more):
        return {change.name: change.action for change in plan_deploy(folder / "manifest.yml", **now | more).changes}

    assert changes(previous=old / "manifest.yml") == {}
    assert changes(previous_cloud_config=old / "cloud.yml") == {"web/0": "recreate"}
    assert changes(ops=[two], previous_ops=[]) == {"web/1": "create"}
    for earlier in ({"variables": {"word": "ho"}}, {"release_specs": old / "specs"}, {"runtime_config": ADDON}):
        assert changes(**{f"previous_{name}": value for name, value in earlier.items()}) == {"web/0": "update"}


def test_the_flags_need_offline(cli):
    assert "--previous-ops goes with --offline" in cli("plan", "manifest.yml", "--previous-ops", "a", status=2).err
