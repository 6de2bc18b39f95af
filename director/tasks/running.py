"""A task from its start to its final state, with its logs."""

import getpass
import math
import os
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from pathlib import Path
from typing import Any, BinaryIO

from director.options import Operator
from director.progress import BoshStep, Progress, ProgressState
from director.system.json_lines import json_line
from director.tasks.heartbeat import heartbeat
from director.tasks.hints import error_for_bosh_cli, for_bosh_cli
from director.tasks.retention import prune_logs
from director.workspace import Workspace
from models.files import private
from models.store import Store
from models.tasks import Beginning, Event, TaskState
from planners.bosh_errors import BoshError
from planners.codes import Code
from planners.errors import DirectorError

_CANCEL_POLL_SECONDS = 0.2


def task_file(workspace: Workspace, task_id: int, kind: str) -> Path:
    """Returns the path of one of a task's files, such as `event`, `debug`, `cpi`, `result` or `timeline`."""
    return workspace.path / "tasks" / str(task_id) / kind


def user_of(operator: Operator) -> str:
    try:
        return operator.name or getpass.getuser()
    except (KeyError, OSError):
        return str(os.getuid())


def record_event(store: Store, operator: Operator, action: str, object_type: str, name: str, **about: Any) -> None:
    """Stores an event for a change that an operator makes outside any task."""
    store.events.add([Event(time.time(), user_of(operator), action, object_type, name, **about)])


def cancellation(task_id: int | None) -> DirectorError:
    return DirectorError(
        Code.TaskCancelled,
        f"task {task_id} was cancelled; the work that was in flight has finished",
        "run the same command again to go on from here",
    )


class RunningTask:
    """A task in progress. It writes the event and debug logs, reports progress, and notices a cancellation."""

    def __init__(self, workspace: Workspace, operator: Operator, task_id: int, files: ExitStack) -> None:
        self.id = task_id
        self.user = user_of(operator)
        self.result = ""
        self._workspace = workspace
        self._operator = operator
        self._cancel_requested = False
        self._heeds_cancellation = True
        self._polled = time.monotonic()
        self._is_lost = False
        self._ours_until = 0.0 if operator.task or workspace.client else math.inf
        self.file("event").parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._events, self._debug = (self._open(kind, files) for kind in ("event", "debug"))

    def file(self, kind: str) -> Path:
        return task_file(self._workspace, self.id, kind)

    def log(self, event: str, **about: object) -> None:
        """Adds a line to the debug log."""
        if not self.is_lost():
            self._debug.write(json_line({**about, "event": event, "timestamp": time.time()}))

    def log_calls(self, calls: Iterable[dict[str, Any]]) -> None:
        """Adds finished lines to the debug log, in one write."""
        if not self.is_lost():
            with suppress(OSError):  # The run meets the same fault at its next event, and reports it.
                self._debug.write(b"".join(map(json_line, calls)))

    def keep_alive(self) -> None:
        began, lease = time.time(), self._workspace.options.lease
        self._is_lost = not self._workspace.store.tasks.keep_alive(self.id, lease)
        self._ours_until = max(self._ours_until, began + lease / 2)

    def is_lost(self) -> bool:
        """Whether another worker took the task over while this one was paused. Its logs are then that one's."""
        if not self._is_lost and time.time() > self._ours_until:
            with suppress(DirectorError):
                self.keep_alive()
        return self._is_lost

    def is_cancelled(self) -> bool:
        if self.is_lost():
            return True
        if not self._cancel_requested and time.monotonic() - self._polled > _CANCEL_POLL_SECONDS:
            with suppress(DirectorError):  # The run meets the same fault at its next write, and reports it.
                state = self._workspace.store.tasks.get(self.id).state
                self._cancel_requested = state in (TaskState.CANCELLING, TaskState.CANCELLED)
            self._polled = time.monotonic()
        return self._heeds_cancellation and (self._cancel_requested or self._operator.cancelled.is_set())

    @contextmanager
    def uncancellable(self) -> Iterator[None]:
        """Ignores a cancellation while the block runs, so that a cancelled task can still clean up."""
        self._heeds_cancellation = False
        try:
            yield
        finally:
            self._heeds_cancellation = True

    def raise_if_cancelled(self) -> None:
        if self.is_cancelled():
            raise cancellation(self.id)

    def report(self, progress: Progress) -> None:
        if progress.state is not ProgressState.IN_PROGRESS:
            self.write_event(progress.as_event())
        self._operator.progress(progress)

    def worded(self, message: str | DirectorError) -> str:
        """Puts a message into the terms of the CLI that reads it, which for a queued task is `bosh`."""
        if not self._operator.task:
            return str(message)
        if isinstance(message, str):
            return for_bosh_cli(message)
        cancelled = BoshError.CANCELLED.of(task=self.id) if message.code == Code.TaskCancelled else ()
        return "\n".join([*cancelled, error_for_bosh_cli(message)])

    def note(self, text: str) -> None:
        self.report(Progress(self.id, time.time(), ProgressState.NOTE, detail=self.worded(text)))

    @contextmanager
    def step(
        self, stage: str, subject: str, index: int = 1, total: int = 1, in_bosh: BoshStep | None = None
    ) -> Iterator[Callable[[str], None]]:
        """Reports the beginning and the end of a step. The block gets a function that says what it is doing."""

        def report(state: ProgressState, detail: str = "") -> None:
            self.report(Progress(self.id, time.time(), state, stage, subject, index, total, detail, in_bosh))

        report(ProgressState.STARTED)
        try:
            yield lambda detail: report(ProgressState.IN_PROGRESS, detail)
        except Exception as error:
            report(ProgressState.FAILED, explained(error).problems[0].cause.partition("\n")[0])
            raise
        report(ProgressState.FINISHED)

    @contextmanager
    def bosh_steps(self, *steps: BoshStep) -> Iterator[None]:
        """Writes to the event log the beginning and the end of steps that only BOSH tells apart."""

        def write(state: ProgressState, detail: str = "") -> None:
            for step in steps:
                self.write_event(step.as_extra_event(time.time(), state, detail))

        write(ProgressState.STARTED)
        try:
            yield
        except Exception as error:
            write(ProgressState.FAILED, explained(error).problems[0].cause.partition("\n")[0])
            raise
        write(ProgressState.FINISHED)

    def bosh_steps_done(self, *steps: BoshStep) -> None:
        """Writes to the event log steps of BOSH's whose work another step has done."""
        for step in steps:
            for state in (ProgressState.STARTED, ProgressState.FINISHED):
                self.write_event(step.as_extra_event(time.time(), state))

    def event(self, action: str, object_type: str, name: str, **about: Any) -> Event:
        return Event(time.time(), self.user, action, object_type, name, self.id, **about)

    @contextmanager
    def audited(self, action: str, object_type: str, name: str, **about: Any) -> Iterator[dict[str, Any]]:
        """Stores an event as the block begins and one as it ends. The block gets the second's context, to fill."""
        events, context = self._workspace.store.events, dict[str, Any]()
        events.add([Beginning(time.time(), self.user, action, object_type, name, self.id, **about)])
        try:
            yield context
        except DirectorError as error:
            with suppress(DirectorError):
                cause = error.problems[0].cause.partition("\n")[0]
                events.add([self.event(action, object_type, name, error=cause, **about)])
            raise
        events.add([self.event(action, object_type, name, context=context or None, **about)])

    def write_event(self, event: dict[str, Any]) -> None:
        if not self.is_lost():
            self._events.write(json_line(event))

    def write_result(self, documents: Iterable[object]) -> None:
        """Writes the task's result file, a line of JSON for each document."""
        if not self.is_lost():
            with open(self.file("result"), "wb", opener=private) as file:
                file.writelines(map(json_line, documents))

    def _open(self, kind: str, files: ExitStack) -> BinaryIO:
        file = open(self.file(kind), "ab", buffering=0, opener=private)  # noqa: SIM115 (`files` closes it)
        files.callback(_close_quietly, file)
        return file


@contextmanager
def running_task(
    workspace: Workspace, operator: Operator, description: str, deployment: str | None = None
) -> Iterator[RunningTask]:
    """Runs the block as a task, and records whether it ended as done, cancelled or failed."""
    client = workspace.client
    with (
        client.task(description, deployment) if client else nullcontext(operator.task) as queued,
        _running(workspace, operator, description, deployment, queued) as task,
    ):
        yield task


@contextmanager
def _running(
    workspace: Workspace, operator: Operator, description: str, deployment: str | None, queued: int | None
) -> Iterator[RunningTask]:
    store, lease = workspace.begin(), workspace.options.lease
    with store.database.writing():  # A task that named no process would never be known to have died.
        task_id = queued or store.tasks.add(description, deployment, user_of(operator))
        store.tasks.start(task_id, lease)
    task = None
    try:
        with ExitStack() as files:
            task = RunningTask(workspace, operator, task_id, files)
            with heartbeat(lease / 5, task.keep_alive, store.database), _logging_failure(task):
                task.log("task started", description=description, deployment=deployment)
                operator.progress(
                    Progress(task_id, time.time(), ProgressState.NOTE, detail=f"Task {task_id}: {description}")
                )
                prune_logs(workspace, task_id)
                yield task
    except (Exception, KeyboardInterrupt) as error:
        problem = explained(error)
        state = TaskState.CANCELLED if problem.code == Code.TaskCancelled else TaskState.ERROR
        with suppress(DirectorError):  # Without its database the task reads as interrupted, once this process ends.
            store.tasks.end(task_id, state, problem.problems[0].cause.partition("\n")[0])
        if isinstance(error, OSError):
            raise problem from error
        raise
    store.tasks.end(task_id, TaskState.DONE, task.result)


@contextmanager
def _logging_failure(task: RunningTask) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        problem = explained(error)
        with suppress(OSError):
            task.log("task failed", error=str(problem))
            summary = task.worded(str(problem).partition("\n")[0])  # All that a user who is no admin gets to see.
            said = {"code": problem.code, "message": task.worded(problem)}
            task.write_event({"time": int(time.time()), "error": said, "summary": summary})
        raise


def explained(error: BaseException) -> DirectorError:
    """Turns any exception into a `DirectorError`. An unexpected one shows its type but not its message."""
    if isinstance(error, DirectorError):
        return error
    if isinstance(error, KeyboardInterrupt):
        return DirectorError(Code.TaskCancelled, "interrupted", "run the same command again to go on from here")
    if isinstance(error, OSError):
        cause = f"{error.filename or 'a file'} cannot be used: {error.strerror or error}"
        return DirectorError(Code.StateUnusable, cause, "make room or correct it, then run the same command again")
    return DirectorError(Code.DirectorError, f"internal error: {type(error).__name__}")


def _close_quietly(file: BinaryIO) -> None:
    with suppress(OSError):
        file.close()
