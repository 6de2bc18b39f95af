"""A second deploy on the sim cloud with latencies, timed against the estimate in its plan."""

import time
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.support.sim_director import SimDirector, group, manifest

LATENCY = {
    "create_vm": 1.5,
    "delete_vm": 0.6,
    "create_disk": 0.3,
    "attach_disk": 0.3,
    "detach_disk": 0.3,
    "compile_package": 1,
    "drain": 0.3,
    "stop": 0.1,
    "apply": 0.1,
    "start": 0.8,
    "post-start": 0.1,
}
UPDATE = {"max_in_flight": 2, "canary_watch_time": "1000-60000", "update_watch_time": "300-60000"}
TARGET = 0.15


def shop(greeting="hello", webs=6, update=None, **more):
    properties = {"greeting": greeting}
    return manifest(
        group("db", 2, "db", persistent_disk=100, **more),
        group("web", webs, "web", properties, azs=["z1", "z2"], **more),
        group("worker", 4, "node", properties, **more),
        update=UPDATE | (update or {}),
    )


NEW_VMS = {"env": {"new": True}}
CHANGES = {
    "a new property": shop("howdy"),
    "the same, groups in parallel": shop("howdy", update={"serial": False, "max_in_flight": "50%"}),
    "50 more instances": shop(webs=56, update={"max_in_flight": 10}),
    "new VMs": shop(**NEW_VMS),
    "new VMs, create-swap-delete": shop(update={"vm_strategy": "create-swap-delete"}, **NEW_VMS),
}


def estimated_and_taken(change):
    with TemporaryDirectory() as name:
        sim = SimDirector(Path(name))
        sim.configure(latency=LATENCY)
        with sim.director as director:
            director.deploy(shop())
            began = time.monotonic()
            plan = director.deploy(change).plan
            return plan.estimate_seconds, time.monotonic() - began


def main():
    print(f"The second deploy of 12 instances against its estimate; the target is within {TARGET:.0%}")
    for title, change in CHANGES.items():
        estimated, taken = estimated_and_taken(change)
        print(f"  {title:<30}{estimated:6.1f} s estimated{taken:6.1f} s taken{estimated / taken - 1:+8.1%}", flush=True)


if __name__ == "__main__":
    main()
