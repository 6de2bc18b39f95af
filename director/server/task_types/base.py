"""A queued task, and what a worker that has claimed it runs it with."""

import json
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass, replace
from typing import Any

from director.options import Operator
from director.pipeline.owners import as_seen_by
from director.progress import Progress, ProgressState
from director.tasks import bosh_steps
from director.tasks.hints import for_bosh_cli
from director.tasks.running import RunningTask, running_task, task_file
from director.workspace import Workspace
from models.files import private
from models.queue import TaskArguments
from planners.domain.plan import Plan
from planners.views.document import plan_document
from planners.views.text import plan_lines


@dataclass(frozen=True, kw_only=True)
class QueuedTask(TaskArguments, ABC):
    """The base of all task types. Its fields are the stored arguments, and `run` carries the task out."""

    @property
    @abstractmethod
    def description(self) -> str: ...

    @abstractmethod
    def run(self, claimed: "ClaimedTask") -> None: ...


@dataclass(frozen=True)
class ClaimedTask:
    """A task that a worker has taken from the queue: its id, its workspace and operator, and its output files."""

    workspace: Workspace
    operator: Operator
    task: int
    take_over_call: "TakeOverCall | None" = None

    @property
    def showing_plans(self) -> Operator:
        """An operator that writes each plan to the event log and accepts it, since the CLI has asked the user."""

        def confirm(plan: Plan) -> bool:
            self.show(plan)
            return True

        return replace(self.operator, confirm=confirm)

    def running(self, queued_task: QueuedTask) -> AbstractContextManager[RunningTask]:
        """Starts the task's record and logs, for an operation that does not do so itself."""
        return running_task(self.workspace, self.operator, queued_task.description, queued_task.deployment)

    def warn(self, text: str) -> None:
        self._write("event", "a", [Progress(self.task, time.time(), ProgressState.NOTE, detail=text).as_event()])

    def show(self, plan: Plan) -> None:
        """Writes to the event log that a plan has been prepared, and then the plan.

        That is a step that never ends, which is the only event that the `bosh` CLI prints with nothing added.
        """
        for step in bosh_steps.PREPARING:
            states = ProgressState.STARTED, ProgressState.FINISHED
            self._write("event", "a", [step.as_extra_event(time.time(), state) for state in states])
        if any(change.instance.ignored for change in plan.instances):
            self.warn(bosh_steps.IGNORED_INSTANCES)
        stage, _, text = for_bosh_cli("\n".join(map(str, plan_lines(self._for_its_teams(plan))))).partition(": ")
        self._write("event", "a", [Progress(self.task, time.time(), ProgressState.STARTED, stage, text).as_event()])

    def write_plan(self, plan: Plan) -> None:
        """Makes a plan the task's result, as for a dry run."""
        self.write_result([plan_document(self._for_its_teams(plan))])

    def write_result(self, documents: Iterable[Any]) -> None:
        """Writes the task's result file. Call it before the task ends, since the CLI then fetches it at once."""
        self._write("result", "w", documents)

    def drop_torn_event(self) -> None:
        """Removes the half line that a dead worker may have left at the end of the event log.

        It would spoil the next line, and the CLI panics at a line that is not JSON.
        """
        with suppress(FileNotFoundError), task_file(self.workspace, self.task, "event").open("r+b") as file:
            file.truncate(file.read().rfind(b"\n") + 1)

    def _for_its_teams(self, plan: Plan) -> Plan:
        store = self.workspace.store
        return as_seen_by(store, store.teams.of("task", self.task), plan)

    def _write(self, kind: str, mode: str, documents: Iterable[Any]) -> None:
        if not self.workspace.store.tasks.is_ours_to_end(self.task):
            return  # Another worker has taken it over.
        path = task_file(self.workspace, self.task, kind)
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with open(path, mode, opener=private) as file:
            file.write("".join(f"{json.dumps(document)}\n" for document in documents))


TakeOverCall = Callable[[ClaimedTask, str, bool], None]
"""Runs a call of `director -e` as a claimed task. It needs the routes' rules, so a process hands it to its queue."""
