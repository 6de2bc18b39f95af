"""A release that was written for VMs, on the container cloud, as a user who is not root."""

import os
import pwd
import shutil
import signal
import subprocess
import sys
from copy import copy
from pathlib import Path
from tempfile import mkdtemp

import pytest
import yaml

from director.clouds.container import user_namespace
from tests.support.command_line import Command
from tests.support.container_vms import (
    namespaces_of,
    needs_containers,
    require_containers,
    restart_host,
    switch_of,
)
from tests.support.environment import ROOT, missing
from tests.support.loopback import http
from tests.support.postgres import free_port

pytestmark = needs_containers
COUNTER = "/instance_groups/name=counter"
INSTANCES = ["counter/0", "counter/1", "counter/2"]


class Counter:
    """The example `fixtures/counter` in a folder of a user who is not root."""

    def __init__(self, folder, user):
        self.folder = folder
        shutil.copytree(ROOT / "fixtures/counter", folder, dirs_exist_ok=True)
        self._as_user = [sys.executable, "-m", "tests.support.other_user", user] if user else []
        self.command = Command(folder, "-n", "-d", "counter", "--cloud", "container", own_process=True)
        self.command.program = [*self._as_user, *self.command.program]
        self.namespaces = set()
        self._changes = {}

    def arguments(self, changes):
        """Of a deploy with these changes to the manifest, and all earlier ones."""
        self._changes |= changes
        operations = [{"type": "replace", "path": path, "value": value} for path, value in self._changes.items()]
        (self.folder / "ops.yml").write_text(yaml.safe_dump(operations))
        return ["deploy", "manifest.yml", "-o", "ops.yml"]

    def __call__(self, *arguments, **options):
        outcome = self.command(*arguments, **options)
        self.namespaces |= namespaces_of(self.command.state)
        return outcome

    def kill_after(self, arguments, method):
        command = copy(self.command)
        command.program = [*self._as_user, sys.executable, "-m", "tests.support.dying", method]
        command(*arguments, status=-signal.SIGKILL)
        self.namespaces |= namespaces_of(self.command.state)

    def instances(self):
        rows = {f"{row['group']}/{row['index']}": row for row in self.command.json("instances")}
        return [rows[name] for name in INSTANCES]

    def visit(self):
        """The first word and the count of each counter's answer to the errand, whose VM is on another network."""
        lines = [line.split() for line in self("run-errand", "visit").out.splitlines() if "served by" in line]
        assert {(words[-7], words[-1]) for words in lines} == {("10.245.1.10:", "1000")}
        return [(words[-8].strip(","), int(words[-5].strip(","))) for words in lines]


@pytest.fixture
def counter():
    require_containers()
    user = os.environ.get("DIRECTOR_TEST_USER") if os.geteuid() == 0 else None
    if os.geteuid() == 0 and not user:
        missing("a user with subordinate ids, named by DIRECTOR_TEST_USER")
    counter = Counter(folder := Path(mkdtemp(prefix="counter-", dir="/var/tmp")), user)
    if user:
        os.chown(folder, *pwd.getpwnam(user)[2:4])
    yield counter
    counter.command("delete-deployment", "--force", "--skip-drain", status=None)
    (shutil.rmtree if user else user_namespace.remove)(folder)


def host_network():
    return [subprocess.check_output(["ip", "-oneline", what, "show"], text=True) for what in ("link", "route")]


def test_a_release_for_vms_goes_through_its_whole_life_and_leaves_nothing(counter):
    state, network = counter.command.state, host_network()
    deployed = counter(*counter.arguments({}))
    assert "ubuntu-jammy/latest is not uploaded, so the image" in deployed.out + deployed.err
    assert "port-forward counter/0 8080:80" in deployed.out + deployed.err
    assert state.stat().st_uid != 0
    assert host_network() == network
    assert counter.visit() == [("Hello", 1)] * 3
    facts = "id -un; sysctl -n net.core.somaxconn; grep -c 'ready to start' /var/log/syslog; monit summary; exit 7"
    answer = counter("ssh", "counter/1", "-c", facts, status=7).out.split()
    assert (answer[:3], answer[-3:]) == (["root", "1024", "1"], ["Process", "'counter'", "running"])

    first = counter.instances()
    counter(*counter.arguments({f"{COUNTER}/jobs/0/properties/greeting": "Hi"}))
    assert counter.instances() == first
    counter("recreate")
    assert counter.visit() == [("Hi", 2)] * 3
    assert not {row["vm_cid"] for row in counter.instances()} & {row["vm_cid"] for row in first}

    growing = [*counter.arguments({f"{COUNTER}/persistent_disk": 128}), "--recreate"]
    for method in ("drain", "detach_disk", "delete_vm", "create_vm", "attach_disk", "create_disk", "migrate_disk"):
        counter.kill_after(growing, method)
    counter(*growing)
    grown = counter.instances()
    assert [row["disk_mb"] for row in grown] == [128] * 3
    assert {path.name for path in state.glob("container/vms/*")} == {row["vm_cid"] for row in grown}
    assert counter.visit() == [("Hi", 3)] * 3

    restart_host(state)
    counter("cloud-check", "--auto")
    with counter.command.start("port-forward", "counter/2", f"{(port := free_port())}:80") as forwarding:
        forwarding.stderr.readline()
        assert "visit 4," in http(f"http://127.0.0.1:{port}/")
        forwarding.terminate()

    counter.kill_after(["delete-deployment"], "delete_vm")
    counter("delete-deployment")
    assert switch_of(state) is None
    assert len(counter.namespaces) > 10
    assert str(state) not in Path("/proc/mounts").read_text()
    assert host_network() == network
    counter("clean-up", "--all")
    assert {path.lstat().st_uid for path in state.rglob("*")} == {state.stat().st_uid}
