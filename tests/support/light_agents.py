"""A cloud whose VMs are only agents, all in one process, so that one machine can hold thousands.

Each agent has a mutual-TLS connection of its own, with the certificates that the director gives it, and sends
heartbeats. It installs and runs nothing. The process runs as `python -m tests.support.light_agents FOLDER`.
"""

import asyncio
import json
import os
import resource
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path
from uuid import uuid4

from director.vm_agent.nats_transport import NatsTransport
from tests.support.cpi_clouds import cloud_config, cpi_rig

# A VM's cloud id is its agent's id. The script starts no other program, so a call takes about a millisecond.
CPI = r"""#!/bin/sh
folder="${0%/*}"
read -r request
rest="${request#*'"arguments": ["'}"
id="${rest%%\"*}"
case "$request" in
'{"method": "info"'*) result='{"api_version": 2, "stemcell_formats": ["folder"]}' ;;
'{"method": "create_stemcell"'*) result='"stemcell"' ;;
'{"method": "create_vm"'*)
  printf '%s' "$request" >"$folder/vm-$id"
  echo "$id" >"$folder/created"
  result="[\"$id\", {}]" ;;
'{"method": "has_vm"'*) result=true ;;
'{"method": "set_vm_metadata"'*) result=null ;;
*) echo '{"error": {"type": "Bosh::Clouds::NotImplemented", "message": "not here"}}'; exit ;;
esac
echo "{\"result\": $result, \"error\": null, \"log\": \"answered\"}"
"""
_ANSWERED_AT_ONCE = {"ping": "pong", "info": {"api_version": 1}, "start": "started", "list_disk": []}
_TASK_RESULTS = {"apply": "applied", "prepare": "prepared", "stop": "stopped", "drain": 0, "update_settings": "ok"}


class LightAgent:
    """Answers the director's messages. As in BOSH's agent, whatever may take long is a task that must be polled."""

    def __init__(self, agent_id, env):
        self._id, self._mbus = agent_id, env["bosh"]["mbus"]
        self._spec, self._job_state, self._results = {}, "stopped", {}
        self.transport = NatsTransport(agent_id, lambda: self._mbus, self._answer, self._heartbeat)

    async def _heartbeat(self):
        names = {key: self._spec.get(key) for key in ("deployment", "name", "index", "id")}
        return {**names, "job_state": self._job_state, "vitals": {"load": ["0.00", "0.00", "0.00"]}}

    async def _answer(self, request):
        method, arguments = request["method"], request["arguments"]
        match method:
            case "get_state":
                return {"value": {**self._spec, "agent_id": self._id, "job_state": self._job_state, "processes": []}}
            case "get_task":
                return {"value": self._results[arguments[0]]}
            case "update_settings":
                self._mbus = arguments[0].get("mbus", self._mbus)
            case "apply":
                self._spec = arguments[0]
            case "start" | "stop":
                self._job_state = "running" if method == "start" else "stopped"
        if method in _ANSWERED_AT_ONCE:
            return {"value": _ANSWERED_AT_ONCE[method]}
        task = uuid4().hex
        self._results[task] = _TASK_RESULTS.get(method, {})
        return {"value": {"agent_task_id": task, "state": "running"}}


class LightCloud:
    """`path` is a CPI executable. It makes VMs while `running` lasts, never deletes one, and has no disks."""

    def __init__(self, folder):
        self.folder, self.path = folder, folder / "cpi"
        folder.mkdir(parents=True)
        self.path.write_text(CPI)
        self.path.chmod(0o755)
        os.mkfifo(folder / "created")

    @contextmanager
    def running(self):
        command = [sys.executable, "-m", __name__, self.folder]
        with (
            (self.folder / "agents.log").open("w") as log,
            subprocess.Popen(command, cwd=Path(__file__).parents[2], stderr=log) as process,
        ):
            try:
                yield process
            finally:
                process.kill()

    def created(self):
        """The cloud ids of all the VMs that it has ever made."""
        return {path.name.removeprefix("vm-") for path in self.folder.glob("vm-*")}


@contextmanager
def light_rig(folder):
    """A `CpiRig` on a running `LightCloud`, with all that `cpi_clouds.manifest` needs and room for 65,000 VMs."""
    with cpi_rig(folder) as rig:
        rig.cloud, config = LightCloud(folder / "light"), cloud_config()
        config["networks"][0]["subnets"][0]["range"] = "127.60.0.0/16"
        with rig.cloud.running():
            with rig.director() as director:
                rig.prepare(director)
                director.update_cloud_config(config)
            yield rig


async def _host_agents(folder):
    created, serving = asyncio.StreamReader(), []
    pipe = (folder / "created").open("r+b", buffering=0)  # With a writer of its own, the pipe never ends.
    await asyncio.get_running_loop().connect_read_pipe(lambda: asyncio.StreamReaderProtocol(created), pipe)
    async for line in created:
        cid = line.decode().strip()
        agent = LightAgent(cid, json.loads((folder / f"vm-{cid}").read_text())["arguments"][-1])
        serving.append(asyncio.create_task(agent.transport.serve()))


if __name__ == "__main__":
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    asyncio.run(_host_agents(Path(sys.argv[1])))
