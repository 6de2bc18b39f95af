"""An open cloud, with what every call to it or to its agents needs."""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeVar

from director.clouds.base import Cloud, Context
from director.clouds.waiting import limited
from director.options import Options
from planners.codes import Code
from planners.errors import DirectorError

if TYPE_CHECKING:
    from director.tasks.running import RunningTask

T = TypeVar("T")

_CANCEL_POLL_SECONDS = 0.5
_SHORT_GRACE_SECONDS, _LONG_GRACE_SECONDS = 1.5, 60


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

    boot_seconds: float = 0
    """How long an agent may take to start, or to start again."""
    create_tries: int = 5
    """How often `create_vm` may be tried, if the cloud says each time that it is worth another try."""

    def __post_init__(self) -> None:
        self._unlogged: list[dict[str, Any]] = []

    @asynccontextmanager
    async def until_cancelled(self, what: str, *, at_once: bool) -> AsyncIterator[None]:
        """Ends the block, which waits for `what`, with the error `TaskCancelled` if it outlasts a cancellation.

        The block has a minute more to finish, or with `at_once` only long enough for an agent to name its task.
        """
        loop, task = asyncio.get_running_loop(), self.task
        timer: asyncio.TimerHandle

        def look() -> None:
            nonlocal timer
            if task and task.is_cancelled():
                limit.reschedule(loop.time() + (_SHORT_GRACE_SECONDS if at_once else _LONG_GRACE_SECONDS))
            else:
                timer = loop.call_later(_CANCEL_POLL_SECONDS, look)

        timer = loop.call_later(_CANCEL_POLL_SECONDS, look)
        try:
            async with asyncio.timeout(None) as limit:
                yield
        except TimeoutError:
            if not limit.expired():
                raise
            cause = f"the task was cancelled while it waited for {what}"
            raise DirectorError(Code.TaskCancelled, cause, "run the same command again to go on from here") from None
        finally:
            timer.cancel()

    def unless_cancelled(self, work: Coroutine[Any, Any, T], what: str, *, at_once: bool) -> Awaitable[T]:
        """Awaits `work` as in a block of `until_cancelled`."""
        return limited(work, lambda: self.until_cancelled(what, at_once=at_once))

    def log_call(self, edge: str, method: str, context: Context, began: float, error: Exception | None = None) -> None:
        """Writes a call to the task's debug log, without its arguments and result, which may hold secrets."""
        if self.task:
            seconds = int((time.monotonic() - began) * 1e4) / 1e4
            line = {"method": method, "instance": context.instance, "seconds": seconds}
            if error:
                line["error"] = self.redact(context.deployment, str(error))
            line["event"], line["timestamp"] = edge, time.time()
            if not self._unlogged:
                asyncio.get_running_loop().call_soon(self._write_log, self.task)
            self._unlogged.append(line)

    def _write_log(self, task: "RunningTask") -> None:
        """Writes the calls that have ended in one turn of the event loop."""
        lines, self._unlogged = self._unlogged, []
        task.log_calls(lines)
