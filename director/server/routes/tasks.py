"""Routes for tasks and their output."""

import io
import json
import re
from collections.abc import Iterator
from typing import IO, Any

import msgspec
from starlette.responses import Response, StreamingResponse

from director.progress import Progress, ProgressState
from director.server.authorization import Access
from director.server.requests import ApiRequest, UserRequest, not_one_of, route, whole_number
from director.tasks.retention import FETCH_LOGS, QUERIES, VM_STATS, refuse_if_pruned
from director.tasks.running import task_file
from models.tasks import UNFINISHED, Task, TaskState
from planners.errors import DirectorError

_OUTPUTS = ("event", "result", "debug", "cpi")
_RANGE = re.compile(r"bytes=([0-9]{1,18})-([0-9]{0,18})")
_OWN_NAMES = re.compile(rb', ?"own": ?\[.*\]}$', re.MULTILINE)
"""The last key of an event that has BOSH's names, which only our own command line reads."""
_CHUNK_BYTES = 256 * 1024
_TYPES = {
    "update_deployment": ("create deployment", "roll back ", "start ", "stop ", "restart ", "recreate "),
    "delete_deployment": ("delete deployment ",),
    "run_errand": ("run errand ",),
    "update_release": ("create release",),
    "delete_release": ("delete release:",),
    "export_release": ("export release:",),
    "ssh": ("ssh:",),
    "update_stemcell": ("create stemcell",),
    "delete_stemcell": ("delete stemcell:",),
    "cck_scan": ("scan cloud",),
    "cck_apply": ("apply resolutions",),
    "cck_scan_and_fix": ("scan and fix",),
    "attach_disk": ("attach disk ",),
    "orphan_disk": ("orphan disk ",),
    "delete_orphan_disks": ("delete orphan disk ",),
    "snapshot_deployment": ("snapshot deployment",),
    "create_snapshot": ("create snapshot",),
    "delete_snapshot": ("delete snapshot",),
    "delete_deployment_snapshots": ("delete deployment snapshots",),
    "delete_vm": ("delete vm ",),
    "delete_artifacts": ("clean up",),
    "vms": (VM_STATS,),
    "fetch_logs": (FETCH_LOGS,),
}
"""BOSH's types of task, each with how the descriptions of its tasks begin here."""


@route("GET", "/tasks", Access.LIST)
def list_tasks(request: ApiRequest) -> list[dict[str, Any]]:
    deployment, limit = request.query.get("deployment") or None, request.number("limit")
    hidden = () if request.query.get("verbose") == "2" else QUERIES
    states = set(filter(None, request.query.get("state", "").split(",")))
    context_id = request.query.get("context_id")
    if states and states <= set(UNFINISHED) and not context_id:
        tasks = request.store.tasks.unfinished(request.viewer)
        tasks = [task for task in tasks if deployment in (None, task.deployment) and task.description not in hidden]
    else:
        most = None if states else limit
        tasks = request.store.tasks.recent(most, deployment, but=hidden, context_id=context_id, viewer=request.viewer)
    return [_document(request, task) for task in tasks if not states or task.state in states][:limit]


@route("GET", "/tasks/{id}", Access.TASK)
def get_task(request: ApiRequest) -> dict[str, Any]:
    return _document(request, _task(request))


@route("DELETE", "/task/{id}", Access.TEAM_ADMIN)
def cancel_task(request: ApiRequest) -> Response:
    request.store.tasks.cancel(_task(request, Access.ADMIN).id)
    return Response(status_code=204)


class _Selection(msgspec.Struct):
    deployment: str | None = None
    states: list[TaskState] | None = None
    types: list[str] | None = None


@route("POST", "/tasks/cancel", Access.ADMIN)
def cancel_tasks(request: ApiRequest) -> Response:
    selection = request.json(_Selection)
    if unknown := set(selection.types or ()) - _TYPES.keys():
        raise not_one_of(_TYPES, f"no task has the type {min(unknown)!r}")
    beginnings = tuple(text for type in selection.types or () for text in _TYPES[type]) or ""
    states = selection.states or [TaskState.QUEUED]
    for task in request.store.tasks.unfinished():
        is_of_type = task.description.startswith(beginnings)
        if is_of_type and task.state in states and selection.deployment in (None, "", task.deployment):
            request.store.tasks.cancel(task.id)
    return Response(status_code=204)


@route("GET", "/tasks/{id}/output", Access.TASK)
def output(request: ApiRequest) -> Response:
    task, kind = _task(request), request.query.get("type") or "debug"
    if kind not in _OUTPUTS:
        raise not_one_of(_OUTPUTS, f"a task has no {kind!r} output")
    is_own = task.user == request.caller.name and (task.description == VM_STATS or _is_upload(task))
    if not (kind == "event" or (kind == "result" and is_own)):
        _task(request, Access.ADMIN)
    if task.user == request.operator.name:
        request.store.work.mark_followed(task.id)
    try:
        file: IO[bytes] = task_file(request.workspace, task.id, kind).open("rb")
    except FileNotFoundError:
        file = io.BytesIO(_in_place_of_log(request, task, kind).encode())
    if kind == "event":
        with file:
            file = io.BytesIO(_visible_events(request, task, file.read()))
    return _ranged(file, request.headers.get("Range", ""))


def _in_place_of_log(request: ApiRequest, task: Task, kind: str) -> str:
    """Returns the text to send for a missing log: a note if it was pruned, and otherwise nothing.

    An error response would not do, since the `bosh` CLI shows only its status.
    """
    try:
        refuse_if_pruned(request.workspace, task)
    except DirectorError as gone:
        note = Progress(task.id, task.ended_at or task.created_at, ProgressState.NOTE, detail=str(gone))
        return f"{json.dumps(note.as_event()) if kind in ('event', 'result') else gone}\n"
    return ""


def _visible_events(request: ApiRequest, task: Task, log: bytes) -> bytes:
    """Filters an event log for this user. It keeps whole lines only, since the last may still be being written."""
    lines = _OWN_NAMES.sub(b"}", log[: log.rfind(b"\n") + 1]).splitlines(keepends=True)
    return b"".join(
        visible_event(request, task, line) if b'"error"' in line or b'"message"' in line else line for line in lines
    )


def visible_event(request: UserRequest, task: Task, line: bytes) -> bytes:
    event = json.loads(line)
    if (summary := event.pop("summary", None)) and not request.administers_task(task.id):
        event["error"]["message"] = summary
    for holder, key in ((event.get("error", {}), "message"), (event.get("data", {}), "error"), (event, "message")):
        if key in holder:
            holder[key] = request.visible_part(holder[key], task.id)
    return f"{json.dumps(event)}\n".encode()


def _ranged(file: IO[bytes], header: str) -> Response:
    """Answers with a file, or the range of it that was asked for. A growing file is sent up to its present size."""
    size, asked = file.seek(0, io.SEEK_END), _RANGE.fullmatch(header)
    start, end = (int(asked[1]), min(int(asked[2] or size) + 1, size)) if asked else (0, size)
    if asked and start >= end:
        file.close()
        return Response(status_code=416, headers={"Content-Range": f"bytes */{size}"})
    headers = {"Content-Length": str(end - start)}
    if asked:
        headers["Content-Range"] = f"bytes {start}-{end - 1}/{size}"
    return StreamingResponse(_chunks(file, start, end), 206 if asked else 200, headers, "text/plain")


def _chunks(file: IO[bytes], start: int, end: int) -> Iterator[bytes]:
    with file:
        file.seek(start)
        for position in range(start, end, _CHUNK_BYTES):
            yield file.read(min(_CHUNK_BYTES, end - position))


def _task(request: ApiRequest, access: Access = Access.READ) -> Task:
    """Returns the task in the path, if the caller has this access to it. Anyone may follow their own upload."""
    task = request.store.tasks.get(whole_number(request.path["id"], "id"))
    is_own_upload = access is Access.READ and task.user == request.caller.name and _is_upload(task)
    if not (is_own_upload or request.caller.may(access)):
        request.require(access, request.store.teams.of("task", task.id))
    return task


def _is_upload(task: Task) -> bool:
    return task.description.startswith((*_TYPES["update_release"], *_TYPES["update_stemcell"]))


def _document(request: ApiRequest, task: Task) -> dict[str, Any]:
    return {
        "id": task.id,
        "state": task.state,
        "description": task.description,
        "timestamp": task.ended_at and int(task.ended_at),
        "started_at": task.started_at and int(task.started_at),
        "result": task.result and request.visible_part(task.result, task.id),
        "user": task.user,
        "deployment": task.deployment,
        "context_id": task.context_id,
    }
