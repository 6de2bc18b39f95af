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
from tests.support.rehearsal import Rehearsal, group, manifest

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
    """Of the whole command, from the start of its process to the end."""
    groups = [
        group(name, instances, job, **({"depends_on": needs} if with_dependencies else {}))
        for name, (instances, job, _, needs) in GROUPS.items()
    ]
    update = {"max_in_flight": MAX_IN_FLIGHT, "canary_watch_time": "0-60000", "update_watch_time": "0-60000"}
    with TemporaryDirectory() as name:
        folder = Path(name)
        rehearsal = Rehearsal(folder)
        rehearsal.configure(latency=LATENCY)
        rehearsal.director.close()
        (folder / "manifest.yml").write_text(yaml.safe_dump(manifest(*groups, update=update)))
        began = time.monotonic()
        Command(folder, "-n", own_process=True)("deploy", "manifest.yml")
        return time.monotonic() - began


def main():
    path = max(map(earliest_end, GROUPS))
    latencies = ", ".join(f"{method} {seconds} s" for method, seconds in LATENCY.items())
    print(f"First deploy of {sum(g[0] for g in GROUPS.values())} instances in {len(GROUPS)} groups ({latencies})")
    print(f"  {'critical path':<20}{path:6.1f} s")
    for title, with_dependencies in (("with depends_on", True), ("BOSH's list order", False)):
        seconds = deploy_seconds(with_dependencies)
        target = f" (target: at most {TARGET})" if with_dependencies else ""
        print(f"  {title:<20}{seconds:6.1f} s  {seconds / path:.3f} times the path{target}", flush=True)


if __name__ == "__main__":
    main()
