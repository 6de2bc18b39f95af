"""Sums up a task's event log: its plan, its steps and stages, its notes, its error, and the gates it waits at."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import msgspec

from director.progress import ProgressState
from director.tasks.retention import refuse_if_pruned
from director.tasks.running import task_file
from director.tasks.spans import Span
from director.updater.report import stage_of
from director.workspace import Workspace
from models.signals import Signal
from models.tasks import Task, TaskState
from planners.domain.state import Condition, ConditionStatus
from planners.domain.task_graph import Step, StepKind

_WAITING, _CREATING = (stage_of(Step(kind, "", "")) for kind in (StepKind.WAIT, StepKind.CREATE_VM))
_PLAN = "Plan for "
"""How the step begins that a queued task writes its plan as, for the `bosh` CLI. It never ends."""


class _Said(msgspec.Struct, gc=False):
    """The `data` or the `error` of an event."""

    message: str = ""
    error: str = ""


class _Event(msgspec.Struct, gc=False):
    """A line of an event log. A deploy of 10,000 instances has 40,000."""

    time: float = 0
    stage: str = ""
    task: str = ""
    index: int = 1
    total: int = 1
    state: str = ""
    own: tuple[Any, ...] | None = None
    """Our own stage, subject, index and total. It is empty for a step that only BOSH tells apart."""
    data: _Said | None = None
    message: str = ""
    error: _Said | None = None
    summary: str = ""


class StepRecord(msgspec.Struct, gc=False):
    """A step that a task has begun."""

    stage: str
    subject: str
    began: float
    is_own: bool
    ended: float | None = None
    error: str | None = None


@dataclass
class Stage:
    """How far a task has come with the steps of one kind."""

    name: str
    total: int = 0
    done: int = 0
    failed: int = 0


@dataclass(frozen=True)
class TaskLog:
    """What a task's event log says so far."""

    steps: Sequence[StepRecord] = ()
    stages: Sequence[Stage] = ()
    plan: Sequence[str] = ()
    """The lines of the plans that a queued task has shown, redacted."""
    notes: Sequence[str] = ()
    error: str = field(default="", repr=False)
    """Why the task failed. It may quote a job's log, and so is for admins."""
    summary: str = ""
    """As much of the error as anyone may read who sees the task."""


@dataclass(frozen=True)
class PendingWait:
    """A wait condition that a task is waiting for at this moment."""

    task: int
    deployment: str
    condition: Condition
    since: float
    signals: Sequence[Signal]


def task_log(workspace: Workspace, task: Task) -> TaskLog:
    refuse_if_pruned(workspace, task)
    try:
        text = task_file(workspace, task.id, "event").read_bytes()
    except FileNotFoundError:
        return TaskLog()
    events = _decoded(text[: text.rfind(b"\n") + 1])
    notes = [event.message for event in events if event.message]
    last = next((event for event in reversed(events) if event.error), _Event())
    error = last.error.message if last.error else ""
    return TaskLog(*_summed_up(events), notes, error, last.summary or error.partition("\n")[0])


def rough_spans(steps: Iterable[StepRecord], until: float) -> list[Span]:
    """The timeline of a run that has not ended, or was killed. It is exact to a second, and has no critical path."""
    spans = []
    for step in steps:
        if step.is_own:
            unit, label = step.subject.rpartition("/")[0] or step.stage, step.subject.rpartition(": ")[2]
            unit = f"wait condition {step.subject}" if step.stage == _WAITING else unit
            kind, end = StepKind.CREATE_VM if step.stage == _CREATING else "", max(step.ended or until, step.began)
            spans.append(Span("", unit, kind, step.stage, label, step.began, end, step.error is not None))
    return spans


def _decoded(lines: bytes) -> list[_Event]:
    """Decodes the lines of an event log. One that a crash has torn is left out."""
    try:
        return msgspec.json.Decoder(_Event).decode_lines(lines)
    except msgspec.DecodeError:
        middle = lines.rfind(b"\n", 0, len(lines) // 2) + 1 or lines.find(b"\n") + 1
        return _decoded(lines[:middle]) + _decoded(lines[middle:]) if middle < len(lines) else []


def _summed_up(events: Iterable[_Event]) -> tuple[list[StepRecord], list[Stage], list[str]]:
    """Returns the steps, the stages of those that are our own, and the lines of the plan."""
    steps: list[StepRecord] = []
    stages: dict[str, Stage] = {}
    plan: list[str] = []
    begun: dict[tuple[Any, ...], StepRecord] = {}
    for event in events:
        name, subject, index, total = key = event.own or (event.stage, event.task, event.index, event.total)
        if event.state != ProgressState.STARTED:
            if ended := begun.pop(key, None):
                ended.ended = event.time
                if event.state == ProgressState.FAILED:
                    ended.error = event.data.error if event.data else ""
                if ended.is_own:
                    stages[name].done += ended.error is None
                    stages[name].failed += ended.error is not None
        elif name.startswith(_PLAN):
            plan += f"{name}: {subject}".split("\n")
        else:
            steps.append(step := StepRecord(name, subject, event.time, is_own=event.own != ()))
            begun[key] = step
            if step.is_own and name not in stages:
                stages[name] = Stage(name, total)
            elif step.is_own and index == 1:  # A task that rolls back goes through a stage again.
                stages[name].total += total
    return steps, list(stages.values()), plan


def waiting_gates(workspace: Workspace, tasks: Iterable[Task]) -> list[PendingWait]:
    """Lists the wait conditions that some tasks are waiting for. One that a task has yet to reach is not among them."""
    store, gates = workspace.store, []
    for task in tasks:
        if task.state is not TaskState.PROCESSING or not task.deployment:
            continue
        if not (armed := _armed_conditions(workspace, task.deployment)):
            continue
        steps = task_log(workspace, task).steps
        waits = {step.subject: step.began for step in steps if step.stage == _WAITING and step.ended is None}
        for subject in sorted(waits.keys() & armed.keys()):
            name, condition = armed[subject]
            gates.append(PendingWait(task.id, name, condition, waits[subject], store.signals.of(name, condition.name)))
    return gates


def _armed_conditions(workspace: Workspace, root: str) -> dict[str, tuple[str, Condition]]:
    """The open conditions of a deployment and of those nested in it, by the subject of the step that waits for each."""
    deployments, armed = workspace.store.deployments, {}
    for name, record in deployments.readable_records(deployments.tree(root)).items():
        for condition in record.conditions.values():
            if condition.status is ConditionStatus.ARMED:
                armed[condition.name if name == root else f"{name}: {condition.name}"] = name, condition
    return armed
