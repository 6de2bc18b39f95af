"""What the server tells Prometheus."""

import collections
from collections.abc import Iterator, Mapping
from itertools import chain
from typing import Any

from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, Counter, Histogram, ProcessCollector
from prometheus_client import generate_latest as exposition
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector
from starlette.responses import Response

from director.operations.estate.status import DeploymentStatus
from director.operations.repair import resurrection
from director.server.monitor import Monitor
from director.workspace import Workspace
from planners.errors import DirectorError

_PATIENCE_SECONDS = 6
"""How long a scrape waits for a check. Silent agents take five seconds, and Prometheus gives up after ten."""


class Metrics(Collector):
    """The Prometheus collector for requests, tasks, instances and resurrection."""

    def __init__(self, workspace: Workspace, monitor: Monitor) -> None:
        self._workspace = workspace
        self._monitor = monitor
        self._certificates = monitor.status.board.certificates
        self._registry = registry = CollectorRegistry()
        labels = ["method", "route", "status"]
        self._requests = Counter("director_http_requests", "Requests answered", labels, registry=registry)
        self._seconds = Histogram("director_http_request_seconds", "Time to answer a request", registry=registry)
        ProcessCollector(registry=registry)
        registry.register(self)

    def count_request(self, method: str, route: str, status: int, seconds: float) -> None:
        self._requests.labels(method, route, status).inc()
        self._seconds.observe(seconds)

    def response(self) -> Response:
        return Response(exposition(self._registry), headers={"Content-Type": CONTENT_TYPE_LATEST})

    def collect(self) -> Iterator[Metric]:
        store, verdict = self._workspace.store, self._monitor.verdict
        names = sorted(store.deployments.stamps())
        tasks = {(state.value,): count for state, count in store.tasks.counts().items()}
        yield _gauge("tasks", "Tasks", ["state"], tasks)
        yield _gauge("instances", "Instances", ["deployment", "state"], store.instance_counts())
        held_off = {(name,): int(name in verdict.held_off) for name in names}
        yield _gauge("resurrection_held_off", "1 while too many are silent at once", ["deployment"], held_off)
        yield _gauge("resurrection_enabled", "1 unless it is switched off", [], {(): int(resurrection.is_on(store))})
        yield from self._of_status()
        yield from self._of_certificates()
        yield CounterMetricFamily("director_repairs_queued", "Repairs that this server queued", self._monitor.repairs)

    def _of_status(self) -> Iterator[Metric]:
        estate = self._monitor.status.estate(patience=_PATIENCE_SECONDS)
        failing, silent, behind, steps = {}, {}, {}, {}
        dead = collections.defaultdict(set)  # These count during their repair too, when the status leaves them out.
        for watched in self._monitor.silent:
            dead[watched.deployment].add(watched.instance.name)
        for one in estate.statuses:
            name = one.deployment
            failing[name,], silent[name,] = len(one.failing), len(dead[name].union(one.silent))
            behind[name,] = len(one.reasons)
            if task := one.task:
                steps[name, str(task.id), "done"], steps[name, str(task.id), "total"] = task.done, task.total
        causes = collections.Counter(chain.from_iterable(map(_causes, estate.statuses)))
        yield _gauge("failing_instances", "Instances whose jobs should run and do not", ["deployment"], failing)
        yield _gauge("silent_instances", "Instances whose VM is missing or silent", ["deployment"], silent)
        yield _gauge("behind", "Reasons why a deployment is behind", ["deployment"], behind)
        yield _gauge("behind_reasons", "Those reasons by their cause", ["deployment", "cause"], causes)
        yield _gauge("task_steps", "Steps of the task under way", ["deployment", "task", "steps"], steps)
        yield _gauge("status_current", "1 unless these are from an earlier check", [], {(): int(estate.is_current)})

    def _of_certificates(self) -> Iterator[Metric]:
        """The certificates' times. If a config server is down they are those last read, and the other metrics stay."""
        try:
            found, is_current = self._certificates.certificates(), True
        except DirectorError:
            found, is_current = self._certificates.last_read(), False
        ends = {(each.deployment or "", each.name): each.not_after.timestamp() for each in found}
        yield _gauge("certificate_expiry_timestamp_seconds", "When a certificate expires", ["deployment", "name"], ends)
        yield _gauge("certificates_current", "1 unless the certificates could not be read", [], {(): int(is_current)})


def _causes(one: DeploymentStatus) -> list[tuple[str, str]]:
    return [(one.deployment, reason.cause.value) for reason in one.reasons]


def _gauge(name: str, meaning: str, labels: list[str], values: Mapping[Any, float]) -> Metric:
    gauge = GaugeMetricFamily(f"director_{name}", meaning, labels=labels)
    for key, value in values.items():
        gauge.add_metric(key, value)
    return gauge
