"""Runs one worker's attempt at a queued task. Whatever happens, the task ends, and its log says why."""

from collections.abc import Callable
from contextlib import suppress

from director.options import Operator
from director.server.log import log, log_fault
from director.server.task_types import ClaimedTask, QueuedTask
from director.server.task_types.base import TakeOverCall
from director.server.uploads import upload_of
from director.tasks.heartbeat import heartbeat
from director.tasks.running import cancellation, running_task
from director.workspace import Workspace
from models.queue import Claim
from models.tasks import Task, TaskState
from planners.codes import Code
from planners.errors import DirectorError

MOST_ATTEMPTS = 3


def attempt(
    workspace: Workspace, claim: Claim, read_task: Callable[[], QueuedTask], take_over_call: TakeOverCall | None = None
) -> None:
    store, lease = workspace.store, workspace.options.lease
    task = store.tasks.get(claim.task)
    if not task.ended_at:
        log.info("task started", task=task.id, description=task.description, user=task.user, attempt=claim.attempt)
        operator = Operator(name=task.user, task=task.id, reads_files=False)
        failure = None
        with heartbeat(lease / 5, lambda: store.tasks.keep_alive(task.id, lease), store.database):
            try:
                _carry_out(read_task(), ClaimedTask(workspace, operator, task.id, take_over_call), task, claim.attempt)
            except Exception as error:
                failure = error
            _end(workspace, operator, task, failure)
        task = store.tasks.get(task.id)
        log.info("task ended" if task.ended_at else "task lost to another worker", task=task.id, state=task.state)
    if task.ended_at:
        upload_of(workspace, task.id).unlink(missing_ok=True)


def _carry_out(queued_task: QueuedTask, claimed: ClaimedTask, task: Task, number: int) -> None:
    if number > 1:
        claimed.drop_torn_event()
    if task.state is TaskState.CANCELLING:
        raise cancellation(task.id)
    if number > 1 and not queued_task.is_repeatable:
        cause = "its worker died, perhaps after the errand had run, so it is not run again"
        fix = "see what it did with 'bosh logs', then run it again if need be"
        raise DirectorError(Code.RunErrandError, cause, fix)
    if number > MOST_ATTEMPTS:
        cause = f"{MOST_ATTEMPTS} workers in a row died while they ran this task"
        raise DirectorError(Code.OperationFailed, cause, "see the workers' logs, then run the same command again")
    if number > 1:
        claimed.warn(
            f"The worker that ran this task has died; another takes it up (attempt {number} of {MOST_ATTEMPTS})"
        )
    queued_task.run(claimed)


def _end(workspace: Workspace, operator: Operator, task: Task, failure: Exception | None) -> None:
    """Records the task's final state, unless its operation has done so.

    An operation ends its own task, except when it fails or returns before it has opened the task.
    """
    if failure and not isinstance(failure, DirectorError):
        log_fault("task failed", failure, task=task.id)
    if workspace.store.tasks.is_ours_to_end(task.id):
        expected = (DirectorError, type(failure)) if failure else ()
        with suppress(*expected), running_task(workspace, operator, task.description, task.deployment):
            if failure:
                raise failure
