"""A copy of the quick start on addresses of its own, and an operator's view of it."""

import json
import shutil
from contextlib import contextmanager

from models.ip_repository import DatabaseIpRepository
from models.store import StateFolder
from tests.support.command_line import Command
from tests.support.environment import ROOT
from tests.support.loopback import deleting_everything, http, own_cloud_config, processes_of

WEB, STORE = "/instance_groups/name=web", "/instance_groups/name=store"
GREETING = f"{WEB}/jobs/name=web/properties/greeting"


class Quickstart:
    def __init__(self, folder, **how):
        shutil.copytree(ROOT / "fixtures/quickstart", folder / "quickstart")
        self.folder = folder
        self.command = Command(folder, "-n", "-d", "quickstart", **how)
        self.cloud_config = own_cloud_config(folder)
        self._changes = {}

    def arguments(self, changes=None):
        """Those of a deploy. `changes` are values by op path, and hold for later deploys too."""
        self._changes |= changes or {}
        ops = [{"type": "replace", "path": path, "value": value} for path, value in self._changes.items()]
        (self.folder / "ops.yml").write_text(json.dumps(ops))
        return ["deploy", "quickstart/manifest.yml", "-o", "ops.yml", "--cloud-config", self.cloud_config]

    def deploy(self, changes=None, status=0):
        return self.command(*self.arguments(changes), status=status)

    def instances(self):
        return {f"{row['group']}/{row['index']}": row for row in self.command.json("instances")}

    def urls(self):
        return [f"http://{row['ips']['default']}:8080" for row in self.instances().values() if row["group"] == "web"]

    def everywhere(self, path):
        return [http(url + path) for url in self.urls()]

    def assert_nothing_is_left(self):
        state = self.command.state
        assert processes_of(state) == []
        assert list(state.glob("local/vms/*")) == []
        if store := StateFolder(state).open():
            assert (DatabaseIpRepository(store.database).holders(), store.deployments.all()) == ({}, {})


@contextmanager
def quickstart_in(folder, **how):
    quickstart = Quickstart(folder, **how)
    with deleting_everything(quickstart.command.state):
        yield quickstart
