"""A director on the sim cloud that uses a config server, and manifests whose files show their variables."""

import base64
import io
import json
import sqlite3
import tarfile
from contextlib import closing

from director.clouds.sim.cloud import SimCloud
from models.store import StateFolder
from tests.support.sim_director import JOBS, SimDirector, group, manifest, write_release

PASSWORD = {"name": "password", "type": "password"}
CA = {"name": "ca", "type": "certificate", "options": {"is_ca": True, "common_name": "root"}}
LEAF = {"name": "leaf", "type": "certificate", "options": {"ca": "ca", "common_name": "leaf"}}
_READER = {"consumes": [{"name": "db", "type": "db"}], "template": "{{ link('db').p('port') }}"}


def greeter(greeting, variables=(), **more):
    return manifest(group("app", properties={"greeting": greeting}, **more), variables=list(variables))


def linked(shared):
    """The manifests of `provider`, which shares a value through a link, and of `demo`, whose file has that value."""
    db, reader = group("db", job="db", properties={"port": shared}), group("app", job="reader")
    db["jobs"][0]["provides"] = {"db": {"shared": True}}
    reader["jobs"][0]["consumes"] = {"db": {"from": "db", "deployment": "provider"}}
    return manifest(db, name="provider"), manifest(reader)


class OutsideDirector(SimDirector):
    def __init__(self, folder, server, monkeypatch):
        super().__init__(folder)
        self._files, self._envs = {}, {}
        self._listen(monkeypatch)
        self.director.upload_release(write_release(folder / "release", JOBS | {"reader": _READER}))
        self.use(server)

    def use(self, server):
        self.director.update_settings({"name": "main"} | (server.settings if server else {}))

    def greetings(self, deployment="demo"):
        """The one file of each instance, as its VM has it."""
        agents = {vm.cid: vm.agent_id for vm in self.cloud.vms()}
        return [self._files[agents[instance.vm_cid]] for instance in self.director.instances(deployment)]

    def envs(self):
        return [self._envs[vm.agent_id] for vm in self.cloud.vms()]

    def _listen(self, monkeypatch):
        """Notes what the VMs are sent, which the sim cloud does not keep."""
        call, send = SimCloud.call, SimCloud.send

        async def calling(cloud, method, arguments, context):
            if method == "create_vm":
                self._envs[arguments[0]] = arguments[5]
            return await call(cloud, method, arguments, context)

        async def sending(cloud, agent_id, method, arguments, context):
            if method == "upload_blob":
                with tarfile.open(fileobj=io.BytesIO(base64.b64decode(arguments[0]["payload"]))) as archive:
                    for name in (name for name in archive.getnames() if name.endswith("config/file")):
                        self._files[agent_id] = archive.extractfile(name).read().decode()
            return await send(cloud, agent_id, method, arguments, context)

        monkeypatch.setattr(SimCloud, "call", calling)
        monkeypatch.setattr(SimCloud, "send", sending)

    def stored_among(self, *values, saved=None):
        """Those of some values that the database or a saved plan reveals to someone who has the state's key."""
        store = StateFolder(self.state, None).open()
        with closing(store.database), closing(sqlite3.connect(self.state / "director.db")) as database:
            tables = [name for (name,) in database.execute("SELECT name FROM sqlite_master WHERE type = 'table'")]
            cells = [cell for table in tables for row in database.execute(f'SELECT * FROM "{table}"') for cell in row]
        if saved:
            cells.append(base64.b64decode(json.loads(saved.read_text())["sealed"]))
        text = str([store.cipher.open_plain(cell) if isinstance(cell, bytes) else cell for cell in cells])
        assert "greeting" in text
        return [value for value in values if value in text]
