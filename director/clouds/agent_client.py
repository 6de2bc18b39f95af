"""Sends an agent a message and waits for its result, however long the task behind it runs."""

import asyncio
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from director.clouds.base import AgentError, AgentUnreachableError, Context, is_running, pauses
from director.clouds.connection import CloudConnection
from director.system.foreign_text import without_controls
from planners.codes import Code
from planners.errors import DirectorError

_PING_SECONDS = 1.0


class AgentTimeoutError(DirectorError):
    pass


class AgentClient:
    """Sends messages to one VM's agent, with timeouts, logging and polling for long-running tasks."""

    def __init__(self, connection: CloudConnection, agent_id: str, context: Context) -> None:
        self._connection = connection
        self._id = agent_id
        self._context = context

    async def ask(self, method: str, *arguments: Any, timeout: float | None = None, cancellable: bool = False) -> Any:
        """Sends a message and returns its final result, without control characters.

        When the director's task is cancelled, the agent's work is still seen through to its end, unless it is
        `cancellable`.
        """
        began = time.monotonic()
        try:
            value = await self._send(method, arguments, timeout or self._connection.options.agent_timeout)
            if is_running(value):
                value = await self._await_task(value["agent_task_id"], began, cancellable)
        except (AgentError, AgentUnreachableError) as error:
            self._connection.log_call("agent", method, self._context, began, error)
            raise self._explained(arguments[0] if method == "run_script" else method, error) from None
        self._connection.log_call("agent", method, self._context, began)
        return without_controls(value)

    def redact(self, text: str) -> str:
        """Takes the deployment's secrets, and control characters, out of something that the VM has said."""
        return self._connection.redact(self._context.deployment, text)

    async def wait_until_it_answers(self, seconds: float) -> None:
        """Pings the agent until it answers or `seconds` have passed.

        A ping sent before the agent listens is lost, so each is given little time and the next a little more.
        """
        deadline = time.monotonic() + seconds
        patience = _PING_SECONDS
        for pause in pauses():
            try:
                await self.ask("ping", timeout=patience)
            except AgentTimeoutError:
                if time.monotonic() >= deadline:
                    raise AgentTimeoutError(
                        Code.RpcTimeout,
                        f"its agent did not answer within {seconds:g} s",
                        "see the VM's console in the cloud; raise --boot-timeout if it is slow to start",
                    ) from None
                patience = min(patience * 1.2, self._connection.options.agent_timeout)
                await asyncio.sleep(pause)
            else:
                return

    async def _send(self, method: str, arguments: Sequence[Any], seconds: float) -> Any:
        self._connection.check()
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                return await self._connection.cloud.send(self._id, method, arguments, self._context)
        raise AgentUnreachableError(f"no answer within {seconds:g} s")

    async def _await_task(self, task_id: str, began: float, cancellable: bool) -> Any:
        """Polls an agent's task until it ends, and cancels it if it takes too long.

        An agent may restart while it works, so a lost poll is repeated until the agent has been silent too long.
        """
        options, task = self._connection.options, self._connection.task
        heard = time.monotonic()
        for pause in pauses():
            try:
                value = await self._send("get_task", [task_id], min(3 * _PING_SECONDS, options.agent_timeout))
            except AgentUnreachableError:
                if time.monotonic() - heard > options.agent_timeout:
                    raise
            else:
                if not is_running(value):
                    return value
                heard = time.monotonic()
            cancelled = cancellable and task is not None and task.is_cancelled()
            if cancelled or time.monotonic() - began > options.agent_task_timeout:
                break
            await asyncio.sleep(pause)
        with suppress(AgentError, AgentUnreachableError):
            await self._send("cancel_task", [task_id], options.agent_timeout)
        if cancelled and task:
            task.raise_if_cancelled()
        raise AgentError(f"it did not finish within {options.agent_task_timeout:g} s (--agent-task-timeout)")

    def _explained(self, what: str, error: Exception) -> DirectorError:
        text = self.redact(str(error))
        if isinstance(error, AgentUnreachableError):
            return AgentTimeoutError(
                Code.RpcTimeout,
                f"its agent did not answer {what}: {text}",
                "run 'director cloud-check' to look into it, or deploy with --fix to rebuild the VM",
            )
        return DirectorError(Code.RpcRemoteException, f"{what} failed: {text}")
