"""The recorded day of an operator of BOSH, staged again: its inputs, its mishaps, and our ids in place of BOSH's."""

import fcntl
import json
import os
import re
import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

import yaml

from director.clouds.sim import SimRecords
from director.system import files
from tests.support.command_line import Command
from tests.support.cpi_clouds import cpi_rig
from tests.support.environment import require_shared
from tests.support.loopback import deleting_everything, processes_of
from tests.support.serving import on_sim, release_tarball, serving, stemcell_tarball
from tests.support.waiting import eventually

_WHILE_CANCELLED_DEPLOY_RUNS = ("tasks-running", "locks", "cancel-task")
_SUBNET = f"127.62.{os.getpid() % 256}."
_UUID = "[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"
_PRE_START = """#!/bin/sh
{% if p('pre_start_sleep') %}while [ -e 'GATE' ]; do sleep 0.1; done; sleep 1{% endif %}
echo starting
exit {{ p('pre_start_exit') }}
"""


@dataclass
class Step:
    name: str
    command: list
    exit: int
    exchanges: list = field(default_factory=list)
    """Pairs of a request and BOSH's response."""

    @property
    def task(self):
        """BOSH's number for the last task that it made."""
        locations = [response["headers"]["Location"] for _, response in self.exchanges if response["status"] == 302]
        return locations[-1].rpartition("/")[2] if locations else None


def recorded_steps():
    """Those named signed-* were recorded on a second director; here that is the same one, after its clean-up."""
    steps = {}
    for line in map(json.loads, require_shared("protocols/http.jsonl").read_text().splitlines()):
        if "command" in line:
            steps[line["step"]] = Step(line["step"], line["command"][1:], line["exit"])
        else:
            steps[line["step"]].exchanges.append((line["request"], line["response"]))
    return steps


class Day:
    def __init__(self, server, cloud):
        self.server, self.admin, self.cloud = server, server.admin, cloud
        self.steps = recorded_steps()
        self.release = release_tarball("tiny", "1", _jobs(cloud.gate), {"libgreet": [], "greeter": ["libgreet"]})
        self.stemcell = stemcell_tarball("tiny-stemcell", "ubuntu-jammy")
        self._tasks = {}

    def run(self, perform):
        """Calls `perform` with each step, once the cloud is as it was then."""
        self.server.command("update-resurrection", "off")
        for step in self.steps.values():
            if step.name == "deploy-cancelled":
                self._cancel(step, perform)
            elif step.name not in _WHILE_CANCELLED_DEPLOY_RUNS:
                self._stage(step.name)
                perform(step)
                self._note_task(step)

    def our_task(self, recorded):
        return self._tasks[recorded]

    def ours(self, text):
        """A recorded argument, path or body, with our ids, addresses of this test's own, and patient watch times."""
        text = text.replace("127.0.10.", _SUBNET).replace("1000-5000", "0-60000")
        return re.sub(f"web/{_UUID}", lambda _: f"web/{self._instance('web')['id']}", text)

    def _stage(self, name):
        if name == "vms-agent-dead":
            self.cloud.silence(self._instance("store")["cid"])
        elif name == "signed-deploy":
            self.admin.follow(self.admin.send_tarball("/stemcells", self.stemcell))
            self.admin.follow(self.admin.send_tarball("/releases", self.release))
        self.cloud.stage(name)

    def _cancel(self, step, perform):
        with ThreadPoolExecutor(1) as background:
            with self.cloud.holding_up_deploys():
                deploying = background.submit(perform, step)
                eventually(lambda: self.admin.json("/locks") or deploying.done())
                self._note_task(step)
                for name in _WHILE_CANCELLED_DEPLOY_RUNS:
                    perform(self.steps[name])
            deploying.result()

    def _note_task(self, step):
        if step.task:
            self._tasks[step.task] = str(self.admin.json("/tasks", limit=1, verbose=2)[0]["id"])

    def _instance(self, group):
        return next(i for i in self.admin.json("/deployments/demo/instances") if (i["job"], i["index"]) == (group, 0))


def _jobs(gate):
    numbers = {"pre_start_exit": {"default": 0}, "pre_start_sleep": {"default": 0}}
    errand = "#!/bin/sh\necho smoke ran\necho a warning >&2\nexit {{ p('exit_code') }}\n"
    return {
        "motd": {"templates": {"config/motd": "welcome"}},
        "smoke": {"templates": {"bin/run": errand}, "properties": {"exit_code": {}}},
        "store": {
            "templates": {"config/port": "{{ p('port') }}"},
            "packages": ["libgreet"],
            "provides": [{"name": "store", "type": "kv", "properties": ["port"]}],
            "properties": {"port": {"default": 7000}},
        },
        "web": {
            "templates": {"config/web": "{{ p('greeting') }}", "bin/pre-start": _PRE_START.replace("GATE", str(gate))},
            "packages": ["greeter"],
            "consumes": [{"name": "store", "type": "kv"}],
            "properties": {"greeting": {}, **numbers},
        },
    }


class _Cloud:
    """One whose VMs really run their scripts."""

    runs_scripts = True

    def __init__(self, command, state):
        self.command, self.state = command, state
        self.gate = state / "gate"

    @contextmanager
    def holding_up_deploys(self):
        self.gate.touch()
        try:
            yield
        finally:
            self.gate.unlink()


class _Sim(_Cloud):
    runs_scripts = False

    def stage(self, step):
        method = {"deploy-fail-pre-start": "pre-start", "deploy-fail-cpi": "create_vm"}.get(step)
        self._configure(fail=[{"method": method}] if method else [])

    def silence(self, cid):
        SimRecords(self.state / "sim").silence_agent(cid)

    @contextmanager
    def holding_up_deploys(self):
        self._configure(latency={"pre-start": 1})
        with (self.state / "sim/lock").open() as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            yield

    def _configure(self, **config):
        (self.state / "sim").mkdir(exist_ok=True)
        (self.state / "sim/config.new").write_text(yaml.safe_dump(config))
        (self.state / "sim/config.new").replace(self.state / "sim/config.yml")


class _Local(_Cloud):
    def stage(self, step):
        """No VM can be made while another has every address."""
        hoarder = self.state / "local/vms/vm-0"
        files.remove(hoarder)
        if step == "deploy-fail-cpi":
            hoarder.mkdir()
            files.write_json(hoarder / "vm.json", {"networks": {n: {"ip": f"{_SUBNET}{n}"} for n in range(256)}})

    def silence(self, cid):
        for process in processes_of(self.state):
            with suppress(OSError):
                if cid in Path(f"/proc/{process}/cmdline").read_text():
                    os.kill(process, signal.SIGKILL)


class _Cpi(_Cloud):
    def __init__(self, command, rig):
        super().__init__(command, rig.state)
        self._cloud = rig.cloud

    def stage(self, step):
        if step == "deploy-fail-cpi":
            self._cloud.stage_fault("create_vm", error=("CloudError", "quota exceeded", False))

    def silence(self, cid):
        self._cloud.power_off(cid)


@contextmanager
def _cloud(folder, kind):
    if kind == "sim":
        yield _Sim(on_sim(folder), folder / ".director")
    elif kind == "local":
        with deleting_everything(folder / ".director"):
            yield _Local(Command(folder), folder / ".director")
    else:
        with cpi_rig(folder, "own" if kind == "cpi" else kind) as rig:
            yield _Cpi(Command(folder, *rig.flags(), "--agent-timeout", "15"), rig)


@contextmanager
def staged_day(folder, kind):
    """`kind` is sim, local, cpi, or bosh-agent for a CPI whose VMs run that."""
    recorded_steps()
    with _cloud(folder, kind) as cloud, serving(cloud.command) as server:
        yield Day(server, cloud)
