"""The list of tasks, the page of one, and the answer to a gate that it waits at."""

import time
from contextlib import suppress

from starlette.responses import Response

from director.operations.conditions import signal_by_hand
from director.operations.errand_outputs import errand_outputs, has_failed_errand
from director.operations.estate.status import task_progress
from director.operations.task_steps import StepRecord, TaskLog, rough_spans, task_log, waiting_gates
from director.operations.tasks import timeline_spans
from director.server.authorization import Access
from director.server.dashboard.drawings import condensed
from director.server.dashboard.pages import LINES_ON_A_PAGE, PAGE_SIZE, PageRequest, page
from director.server.requests import RefusalError, whole_number
from director.signals.bodies import signal_of
from director.tasks.retention import QUERIES
from director.tasks.timeline import Row, Timeline, lay_out
from models.tasks import UNFINISHED, Task
from planners.codes import Code
from planners.domain.proposals import checked_message
from planners.errors import DirectorError

_ROWS_ON_A_PAGE = 25
_OUTPUTS_ON_A_PAGE = 5


@page("/tasks", Access.TEAM_READ)
def tasks(request: PageRequest) -> Response:
    store, deployment, before = request.store, request.query.get("deployment"), request.number("before")
    found = store.tasks.recent(PAGE_SIZE + 1, deployment, but=QUERIES, viewer=request.viewer, before=before)
    shown = found[:PAGE_SIZE]
    return request.show(
        "tasks",
        tasks=shown,
        has_failed_errand=has_failed_errand,
        progress={task.id: task_progress(request.workspace, task) for task in shown if task.state in UNFINISHED},
        older=request.here(before=shown[-1].id) if found[PAGE_SIZE:] else None,
        existing=store.deployments.stamps({task.deployment for task in shown if task.deployment}),
    )


@page("/tasks/{id}", Access.TASK)
def task(request: PageRequest) -> Response:
    task, workspace = _task(request), request.workspace
    try:
        log, why_no_log = task_log(workspace, task), ""
    except DirectorError as pruned:
        log, why_no_log = TaskLog(), pruned.problems[0].cause
    is_admin, progress = request.administers_task(task.id), task_progress(workspace, task)
    error = log.error if is_admin else log.summary
    timeline = _timeline(request, task, log, has_plan=progress.total > 0)
    rows = request.portion(_named_rows(timeline), "rows", _ROWS_ON_A_PAGE)
    return request.show(
        "task",
        task=task,
        is_unfinished=task.state in UNFINISHED,
        is_deployed=bool(task.deployment and request.store.deployments.stamps([task.deployment])),
        progress=progress,
        log=log,
        why_no_log=why_no_log,
        error=request.visible_part(error or task.result or "", task.id),
        is_abridged=error != log.error,
        has_failed_errand=has_failed_errand(task),
        is_admin=is_admin,
        outputs=request.portion(errand_outputs(workspace, task) if is_admin else (), "outputs", _OUTPUTS_ON_A_PAGE),
        plan=request.portion(log.plan, "lines", LINES_ON_A_PAGE),
        steps=request.portion(sorted(log.steps, key=_urgency)[::-1], "steps", _ROWS_ON_A_PAGE),
        notes=request.portion(log.notes, "notes", _ROWS_ON_A_PAGE),
        gates=waiting_gates(workspace, [task]),
        timeline=timeline,
        rows=rows,
        drawn=[(run, condensed(row, timeline.total)) for run, row in rows.items] if timeline else (),
        legs=request.portion(timeline.legs if timeline else (), "legs", _ROWS_ON_A_PAGE),
    )


@page("/tasks/{id}/signals", Access.TEAM_ADMIN, "POST")
def answer_gate(request: PageRequest) -> Response:
    """Signals a wait condition, but only while the task that the user saw is still waiting for it."""
    task, form = _task(request), request.form
    deployment, condition = form.get("deployment", ""), form.get("condition", "")
    request.require(Access.ADMIN, request.store.teams.of_deployment(deployment) or ())
    waiting = [(gate.deployment, gate.condition.name) for gate in waiting_gates(request.workspace, [task])]
    if (deployment, condition) not in waiting:
        raise RefusalError(409, Code.ResourceNotFound, f"task {task.id} is not waiting for {condition!r} any more")
    # With the user's name as its id, a second click is not a second approval.
    signal = signal_of(form.get("status"), checked_message(form.get("reason", "")), id=f"by {request.caller.name}")
    signal_by_hand(request.workspace, request.operator, deployment, condition, signal)
    return request.go_to("tasks", task.id)


def _task(request: PageRequest) -> Task:
    found = request.store.tasks.get(whole_number(request.path["id"], "the task's number"))
    request.require(Access.READ, request.store.teams.of("task", found.id))
    return found


def _timeline(request: PageRequest, task: Task, log: TaskLog, has_plan: bool) -> Timeline | None:
    """The timeline that a run has left, or else one from the steps so far. Only a task that applies a plan has one."""
    if task.state not in UNFINISHED:
        with suppress(DirectorError):
            return lay_out(timeline_spans(request.workspace, task.id))
    if not (has_plan and log.steps):
        return None
    last = time.time() if task.state in UNFINISHED else max(step.ended or step.began for step in log.steps)
    return lay_out(rough_spans(log.steps, int(last) + 1))


def _urgency(step: StepRecord) -> tuple[bool, bool, float]:
    """Is greatest for the failed steps, then for those that have not ended, and of each kind for the latest."""
    return step.error is not None, step.ended is None, step.began


def _named_rows(timeline: Timeline | None) -> list[tuple[str, Row]]:
    """Lists the rows of a timeline, each with the verb of its run."""
    named: list[tuple[str, Row]] = []
    for run, rows in timeline.runs if timeline else ():
        named += ((run, row) for row in rows)
    return named
