"""The command that sums up every deployment."""

from typing import TYPE_CHECKING, Any

import click

from director.cli.tables import aligned
from director.cli.terminal import Terminal, command
from planners.wording import listed

if TYPE_CHECKING:
    from director.operations.estate.status import DeploymentStatus, TaskProgress

_UNWELL, _BEHIND = 1, 3
_MOST_NAMES = 3


@command()
@click.option("--detailed-exitcode", is_flag=True, help="Exit with 3 if all is well but a deployment is behind.")
def status(terminal: Terminal, detailed_exitcode: bool) -> int:
    """Say of each deployment what is failing, running or out of date.

    It changes nothing. The exit status is 1 if an instance is failing or silent.

    \b
    Example:
      director status
    """
    found = terminal.director.status(terminal.chosen_deployment)
    terminal.result(list(map(_document, found)), "" if terminal.as_json else _text(found))
    if any(one.is_unwell for one in found):
        return _UNWELL
    return _BEHIND if detailed_exitcode and any(one.behind for one in found) else 0


def _document(one: "DeploymentStatus") -> dict[str, Any]:
    task = one.task and {key: getattr(one.task, key) for key in ("id", "done", "total", "description", "is_queued")}
    facts = {key: getattr(one, key) for key in ("deployment", "parent", "instances", "failing", "silent", "behind")}
    return facts | {"causes": [reason.cause for reason in one.reasons], "task": task}


def _text(found: "list[DeploymentStatus]") -> str:
    rows = [
        (one.deployment, one.instances, _few(one.failing), _few(one.silent), _task(one.task), _reasons(one))
        for one in found
    ]
    return aligned(["Deployment", "Instances", "Failing", "Silent", "Task", "Behind"], rows)


def _few(names: tuple[str, ...]) -> str | None:
    return listed(names, _MOST_NAMES) if names else None


def _reasons(one: "DeploymentStatus") -> str | None:
    return "; ".join(one.behind) or None


def _task(task: "TaskProgress | None") -> str | None:
    if task is None:
        return None
    progress = ", queued" if task.is_queued else f", {task.done}/{task.total}" if task.total else ""
    return f"{task.id} {task.description}{progress}"


COMMANDS = [status]
