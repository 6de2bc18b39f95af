"""Reads what tasks have left behind, and cancels them."""

import threading
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import msgspec

from director.redaction import without_paths
from director.tasks.retention import refuse_if_pruned
from director.tasks.running import task_file
from director.tasks.spans import Span
from director.workspace import Workspace
from models.tasks import UNFINISHED
from planners.codes import Code
from planners.errors import DirectorError

_POLL_SECONDS = 0.2


def follow_output(workspace: Workspace, task_id: int, kind: str, cancelled: threading.Event) -> Iterator[str]:
    """The whole lines of one of a task's logs, as they are written, until the task has ended or the reader has gone."""
    refuse_if_pruned(workspace, workspace.store.tasks.get(task_id))
    offset = 0
    while True:
        has_ended = workspace.store.tasks.get(task_id).state not in UNFINISHED
        path = task_file(workspace, task_id, kind)
        if path.exists():
            with path.open("rb") as file:
                file.seek(offset)
                for line in file:
                    if line.endswith(b"\n") or (has_ended and kind != "event"):
                        offset += len(line)
                        yield line.decode(errors="replace").removesuffix("\n")
        if has_ended or cancelled.wait(_POLL_SECONDS):
            return


def cancel_task(workspace: Workspace, task_id: int) -> None:
    state = workspace.store.tasks.get(task_id).state
    if state not in UNFINISHED:
        raise DirectorError(Code.DirectorError, f"task {task_id} has ended already, as {state}")
    workspace.store.tasks.cancel(task_id)


def write_timeline_page(workspace: Workspace, task_id: int, page: Path) -> None:
    from director.tasks.timeline import timeline_page

    spans, task = timeline_spans(workspace, task_id), workspace.store.tasks.get(task_id)
    if workspace.client and task.result:
        task = replace(task, result=without_paths(task.result, workspace.path))
    page.write_text(timeline_page(task, spans), encoding="utf-8")


def timeline_spans(workspace: Workspace, task_id: int) -> list[Span]:
    refuse_if_pruned(workspace, workspace.store.tasks.get(task_id))
    try:
        return msgspec.json.Decoder(Span).decode_lines(task_file(workspace, task_id, "timeline").read_bytes())
    except (FileNotFoundError, msgspec.DecodeError):
        fix = "name a task that has applied a plan, and has ended"
        raise DirectorError(Code.ResourceNotFound, f"task {task_id} has no timeline", fix) from None
