"""A director with a real CPI executable, a real nats-server and real agents, all on loopback.

with cpi_rig(tmp_path) as rig, rig.director() as director:
    rig.prepare(director)
    director.deploy(manifest(group("app")))
"""

import json
import os
import random
import shlex
import shutil
import signal
import socket
import sys
import time
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from uuid import uuid4

from director import Director, Operator, Options
from director.clouds.session import cloud_session
from director.system import files
from director.tasks.running import running_task
from director.vm_agent.processes import Process
from director.workspace import Workspace
from tests.support.environment import require_program
from tests.support.folder_cpi import power_off
from tests.support.tarballs import tarball
from tests.support.waiting import eventually

HERE = Path(__file__).parent

# Scripts find the VM's root from their own path, because neither agent has the real /var/vcap here.
_ROOT = 'root="${0%%/vcap/*}/vcap"'
RELEASE = {
    "config/final.yml": "name: demo\n",
    "config/blobs.yml": "{}\n",
    "src/base/word": "compiled\n",
    "src/tool/suffix": "twice\n",
    "packages/base/spec": "name: base\nfiles: [base/word]\n",
    "packages/base/packaging": 'cp base/word "$BOSH_INSTALL_TARGET"\n',
    "packages/tool/spec": "name: tool\ndependencies: [base]\nfiles: [tool/suffix]\n",
    "packages/tool/packaging": (
        'base="${BOSH_INSTALL_TARGET%%/vcap/*}/vcap/packages/base"\n'
        'cat "$base/word" tool/suffix >"$BOSH_INSTALL_TARGET/words"\n'
    ),
    "jobs/plain/spec": "name: plain\ntemplates: {text.j2: config/text}\nproperties: {text: {default: one}}\n",
    "jobs/plain/monit": "",
    "jobs/plain/templates/text.j2": "{{ p('text') }}",
    "jobs/app/spec": "name: app\npackages: [tool]\ntemplates: {pre-start.j2: bin/pre-start}\n",
    "jobs/app/monit": "",
    "jobs/app/templates/pre-start.j2": f'#!/bin/sh\n{_ROOT}\necho started with $(cat "$root/packages/tool/words")\n',
    "jobs/check/spec": "name: check\ntemplates: {run.j2: bin/run}\n",
    "jobs/check/monit": "",
    "jobs/check/templates/run.j2": (
        f'#!/bin/sh\n{_ROOT}\necho noted >"$root/sys/log/check/notes.log"\necho checked\necho warned >&2\nexit 3\n'
    ),
}


def cloud_config(z1=None, z2=None):
    """The arguments name the zones' CPIs."""
    subnet = {"azs": ["z1", "z2"], "range": "127.60.0.0/24", "gateway": "127.60.0.1"}
    return {
        "azs": [{"name": name, **({"cpi": cpi} if cpi else {})} for name, cpi in (("z1", z1), ("z2", z2))],
        "vm_types": [{"name": "default"}],
        "networks": [{"name": "default", "type": "manual", "subnets": [subnet]}],
        "compilation": {
            "workers": 1,
            "reuse_compilation_vms": True,
            "az": "z1",
            "vm_type": "default",
            "network": "default",
        },
    }


def group(name, jobs=("plain",), text="one", **more):
    """The job `app` needs two packages compiled; `plain` has `text` in config/text; `check` is an errand."""
    return {
        "name": name,
        "instances": 1,
        "azs": ["z1"],
        "vm_type": "default",
        "stemcell": "default",
        "networks": [{"name": "default"}],
        "jobs": [{"name": j, "release": "demo", "properties": {"text": text} if j == "plain" else {}} for j in jobs],
        **more,
    }


def manifest(*groups, name="demo"):
    watch = "0-60000"
    return {
        "name": name,
        "releases": [{"name": "demo", "version": "latest"}],
        "stemcells": [{"alias": "default", "os": "linux", "version": "latest"}],
        "update": {"canaries": 0, "max_in_flight": 8, "canary_watch_time": watch, "update_watch_time": watch},
        "instance_groups": list(groups),
    }


class FolderCloud:
    """`path` is a CPI executable; see `folder_cpi`."""

    def __init__(self, folder, bosh_agent=None, api_version=2):
        self.folder, self.path = folder, folder / "bin" / "cpi"
        script(self.path, f"exec {shlex.join([sys.executable, '-S', str(HERE / 'folder_cpi.py'), str(folder)])}")
        if bosh_agent:
            bosh_agent = shutil.copy(bosh_agent, folder / "bin")
            # The user that the agent runs as may be unable to reach this checkout, and its Python.
            python = require_program("/usr/bin/python3") if os.geteuid() == 0 else sys.executable
            client = shutil.copy(HERE / "dav_client.py", folder / "bin")
            script(folder / "bin" / "bosh-blobstore-dav", f'exec {shlex.join([python, "-S", client])} "$@"')
        files.write_json(folder / "config.json", {"bosh_agent": bosh_agent, "api_version": api_version})

    def configure(self, **changes):
        """`api_version=N`, or `old_agent=True` for the VMs made from now on."""
        files.write_json(self.folder / "config.json", files.read_json(self.folder / "config.json") | changes)

    def requests(self, method=None):
        log = self.folder / "requests.jsonl"
        lines = log.read_text().split("\n")[:-1] if log.exists() else []
        return [request for request in map(json.loads, lines) if method in (None, request["method"])]

    def vms(self):
        return sorted(path.name for path in self.folder.glob("vm-*"))

    def root_of(self, cid):
        return self.folder / cid / "vcap"

    def power_off(self, cid):
        power_off(self.folder / cid)

    def stage_fault(self, method, **fault):
        """For the next call: `error=(type, message, ok_to_retry)`, `output=TEXT`, or `until=PATH` to wait for."""
        files.write_json(self.folder / f"fault-{method}-{time.monotonic_ns()}-{uuid4().hex}.json", fault)


class CpiRig:
    def __init__(self, folder, clouds_folder, bosh_agent):
        self.folder, self.state = folder, folder / "state"
        self._clouds_folder = clouds_folder
        self.clouds = []
        self._bosh_agent = bosh_agent
        self.cloud = self.add_cloud("cloud")
        self.options = Options(nats_address=free_address(), blob_address=free_address(), boot_timeout=120)

    def add_cloud(self, name, api_version=2):
        self.clouds.append(FolderCloud(self._clouds_folder / name, self._bosh_agent, api_version))
        return self.clouds[-1]

    def director(self, operator=None, **options):
        return Director(self.state, cloud=self.cloud.path, options=replace(self.options, **options), operator=operator)

    @contextmanager
    def workspace(self, **options):
        workspace = Workspace(self.state, None, str(self.cloud.path), replace(self.options, **options))
        try:
            yield workspace
        finally:
            workspace.close()

    @contextmanager
    def session(self, **options):
        """The cloud and its agents, open for a task of their own, which is `session.connection.task`."""
        with (
            self.workspace(**options) as workspace,
            running_task(workspace, Operator(), "test") as task,
            cloud_session(workspace, task) as session,
        ):
            yield session

    def flags(self):
        """The same director, for the command line."""
        addresses = ["--nats-address", self.options.nats_address, "--blob-address", self.options.blob_address]
        return ["--state", str(self.state), "--cloud", str(self.cloud.path), *addresses]

    def stemcell(self, api_version=3, formats=("folder",)):
        about = {"name": "folder", "version": "1", "operating_system": "linux", "api_version": api_version}
        path = self.folder / "stemcell.tgz"
        path.write_bytes(tarball({"stemcell.MF": json.dumps({**about, "stemcell_formats": formats}), "image": "image"}))
        return path

    def release(self):
        for name, text in RELEASE.items():
            path = self.folder / "release" / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text)
        return self.folder / "release"

    def prepare(self, director, stemcell_api_version=3, cpis=()):
        """All that `manifest` needs."""
        director.update_cloud_config(cloud_config(*cpis))
        director.upload_stemcell(self.stemcell(stemcell_api_version))
        director.upload_release(self.release())

    def nats_server(self):
        """The process, if it runs."""
        with suppress(FileNotFoundError, ValueError):
            process = Process.at(int((self.state / "nats" / "nats-server.pid").read_text()))
            return process if process and str(self.state.resolve()) in process.command_line() else None
        return None

    def kill_nats_server(self):
        if process := self.nats_server():
            process.signal(signal.SIGKILL)
            eventually(lambda: not process.is_alive())


@contextmanager
def cpi_rig(folder, agent="own"):
    """`agent` is "own" or "bosh-agent". At the end the VMs and nats-server are ended."""
    require_program("nats-server")
    bosh_agent = None if agent == "own" else require_program(agent)
    with _folder_for_anyone() if bosh_agent and os.geteuid() == 0 else nullcontext(folder) as clouds_folder:
        rig = CpiRig(folder, clouds_folder, bosh_agent)
        try:
            yield rig
        finally:
            for cloud in rig.clouds:
                for cid in cloud.vms():
                    cloud.power_off(cid)
            rig.kill_nats_server()


def free_address():
    """On a loopback address of its own, so that no other test can take the port meanwhile."""
    host = f"127.61.{os.getpid() % 256}.{random.SystemRandom().randrange(1, 255)}"
    with socket.socket() as probe:
        probe.bind((host, 0))
        return f"{host}:{probe.getsockname()[1]}"


def script(path, body):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{body}\n")
    path.chmod(0o755)
    return path


@contextmanager
def _folder_for_anyone():
    """pytest's own folders are closed to the unprivileged user that BOSH's agent runs as."""
    with TemporaryDirectory(prefix="folder-cloud-") as name:
        Path(name).chmod(0o711)
        yield Path(name)
