"""Queues the snapshots that the settings schedule."""

import threading
import time

from director.operations.importing.cut_over import may_go_back
from director.server.log import log, log_fault
from director.server.queue import TaskQueue
from director.server.task_types.snapshots import TakeSnapshots
from director.system.cron import next_time
from director.workspace import Workspace
from planners.domain.snapshots import SnapshotCause

_SCHEDULER = "scheduler"
"""The user name under which scheduled snapshots are recorded."""
_COVERED_UNTIL = "snapshots_scheduled_until"
"""The stored time up to which the schedule has been followed, by any server."""
_POLL_SECONDS = 5


def follow_schedule(workspace: Workspace, queue: TaskQueue, stopping: threading.Event) -> None:
    while not stopping.wait(_POLL_SECONDS):
        try:
            queue_due_snapshots(workspace, queue, time.time())
        except Exception as error:
            log_fault("the scheduled snapshots could not be queued", error)
    workspace.close()


def queue_due_snapshots(workspace: Workspace, queue: TaskQueue, now: float) -> None:
    """Queues a task for each deployment with a disk, if a scheduled time has passed.

    Of several servers only one does so. Times that passed while none ran are made up for once.
    """
    store, settings = workspace.store, workspace.settings()
    if not (settings.takes_snapshots and settings.scheduled_jobs):
        store.remove_setting(_COVERED_UNTIL)
        return

    def is_due() -> bool:
        since = store.settings(_COVERED_UNTIL).get(_COVERED_UNTIL) or store.settle_setting(_COVERED_UNTIL, str(now))
        return any(next_time(job["schedule"], float(since)) <= now for job in settings.scheduled_jobs)

    if not is_due() or may_go_back(store):
        return
    with store.database.writing():
        store.database.lock_writers()
        if not is_due():
            return
        store.put_setting(_COVERED_UNTIL, str(now))
        for name in store.disk_snapshots.deployments_with_disks():
            if not store.work.holds(slot := f"snapshot {name}"):
                queued_task = TakeSnapshots(deployment=name, target=None, cause=SnapshotCause.SCHEDULE)
                log.info("snapshots queued", deployment=name, task=queue.submit(queued_task, _SCHEDULER, slot=slot))
