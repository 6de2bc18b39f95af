"""What a running task reports."""

import re
from enum import StrEnum
from typing import Any

from planners.frozen import frozen

_BY_INDEX = re.compile(r"/(\d+)( \(canary\))?$")
_BY_ID = re.compile(r"/[^/]+ \((\d+)\)( \(canary\))?$")


class ProgressState(StrEnum):
    STARTED = "started"
    IN_PROGRESS = "in_progress"
    FINISHED = "finished"
    FAILED = "failed"
    NOTE = "note"
    """Something to tell the operator, in `detail`, that belongs to no step."""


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
    instance: tuple[str, str] | None = None
    """The group and the id of the instance that a step which starts or ends is about."""

    @classmethod
    def of_event(cls, task: int, event: dict[str, Any]) -> "Progress":
        """Reads a line of a task's event log. It reverses `as_event`, but for fractions of seconds and `instance`."""
        if "stage" not in event:
            return cls(task, event["time"], ProgressState.NOTE, detail=event.get("message", ""))
        subject = _BY_ID.sub(r"/\1\2", event["task"]) if event.get("tags") else event["task"]
        step = event["stage"], subject, event["index"], event["total"]
        return cls(task, event["time"], ProgressState(event["state"]), *step, event.get("data", {}).get("error", ""))

    def as_event(self) -> dict[str, Any]:
        """A line of a task's event log, in the form that the `bosh` CLI reads."""
        if self.state is ProgressState.NOTE:
            message = self.detail.removeprefix("Warning: ")  # The CLI puts that before every message.
            return {"time": int(self.time), "type": "warning", "message": message}
        event = {
            "time": int(self.time),
            "stage": self.stage,
            "tags": [],
            "total": self.total,
            "task": self.subject,
            "index": self.index,
            "state": self.state.value,
            "progress": 0 if self.state is ProgressState.STARTED else 100,
        }
        if self.instance:  # BOSH writes `GROUP/ID (INDEX)`, under the group's name.
            group, its_id = self.instance
            subject = _BY_INDEX.sub(lambda found: f"/{its_id} ({found[1]}){found[2] or ''}", self.subject)
            event |= {"tags": [group], "task": subject}
        return event | {"data": {"error": self.detail}} if self.state is ProgressState.FAILED else event
