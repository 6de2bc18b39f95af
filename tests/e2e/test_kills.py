"""Real `kill -9` on the local cloud, and a reboot of its host."""

import os
import random
import signal
import sys
from contextlib import suppress
from copy import copy

import pytest

from tests.support.loopback import http, processes_of
from tests.support.quickstart import STORE, WEB, quickstart_in
from tests.support.waiting import eventually


@pytest.fixture
def quickstart(tmp_path):
    with quickstart_in(tmp_path) as quickstart:
        quickstart.deploy({f"{WEB}/instances": 2})
        http(f"{quickstart.urls()[0]}/values/colour", b"teal", "PUT")
        yield quickstart


def kill_when(quickstart, arguments, has_come):
    """Run a command, and kill it once it has come to a point. False if it finished first."""
    run = quickstart.command.start(*arguments)
    eventually(lambda: run.poll() is not None or has_come(), 120)
    run.kill()
    err = run.communicate()[1]
    assert run.returncode in (0, -signal.SIGKILL), err
    return run.returncode != 0


def kill_after(quickstart, arguments, method):
    """The command sends the signal itself, since a watcher on a busy machine would be several calls late."""
    command = copy(quickstart.command)
    command.program, command.own_process = [sys.executable, "-m", "tests.support.dying", method], True
    command(*arguments, status=-signal.SIGKILL)


def test_a_deploy_that_is_killed_again_and_again_ends_with_all_its_data(quickstart):
    state, dice = quickstart.command.state, random.Random(1)
    old = state / "local/disks" / quickstart.instances()["store/0"]["disk_cid"]
    files = {f"file-{number}": dice.randbytes(20_000) for number in range(500)}
    for name, content in files.items():
        (old / "data" / name).write_bytes(content)
    with (quickstart.folder / "quickstart/release/packages/services/packaging").open("a") as script:
        script.write("sleep 0.5\n")
    arguments = [*quickstart.arguments({f"{WEB}/instances": 1, f"{STORE}/persistent_disk": 128}), "--recreate"]

    vms = set(state.glob("local/vms/vm-*"))
    assert kill_when(quickstart, arguments, lambda: set(state.glob("local/vms/vm-*")) - vms)
    for method in ("get_state", "apply", "drain", "detach_disk", "delete_vm", "attach_disk", "create_disk"):
        kill_after(quickstart, arguments, method)
    assert kill_when(quickstart, arguments, lambda: len(list(state.glob("local/disks/disk-*/data/**/file-1"))) > 1)
    kill_after(quickstart, arguments, "start")
    quickstart.command(*arguments)

    instances = quickstart.instances()
    assert {path.name for path in state.glob("local/vms/*")} == {row["vm_cid"] for row in instances.values()}
    assert (list(instances), instances["store/0"]["disk_mb"]) == (["store/0", "web/0"], 128)
    assert quickstart.everywhere("/values/colour") == ["teal"]
    new = state / "local/disks" / instances["store/0"]["disk_cid"]
    assert set(state.glob("local/disks/disk-*")) == {old, new}
    for disk in (old, new):
        assert {path.name: path.read_bytes() for path in disk.glob("data/file-*")} == files

    kill_after(quickstart, ["delete-deployment"], "drain")
    quickstart.command("delete-deployment")
    quickstart.assert_nothing_is_left()


@pytest.mark.parametrize("remedy", ["--auto", "--resolution=reboot_vm"])
def test_after_a_reboot_one_command_brings_the_vms_back_with_their_data(quickstart, remedy):
    while processes := processes_of(quickstart.command.state):
        for number in (signal.SIGSTOP, signal.SIGKILL):
            for process in processes:
                with suppress(ProcessLookupError):
                    os.kill(process, number)
    quickstart.command("cloud-check", remedy)
    assert quickstart.everywhere("/values/colour") == ["teal"] * 2
