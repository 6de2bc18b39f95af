"""A run is killed at every point in turn, and then run again."""

import json
import shutil
from dataclasses import dataclass
from itertools import count

import pytest

from director.progress import Progress
from tests.support.crashes import dies_at, left_by_kills
from tests.support.disks import named, with_disk_types
from tests.support.invariants import assert_invariants, data_of
from tests.support.postgres import fresh_database
from tests.support.sim_director import SimDirector, group, manifest

TOUCHES = (
    "create_vm",
    "delete_vm",
    "stop",
    "start",
    "create_disk",
    "migrate_disk",
    "resize_disk",
    "update_disk",
    "compile_package",
)
SWAP = {"vm_strategy": "create-swap-delete"}
BEFORE = manifest(group("db", 2, "node", persistent_disk=100), group("web", 1))
AFTER = manifest(group("db", 1, "db", persistent_disk=200), group("web", 1))
SMALL = manifest(group("db", 1, persistent_disk=100))
LARGE = manifest(group("db", 1, persistent_disk=200))
SNAPSHOTS = {"snapshots": {"enabled": True}}


@dataclass
class Scenario:
    before: dict | None
    operation: callable
    outcome: dict
    """The size of each instance's disks together."""
    loses_vms: bool = False
    settings: dict | None = None
    has_snapshot: bool = False


SCENARIOS = {
    "compile, scale down, recreate and migrate": Scenario(
        BEFORE, lambda director: director.deploy(AFTER, recreate=True), {"db/0": 200, "web/0": None}
    ),
    "first deploy": Scenario(None, lambda director: director.deploy(SMALL), {"db/0": 100}),
    "swap": Scenario(
        manifest(group("db", 1, persistent_disk=100), update=SWAP), lambda d: d.recreate("demo"), {"db/0": 100}
    ),
    "new disks": Scenario(SMALL, lambda d: d.deploy(SMALL, recreate_persistent_disks=True), {"db/0": 100}),
    "hard stop": Scenario(SMALL, lambda director: director.stop("demo", hard=True), {"db/0": 100}),
    "repair": Scenario(SMALL, lambda director: director.cloud_check("demo"), {"db/0": 100}, loses_vms=True),
    "snapshot and resize": Scenario(
        SMALL, lambda d: d.deploy(LARGE), {"db/0": 200}, settings=SNAPSHOTS | {"enable_cpi_resize_disk": True}
    ),
    "named disks": Scenario(
        named(data="small", log="small"),
        lambda d: d.deploy(named(data="fast", new="large")),
        {"db/0": 30},
        settings={},
    ),
    "restore a snapshot": Scenario(
        SMALL, lambda d: d.restore_snapshot("demo", d.snapshots()[0].cid), {"db/0": 100}, False, SNAPSHOTS, True
    ),
    "delete": Scenario(BEFORE, lambda director: director.delete_deployment("demo"), {}),
}


class Experiment:
    """A state that is prepared for a scenario's operation."""

    def __init__(self, folder, scenario, database=None):
        self.scenario = scenario
        self.sim = sim = SimDirector(folder, database)
        if scenario.settings is not None:
            with_disk_types(sim).director.update_settings(scenario.settings)
        if scenario.before:
            sim.director.deploy(scenario.before)
        if scenario.has_snapshot:
            sim.director.take_snapshot("demo")
        for vm in sim.cloud.vms() if scenario.loses_vms else ():
            sim.cloud.lose_vm(vm.cid)
        self.data = data_of(sim)
        self.tasks = len(sim.director.tasks())
        sim.director.close()

    def run(self):
        self.scenario.operation(self.sim.another())

    def check_the_next_run(self, point):
        sim = self.sim
        sim.director = sim.another(lock_timeout=0)
        with sim.director as director:
            finished, known = self._finished_steps(), len(sim.cloud.calls())
            if not self._had_succeeded():
                self.scenario.operation(director)
            again = {c.get("instance") or c.get("package") for c in sim.cloud.calls()[known:] if _touches(c)}
            # Once jobs have run on a restored disk, it no longer holds just the snapshot, so a rerun makes another.
            assert self.scenario.has_snapshot or not again & finished, f"done again after a crash at point {point}"
            sizes = {i.name: sum(disk["mb"] for disk in i.disks) or None for i in director.instances()}
            assert sizes == self.scenario.outcome
            assert bool(director.snapshots()) == ("snapshots" in (self.scenario.settings or {}))
            assert_invariants(sim, self.data)
            assert {task.state for task in director.tasks()} <= {"done", "error"}

    def _finished_steps(self):
        """What the dead run had told the operator was done."""
        log = self.sim.state / f"tasks/{self.tasks + 1}/event"
        events = [json.loads(line) for line in log.read_text().splitlines()] if log.exists() else []
        ends = [
            event for event in events if event.get("state") == "finished" and event["stage"] != "Creating missing vms"
        ]
        return {Progress.of_event(0, event).subject.removesuffix(" (canary)") for event in ends}

    def _had_succeeded(self):
        """Asking for new VMs or disks after a success is a new request, not a rerun."""
        events = self.sim.director.events(task=self.tasks + 1, object_type="deployment").values()
        return any(event.action == "update" for event in events)


def _touches(call):
    return call["method"] in TOUCHES


@pytest.mark.parametrize("name", SCENARIOS)
def test_the_next_run_finishes_the_job_wherever_a_run_dies(tmp_path, name):
    experiment = Experiment(tmp_path, SCENARIOS[name])
    state = experiment.sim.state

    copies = left_by_kills(experiment.run, state)

    assert len(copies) > 10
    for point, copy in copies.items():
        shutil.rmtree(state)
        copy.rename(state)
        experiment.check_the_next_run(point)


def test_the_next_run_finishes_the_job_on_postgres(tmp_path):
    template = fresh_database()
    experiment = Experiment(tmp_path, SCENARIOS["compile, scale down, recreate and migrate"], template)
    sim, original = experiment.sim, experiment.sim.state.rename(tmp_path / "original")

    for point in count(0, 11):
        shutil.copytree(original, sim.state)
        sim.database = fresh_database(like=template)
        if not dies_at(point, experiment.run):
            break
        experiment.check_the_next_run(point)
        shutil.rmtree(sim.state)

    assert point > 150
