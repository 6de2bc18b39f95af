"""An open cloud, with what every call to it or to its agents needs."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from director.clouds.base import Cloud, Context
from director.options import Options

if TYPE_CHECKING:
    from director.tasks.running import RunningTask


@dataclass
class CloudConnection:
    """An open cloud driver, with the options, the task's log, the lock check and the redactor for its calls."""

    cloud: Cloud
    options: Options
    task: "RunningTask | None" = None
    check: Callable[[], None] = lambda: None
    """Raises if this run may no longer act."""
    redact: Callable[[str | None, str], str] = lambda deployment, text: text
    """Takes a deployment's secrets out of what a cloud or an agent says."""

    def log_call(self, edge: str, method: str, context: Context, began: float, error: Exception | None = None) -> None:
        """Writes a call to the task's debug log, without its arguments and result, which may hold secrets."""
        if self.task:
            fault = {"error": self.redact(context.deployment, str(error))} if error else {}
            seconds = round(time.monotonic() - began, 4)
            self.task.log.msg(edge, method=method, instance=context.instance, seconds=seconds, **fault)
