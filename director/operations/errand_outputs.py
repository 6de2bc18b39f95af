"""Reads what the errand of a task has printed, and how it ended."""

import json
import re
from dataclasses import dataclass, field

import msgspec

from director.tasks.running import task_file
from director.workspace import Workspace
from models.tasks import Task, TaskState

_DESCRIPTION = "run errand "
_FAILURE = re.compile(r" exited with (?!0(, |$))-?\d+(, |$)")


@dataclass(frozen=True)
class ErrandOutput:
    """What an errand printed on one instance. That may be secret, and so is for admins."""

    instance: dict[str, str]
    """Its `group` and `id`."""
    exit_code: int
    stdout: str = field(repr=False)
    stderr: str = field(repr=False)


def has_failed_errand(task: Task) -> bool:
    """Whether a task ran an errand that exited with an error. As in BOSH, such a task counts as done."""
    is_errand = task.state is TaskState.DONE and task.description.startswith(_DESCRIPTION)
    return is_errand and _FAILURE.search(task.result or "") is not None


def errand_outputs(workspace: Workspace, task: Task) -> list[ErrandOutput]:
    """Lists the output on each instance, the failures first. Any other task has none."""
    if not task.description.startswith(_DESCRIPTION):
        return []
    try:
        lines = task_file(workspace, task.id, "result").read_bytes().splitlines()
        outputs = [msgspec.convert(json.loads(line), ErrandOutput) for line in lines]
    except (FileNotFoundError, ValueError, msgspec.ValidationError):  # It has been pruned, or is being written.
        return []
    return sorted(outputs, key=lambda output: not output.exit_code)
