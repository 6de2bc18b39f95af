"""An estate of many small deployments on the sim cloud, under `director serve`."""

import shutil
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from threading import Event

import psutil

from director import Director
from tests.benchmarks.fleets import DATA
from tests.benchmarks.measuring import Cost, cost_of, cpu_of, finish, median_of
from tests.support.command_line import Command
from tests.support.serving import release_tarball, serving, stemcell_tarball

CLIENTS = 8
BUSY_SECONDS = 8
DEPLOYS = 10
"""How many deploys through the server make one run. One alone is too short for the clock of CPU time."""

JOBS = {
    "db": {
        "templates": {"config/db.conf": "port={{ p('port') }}\npassword={{ p('password') }}\n"},
        "properties": {"port": {"default": 5432}, "password": {}},
        "provides": [{"name": "db", "type": "db", "properties": ["port", "password"]}],
    },
    "web": {
        "templates": {"config/web.conf": "db={{ link('db').instances[0].address }}:{{ link('db').p('port') }}\n"},
        "consumes": [{"name": "db", "type": "db"}],
    },
}
MANIFEST = """\
name: {name}
releases: [{{name: app, version: '1'}}]
stemcells: [{{alias: default, os: linux, version: '1'}}]
variables: [{{name: password, type: password}}]
update: {{canaries: 1, max_in_flight: 1, canary_watch_time: 0-30000, update_watch_time: 0-30000}}
instance_groups:
- name: db
  instances: 1
  azs: [z1]
  vm_type: small
  stemcell: default
  persistent_disk: 1024
  networks: [{{name: default}}]
  jobs:
  - {{name: db, release: app, properties: {{password: ((password))}}, provides: {{db: {{shared: true}}}}}}
- name: web
  instances: 1
  azs: [z2]
  vm_type: small
  stemcell: default
  networks: [{{name: default}}]
  jobs: [{{name: web, release: app}}]
"""

ROW = "{:<52}{:>8}{:>8}{:>24}".format


def manifest_file(folder, name):
    path = folder / "manifest.yml"
    path.write_text(MANIFEST.format(name=name))
    return path


def build(folder, size):
    """Deploys an estate in this process, which spares each deployment the start-up."""
    folder.mkdir()
    (folder / "release.tgz").write_bytes(release_tarball("app", "1", JOBS))
    (folder / "stemcell.tgz").write_bytes(stemcell_tarball("small", "linux"))
    with Director(folder / ".director", cloud="sim") as director:
        director.update_cloud_config(DATA / "cloud-config.yml")
        director.upload_release(folder / "release.tgz")
        director.upload_stemcell(folder / "stemcell.tgz")
        for number in range(size):
            director.deploy(manifest_file(folder, f"team-{number}"))
    return folder


def command_in(folder):
    return Command(folder, "-n", "--cloud", "sim", own_process=True)


def served(folder):
    """A server that is given the silence limit of a real cloud, where the sim cloud's own is 15 s."""
    return serving(command_in(folder), "--silence", 90)


def cost_for(server, work):
    """What `work` takes in wall time, and of the server's CPU."""
    process = psutil.Process(server.daemon.process.pid)
    before, began = cpu_of(process), time.perf_counter()
    work()
    return Cost(time.perf_counter() - began, cpu_of(process) - before, 0)


def command_deploy(source, scratch):
    """The cost of one more deployment by the command, in a copy of a director."""
    shutil.rmtree(scratch, ignore_errors=True)
    shutil.copytree(source, scratch, ignore=shutil.ignore_patterns("tasks"))
    return cost_of(command_in(scratch), "deploy", manifest_file(scratch, "new"))


def server_deploy(server):
    """The cost of one more deployment through the server. Each is deleted again, outside the measurement."""
    client, costs = server.admin, []
    for _ in range(DEPLOYS):
        text = MANIFEST.format(name="new")
        costs.append(cost_for(server, lambda text=text: finish(client, client.send_yaml("/deployments", text), 0.02)))
        finish(client, client.delete("/deployments/new"), 0.02)
    return Cost(*(sum(column) / DEPLOYS for column in zip(*costs, strict=True)))


def info_while_listing(server):
    """The times that `/info` takes while other clients list the deployments without a pause, and their listings."""
    credentials, done = (server.variables["BOSH_CLIENT"], server.variables["BOSH_CLIENT_SECRET"]), Event()

    def keep_listing(client):
        listings = 0
        while not done.is_set():
            client.get("/deployments").raise_for_status()
            listings += 1
        return listings

    with ThreadPoolExecutor(CLIENTS) as threads:
        listers = [threads.submit(keep_listing, server.client(*credentials)) for _ in range(CLIENTS)]
        times, end = [], time.monotonic() + BUSY_SECONDS
        try:
            while time.monotonic() < end:
                times.append(server.admin.get("/info").raise_for_status().elapsed.total_seconds())
                time.sleep(0.02)
        finally:
            done.set()
    return times, sum(lister.result() for lister in listers)


def show(what, costs, on_empty=()):
    cost, ratios = median_of(costs), ""
    if on_empty:
        empty = median_of(on_empty)
        ratios = f"{cost.wall / empty.wall:.2f}, {cost.cpu / empty.cpu:.2f}"
    print(ROW(what, f"{cost.wall:.3f}", f"{cost.cpu:.3f}", ratios), flush=True)


def measure(full, empty, scratch, runs):
    print(ROW("", "Wall s", "CPU s", "Times empty: wall, CPU"))
    pairs = [[command_deploy(source, scratch) for source in (full, empty)] for _ in range(runs)]
    show("deploy, of one more", *zip(*pairs, strict=True))
    with served(full) as server, served(empty) as other:
        for arguments in (["deployments"], ["cloud-check", "--report"], ["cloud-check", "--auto"]):
            show(" ".join(arguments), [cost_of(command_in(full), *arguments) for _ in range(runs)])
        server.admin.json("/info")  # The first request of a user has the password hashed.
        listings = [cost_for(server, lambda: server.admin.json("/deployments")) for _ in range(runs + 1)]
        show("GET /deployments, the first", listings[:1])
        show("GET /deployments, again", listings[1:])
        pairs = [[server_deploy(one) for one in (server, other)] for _ in range(runs + 1)]
        show("POST /deployments, of one more", *zip(*pairs[1:], strict=True))
        times, listed = info_while_listing(server)
    spread = f"median {1000 * median(times):.0f} ms, at most {1000 * max(times):.0f} ms of {len(times)}"
    print(f"GET /info, while {CLIENTS} clients list the deployments {listed} times: {spread}")


def main(runs, deployments):
    with TemporaryDirectory() as name:
        folder, began = Path(name), time.perf_counter()
        full, empty = build(folder / "full", deployments), build(folder / "empty", 0)
        print(f"{deployments:,} deployments of two instances, made in {time.perf_counter() - began:.0f} s")
        measure(full, empty, folder / "copy", runs)
