"""A first deploy on the sim cloud, timed against its critical path, and the same manifest in BOSH's list order.

The path is worked out from the manifest and the latencies alone, never from the director's own graph or clock.
"""

import time
from functools import cache
from math import ceil
from pathlib import Path
from tempfile import TemporaryDirectory

import yaml

from tests.support.command_line import Command
from tests.support.sim_director import SimDirector, group, manifest

LATENCY = {"create_vm": 6, "delete_vm": 2, "compile_package": 4, "start": 5}
MAX_IN_FLIGHT = 2
TARGET = 1.05
GROUPS = {
    # name: instances, job, packages to compile one after the other, depends_on
    "names": (1, "node", 0, []),
    "portal": (1, "web", 1, ["names"]),
    "edge": (3, "web", 1, ["portal"]),
    "router": (3, "web", 1, ["portal"]),
    "billing": (2, "node", 0, ["portal"]),
    "profiles": (5, "node", 0, ["portal"]),
    "documents": (1, "db", 2, ["names"]),
}


@cache
def earliest_end(name):
    instances, _, packages, needs = GROUPS[name]
    # A compilation VM and the instance's own are made at the same time.
    installable = LATENCY["create_vm"] + packages * LATENCY["compile_package"]
    batches = 1 + ceil((instances - 1) / MAX_IN_FLIGHT)
    return max([installable, *map(earliest_end, needs)]) + batches * LATENCY["start"]


def deploy_seconds(with_dependencies):
    """Of the whole command, Python's start and planning included; and from the cloud's first call to its last."""
    groups = [
        group(name, instances, job, **({"depends_on": needs} if with_dependencies else {}))
        for name, (instances, job, _, needs) in GROUPS.items()
    ]
    update = {"max_in_flight": MAX_IN_FLIGHT, "canary_watch_time": "0-60000", "update_watch_time": "0-60000"}
    with TemporaryDirectory() as name:
        folder = Path(name)
        sim = SimDirector(folder)
        sim.configure(latency=LATENCY)
        sim.director.close()
        (folder / "manifest.yml").write_text(yaml.safe_dump(manifest(*groups, update=update)))
        began = time.monotonic()
        Command(folder, "-n", own_process=True)("deploy", "manifest.yml")
        seconds, calls = time.monotonic() - began, sim.cloud.calls()
        return seconds, max(call["end"] for call in calls) - min(call["start"] for call in calls)


def main():
    path = max(map(earliest_end, GROUPS))
    latencies = ", ".join(f"{method} {seconds} s" for method, seconds in LATENCY.items())
    print(f"First deploy of {sum(g[0] for g in GROUPS.values())} instances in {len(GROUPS)} groups ({latencies})")
    print(f"  The critical path is {path} s; the target is at most {TARGET} times that.")
    print(f"  {'':<18}{'whole command':>20}{'first to last call':>22}")
    for title, with_dependencies in (("with depends_on", True), ("BOSH's list order", False)):
        whole, calls = (f"{seconds:.1f} s = {seconds / path:.3f}" for seconds in deploy_seconds(with_dependencies))
        print(f"  {title:<18}{whole:>20}{calls:>22}", flush=True)


if __name__ == "__main__":
    main()
