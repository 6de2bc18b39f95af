"""What a running task reports."""

from enum import StrEnum
from typing import Any, NamedTuple

from planners.frozen import frozen


class ProgressState(StrEnum):
    STARTED = "started"
    IN_PROGRESS = "in_progress"
    FINISHED = "finished"
    FAILED = "failed"
    NOTE = "note"
    """Something to tell the operator, in `detail`, that belongs to no step."""


class BoshStep(NamedTuple):
    """A step under BOSH's names. The `bosh` CLI prints it as `STAGE TAGS: TASK`."""

    stage: str
    task: str
    number: int = 1
    total: int = 1
    tags: tuple[str, ...] = ()

    def as_event(self, time: float, state: ProgressState, error: str = "") -> dict[str, Any]:
        """A line of a task's event log, in the form that the `bosh` CLI reads."""
        event = {
            "time": int(time),
            "stage": self.stage,
            "tags": list(self.tags),
            "total": self.total,
            "task": self.task,
            "index": self.number,
            "state": state.value,
            "progress": 0 if state is ProgressState.STARTED else 100,
        }
        return event | {"data": {"error": error}} if state is ProgressState.FAILED else event

    def as_extra_event(self, time: float, state: ProgressState, error: str = "") -> dict[str, Any]:
        """The same, for a step that only BOSH tells apart. Its empty `own` says that it has no names of ours."""
        return self.as_event(time, state, error) | {"own": []}


@frozen
class Progress:
    """One step, such as `subject` "web/0" of `stage` "Updating instance", which has `total` steps."""

    task: int
    time: float
    state: ProgressState
    stage: str = ""
    subject: str = ""
    index: int = 1
    total: int = 1
    detail: str = ""
    """What a step in progress is doing, or why it failed."""
    in_bosh: BoshStep | None = None
    """What the event log calls a step which starts or ends, if BOSH has other names for it."""

    @classmethod
    def of_event(cls, task: int, event: dict[str, Any]) -> "Progress":
        """Reads a line of a task's event log. It reverses `as_event`, but for fractions of seconds and `in_bosh`."""
        if "stage" not in event:
            return cls(task, event["time"], ProgressState.NOTE, detail=event.get("message", ""))
        stage, subject, index, total = event.get("own") or (event[key] for key in ("stage", "task", "index", "total"))
        detail = event.get("data", {}).get("error", "")
        return cls(task, event["time"], ProgressState(event["state"]), stage, subject, index, total, detail)

    def as_event(self) -> dict[str, Any]:
        """A line of a task's event log. A step that goes by BOSH's names there keeps its own under `own`."""
        if self.state is ProgressState.NOTE:
            message = self.detail.removeprefix("Warning: ")  # The CLI puts that before every message.
            return {"time": int(self.time), "type": "warning", "message": message}
        own = self.stage, self.subject, self.index, self.total
        event = (self.in_bosh or BoshStep(*own)).as_event(self.time, self.state, self.detail)
        return event | {"own": list(own)} if self.in_bosh else event
