"""The monitor and the queue run in this process, on a clock that the test moves."""

import asyncio
import threading
from types import SimpleNamespace

import pytest

from director import Operator, Options
from director.clouds.sim import SimCloud
from director.operations.repair import resurrection
from director.server import monitor, status_watch
from director.server.metrics import Metrics
from director.server.queue import TaskQueue
from director.workspace import Workspace
from models.queue import Lane
from models.tables import Document
from planners.errors import DirectorError
from planners.repair.resurrection import Watched, judge
from tests.support.sim_director import SimDirector, group, manifest
from tests.support.waiting import eventually

pytestmark = pytest.mark.slow

LIMIT = 60


class Watch(SimDirector):
    def __init__(self, folder):
        super().__init__(folder)
        self.now = 0
        self.workspace = Workspace(self.state, None, None, Options())
        self.queue = TaskQueue(self.workspace)
        self.monitor = monitor.Monitor(self.workspace, self.queue, LIMIT)

    def deploy(self, *groups, name="demo"):
        self.director.deploy(manifest(*groups, name=name, update={"canaries": 0, "max_in_flight": 50}))
        self.monitor.look()

    def lose(self, *names, deployment="demo"):
        instances = self.instances(deployment)
        for name in names:
            self.cloud.lose_vm(instances[name].vm_cid)

    def wait(self, seconds):
        for _ in range(0, seconds, 10):
            self.now += 10
            self.monitor.look()

    def queued(self):
        return sorted(task.deployment for task in self.workspace.store.tasks.unfinished())

    def work(self):
        stopping = threading.Event()
        worker = threading.Thread(target=self.queue.work, args=(Lane.CHANGES, stopping))
        worker.start()
        try:
            eventually(lambda: not self.queued())
        finally:
            stopping.set()
            worker.join()

    def silent(self):
        metrics = Metrics(self.workspace, self.monitor).collect()
        return next(metric for metric in metrics if metric.name == "director_silent_instances").samples[0].value

    def alive(self):
        return sorted(vm.instance for vm in self.cloud.vms() if vm.job_state == "running")


@pytest.fixture
def watch(tmp_path, monkeypatch):
    watch = Watch(tmp_path)
    monkeypatch.setattr(status_watch, "FRESH_SECONDS", 0)
    monkeypatch.setattr(status_watch, "_REST_FACTOR", 0)
    monkeypatch.setattr(monitor, "time", SimpleNamespace(monotonic=lambda: watch.now))
    return watch


def test_a_dead_vm_is_rebuilt_with_its_disk_and_address_once_the_limit_has_passed(watch):
    watch.deploy(group("db", 2, persistent_disk=8))
    before = watch.instances()
    watch.lose("db/1")

    watch.wait(LIMIT)
    assert watch.queued() == []
    watch.wait(10)
    watch.work()

    after = watch.instances()
    assert watch.alive() == ["db/0", "db/1"]
    assert after["db/0"] == before["db/0"]
    assert (after["db/1"].disk_cid, after["db/1"].ips) == (before["db/1"].disk_cid, before["db/1"].ips)
    assert watch.director.tasks()[0].user == "resurrector"


def test_each_deployment_has_at_most_one_repair_queued_whatever_the_number_of_servers(watch):
    for name in ("one", "two"):
        watch.deploy(group("web", 2), name=name)
        watch.lose("web/0", "web/1", deployment=name)

    watch.wait(4 * LIMIT)
    watch.monitor = monitor.Monitor(watch.workspace, TaskQueue(watch.workspace), LIMIT)
    watch.wait(2 * LIMIT)

    assert watch.queued() == ["one", "two"]


def test_nothing_is_rebuilt_while_a_large_share_is_silent_at_once(watch):
    watch.deploy(group("web", 8))
    watch.lose("web/0")
    watch.configure(fail=[{"method": "ping", "instance": f"web/{index}"} for index in range(1, 5)])

    watch.wait(3 * LIMIT)
    assert (watch.queued(), watch.monitor.verdict.held_off) == ([], {"demo"})

    watch.configure()
    watch.wait(10)
    assert (watch.queued(), watch.monitor.verdict.held_off) == (["demo"], set())


@pytest.mark.parametrize(("silent", "total", "is_held"), [(4, 4, False), (5, 25, True), (5, 26, False)])
def test_an_outage_is_at_least_five_agents_and_a_fifth_of_them(silent, total, is_held):
    silences = [(Watched("demo", None), 61 if index < silent else 0) for index in range(total)]

    assert bool(judge(silences, LIMIT).held_off) == is_held


def test_an_outage_across_small_deployments_holds_off_in_all_even_before_each_has_reached_the_limit():
    silences = [(Watched(str(n), None), seconds) for n, seconds in enumerate([61, 50, 45, 40, 35])]

    assert judge(silences, LIMIT).held_off == {"0"}


def test_switching_resurrection_off_also_stops_a_repair_that_is_queued(watch):
    watch.deploy(group("web"))
    watch.lose("web/0")
    watch.wait(2 * LIMIT)
    assert watch.queued() == ["demo"]

    resurrection.switch(watch.workspace, Operator(), on=False)
    watch.work()
    watch.wait(3 * LIMIT)
    assert (watch.alive(), watch.queued()) == ([], [])

    resurrection.switch(watch.workspace, Operator(), on=True)
    watch.wait(10)
    watch.work()
    assert watch.alive() == ["web/0"]


def test_what_is_stopped_ignored_or_excluded_by_a_config_does_not_come_back(watch):
    watch.deploy(group("web", 4), group("pet"))
    rule = {"enabled": False, "include": {"instance_groups": ["pet"]}}
    watch.director.update_config("resurrection", {"rules": [rule]}, name="pets")
    watch.director.ignore("demo", "web/0")
    watch.lose("web/0", "web/1", "web/2", "pet/0")
    watch.wait(2 * LIMIT)

    watch.director.stop("demo", "web/1", hard=True, converge=False)
    watch.work()

    assert watch.alive() == ["web/2", "web/3"]


def test_a_resurrection_config_that_cannot_be_read_is_not_stored(watch):
    with pytest.raises(DirectorError, match="unknown field `groups`"):
        watch.director.update_config("resurrection", {"rules": [{"enabled": False, "include": {"groups": ["pet"]}}]})

    assert watch.workspace.store.configs.current() == []


def test_a_repair_that_fails_is_not_tried_again_at_once(watch):
    watch.deploy(group("web"))
    watch.lose("web/0")
    watch.configure(fail=[{"method": "create_vm", "error": "VMCreationFailed"}])
    watch.wait(LIMIT + 10)
    watch.work()

    watch.wait(LIMIT - 10)
    assert watch.queued() == []
    watch.wait(2 * LIMIT)
    assert watch.queued() == ["demo"]


def test_the_silent_are_counted_while_a_run_is_stuck_but_a_vm_that_is_merely_replaced_is_not(watch, monkeypatch):
    watch.deploy(group("web", 2))
    counts, call = [], SimCloud.call

    def stay():
        watch.wait(10)
        counts.append(watch.silent())
        watch.wait(2 * LIMIT)
        counts.append(watch.silent())

    async def stuck(cloud, method, *arguments):
        if method == "create_vm":
            await asyncio.to_thread(stay)
        return await call(cloud, method, *arguments)

    monkeypatch.setattr(SimCloud, "call", stuck)
    watch.lose("web/0")
    watch.wait(LIMIT + 10)
    watch.work()
    watch.wait(10)
    assert (counts, watch.silent()) == ([1, 1], 0)

    watch.lose("web/1")
    watch.director.recreate("demo", "web/0", converge=False)
    assert (counts[2:], watch.queued()) == ([1, 1], [])


def test_a_deployment_that_cannot_be_read_keeps_no_other_from_its_repair(watch):
    watch.director.deploy(manifest(group("web"), name="broken"))
    watch.workspace.store.database.change(Document.update(sealed=b"damaged").where(Document.deployment == "broken"))
    watch.deploy(group("web", 3))
    watch.lose("web/1")

    watch.wait(2 * LIMIT)

    assert watch.queued() == ["demo"]
