"""An open cloud, with what every call to it or to its agents needs."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from director.clouds.base import Cloud, Context
from director.options import Options
from director.system.host_port import Address
from director.workspace import Workspace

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


def open_cloud(workspace: Workspace, task: "RunningTask | None", check: Callable[[], None]) -> Cloud:
    if workspace.cloud == "sim":
        from director.clouds.sim import SimCloud

        return SimCloud(workspace.path / "sim", check)
    if workspace.cloud == "local":
        from director.clouds.local import LocalCloud

        return LocalCloud(workspace.path / "local", workspace.blobs)
    if workspace.cloud == "container":
        from director.clouds.container.cloud import ContainerCloud

        signals = Address.read(workspace.signal_address)
        return ContainerCloud(workspace.path / "container", workspace.blobs, signals, task)
    from director.clouds.cpi import open_cpi_cloud

    return open_cpi_cloud(workspace, task)
