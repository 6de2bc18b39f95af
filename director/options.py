"""How a director runs, and who is at its controls."""

import math
import threading
from collections.abc import Callable, Mapping
from dataclasses import field
from typing import TYPE_CHECKING

from planners.frozen import frozen

if TYPE_CHECKING:
    from director.progress import Progress
    from planners.domain.plan import Plan

_MOVES_DATA = frozenset({
    "attach_disk", "detach_disk", "create_stemcell", "migrate_disk",
    "resize_disk", "update_disk", "snapshot_disk", "restore_snapshot",
})  # fmt: skip
"""The calls whose time grows with the size of a disk. A cloud may copy one to another store to attach or detach it."""


@frozen(kw_only=True)
class Options:
    """A director's limits, timeouts and addresses. Times are in seconds."""

    max_cloud_calls: int = 32
    """How many cloud calls may run at once in a whole run, nested deployments included."""
    cloud_timeout: float | None = None
    """How long one call to the cloud may take. By default 1800, with no limit for a call that may move a disk."""
    agent_timeout: float = 45
    """How long an agent may take to answer one message."""
    agent_task_timeout: float | None = None
    """How long an agent may take over one task. By default four hours, with no limit for a disk's migration."""
    boot_timeout: float | None = None
    """How long a new VM's agent may take to answer. By default 600 with a CPI, and otherwise `agent_timeout`."""
    lock_timeout: float = 3600
    """How long to wait for another run on the same deployment."""
    lease: float = 30
    """How long a lock outlasts a holder that is paused, or has died on another machine."""
    signal_address: str | None = None
    """`HOST:PORT` for the signals of wait conditions. It is remembered; at first it is a port on loopback."""
    nats_address: str | None = None
    """With a CPI, the `HOST:PORT` at which agents reach NATS. It is remembered; at first it is 127.0.0.1:4222."""
    external_nats: bool | None = None
    """Whether something else runs the nats-server at `nats_address`. It is remembered."""
    blob_address: str | None = None
    """With a CPI, the `HOST:PORT` at which agents fetch blobs. It is remembered; at first it is 127.0.0.1:25250."""
    keep_unreachable_vms: bool = False
    """Whether a new VM whose agent never answers is kept for inspection, until the next run on its deployment."""

    def cloud_limit(self, method: str) -> float:
        return self.cloud_timeout or (math.inf if method in _MOVES_DATA else 1800)

    def agent_task_limit(self, method: str) -> float:
        return self.agent_task_timeout or (math.inf if method in _MOVES_DATA else 4 * 3600)


@frozen(kw_only=True)
class Operator:
    """Whoever runs an operation: their name, and how they confirm plans, see progress and cancel."""

    name: str | None = None
    """The name that tasks and events record. By default it is the user that runs this process."""
    confirm: "Callable[[Plan], bool]" = lambda plan: True
    """Is given each plan before anything changes. Returning False ends the operation with the error `TaskCancelled`."""
    progress: "Callable[[Progress], None]" = lambda progress: None
    cancelled: threading.Event = field(default_factory=threading.Event)
    """Cancels the operation when it is set: nothing new starts, and work in flight finishes or is cut short."""
    task: int | None = None
    """A queued task to run as, instead of a new one."""
    reads_files: bool = True
    """Whether manifests may name files of this machine. It is False for a remote operator."""
    overrides: Mapping[str, str] = field(default_factory=dict)
    """The rules to override, each with a reason. Where a plan breaks one, the reason is stored as an event."""
    is_planner: bool = False
    """Whether the operator may plan but not see secrets, and so plans only with stored releases."""
