"""Tasks, and the events that say who changed what."""

import json
import re
import time
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from enum import StrEnum
from typing import Any

from peewee import SQL, fn

from models import tables
from models.processes import is_alive, this_process
from models.repository import Repository
from models.teams import Teams, members
from planners.codes import Code
from planners.errors import DirectorError
from planners.frozen import frozen


class TaskState(StrEnum):
    QUEUED = "queued"
    PROCESSING = "processing"
    CANCELLING = "cancelling"
    DONE = "done"
    ERROR = "error"
    CANCELLED = "cancelled"


RUNNING = (TaskState.PROCESSING, TaskState.CANCELLING)
UNFINISHED = (TaskState.QUEUED, *RUNNING)
INTERRUPTED = "interrupted: its process ended before it did; run the same command again"
_UNSTORABLE = re.compile(r"[\0\ud800-\udfff]")


@frozen
class Task:
    """The record of one command that the director ran, is running or has queued."""

    id: int
    state: TaskState
    description: str
    deployment: str | None
    user: str
    created_at: float
    started_at: float | None
    ended_at: float | None
    result: str | None
    context_id: str = ""
    """The id that the client gave, to find its tasks by."""


@frozen
class Viewer:
    """Somebody who sees only their own tasks and events, and those of their teams."""

    user: str
    teams: Sequence[str]

    def sees_task(self, task_id: Any) -> Any:
        return task_id.cast("text").in_(members("task", self.teams))


class Tasks(Repository):
    """The stored tasks.

    A task whose process has died reads as queued if a worker will take it up, and otherwise as failed.
    """

    def add(
        self, description: str, deployment: str | None, user: str, context_id: str = "", teams: Collection[str] = ()
    ) -> int:
        """Adds a task. It belongs to `teams`, by default those of its deployment."""
        query = tables.Task.insert(
            state=TaskState.QUEUED.value,
            description=description,
            deployment=deployment,
            user=user,
            created_at=time.time(),
            context_id=context_id,
        )
        task_id, memberships = self._database.insert(query), Teams(self._database)
        if owners := teams or (deployment and memberships.of_deployment(deployment)):
            memberships.put("task", task_id, owners)
        return task_id

    def start(self, task_id: int, seconds: float) -> None:
        now = time.time()
        self._update(task_id, [TaskState.QUEUED], _is_ours(), state=TaskState.PROCESSING.value, started_at=now)
        self._update(task_id, RUNNING, _is_ours(), process=this_process(), alive_until=now + seconds)

    def take_over(self, task_id: int, seconds: float) -> None:
        """Make a task this process's. The process that had it can no longer keep it alive or end it."""
        self._update(task_id, list(TaskState), process=this_process(), alive_until=time.time() + seconds)
        self.start(task_id, seconds)

    def keep_alive(self, task_id: int, seconds: float) -> bool:
        """Renew a task's lease. Returns False if the task has ended, or is another process's now."""
        return self._update(task_id, RUNNING, _is_ours(), alive_until=time.time() + seconds)

    def end(self, task_id: int, state: TaskState, result: str) -> None:
        self._update(task_id, UNFINISHED, _is_ours(), state=state.value, result=_storable(result), ended_at=time.time())

    def is_ours_to_end(self, task_id: int) -> bool:
        table = tables.Task
        query = table.select(table.id).where(table.id == task_id, table.ended_at.is_null(), _is_ours())
        return bool(self._database.rows(query))

    def cancel(self, task_id: int) -> None:
        if self.get(task_id).state in UNFINISHED:
            self._update(task_id, [TaskState.QUEUED], state=TaskState.CANCELLED.value, ended_at=time.time())
            self._update(task_id, RUNNING, state=TaskState.CANCELLING.value)

    def get(self, task_id: int) -> Task:
        found = self._select(tables.Task.select().where(tables.Task.id == task_id)) if 0 < task_id < 2**31 else []
        if not found:
            raise DirectorError(Code.TaskNotFound, f"there is no task {task_id}", "run 'director tasks' to see them")
        return found[0]

    def recent(
        self,
        limit: int | None = None,
        deployment: str | None = None,
        but: Collection[str] = (),
        only: Collection[str] = (),
        context_id: str | None = None,
        viewer: Viewer | None = None,
        before: int | None = None,
    ) -> list[Task]:
        """The tasks, the newest first. `but` leaves out those with certain descriptions, and `only` selects them."""
        description = tables.Task.description
        query = tables.Task.select().where(description.in_(list(only)) if only else description.not_in(list(but)))
        query = query.where(tables.Task.context_id == context_id) if context_id else query
        query = query.where(tables.Task.id < before) if before else query
        query = _seen_by(viewer, query).order_by(tables.Task.id.desc()).limit(limit)
        return self._select(query.where(tables.Task.deployment == deployment) if deployment else query)

    def unfinished(self, viewer: Viewer | None = None) -> list[Task]:
        """The tasks that are queued or running, the newest first."""
        query = tables.Task.select().where(tables.Task.state.in_([state.value for state in UNFINISHED]))
        query = _seen_by(viewer, query).order_by(tables.Task.id.desc())
        return [task for task in self._select(query) if task.state in UNFINISHED]

    def counts(self) -> dict[TaskState, int]:
        table = tables.Task
        ended = table.select(table.state, fn.COUNT(table.id)).where(table.ended_at.is_null(False)).group_by(table.state)
        counts = Counter({TaskState(state): count for state, count in self._database.rows(ended)})
        counts.update(task.state for task in self._select(table.select().where(table.ended_at.is_null())))
        return {state: counts[state] for state in TaskState}

    def _update(self, task_id: int, states: Collection[TaskState], *conditions: Any, **values: object) -> bool:
        table = tables.Task
        in_state = table.state.in_([state.value for state in states])
        return bool(self._database.change(table.update(**values).where(table.id == task_id, in_state, *conditions)))

    def _select(self, query: Any) -> list[Task]:
        query = query.select_extend(fn.EXISTS(tables.Work.select(SQL("1")).where(tables.Work.task == tables.Task.id)))
        tasks = []
        for task_id, state, *columns, process, alive_until, is_in_queue in self._database.rows(query):
            task = Task(task_id, TaskState(state), *columns)
            if task.state in RUNNING and process and not is_alive(process, alive_until):
                if not is_in_queue:
                    task = replace(task, state=TaskState.ERROR, result=INTERRUPTED)
                elif task.state is TaskState.PROCESSING:
                    task = replace(task, state=TaskState.QUEUED)
            tasks.append(task)
        return tasks


def _storable(value: object) -> object:
    """The value with the characters replaced that a database would refuse.

    An error may quote anything, but no database takes half of a surrogate pair, and PostgreSQL takes no NUL.
    """
    return _UNSTORABLE.sub("\ufffd", value) if isinstance(value, str) and not value.isprintable() else value


def _seen_by(viewer: Viewer | None, tasks: Any) -> Any:
    return tasks.where((tables.Task.user == viewer.user) | viewer.sees_task(tables.Task.id)) if viewer else tasks


def _is_ours() -> Any:
    return tables.Task.process.is_null() | (tables.Task.process == this_process())


@frozen
class Event:
    """An entry of the audit log: who did what to which object."""

    time: float
    user: str
    action: str
    object_type: str
    object_name: str
    task: int | None = None
    deployment: str | None = None
    instance: str | None = None
    error: str | None = None
    context: Mapping[str, Any] | None = None
    """What else there is to know, such as an errand's exit code. Anyone may read it, so it holds no secret."""


class Beginning(Event):
    """The start of a change whose end is another event of the same task, action and object."""


class Events(Repository):
    """The stored events."""

    def add(self, events: Sequence[Event]) -> None:
        rows = []
        for event in events:
            *fields, context = vars(event).values()
            rows.append(
                (*map(_storable, fields), json.dumps(context) if context else None, isinstance(event, Beginning))
            )
        self._database.append(tables.Event, rows)

    def recent(
        self,
        limit: int = 200,
        before_id: int | None = None,
        *,
        between: tuple[float | None, float | None] = (None, None),
        with_beginnings: bool = False,
        viewer: Viewer | None = None,
        **equal: str | int | None,
    ) -> dict[int, Event]:
        """The events by id, the newest first.

        Each further keyword is `id` or a field of `Event` to filter by; None matches anything.
        """
        table = tables.Event
        conditions = [getattr(table, name) == value for name, value in equal.items() if value is not None]
        conditions += [] if with_beginnings else [~table.is_beginning]
        conditions += [(table.user == viewer.user) | viewer.sees_task(table.task)] if viewer else []
        conditions += [table.id < before_id] if before_id else []
        conditions += [table.time > between[0]] if between[0] else []
        conditions += [table.time < between[1]] if between[1] else []
        query = table.select().order_by(table.id.desc()).limit(limit)
        rows = self._database.rows(query.where(*conditions) if conditions else query)
        events = {}
        for number, *fields, context, begins in rows:
            fields.append(context and json.loads(context))
            events[number] = (Beginning if begins else Event)(*fields)
        return events

    def parents(self, events: Mapping[int, Event]) -> dict[int, int]:
        """The id of the beginning of each of these events that has one, by the event's own id."""
        table = tables.Event
        ends = {n: e for n, e in events.items() if e.task and e.deployment and not isinstance(e, Beginning)}
        query = table.select(
            table.id, table.task, table.action, table.object_type, table.object_name, table.instance
        ).where(
            table.deployment.in_({end.deployment for end in ends.values()}),
            table.task.in_({end.task for end in ends.values()}),
            table.object_name.in_({end.object_name for end in ends.values()}),
            table.is_beginning,
        )
        beginnings = self._database.rows(query.order_by(table.id))
        return {  # A task that rolls back, or is taken over, begins twice. The later beginning then counts.
            number: first
            for first, *change in beginnings
            for number, end in ends.items()
            if first < number and change == [end.task, end.action, end.object_type, end.object_name, end.instance]
        }
