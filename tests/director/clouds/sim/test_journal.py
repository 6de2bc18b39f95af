import signal
import subprocess
import sys

import pytest

from director.clouds.base import CpiError
from planners.errors import DirectorError

PRELUDE = """
import asyncio, itertools, os, pathlib, signal, sys
from director.clouds.base import Context
from director.clouds.sim import SimCloud

cloud = SimCloud(pathlib.Path(sys.argv[1]))

def call(method, *arguments):
    return cloud.call(method, arguments, Context())

def create_vm(name):
    return call("create_vm", name, "built-in", {}, {}, [], {})
"""

# Dies before the note, before the line, halfway through the line, or before the note is marked as done.
DIE_AT_WRITE = """
writes, fatal, fraction = itertools.count(), int(sys.argv[2]), float(sys.argv[3])

def mortal(write):
    def wrapper(fd, data, *offset):
        if next(writes) == fatal:
            write(fd, data[: int(len(data) * fraction)], *offset)
            os.kill(os.getpid(), signal.SIGKILL)
        return write(fd, data, *offset)
    return wrapper

asyncio.run(call("info"))
os.write, os.pwrite = mortal(os.write), mortal(os.pwrite)
asyncio.run(eval(sys.argv[4]))
"""

CHURN = """
async def churn():
    for round in itertools.count():
        name = f"{os.getpid()}-{round}"
        vm, _ = await create_vm(name)
        await call("attach_disk", vm, await call("create_disk", 1, {}, vm))
        await cloud.send(name, "start", [], Context())
        if round % 2:
            await call("delete_vm", vm)
        if round == 20:
            print(flush=True)

asyncio.run(churn())
"""


def spawn(script, *arguments):
    return subprocess.Popen([sys.executable, "-c", PRELUDE + script, *map(str, arguments)], stdout=subprocess.PIPE)


def assert_in_step(records):
    calls = records.calls()

    def logged(method, key):
        return [call[key] for call in calls if call["method"] == method]

    deleted = set(logged("delete_vm", "vm"))
    assert [vm.cid for vm in records.vms()] == [vm for vm in logged("create_vm", "vm") if vm not in deleted]
    assert [disk.cid for disk in records.disks()] == logged("create_disk", "disk")
    assert {vm.cid for vm in records.vms() if vm.job_state == "running"} == set(logged("start", "vm")) - deleted
    attached = zip(logged("attach_disk", "disk"), logged("attach_disk", "vm"), strict=True)
    assert {(d.cid, d.vm) for d in records.disks() if d.vm} == {(d, vm) for d, vm in attached if vm not in deleted}


@pytest.mark.parametrize(
    ("write", "fraction", "created"), [(0, 0, False), (0, 1, False), (1, 0, True), (1, 0.5, True), (2, 0, True)]
)
def test_the_next_call_finishes_that_of_a_killed_process(sim_cloud, records, root, write, fraction, created):
    sim_cloud.create_vm()
    with spawn(DIE_AT_WRITE, root, write, fraction, 'create_vm("victim")') as process:
        assert process.wait() == -signal.SIGKILL
    assert (sim_cloud.call("find_vm", "victim") is not None) == created
    assert_in_step(records)


@pytest.mark.parametrize(
    ("write", "fraction", "started"),
    [(0, 1, False), (1, 0.01, False), (1, 0.5, False), (1, 1, True), (2, 0.5, True), (3, 0, True)],
)
def test_an_update_of_a_vm_is_kept_with_its_line_or_not_at_all(sim_cloud, records, root, write, fraction, started):
    sim_cloud.call("create_vm", "agent", "built-in", {}, {}, [], {})
    with spawn(DIE_AT_WRITE, root, write, fraction, 'cloud.send("agent", "start", [], Context())') as process:
        assert process.wait() == -signal.SIGKILL
    assert [vm.job_state for vm in records.vms()] == ["running" if started else "stopped"]
    assert [call["method"] for call in records.calls()] == ["create_vm", "info", *["start"] * started]


def test_the_part_of_a_line_that_a_killed_query_leaves_is_cut_off(sim_cloud, records, root):
    vm = sim_cloud.create_vm()
    with spawn(DIE_AT_WRITE, root, 0, 0.5, 'call("has_vm", "none")') as process:
        assert process.wait() == -signal.SIGKILL
    assert sim_cloud.call("has_vm", vm)
    assert [(call["method"], call.get("vm")) for call in records.calls()][1:] == [("info", None), ("has_vm", vm)]


@pytest.mark.slow
def test_eight_processes_killed_in_full_flow_leave_records_and_log_in_step(root, records):
    processes = [spawn(CHURN, root) for _ in range(8)]
    for process in processes:
        with process:
            process.stdout.readline()
            process.kill()
    assert [process.returncode for process in processes] == [-signal.SIGKILL] * 8
    assert len(records.disks()) > 8 * 20
    assert_in_step(records)


@pytest.mark.parametrize(
    "clear", [lambda log: log.unlink(), lambda log: log.write_text(""), lambda log: log.rename(f"{log}.old")]
)
def test_the_log_can_be_cleared_without_loss_of_records(sim_cloud, records, root, clear):
    vm = sim_cloud.create_vm()
    clear(root / "calls.jsonl")
    assert sim_cloud.call("has_vm", vm)
    assert [call["method"] for call in records.calls()] == ["has_vm"]


def test_damaged_records_are_a_clear_error(sim_cloud, root):
    root.mkdir()
    (root / "records.db").write_text("not a database" * 100)
    with pytest.raises(DirectorError, match="cannot keep its records"):
        sim_cloud.call("info")


def test_what_a_scan_has_read_gives_way_to_the_changes_of_another_run(open_sim):
    one, other = open_sim(), open_sim()
    stemcell = one.call("create_stemcell", "image", {})
    vms = [one.create_vm(index, stemcell=stemcell) for index in range(4)]

    def scan():
        return [other.call("find_vm", f"a{index}") for index in range(4)]

    assert scan() == vms
    vms[3] = one.create_vm(3, "10.0.0.99")  # A repeated `create_vm`.
    one.call("delete_vm", vms[2])
    assert scan() == [*vms[:2], None, vms[3]]

    other.create_vm(4, stemcell=stemcell)
    one.call("delete_stemcell", stemcell)
    with pytest.raises(CpiError, match="does not exist"):
        other.create_vm(5, stemcell=stemcell)
