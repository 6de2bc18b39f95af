"""The flags for ops files and variables on each command, and the ways in which a file may be saved."""

import json

import pytest
import yaml

from tests.support.sim_cli import SimCli, actions
from tests.support.sim_director import group, manifest

FLAGS = [
    *("-o", "ops.yml", "-v", "a=flag", "-l", "vars.yml", "--var-file", "c=c.txt", "--vars-env", "MY"),
    *("--vars-store", "store.yml", "--var-errs", "--path", "/wanted"),
]
FILLED = "flag file text environment stored"
TEXT = """\
name: demo
releases:
- {name: app, version: latest}
stemcells:
- {alias: default, os: host, version: latest}
update:
  canaries: 1
  max_in_flight: 1
  canary_watch_time: 0-2000
  update_watch_time: 2000
instance_groups:
- name: web
  instances: 2
  azs: [z1]
  vm_type: default
  stemcell: default
  persistent_disk: 64
  networks:
  - name: default
  jobs:
  - name: node
    release: app
    properties:
      greeting: Grüße 世界 🌍
"""
VARIANTS = {
    "a BOM": TEXT.encode("utf-8-sig"),
    "CRLF": TEXT.replace("\n", "\r\n"),
    "UTF-16": TEXT.replace("\n", "\r\n").encode("utf-16"),
    "UTF-16 big-endian without a mark": TEXT.encode("utf-16-be"),
    "trailing spaces": TEXT.replace("\n", "  \n"),
    "document markers": f"---\n{TEXT}...\n",
    "non-ASCII comments": f"# Größe — 大小\n{TEXT}",
    "no last newline": TEXT.rstrip(),
    "quoted numbers": TEXT.replace(": 1\n", ': "1"\n').replace(": 2\n", ": '2'\n").replace(": 64", ': "64"'),
    "JSON": json.dumps(yaml.safe_load(TEXT)),
    "JSON with tabs": json.dumps(yaml.safe_load(TEXT), indent="\t", ensure_ascii=False),
}
UNCLEAR = {
    ":13: invalid YAML: a tab is used for indentation": TEXT.replace("  instances", "\tinstances"),
    ":13: invalid YAML: a no-break space": TEXT.replace("instances: ", "instances:\xa0"),
    ":1: invalid YAML: the line is a Markdown fence": f"```yaml\n{TEXT}```\n",
    ":24: the encoding of this line is not valid UTF-8": TEXT.encode("latin-1", "ignore"),
    ":13: instance group 'web': 'instances'": TEXT.replace("instances: 2", 'instances: "010"'),
    ": a manifest must be a mapping": "",
}


@pytest.fixture(scope="module")
def deployed(tmp_path_factory):
    cli = SimCli(tmp_path_factory.mktemp("variants"))
    cli.deploy(TEXT)
    return cli


@pytest.mark.parametrize("variant", VARIANTS)
def test_a_manifest_saved_another_way_gives_the_same_plan(deployed, variant):
    assert deployed.plan(VARIANTS[variant], "--detailed-exitcode") == deployed.plan(TEXT)


@pytest.mark.parametrize("cause", UNCLEAR)
def test_a_manifest_that_cannot_be_read_is_refused_with_its_line_and_the_cause(deployed, cause):
    assert f"manifest.yml{cause}" in deployed.plan(UNCLEAR[cause], status=1)["error"]["message"]


def wrapping(folder, document, path):
    """A `SimCli` whose `file.yml`, read with `FLAGS`, is `document` with `FILLED` at `path`."""
    cli = SimCli(folder)
    cli.environment["MY_d"] = "environment"
    cli.write("file.yml", {"wanted": document})
    cli.write("ops.yml", [{"type": "replace", "path": f"/wanted{path}", "value": "((a)) ((b)) ((c)) ((d)) ((e))"}])
    for name, content in {"vars.yml": "b: file", "c.txt": "text", "store.yml": "e: stored"}.items():
        cli.write(name, content)
    return cli


def test_the_flags_work_on_every_command_that_reads_a_manifest(tmp_path):
    cli = wrapping(tmp_path, manifest(group("web")), "/instance_groups/0/jobs/0/properties/greeting?")
    result = manifest(group("web", properties={"greeting": FILLED}))
    offline = cli.json("plan", "file.yml", *FLAGS, "--offline", "--cloud-config", "cloud.yml")
    previews = [offline, cli.json("plan", "file.yml", *FLAGS), cli.json("deploy", "file.yml", *FLAGS, "--dry-run")]

    cli("deploy", "file.yml", *FLAGS)

    assert cli.json("interpolate", "file.yml", *FLAGS) == result
    assert [actions(preview) for preview in previews] == [{"web/0": "create"}] * 3
    assert actions(cli.plan(result)) == {}


@pytest.mark.parametrize("kind", ["cloud", "runtime", "cpi"])
def test_the_flags_work_on_every_command_that_reads_a_config(tmp_path, kind):
    needed = {"cpis": []} if kind == "cpi" else {}
    cli = wrapping(tmp_path, needed, "/x-note?")

    cli(f"update-{kind}-config", "file.yml", *FLAGS)
    cli("update-config", "--type", kind, "--name", "other", "file.yml", *FLAGS)

    assert cli.json(f"{kind}-config") == cli.json(f"{kind}-config", "--name", "other") == needed | {"x-note": FILLED}
    assert "'a' has no value" in cli(f"update-{kind}-config", "file.yml", "-o", "ops.yml", "--var-errs", status=1).err


def test_a_vars_store_is_written_by_a_deploy_and_never_by_a_plan(tmp_path):
    cli = SimCli(tmp_path)
    document = manifest(
        group("web", properties={"greeting": "((word))"}), variables=[{"name": "word", "type": "password"}]
    )

    cli.plan(document, "--vars-store", "store.yml")
    assert not (tmp_path / "store.yml").exists()
    cli.deploy(document, "--vars-store", "store.yml")

    assert list(yaml.safe_load((tmp_path / "store.yml").read_text())) == ["word"]
    assert actions(cli.plan(document, "--vars-store", "store.yml")) == {}
