"""`director serve` and `director worker` in processes of their own, and an HTTP client that follows tasks."""

import hashlib
import json
import ssl
from contextlib import contextmanager
from dataclasses import dataclass
from uuid import uuid4

import httpx
import yaml

from tests.support.command_line import Command
from tests.support.cpi_clouds import free_address
from tests.support.tarballs import tarball
from tests.support.waiting import eventually


@dataclass
class Ended:
    """A task, as `GET /tasks/N` last gave it, with its output."""

    document: dict
    events: list
    results: list

    @property
    def error(self):
        return next((event["error"] for event in self.events if "error" in event), None)


class Client(httpx.Client):
    def __init__(self, variables, auth):
        trust = ssl.create_default_context(cadata=variables["BOSH_CA_CERT"])
        limits = httpx.Limits(keepalive_expiry=1)  # By default both ends drop an idle connection at the same moment.
        url = variables["BOSH_ENVIRONMENT"]
        super().__init__(base_url=url, verify=trust, auth=auth, timeout=60, limits=limits, trust_env=False)

    def json(self, path, **query):
        return self.get(path, params=query or None).raise_for_status().json()

    def send_yaml(self, path, document, **query):
        text = document if isinstance(document, str) else yaml.safe_dump(document)
        return self.post(path, content=text, params=query, headers={"Content-Type": "text/yaml"})

    def send_tarball(self, path, data, **query):
        return self.post(path, content=data, params=query, headers={"Content-Type": "application/x-compressed"})

    def deploy(self, manifest, state="done", **query):
        return self.follow(self.send_yaml("/deployments", manifest, **query), state)

    def follow(self, task, state="done"):
        """`task` is a number, or the response that queued it. It must end in `state`, unless that is None."""
        path = f"/tasks/{task if isinstance(task, int) else task_of(task)}"
        eventually(lambda: self.json(path)["timestamp"], seconds=200)
        outputs = [self.get(f"{path}/output", params={"type": kind}) for kind in ("event", "result")]
        ended = Ended(self.json(path), *([*map(json.loads, o.text.splitlines())] for o in outputs))
        assert state in (None, ended.document["state"]), ended.error
        return ended

    def instances(self, deployment="demo"):
        """By `GROUP/INDEX`, with what their agents say."""
        listed = self.follow(self.get(f"/deployments/{deployment}/instances?format=full")).results
        return {f"{instance['job_name']}/{instance['index']}": instance for instance in listed}


def task_of(response):
    assert response.status_code == 302, response.text
    return int(response.headers["Location"].removeprefix("/tasks/"))


class Daemon:
    """A command that runs until it is signalled."""

    def __init__(self, command, *arguments):
        self._log = command.folder / f"{arguments[0]}-{uuid4().hex[:8]}.log"
        with self._log.open("w") as log:
            self.process = command.start(*arguments, stdout=log, stderr=log)

    @property
    def log(self):
        return self._log.read_text()

    def wait_for(self, text):
        eventually(lambda: text in self.log or self.process.poll() is not None, seconds=120)
        assert text in self.log, self.log

    def kill(self):
        self.process.kill()
        self.process.wait()


@contextmanager
def running(command, *arguments, ready):
    daemon = Daemon(command, *arguments)
    try:
        daemon.wait_for(f"event={ready}")
        yield daemon
    finally:
        daemon.kill()
    assert "Traceback" not in daemon.log, daemon.log


class Server:
    def __init__(self, command, daemon):
        self.command, self.daemon = command, daemon
        self.variables = command.json("print-env")
        self._clients = []
        self.admin = self.client(self.variables["BOSH_CLIENT"], self.variables["BOSH_CLIENT_SECRET"])
        self.anonymous = self.client()

    def client(self, *credentials):
        self._clients.append(Client(self.variables, credentials or None))
        return self._clients[-1]

    def new_user(self, name, *flags):
        return self.client(name, self.command.json("create-user", name, *flags)["password"])

    def close(self):
        for client in self._clients:
            client.close()


@contextmanager
def serving(command, *flags):
    addresses = "--listen", "127.0.0.1:0", "--signal-address", free_address()
    with running(command, "serve", *addresses, *flags, ready="serving") as daemon:
        server = Server(command, daemon)
        try:
            yield server
        finally:
            server.close()


def on_sim(folder, *flags):
    """The command line of the director that a `SimDirector` in this folder is."""
    return Command(folder, "--cloud", "sim", *flags)


def release_tarball(name, version, jobs, packages=None):
    """Each job is its spec, whose `templates` give the text for each destination; each package, its dependencies."""
    members, listed = {}, {"jobs": [], "packages": []}

    def add(kind, part, files, **more):
        members[f"{kind}/{part}.tgz"] = archive = tarball(files)
        fingerprint = hashlib.sha256(repr((part, files)).encode()).hexdigest()
        sha1 = hashlib.sha1(archive).hexdigest()
        listed[kind].append({"name": part, "version": fingerprint, "fingerprint": fingerprint, "sha1": sha1, **more})

    for job, spec in jobs.items():
        sources = {destination: f"{destination.rpartition('/')[2]}.j2" for destination in spec["templates"]}
        files = {f"templates/{sources[destination]}": text for destination, text in spec["templates"].items()}
        about = spec | {"name": job, "templates": {source: destination for destination, source in sources.items()}}
        add("jobs", job, {"job.MF": yaml.safe_dump(about), "monit": "", **files}, packages=spec.get("packages", []))
    for package, dependencies in (packages or {}).items():
        add("packages", package, {"packaging": 'touch "$BOSH_INSTALL_TARGET/built"\n'}, dependencies=dependencies)
    about = {"name": name, "version": version, "commit_hash": "0123abc", "uncommitted_changes": False}
    return tarball({"release.MF": yaml.safe_dump(about | listed), **members})


def stemcell_tarball(name, os, version="1"):
    about = {"name": name, "version": version, "operating_system": os, "api_version": 3, "stemcell_formats": ["folder"]}
    return tarball({"stemcell.MF": yaml.safe_dump(about), "image": "image"})
