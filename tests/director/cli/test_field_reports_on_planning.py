"""Faults in reading and planning that operators have reported against BOSH."""

import json
import sqlite3
from contextlib import closing

import pytest
import yaml

from tests.support.sim_cli import SimCli, actions
from tests.support.sim_director import group, manifest


@pytest.fixture
def cli(tmp_path):
    return SimCli(tmp_path)


def provider(ip, port=5432):
    db = group("db", 1, "db", {"port": port}, networks=[{"name": "default", "static_ips": [ip]}])
    db["jobs"][0]["provides"] = {"db": {"shared": True}}
    return manifest(db, name="a")


def consumer(link):
    web = group("web", 1, "web")
    web["jobs"][0]["consumes"] = {"db": link}
    return web


B = manifest(consumer({"from": "db", "deployment": "a"}), name="b")


@pytest.mark.slow
def test_p1_a_preview_changes_nothing_so_a_consumer_gets_the_deployed_addresses(cli):
    cli.deploy(provider("127.10.1.200"))
    cli.deploy(B)
    before = cli.files()
    moved = provider("127.10.1.201") | {"variables": [{"name": "word", "type": "password"}]}

    assert actions(cli.plan(moved)) == actions(cli.deploy(moved, "--dry-run")) == {"db/0": "recreate"}

    assert cli.files() == before
    assert actions(cli.deploy(B)) == {}
    cli.deploy(moved)
    assert actions(cli.deploy(B)) == {"web/0": "update"}


def test_p2_going_back_to_three_warns_of_the_imbalance_and_the_disk(cli):
    def sized(count, *azs):
        return manifest(group("db", count, azs=list(azs), persistent_disk=10))

    cli.deploy(sized(3, "z1", "z2"))
    cli.deploy(sized(4, "z1", "z2", "z3"))
    newest = cli.json("-d", "demo", "instances")[3]

    plan = cli.plan(sized(3, "z1", "z2", "z3"))

    assert (actions(plan), newest["az"]) == ({"db/3": "delete"}, "z3")
    assert "unbalanced across its AZs (z1: 2, z2: 1, z3: 0)" in plan["warnings"][0]
    assert f"{newest['disk_cid']} (10 MB) of db/3 will be orphaned" in plan["warnings"][1]


def test_p3_the_order_of_rows_and_keys_changes_nothing(cli):
    def backwards(value):
        if isinstance(value, dict):
            return {key: backwards(value[key]) for key in reversed(value)}
        return list(map(backwards, value)) if isinstance(value, list) else value

    web = group("web", 2, "web", env={"a": 1, "b": 2})
    web["jobs"].append({"name": "node", "release": "app", "properties": {"greeting": {"x": 1, "y": 2}}})
    document = manifest(group("db", 4, "db", azs=["z1", "z2"]), web)
    cli.deploy(document)
    (file,) = cli.state.glob("*.db")
    with closing(sqlite3.connect(file)) as database, database:
        for table in ("instance", "vm", "address"):
            database.execute(f"UPDATE {table} SET rowid = -rowid")
    web["jobs"].reverse()

    assert actions(cli.plan(backwards(document), "--detailed-exitcode")) == {}


def test_p4_switching_an_implicit_link_off_updates_the_consumer(cli):
    cli.deploy(manifest(group("db", 1, "db"), group("web", 1, "web")))

    assert actions(cli.deploy(manifest(group("db", 1, "db"), consumer("nil")))) == {"web/0": "update"}


@pytest.mark.slow
def test_p5_a_consumer_gets_the_last_successful_link_during_and_after_a_failed_deploy(cli, way):
    cli.deploy(provider("127.10.1.200"))
    cli.deploy(B)
    cli.write(".director/sim/config.yml", {"latency": {"drain": 600}})
    with cli.start("deploy", cli.write("a.yml", provider("127.10.1.201"))) as deploying:
        try:
            assert any("Updating instance" in line for line in deploying.stderr)
            assert actions(cli.deploy(B)) == {}
        finally:
            deploying.kill() if way == "local" else deploying.terminate()  # A server's task outlives a killed client.
    cli.write(".director/sim/config.yml", {"fail": [{"method": "start", "instance": "db/0"}]})

    cli.deploy(provider("127.10.1.201"), status=1)

    assert actions(cli.deploy(B)) == {}


def test_p6_a_near_miss_is_an_error_and_emptying_takes_an_empty_list(cli):
    text = yaml.safe_dump(manifest(group("a")))
    cli.deploy(text)
    without = {key: value for key, value in manifest().items() if key != "instance_groups"}

    message = cli.deploy(text.replace("instance_groups", "instance-groups"), status=1)["error"]["message"]

    assert message.startswith("manifest.yml:1:")
    assert "'instance_groups'" in message
    for empty in (without, without | {"instance_groups": None}):
        assert "'instance_groups: []'" in cli.deploy(empty, status=1)["error"]["message"]
    assert actions(cli.deploy(manifest())) == {"a/0": "delete"}


def test_p7_a_version_is_kept_as_typed(tmp_path):
    def versioned(name, version):
        return cli.write(name, yaml.safe_dump(manifest(group("a"))).replace("latest", version))

    def plan(old, new):
        flags = ("--offline", "--cloud-config", "cloud.yml", "--previous", versioned("old.yml", old))
        return cli.json("plan", versioned("new.yml", new), *flags)["instances"][0]

    cli = SimCli(tmp_path, uploads=False)

    assert plan("1", '"1"')["action"] == plan("1.10", '"1.10"')["action"] == "keep"
    assert plan("1.1", "1.10")["reasons"][0] == "stemcell host/1.1 -> host/1.10"
    assert "version: 1.10" in cli("interpolate", "new.yml").out


def test_p8_anchors_and_non_ascii_text_work_in_specs_and_stored_manifests(cli):
    spec = "name: node\ntemplates: {file.j2: config/file}\nproperties:\n  greeting: &p {default: Grüße}\n  other: *p\n"
    cli.write("specs/app/jobs/node/spec", spec)
    cli("upload-release", "specs/app")
    shared = {"greeting": "こんにちは 🌍"}
    text = yaml.safe_dump(manifest(group("a", properties=shared), group("b", properties=shared)), allow_unicode=True)
    assert "&id001" in text

    cli.deploy(text)
    cli.deploy(text.replace("🌍", "é"))
    cli("-d", "demo", "rollback")
    cli("-d", "demo", "recreate")

    assert cli("-d", "demo", "manifest").out == text
    assert actions(cli.plan(json.dumps(yaml.safe_load(text)))) == {}


@pytest.mark.parametrize(("network", "ips"), [("default", "127.10.1.20"), ("public", "203.0.113.20")])
def test_p9_moving_an_address_between_groups_is_refused_with_the_two_steps(cli, network, ips):
    def holding(**last_digits):
        main = [{"name": "signalling", "default": ["dns", "gateway"]}]
        listed = {name: [*main, {"name": network, "static_ips": [f"{ips}{n}"]}] for name, n in last_digits.items()}
        return manifest(*(group(name, networks=networks) for name, networks in listed.items()))

    cli("update-cloud-config", "cloud.yml")
    cli("update-cloud-config", "--name", "vip", cli.write("vip.yml", {"networks": [{"name": "public", "type": "vip"}]}))
    cli.deploy(holding(a=0, b=1))
    calls = cli.cloud.calls()

    error = cli.deploy(holding(a=2, b=0), status=1)["error"]

    assert (error["code"], "two steps" in error["message"], cli.cloud.calls()) == (130008, True, calls)
    cli.deploy(holding(a=2, b=1))
    cli.deploy(holding(a=2, b=0))
    assert [each["ips"][network] for each in cli.json("-d", "demo", "instances")] == [f"{ips}2", f"{ips}0"]
