"""How a director runs, and who is at its controls."""

import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from director.progress import Progress
    from planners.domain.plan import Plan


@dataclass(frozen=True, kw_only=True)
class Options:
    """Times are in seconds."""

    max_cloud_calls: int = 32
    """At once, over a whole run, nested deployments included."""
    cloud_timeout: float = 1800
    """For one call to the cloud."""
    agent_timeout: float = 45
    """For an agent to answer one message."""
    agent_task_timeout: float = 4 * 3600
    """For an agent to finish what takes long: compiling, a hook, a drain, an errand, a disk's migration."""
    boot_timeout: float | None = None
    """For a new VM's agent to answer. By default 600 with a CPI, and `agent_timeout` on the built-in clouds."""
    lock_timeout: float = 3600
    """To wait for another run on the same deployment."""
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


@dataclass(frozen=True, kw_only=True)
class Operator:
    name: str | None = None
    """For tasks and events; by default the user that runs this process."""
    confirm: "Callable[[Plan], bool]" = lambda plan: True
    """Shown each plan before anything changes. False ends the operation with the error `TaskCancelled`."""
    progress: "Callable[[Progress], None]" = lambda progress: None
    cancelled: threading.Event = field(default_factory=threading.Event)
    """Once it is set nothing new starts, and work in flight finishes."""
    task: int | None = None
    """A queued task to run as, instead of a new one."""
    reads_files: bool = True
    """False for a remote operator, whose manifests must not name files of this machine."""
