"""Keeps the status of the deployments at hand for pages and metrics. It works only while somebody is looking."""

import threading
import time
from collections.abc import Callable, Collection

from director.operations.estate.status import DeploymentStatus, StatusBoard
from director.server.log import log_fault
from director.workspace import Workspace
from planners.frozen import frozen

FRESH_SECONDS = 3
_REST_FACTOR = 10
"""A check that took a second of CPU is good for ten, so that a page left open does not keep a core busy."""


@frozen
class EstateStatus:
    """The status of some deployments, the worst first, and how far it can be trusted."""

    statuses: list[DeploymentStatus]
    checked_at: float | None
    """When the agents were last asked, in Unix seconds. With None, no instance is known to be well or unwell."""
    is_current: bool
    """False while a check is still under way, or if the last one failed. Ask again in a moment."""
    compared_at: float | None
    """When the reasons for being behind were last looked for. With None, no deployment is known to be up to date."""
    has_failed: bool
    """Whether the last attempt at either check failed."""


class _Check:
    """Repeats a piece of work on a thread of its own, whenever its result is wanted and has grown old."""

    def __init__(self, workspace: Workspace, what: str, work: Callable[[], None]) -> None:
        self.succeeded_at: float | None = None
        self._workspace, self._what, self._work = workspace, what, work
        self._lock, self._idle = threading.Lock(), threading.Event()
        self._idle.set()
        self._good_until, self.has_failed = 0.0, False

    def begin_if_due(self) -> None:
        with self._lock:
            if self._idle.is_set() and time.monotonic() >= self._good_until:
                self._idle.clear()
                threading.Thread(target=self._run, name="status", daemon=True).start()

    def is_done_by(self, deadline: float) -> bool:
        return self._idle.wait(max(0, deadline - time.monotonic())) and not self.has_failed

    def _run(self) -> None:
        began = time.time()
        try:
            self._work()
            self.succeeded_at, self.has_failed = began, False
        except Exception as error:
            self.has_failed = True
            log_fault(f"{self._what} could not be checked", error)
        finally:
            self._good_until = time.monotonic() + min(60, max(FRESH_SECONDS, _REST_FACTOR * time.thread_time()))
            self._idle.set()
            self._workspace.close()


class StatusWatch:
    """Answers any thread at once with what is known, and checks again in the background if that has grown old."""

    def __init__(self, workspace: Workspace) -> None:
        self.board = board = StatusBoard(workspace)
        self._health = _Check(workspace, "the instances' health", board.check_health)
        self._behind = _Check(workspace, "what deployments are behind with", board.check_behind)

    def estate(self, names: Collection[str] | None = None, patience: float = 0.2) -> EstateStatus:
        """The status of the named deployments, or of all. It waits at most `patience` seconds for a check.

        The deployments, their sizes and their tasks are always those of this moment.
        """
        deadline, checks = time.monotonic() + patience, (self._health, self._behind)
        for check in checks:
            check.begin_if_due()
        done = [check.is_done_by(deadline) for check in checks]
        checked_at, compared_at = self._health.succeeded_at, self._behind.succeeded_at
        has_failed = any(check.has_failed for check in checks)
        return EstateStatus(self.board.last_read(names), checked_at, all(done), compared_at, has_failed)
