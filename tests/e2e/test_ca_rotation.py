"""A CA is rotated under real processes that use mutual TLS, on the local cloud."""

import signal
import sys
from collections import Counter
from copy import copy
from pathlib import Path

import yaml

from tests.support import tls_cluster
from tests.support.command_line import Command
from tests.support.loopback import deleting_everything, own_cloud_config
from tests.support.mutual_tls import accepts, ca, leaf
from tests.support.sim_director import group, manifest
from tests.support.waiting import eventually

MONIT = """check process node
  with pidfile /var/vcap/sys/run/node/node.pid
  start program "/var/vcap/jobs/node/bin/ctl start"
  stop program "/var/vcap/jobs/node/bin/ctl stop"
"""
CTL = """#!/bin/sh
root=${VCAP_ROOT:-/var/vcap}; job=$root/jobs/node; pidfile=$root/sys/run/node/node.pid
case $1 in
  start) exec python3 -S "$job/bin/node.py" {{ p('role') }} "$job/config" "$root/sys/log/node/requests" "$pidfile" ;;
  stop) kill "$(cat "$pidfile")" ;;
esac
"""
CONFIG = """{{ {'address': spec.ip, 'trust': link('cluster').p('trust'),
  'members': link('cluster').instances | map(attribute='address') | list} | tojson }}"""
TEMPLATES = {
    "bin/ctl": CTL,
    "bin/node.py": Path(tls_cluster.__file__).read_text(),
    "config/node.json": CONFIG,
    "config/identity.pem": "{{ p('chain') }}{{ p('key') }}",
}
SPEC = {
    "name": "node",
    "templates": {f"{Path(path).name}.j2": path for path in TEMPLATES},
    "provides": [{"name": "cluster", "type": "cluster", "properties": ["trust"]}],
    "consumes": [{"name": "cluster", "type": "cluster"}],
    "properties": {name: {"default": ""} for name in ("role", "trust", "chain", "key")},
}


def write_files(folder):
    """Three members below an intermediate CA, and in another deployment a client that learns the root by a link."""
    identity = {"chain": "((tls.certificate))((tls.ca))", "key": "((tls.private_key))"}
    members = group("members", 3, properties={"role": "member", "trust": "((/root.certificate))", **identity})
    members["jobs"][0]["provides"] = {"cluster": {"as": "members", "shared": True}}
    client = group("client", properties={"role": "client", **identity})
    client["jobs"][0]["consumes"] = {"cluster": {"from": "members", "deployment": "cluster"}}
    tls = leaf("tls", "middle")
    tls["options"]["alternative_names"] = ["cluster"]
    pace = dict.fromkeys(("canary_watch_time", "update_watch_time"), "0-30000")
    files = {
        "cluster.yml": manifest(
            members, name="cluster", update=pace, variables=[ca("/root"), ca("middle", "/root"), tls]
        ),
        "client.yml": manifest(client, name="client", update=pace, variables=[leaf("tls", "/root")]),
        "release/config/final.yml": {"name": "app"},
        "release/jobs/node/spec": SPEC,
        "release/jobs/node/monit": MONIT,
        **{f"release/jobs/node/templates/{Path(path).name}.j2": text for path, text in TEMPLATES.items()},
    }
    for path, content in files.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_text(content if isinstance(content, str) else yaml.safe_dump(content))


def test_a_cluster_answers_every_request_while_its_ca_is_rotated_even_by_runs_that_are_killed(tmp_path):
    write_files(tmp_path)
    director = Command(tmp_path, "-n")
    rotate = ["-d", "cluster", "rotate", "/root"]

    def logged():
        logs = {log.resolve() for log in director.state.glob("local/vms/*/**/log/node/requests")}
        return Counter(line for log in logs for line in log.read_text().splitlines())

    def assert_is_serving():
        so_far = logged()["answered"]
        eventually(lambda: logged()["answered"] >= so_far + 3, 60)
        assert set(logged()) == {"answered"}

    def assert_runs_without(old):
        """Every VM has a key that was not there before, and refuses what it used to present."""
        now = on_disk()
        assert len(now) == 4
        for vm, (trust, identity) in now.items():
            assert accepts(trust, identity, "")
            assert not accepts(trust, old[vm][1], "")
        assert_is_serving()

    def on_disk():
        folders = {vm.name: next(vm.glob("**/jobs/node/config"), None) for vm in director.state.glob("local/vms/*")}
        return {
            vm: (yaml.safe_load((folder / "node.json").read_text())["trust"], (folder / "identity.pem").read_text())
            for vm, folder in folders.items()
        }

    with deleting_everything(director.state):
        director("upload-release", "release")
        director("deploy", "cluster.yml", "--cloud-config", own_cloud_config(tmp_path))
        director("deploy", "client.yml")
        assert_is_serving()

        before = on_disk()
        assert len(director.json(*rotate)["plans"]) == 6
        assert_runs_without(before)

        before, dying = on_disk(), copy(director)
        for phase, method in {"trust": "apply", "reissue": "start", "drop": "stop"}.items():
            dying.program, dying.own_process = [sys.executable, "-m", "tests.support.dying", method], True
            dying(*rotate, status=-signal.SIGKILL)
            assert director.json("tasks")[0]["description"] == f"rotate /root ({phase})"
            assert_is_serving()
            director(*rotate, *["--one-phase"] * (phase != "drop"))
        assert_runs_without(before)
