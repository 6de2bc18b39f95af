"""What end-to-end tests on the local cloud share: addresses of their own, HTTP, and a look at what is left."""

import os
import urllib.request
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path

from director import Director
from director.clouds.local.defaults import DEFAULT_CLOUD_CONFIG
from director.vm_agent.processes import VM_MARK

_USED = count()
_WITHOUT_PROXY = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def own_cloud_config(folder):
    """The default cloud config, moved to 127.x ranges that no other test, in any process, uses at the same time."""
    second, third = 64 + os.getpid() % 127, next(_USED) % 25 * 10
    text = DEFAULT_CLOUD_CONFIG
    for offset, network in ((0, "127.10"), (5, "127.11")):
        for zone in (1, 2, 3):
            text = text.replace(f"{network}.{zone}.", f"127.{second}.{third + offset + zone}.")
    (folder / "cloud.yml").write_text(text)
    return folder / "cloud.yml"


def http(url, body=None, method=None):
    with _WITHOUT_PROXY.open(urllib.request.Request(url, body, method=method), timeout=10) as response:
        return response.read().decode()


def processes_of(state):
    """The ids of the agents and jobs of every VM that a state folder has or has had, by the mark that they inherit."""
    with Director(state) as director:
        vms = {event.object_name for event in director.events(limit=10_000, object_type="vm").values()}
    marks = [f"{VM_MARK}={vm}-".encode() for vm in vms.union(folder.name for folder in state.glob("local/vms/vm-*"))]
    found = []
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            environment = (process / "environ").read_bytes()
            found += [int(process.name)] * any(mark in environment for mark in marks)
    return found


@contextmanager
def deleting_everything(state, database=None):
    """Whatever a test leaves deployed is deleted afterwards."""
    try:
        yield
    finally:
        with Director(state, database=database) as director:
            for deployment in director.deployments():
                if deployment.parent is None:
                    director.delete_deployment(deployment.name, force=True, skip_drain=True)
