"""A plan shows how it is rolled out, and what it does to the cloud config that all deployments share."""

import json

import pytest
import yaml

from director.clouds.local.defaults import DEFAULT_CLOUD_CONFIG
from planners.views.document import plan_document
from tests.support.sim_cli import SimCli, actions
from tests.support.sim_director import group, manifest
from tests.support.stacks import planned


def saying(greeting, **update):
    groups = (group(name, 2, properties={"greeting": greeting}) for name in ("db", "web"))
    return manifest(next(groups), group("idle"), next(groups), update=update)


@pytest.fixture
def cli(tmp_path):
    cli = SimCli(tmp_path)
    cli.deploy(saying("v1"))
    return cli


@pytest.mark.slow
def test_each_way_of_rolling_out_reads_differently_in_every_form(cli):
    cli.write("old.yml", saying("v1"))
    offline = ["--offline", "--cloud-config", "cloud.yml", "--previous", "old.yml"]
    flags = [[], ["--skip-drain"], ["--canaries", "0"], ["--max-in-flight", "100%"]]
    updates = [{"canaries": 0}, {"max_in_flight": 2}, {"serial": False}, {"on_failure": "rollback"}]
    updates += [{"canary_watch_time": 5}, {"update_watch_time": 5}]
    ways = [*((saying("v2"), some) for some in flags), *((saying("v2", **update), []) for update in updates)]

    forms = []
    for document, some in ways:
        text = cli.plan_text(document, *some, "--out", "saved")
        saved = json.loads((cli.folder / "saved").read_text())["plan"]
        assert saved == cli.plan(document, *some)
        forms.append((text, json.dumps(saved), cli.plan_text(document, *some, *offline)))

    assert [len(set(form)) for form in zip(*forms, strict=True)] == [len(ways)] * 3


@pytest.mark.slow
def test_the_plan_says_what_the_run_then_does(cli):
    flags = ["--skip-drain", "--canaries", "0", "--max-in-flight", "100%"]
    text = cli.plan_text(saying("v2"), *flags, "--out", "saved")
    assert "    web  canaries 0, max_in_flight 100%, watch 0-2000 ms; after db\n" in text
    assert "  ! web/0, web/1 will be stopped WITHOUT DRAINING\n" in text
    assert "Flags: --skip-drain --canaries=0 --max-in-flight=100%\n" in text

    earlier = len(cli.cloud.calls())
    first, _ = cli.json("apply", "saved")["rollout"]

    assert [first[key] for key in ("canaries", "max_in_flight", "undrained")] == [0, "100%", ["db/0", "db/1"]]
    assert "drain" not in {call["method"] for call in cli.cloud.calls()[earlier:]}
    for command in (["restart"], ["stop", "web"], ["rollback"], ["delete-deployment"]):
        assert "WITHOUT DRAINING" in cli("-d", "demo", *command, "--skip-drain").out, command


@pytest.mark.slow
def test_a_plan_warns_that_it_moves_the_address_of_signals(cli):
    [warning] = cli.plan(saying("v1"), "--signal-address", "127.0.0.1:9")["warnings"]
    assert "127.0.0.1:9, for every deployment" in warning


def cloud_config(**properties):
    """The built-in one with a VM type for each name, which has these cloud properties."""
    config = yaml.safe_load(DEFAULT_CLOUD_CONFIG)
    config["vm_types"] += [{"name": name, "cloud_properties": {"key": value}} for name, value in properties.items()]
    return config


@pytest.fixture
def shared(cli):
    """Beside `demo`, the deployments `kept`, `resized` and `dropped`, each on the VM type of its name."""
    cli("update-cloud-config", cli.write("old.yml", cloud_config(kept=1, resized="s3cret", dropped=1)))
    for name in ("kept", "resized", "dropped"):
        cli.deploy(manifest(group("web", vm_type=name), name=name))
    cli.write("new.yml", cloud_config(kept=1, resized="another"))
    return cli


@pytest.mark.slow
def test_a_new_cloud_config_is_shown_with_the_deployments_that_it_changes_or_breaks(shared):
    plan = shared.plan(saying("v1"), "--cloud-config", "new.yml", "--detailed-exitcode", status=3)
    asked = shared("deploy", "manifest.yml", "--cloud-config", "new.yml").out

    [config] = plan["configs"]
    assert actions(plan) == {}
    assert [(each["kind"], each["path"]) for each in config["differences"]] == [
        ("changed", "/vm_types/name=resized/cloud_properties/key"),
        ("removed", "/vm_types/name=dropped"),
    ]
    assert {each["name"]: each["effect"] for each in config["deployments"]} == {"dropped": "break", "resized": "change"}
    assert "a new cloud config that BREAKS 1 deployment" in asked
    assert "deployment 'resized' changes at its next deploy: 1 to recreate" in asked
    assert "s3cret" not in asked + json.dumps(plan)

    assert not shared.plan(saying("v1"), "--cloud-config", "new.yml")["changes"]
    assert actions(shared.plan(manifest(group("web", vm_type="resized"), name="resized"))) == {"web/0": "recreate"}
    shared.plan(manifest(group("web", vm_type="dropped"), name="dropped"), status=1)


@pytest.mark.slow
def test_what_was_pending_or_broken_before_is_not_blamed_on_the_new_config(shared):
    shared("update-cloud-config", "new.yml")
    shared.write("newer.yml", cloud_config(kept=1, resized="another", unused=1))
    [config] = shared.plan(saying("v1"), "--cloud-config", "newer.yml")["configs"]
    assert config["deployments"] == []


@pytest.mark.slow
def test_a_saved_plan_is_refused_once_its_config_would_break_a_further_deployment(shared):
    shared.plan(saying("v1"), "--cloud-config", "new.yml", "--out", "saved")
    shared.deploy(manifest(group("web", vm_type="dropped"), name="later"))
    assert shared.json("apply", "saved", status=1)["error"]["name"] == "StateMoved"
    shared("-d", "later", "delete-deployment")
    assert shared.json("apply", "saved")["configs"]


def test_a_group_is_shown_after_the_nearest_that_have_work():
    beside = {"update": {"serial": False}}
    document = manifest(group("a"), group("b", **beside), group("c", **beside), group("none", 0), group("d"))
    rollout = plan_document(planned(document))["rollout"]
    assert {each["group"]: each["after"] for each in rollout} == {"a": [], "b": ["a"], "c": ["a"], "d": ["b", "c"]}
