"""A key that is written twice with different values is refused wherever an operator hands in a document."""

import pytest
import yaml

from director import Director, DirectorError
from director.clouds.local.defaults import DEFAULT_CLOUD_CONFIG
from director.operations import deploys
from director.options import Operator, Options
from director.pipeline.inputs import Submission
from director.workspace import Workspace
from planners import plan_deploy
from planners.documents import load
from planners.documents.loader import refuse_duplicates
from planners.domain.request import Request
from tests.support.sim_cli import SimCli, actions
from tests.support.sim_director import group, manifest

GOOD = yaml.safe_dump(manifest(group("db", persistent_disk=10)), sort_keys=False)
MERGED = GOOD + yaml.safe_dump({"instance_groups": [group("web")]})
TWICE = "a: 1\nb: 2\na: 3\n"


def strictly(text):
    return load(text, "m.yml", on_duplicates=refuse_duplicates)


@pytest.mark.parametrize(
    ("text", "lines"),
    [
        ("a: s3cret\nb: 2\na: other", "lines 1 and 3"),
        ("g:\n- properties:\n    x: {y: s3cret}\n    x: {z: s3cret}", "lines 3 and 4"),
        ('{"a": [1, 2], "a": [2, 1]}', "line 1"),
        ("a: 1\n'a': true", "lines 1 and 2"),
        ("a: 1.1\na: 1.10", "lines 1 and 2"),
        ("a: 1\na: '1'", "lines 1 and 2"),
        ("a: [1]\na:", "lines 1 and 2"),
        ("yes: 1\non: 2", "lines 1 and 2"),
        ("a: 1\n<<: {a: 2}\na: 2", "lines 1 and 3"),
    ],
)
def test_the_error_has_both_lines_and_no_value(text, lines):
    with pytest.raises(DirectorError, match=f"written twice with different values, on {lines}\n") as raised:
        strictly(text)
    assert "s3cret" not in str(raised.value)


@pytest.mark.parametrize(
    "text",
    ["a: {x: 1, y: [2]}\na: {y: [2], x: 1}", "a: b\na: 'b'", "<<: {a: 1}\na: 2", "<<: {a: 1}\n<<: {b: 2}"],
)
def test_equal_values_and_merges_are_not_ambiguous(text):
    assert strictly(text) == load(text, "m.yml")


def test_comparing_aliases_that_multiply_stops_at_the_limit(monkeypatch):
    monkeypatch.setattr("planners.documents.loader.MAX_EXPANDED_VALUES", 10_000)
    levels = [f"{x}{n}: &{x}{n} [*{x}{n - 1}, *{x}{n - 1}]" for x in "ab" for n in range(1, 60)]
    with pytest.raises(DirectorError, match="over the limit"):
        strictly("\n".join(["a0: &a0 [1]", "b0: &b0 [1]", *levels, "c: *a59", "c: *b59"]))


def test_every_kind_of_file_is_refused_and_nothing_changes(tmp_path):
    cli = SimCli(tmp_path)
    cli.deploy(GOOD)
    cli.write("merged.yml", MERGED)
    cli.write("twice.yml", TWICE)
    cli.write("ops.yml", "- type: replace\n  path: /name\n  path: /tags?\n  value: {}\n")
    cli.write("parent.yml", manifest(name="parent", deployments=[{"name": "child", "manifest": "merged.yml"}]))
    offline = ["plan", "manifest.yml", "--offline", "--cloud-config"]
    for arguments in [
        ["deploy", "merged.yml"],
        ["deploy", "parent.yml"],
        ["deploy", "manifest.yml", "-o", "ops.yml"],
        ["deploy", "manifest.yml", "-v", "x={a: 1, a: 2}"],
        *(["deploy", "manifest.yml", flag, "twice.yml"] for flag in ("-l", "--vars-store", "--cloud-config")),
        *([f"update-{kind}-config", "twice.yml"] for kind in ("cloud", "runtime")),
        *(["update-config", "--type", kind, "--name", "x", "twice.yml"] for kind in ("cpi", "resurrection")),
        [*offline, "twice.yml"],
        [*offline, "cloud.yml", "--runtime-config", "twice.yml"],
        [*offline, "cloud.yml", "--previous", "merged.yml"],
    ]:
        assert "is written twice" in cli(*arguments, status=1).err, arguments
    assert "not overwritten" in cli("plan", "manifest.yml", "--out", "merged.yml", status=1).err
    assert actions(cli.plan(GOOD)) == {}
    with Director(cli.state) as director, pytest.raises(DirectorError, match="written twice"):
        director.deploy(MERGED)
    with pytest.raises(DirectorError, match="written twice"):
        plan_deploy(MERGED, cloud_config=DEFAULT_CLOUD_CONFIG)


def test_a_manifest_that_an_earlier_version_stored_still_works(tmp_path):
    cli = SimCli(tmp_path)
    workspace = Workspace(cli.state, None, None, Options())
    deploys.deploy(workspace, Operator(), Submission.of_text(MERGED, "manifest", {}), Request(), fix=False)
    workspace.close()

    result = cli.json("-d", "demo", "recreate")

    assert actions(result) == {"web/0": "recreate"}
    assert "'instance_groups' is written twice" in result["warnings"][0]


def test_interpolate_prints_what_the_bosh_cli_does_and_warns(tmp_path):
    cli = SimCli(tmp_path, uploads=False)
    outcome = cli("interpolate", cli.write("twice.yml", TWICE))
    assert outcome.out == "a: 3\nb: 2\n"
    assert "on lines 1 and 3; the last one counts" in outcome.err
