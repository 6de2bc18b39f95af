import asyncio

import pytest

from director.clouds.base import Context
from director.clouds.sim import SimCloud, SimRecords


class Driver:
    """A `SimCloud` whose calls are made one at a time, without `await`."""

    def __init__(self, root, runner):
        self.cloud = SimCloud(root)
        self.run = runner.run

    def call(self, method, *arguments, instance="web/0", request_id=None):
        return self.run(self.cloud.call(method, arguments, Context("shop", instance, request_id)))

    def send(self, method, *arguments, agent="a0", instance="web/0"):
        return self.run(self.cloud.send(agent, method, arguments, Context("shop", instance)))

    def create_vm(self, index=0, ip=None, stemcell="built-in"):
        networks = {"default": {"type": "manual", "ip": ip or f"10.0.0.{index + 10}"}}
        env = {"bosh": {"password": "hunter2"}}
        return self.call("create_vm", f"a{index}", stemcell, {}, networks, [], env, instance=f"web/{index}")[0]

    def mounted_disk(self, vm):
        disk = self.call("create_disk", 1024, {}, vm)
        self.send("add_persistent_disk", disk, self.call("attach_disk", vm, disk))
        self.send("mount_disk", disk)
        return disk


@pytest.fixture
def root(tmp_path):
    return tmp_path / "sim"


@pytest.fixture
def records(root):
    return SimRecords(root)


@pytest.fixture
def open_sim(root):
    """Opens the cloud as a new run would, after writing `config` if one is given."""
    drivers = []

    def open_one(config=None):
        if config is not None:
            root.mkdir(exist_ok=True)
            (root / "config.yml").write_text(config)
        drivers.append(Driver(root, runner))
        return drivers[-1]

    with asyncio.Runner() as runner:
        yield open_one
        for driver in drivers:
            runner.run(driver.cloud.close())


@pytest.fixture
def sim_cloud(open_sim):
    return open_sim()
