"""A fleet behind a CPI executable and nats-server, under `director serve`: its first deploy, rest and restart."""

import shutil
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil

from tests.benchmarks.measuring import cpu_of, finish
from tests.support.command_line import Command
from tests.support.cpi_clouds import group, manifest
from tests.support.light_agents import light_rig
from tests.support.serving import serving

GROUPS = 10
IDLE_SECONDS = 30
"""One round of heartbeats."""
SETTLING_SECONDS = 10
"""The time for the reload of nats-server with which a deploy ends, which is no part of being idle."""
SILENCE_SECONDS = 12
"""The silence limit after the restart. It is far below the default, and than the time between two heartbeats."""

ROW = "{:>9}{:>8}{:>16}{:>19}{:>11}{:>9}".format


def fleet(size):
    document = manifest(*(group(f"g{n}", instances=size // GROUPS, azs=["z1", "z2"]) for n in range(GROUPS)))
    document["update"] |= {"canaries": 1, "max_in_flight": 32, "serial": False}
    return document


def deploy(rig, server, size):
    """Returns the wall time of a first deploy, the CPU times of the server and nats-server, and the reloads."""
    processes = [psutil.Process(process.pid) for process in (server.daemon.process, rig.nats_server())]
    before, began = [*map(cpu_of, processes)], time.perf_counter()
    finish(server.admin, server.admin.send_yaml("/deployments", fleet(size)), pause=0.5)
    own, nats = (cpu_of(process) - earlier for process, earlier in zip(processes, before, strict=True))
    reloads = (rig.state / "nats/nats-server.log").read_text().count("Reloaded server configuration")
    return time.perf_counter() - began, own, nats, reloads


def processes_of(rig, server):
    """nats-server, then the server and whatever else it has started."""
    own, nats = psutil.Process(server.daemon.process.pid), psutil.Process(rig.nats_server().pid)
    return [nats, own, *(child for child in own.children(recursive=True) if child != nats)]


def memory_of(processes):
    sizes = [process.memory_info().rss / 2**20 for process in processes]
    return f"{sum(sizes):.0f} MB, of which nats-server has {sizes[0]:.0f}"


def report_idle(rig, server):
    time.sleep(SETTLING_SECONDS)
    processes = processes_of(rig, server)
    before = sum(map(cpu_of, processes))
    time.sleep(IDLE_SECONDS)
    share = (sum(map(cpu_of, processes)) - before) / IDLE_SECONDS
    clients = sum(connection.status == psutil.CONN_ESTABLISHED for connection in processes[0].net_connections())
    print(f"Idle, with {clients:,} connections to NATS: {share:.1%} of a core, and {memory_of(processes)}", flush=True)


def report_restart(rig, command):
    before = rig.cloud.created()
    with serving(command, "--silence", SILENCE_SECONDS) as server:
        time.sleep(2 * SILENCE_SECONDS)
        repairs, rebuilt = server.daemon.log.count("repair queued"), len(rig.cloud.created() - before)
        silent = server.admin.get("/metrics").text.partition('director_silent_instances{deployment="demo"}')[2]
        memory = memory_of(processes_of(rig, server))
    outcome = f"{float(silent.split()[0]):.0f} agents silent, {repairs} repairs queued, {rebuilt} VMs rebuilt"
    print(f"Killed and started again, after twice the silence limit of {SILENCE_SECONDS} s: {outcome}; {memory}")


def main(vms):
    if not shutil.which("nats-server"):
        print("The fleet on NATS needs nats-server on PATH")
        return
    print(ROW("VMs", "Wall s", "Director CPU s", "nats-server CPU s", "Times", "Reloads"))
    first = None
    for size in vms:
        with TemporaryDirectory() as folder, light_rig(Path(folder)) as rig:
            command = Command(Path(folder), *rig.flags())
            with serving(command) as server:
                wall, own, nats, reloads = deploy(rig, server, size)
                first = first or own + nats
                costs = (f"{seconds:.2f}" for seconds in (wall, own, nats))
                print(ROW(f"{size:,}", *costs, f"{(own + nats) / first:.1f}", reloads), flush=True)
                if size != max(vms):
                    continue
                report_idle(rig, server)
            report_restart(rig, command)
