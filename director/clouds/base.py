"""The interface of a cloud driver. Both halves are BOSH's own: the CPI's methods and the agent's messages."""

from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from typing import Any, Protocol

from planners.domain.catalog import Stemcell
from planners.frozen import frozen


@frozen
class Context:
    """What a call is about. The built-in clouds record it; a CPI sees only the standard part."""

    deployment: str | None = None
    instance: str | None = None
    """The instance as `GROUP/INDEX`, or None for a compilation VM."""
    request_id: str | None = None
    """The stored id of the disk or snapshot that a call makes, by which one that was never acknowledged is found."""
    cpi: str | None = None
    """The zone's CPI, by its name in the CPI config."""
    stemcell_api_version: int | None = None


TIMEOUT, INVALID_RESPONSE = "Timeout", "InvalidResponse"
NO_ANSWER = (TIMEOUT, INVALID_RESPONSE)
"""The types of error that the director makes up when a CPI gives no usable answer. Nobody knows what it has done."""


class CpiError(Exception):
    """A CPI's error. `type` has no `Bosh::Clouds::` prefix."""

    def __init__(self, type: str, message: str, ok_to_retry: bool = False, fix: str | None = None) -> None:
        super().__init__(message)
        self.type = type
        self.ok_to_retry = ok_to_retry
        self.fix = fix
        """What to do, if the fault is known to lie elsewhere than in the cloud."""


class AgentError(Exception):
    """The agent answered with an exception."""


class HandoverNeededError(Exception):
    """An agent must first take this director's credentials. `hand_over` is given a way to send it messages."""

    def __init__(self, hand_over: Callable[[Callable[..., Awaitable[Any]]], Awaitable[None]]) -> None:
        self.hand_over = hand_over


class AgentUnreachableError(Exception):
    """The agent cannot be reached."""


class Cloud(Protocol):
    """A cloud and the way to the agents on its VMs. One object serves one event loop, and is then closed.

    Arguments and results are those of CPI API 2 and agent protocol 3. The built-in clouds have more methods:

    - `find_vm(agent id)`, `find_disk(request id)` and `find_snapshot(request id)` give a cloud id or None. With a CPI
      `find_vm` knows only of the VMs whose `create_vm` answered after its director had gone, so None proves nothing.
    - `find_last_disks(instance id)` gives, by name, the disks that `set_disk_metadata` last gave that `instance_id`.
    - `find_last_use(disk)` gives the `instance_id` that a disk was last given and the time `at` which it was, or None.
    - `restore_snapshot(snapshot, size)` gives a new disk with a snapshot's data, the same one for the same request id.
    """

    async def call(self, method: str, arguments: Sequence[Any], context: Context) -> Any:
        """Run a CPI method. Raises `CpiError`."""

    async def send(self, agent_id: str, method: str, arguments: Sequence[Any], context: Context) -> Any:
        """Send an agent a message and return its `value`, which may name a task to poll.

        Raises `AgentError` or `AgentUnreachableError`. Blobs are named by their id in the director's blob folder.
        """

    async def cpis_for(self, stemcell_formats: Sequence[str]) -> Sequence[str | None]:
        """The CPIs that take a stemcell, by their names in the CPI config; None stands for the only one."""

    async def prepare_for_vms(self) -> None:
        """Gets ready to create VMs, before a run changes anything. Raises `CpiError` if it could create none."""

    def new_agent_id(self) -> str:
        """Chooses the agent id of a VM that is about to be recorded and created."""

    async def admit(self, agent_id: str) -> Mapping[str, Any]:
        """Let an agent connect, before its VM is created. Returns what to add to that VM's `env.bosh`."""

    async def dismiss(self, agent_id: str) -> None:
        """Forget an agent whose VM is gone."""

    async def close(self) -> None: ...


BUILT_IN_STEMCELL = Stemcell(name="built-in", os="host", version="1")
"""What the built-in clouds offer without an upload. Its cloud id is its name."""


_FIRST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS = 0.01, 1.0


def pauses() -> Iterator[float]:
    """Yields the delays between polls: short at first, since most things are quick, and then longer."""
    pause = _FIRST_PAUSE_SECONDS
    while True:
        yield pause
        pause = min(pause * 1.5, _LONGEST_PAUSE_SECONDS)


def is_running(value: Any) -> bool:
    return isinstance(value, dict) and "agent_task_id" in value
