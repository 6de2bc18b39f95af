"""Says of each deployment what is failing, what is running and what is out of date. It takes no lock."""

import time
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping

from director.operations.credentials.certificates import CertificateCache, CertificateInfo
from director.operations.estate.behind import Backlog
from director.operations.estate.health import HealthCheck
from director.tasks import step_count
from director.tasks.retention import QUERIES
from director.tasks.running import task_file
from director.workspace import Workspace
from models.deployments import not_found
from models.tasks import Task, TaskState
from planners.deployments.behind import Cause, Reason, expiring
from planners.errors import DirectorError
from planners.frozen import frozen, replace
from planners.repair.health import Health


@frozen
class TaskProgress:
    """A task that is under way, and how many of its steps are done. `total` is 0 until it carries out a plan."""

    id: int
    done: int
    total: int
    description: str
    is_queued: bool = False


@frozen
class DeploymentStatus:
    """How one deployment stands."""

    deployment: str
    parent: str | None = None
    instances: int = 0
    failing: tuple[str, ...] = ()
    """The `GROUP/INDEX` of each instance whose jobs should run and do not."""
    silent: tuple[str, ...] = ()
    """The `GROUP/INDEX` of each instance whose agent does not answer, or whose VM is missing."""
    reasons: tuple[Reason, ...] = ()
    """Why it is behind."""
    task: TaskProgress | None = None

    @property
    def behind(self) -> tuple[str, ...]:
        return tuple(reason.text for reason in self.reasons)

    def health_by_instance(self) -> dict[str, str]:
        """Gives "failing" or "silent" for each `GROUP/INDEX` that is not well."""
        return dict.fromkeys(self.failing, "failing") | dict.fromkeys(self.silent, "silent")

    @property
    def is_unwell(self) -> bool:
        """Whether an instance is failing or silent, or its records are damaged."""
        return bool(self.failing or self.silent or any(reason.cause is Cause.DAMAGED for reason in self.reasons))


def status(workspace: Workspace, deployment: str | None = None) -> list[DeploymentStatus]:
    """Lists a deployment and those nested in it, or else all, the worst first."""
    deployments = workspace.store.deployments
    if deployment is not None and not deployments.stamps([deployment]):
        raise not_found(deployment, deployments.stamps())
    return StatusBoard(workspace).read(None if deployment is None else deployments.tree(deployment))


def task_progress(workspace: Workspace, task: Task) -> TaskProgress:
    done, total = step_count.read_count(task_file(workspace, task.id, step_count.FILE))
    return TaskProgress(task.id, done, total, task.description, task.state is TaskState.QUEUED)


def worst_first(statuses: Iterable[DeploymentStatus]) -> list[DeploymentStatus]:
    """Sorts by the number of instances that are down. Then come failed deploys, tasks, and whatever is behind."""

    def rank(one: DeploymentStatus) -> tuple[int, bool, bool, bool, bool, str]:
        down, is_urgent = len(one.failing) + len(one.silent), any(reason.is_urgent for reason in one.reasons)
        return -down, not one.is_unwell, not is_urgent, not one.task, not one.reasons, one.deployment

    return sorted(statuses, key=rank)


class StatusBoard:
    """Reads the status again and again, and works out anew only what has changed in between.

    Each check is for one thread at a time. `last_read` is quick, and any thread may call it meanwhile.
    """

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self.health = HealthCheck(workspace)
        self.certificates = CertificateCache(workspace)
        self._backlog = Backlog(workspace)
        self._health: dict[str, Health] = {}
        self._behind: dict[str, tuple[Reason, ...]] = {}

    def read(self, names: Collection[str] | None = None) -> list[DeploymentStatus]:
        """Asks the agents of some deployments or of all, and looks for what they are behind with."""
        self.check_health(names)
        self.check_behind(names)
        return self.last_read(names)

    def check_health(self, names: Collection[str] | None = None) -> None:
        found = self.health.check(self._workspace.store.deployments.stamps(names))
        self._health = found if names is None else self._health | found

    def check_behind(self, names: Collection[str] | None = None) -> None:
        found = self._backlog.reasons(self._workspace.store.deployments.stamps(names))
        for name, some in self._expiring().items():
            if name in found:
                found[name] += tuple(some)
        self._behind = found if names is None else self._behind | found

    def last_read(self, names: Collection[str] | None = None) -> list[DeploymentStatus]:
        """Returns the deployments and tasks as they are now, with the health and the reasons that were last read."""
        store, statuses = self._workspace.store, []
        with store.database.reading():
            parents, sizes, tasks = store.deployments.parents(), store.deployments.sizes(), self._tasks()
        for name in parents if names is None else parents.keys() & names:
            health, reasons = self._health.get(name) or Health(), self._behind.get(name, ())
            one = DeploymentStatus(name, parents[name], sizes.get(name, 0), health.failing, health.silent, reasons)
            statuses.append(replace(one, task=tasks[name]) if name in tasks else one)
        return worst_first(statuses)

    def _tasks(self) -> Mapping[str, TaskProgress]:
        """The task of each deployment: the one that holds its lock, or else the oldest that waits."""
        store = self._workspace.store
        if not (unfinished := {task.id: task for task in store.tasks.unfinished()}):
            return {}
        tasks = {task.deployment: task for task in unfinished.values() if task.description not in QUERIES}
        holders = {each.name: unfinished[each.task] for each in store.locks.held() if each.task in unfinished}
        found = {name: holders.get(root) or tasks.get(name) for name, root in store.deployments.roots().items()}
        progress = {task.id: task_progress(self._workspace, task) for task in set(found.values()) if task}
        return {name: progress[task.id] for name, task in found.items() if task}

    def _expiring(self) -> Mapping[str, list[Reason]]:
        try:
            listed: list[CertificateInfo] = self.certificates.certificates()
        except DirectorError:  # A config server that is down must not hide the rest.
            listed = self.certificates.last_read()
        found, now = defaultdict(list), time.time()
        for each in listed:
            if each.deployment and (reason := expiring(each.name, each.not_after.timestamp(), now)):
                found[each.deployment].append(reason)
        return found
