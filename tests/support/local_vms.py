"""Drives the local cloud by hand, with real processes, as the updater would."""

import asyncio
import base64
import hashlib
import os
import random
import re
import shutil
import signal
import subprocess
import uuid
from contextlib import suppress
from pathlib import Path

import pytest

from director.blobs import BlobFolder
from director.clouds.base import Context, CpiError
from director.clouds.hosted.cloud import HostedCloud
from director.clouds.local.cpi import LocalCpi
from director.clouds.local.sandbox import why_unavailable
from director.vm_agent import processes
from tests.support.environment import require_program
from tests.support.tarballs import files_in, tarball
from tests.support.waiting import eventually

in_both_modes = pytest.mark.parametrize("mode", ["plain", "sandboxed"])

SLEEPER = 'echo $$ > "$VCAP_ROOT/sys/run/app/$1.pid"; exec sleep 600'


def script(body):
    return f"#!/bin/sh\n{body}\n"


def check(name, extra="", program="ctl"):
    """A monit entry of the job `app`, whose start program is given the process's name."""
    return (
        f"check process {name} with pidfile /var/vcap/sys/run/app/{name}.pid\n"
        f'  start program "/var/vcap/jobs/app/bin/{program} {name}"\n  {extra}\n'
    )


def sleeper_job(**more):
    return {"app/monit": check("app"), "app/bin/ctl": script(SLEEPER), **more}


def is_alive(pid):
    return processes.Process.at(pid) is not None


def refuse_bubblewrap(folder, monkeypatch):
    """As on a host where it is installed but user namespaces are forbidden."""
    folder.mkdir()
    (folder / "bwrap").write_text(script("echo 'bwrap: No permissions to create a namespace' >&2; exit 1"))
    (folder / "bwrap").chmod(0o755)
    monkeypatch.setenv("PATH", f"{folder}:{os.environ['PATH']}")


@pytest.fixture
def mode():
    return "plain"


@pytest.fixture
def host(tmp_path, monkeypatch, mode):
    yield from opened_host(tmp_path, monkeypatch, mode)


def opened_host(tmp_path, monkeypatch, mode):
    """Its state folder has spaces in its path, and is too long for a socket's address."""
    if mode == "plain":
        refuse_bubblewrap(tmp_path / "bin", monkeypatch)
    elif require_program("bwrap") and why_unavailable(tmp_path):
        pytest.skip("bubblewrap is refused here")
    host = Host(tmp_path / ("a long name " * 9) / "state")
    yield host
    host.close()


class Host:
    remove_by_hand = staticmethod(shutil.rmtree)

    def __init__(self, state):
        self.vm_class = Vm
        self.root = state / "local"
        self.blobs = BlobFolder(state / "blobs")
        self.cloud = HostedCloud(LocalCpi(self.root.resolve()), self.blobs)
        self.run = (runner := asyncio.Runner()).run
        self._close_loop = runner.close
        generator = random.SystemRandom()
        subnet = f"127.{generator.randrange(20, 250)}.{generator.randrange(256)}"
        self._addresses = (f"{subnet}.{last}" for last in range(10, 250))

    def call(self, method, *arguments, request_id=None):
        return self.run(self.cloud.call(method, arguments, Context(request_id=request_id)))

    def refusal(self, method, *arguments):
        with pytest.raises(CpiError) as caught:
            self.call(method, *arguments)
        return f"{caught.value.type}: {caught.value}"

    def network(self, ip=None):
        return {"default": {"type": "manual", "ip": ip or next(self._addresses)}}

    def vm(self, networks=None, stemcell="built-in"):
        agent_id = str(uuid.uuid4())
        cid, networks = self.call("create_vm", agent_id, stemcell, {}, networks or self.network(), [], {})
        return self.vm_class(self, agent_id, cid, networks["default"]["ip"])

    def disk(self, **contents):
        cid = self.call("create_disk", 64, {}, None)
        for name, text in contents.items():
            (self.root / "disks" / cid / "data" / name).write_text(text)
        return cid

    def on_disk(self, cid):
        return {path.name: path.read_text() for path in (self.root / "disks" / cid / "data").iterdir()}

    def blob(self, content):
        with self.blobs.writing(blob_id := str(uuid.uuid4())) as file:
            file.write(content)
        return {"blobstore_id": blob_id, "sha1": hashlib.sha1(content).hexdigest()}

    def close(self):
        for folder in self.root.glob("vms/vm-*"):
            self.call("delete_vm", folder.name)
        self.run(self.cloud.close())
        self._close_loop()


class Vm:
    def __init__(self, host, agent_id, cid, ip):
        self.host, self.agent_id, self.cid, self.ip = host, agent_id, cid, ip
        self.folder = host.root / "vms" / cid
        self.vcap = self.folder / "vcap"
        self._mark = f"{cid}-{self.folder.stat().st_ino}"

    def post(self, method, *arguments):
        return self.host.run(self.host.cloud.send(self.agent_id, method, arguments, Context()))

    def send(self, method, *arguments):
        return self.result_of(self.post(method, *arguments))

    def result_of(self, value):
        while isinstance(value, dict) and "agent_task_id" in value:
            value = self.post("get_task", value["agent_task_id"])
        return value

    def spec(self, templates, **more):
        """Upload the rendered files, given by `JOB/PATH`, and give a spec that names them."""
        archive = tarball(templates)
        blob_id, checksum = str(uuid.uuid4()), hashlib.sha1(archive).hexdigest()
        payload = base64.b64encode(archive).decode()
        self.send("upload_blob", {"blob_id": blob_id, "checksum": checksum, "payload": payload})
        jobs = dict.fromkeys(path.partition("/")[0] for path in templates)
        return {
            "job": {"name": "group", "templates": [{"name": job, "version": "1"} for job in jobs]},
            "rendered_templates_archive": {"blobstore_id": blob_id, "sha1": checksum},
            "configuration_hash": checksum,
            **more,
        }

    def apply(self, templates, **more):
        self.send("apply", spec := self.spec(templates, **more))
        return spec

    def start(self, templates=None, **more):
        """Gives the first job state other than `starting`."""
        if templates:
            self.apply(templates, **more)
        self.send("start")
        return eventually(lambda: (state := self.job_state()) != "starting" and state)

    def job_state(self):
        return self.send("get_state")["job_state"]

    def compile(self, name, source, dependencies=None):
        blob = self.host.blob(source if isinstance(source, bytes) else tarball(source))
        reply = self.send("compile_package", blob["blobstore_id"], blob["sha1"], name, "v.1", dependencies or {})
        return {"name": name, "version": "v.1", **reply["result"]}

    def logs(self, *filters):
        blob = self.send("fetch_logs", "job", list(filters) or None)
        return {name: data.decode() for name, data in self.files_of(blob).items()}

    def files_of(self, blob):
        return files_in(self.host.blobs.path(blob["blobstore_id"]).read_bytes())

    def attach(self, disk):
        self.send("add_persistent_disk", disk, self.host.call("attach_disk", self.cid, disk))
        self.send("mount_disk", disk)

    def pid(self, name="app"):
        """The host's number for the process in a pidfile, or None if it has ended in a sandbox."""
        path = self.vcap / "sys/run/app" / f"{name}.pid"

        def written():
            with suppress(FileNotFoundError):
                return path.read_text()

        number = eventually(written).strip()
        if not (self.folder / "agent").exists():
            return int(number)
        for process in self.processes():
            with suppress(OSError):
                if re.search(rf"^NSpid:.*\t{number}$", Path(f"/proc/{process.pid}/status").read_text(), re.MULTILINE):
                    return process.pid
        return None

    def processes(self):
        return processes.find(processes.VM_MARK, self._mark)

    def shell(self, command):
        return subprocess.run(self.host.cloud.shell(self.cid, command), capture_output=True, text=True, check=False)

    def kill_agent(self):
        first, agent, *_ = self.processes()
        assert processes.status_of(agent.pid).parent == first.pid
        agent.signal(signal.SIGKILL)
        eventually(lambda: not agent.is_alive())

    def lose_power(self):
        processes.kill_all(processes.VM_MARK, self._mark)

    def environment_of(self, name="app"):
        entries = Path(f"/proc/{self.pid(name)}/environ").read_text().split("\0")
        return dict(entry.split("=", 1) for entry in entries if entry)
