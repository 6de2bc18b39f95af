"""Sends an agent a message and waits for its result, however long the task behind it runs."""

import asyncio
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from director.clouds.base import AgentError, AgentUnreachableError, Context, HandoverNeededError, is_running, pauses
from director.clouds.connection import CloudConnection
from director.clouds.waiting import limited
from director.system.foreign_text import without_controls
from planners.bosh_errors import BoshError
from planners.codes import Code
from planners.errors import DirectorError

_PING_SECONDS = 1.0
_ENDS_AT_ONCE = ("drain", "compile_package", "run_errand")
"""The messages that a cancellation cuts short at once, since they may take hours and nothing is lost with them."""


class AgentTimeoutError(DirectorError):
    pass


class AgentClient:
    """Sends messages to one VM's agent, with timeouts, logging and polling for long-running tasks."""

    def __init__(self, connection: CloudConnection, agent_id: str, context: Context) -> None:
        self._connection = connection
        self._id = agent_id
        self._context = context

    async def ask(self, method: str, *arguments: Any, timeout: float | None = None) -> Any:
        """Sends a message and returns its final result. A long task is cut short if the director's own is cancelled."""
        connection, began = self._connection, time.monotonic()
        what = arguments[0] if method == "run_script" else method
        # An agent restarts to take up new settings, and may do so before it has answered.
        timeout = timeout or (
            self._restart_seconds if method == "update_settings" else connection.options.agent_timeout
        )
        try:
            sending = self._send(method, arguments, timeout)
            may_take_long = method in _ENDS_AT_ONCE or method == "update_settings"
            value = await (connection.unless_cancelled(sending, what, at_once=True) if may_take_long else sending)
            if is_running(value):
                value = await self._await_task(value["agent_task_id"], method, what)
        except HandoverNeededError as needed:
            patience = min(timeout, connection.options.agent_timeout)
            await needed.hand_over(lambda name, *sent: self.ask(name, *sent, timeout=None if sent else patience))
            return await self.ask(method, *arguments, timeout=timeout)
        except (AgentError, AgentUnreachableError) as error:
            self._connection.log_call("agent", method, self._context, began, error)
            raise self._explained(what, error) from None
        self._connection.log_call("agent", method, self._context, began)
        return without_controls(value)

    def redact(self, text: str) -> str:
        """Takes the deployment's secrets, and control characters, out of something that the VM has said."""
        return self._connection.redact(self._context.deployment, text)

    async def wait_until_it_answers(self, seconds: float) -> None:
        """Pings the agent until it answers or `seconds` have passed.

        A ping sent before the agent listens is lost, so each is given little time and the next a little more.
        """
        pinging = self._answers_before(time.monotonic() + seconds)
        if not await self._connection.unless_cancelled(pinging, "its agent", at_once=True):
            fix = "see the VM's console in the cloud; raise --boot-timeout if it is slow to start"
            raise AgentTimeoutError(Code.RpcTimeout, f"its agent did not answer within {seconds:g} s", fix)

    async def _answers_before(self, deadline: float) -> bool:
        patience, waits = _PING_SECONDS, pauses()
        while True:
            with suppress(AgentTimeoutError):
                await self.ask("ping", timeout=patience)
                return True
            if time.monotonic() >= deadline:
                return False
            patience = min(patience * 1.2, self._connection.options.agent_timeout)
            await asyncio.sleep(next(waits))

    @property
    def _restart_seconds(self) -> float:
        """How long an agent that may be restarting is waited for. BOSH's repeats its whole bootstrap."""
        return max(self._connection.boot_seconds, self._connection.options.agent_timeout)

    async def _send(self, method: str, arguments: Sequence[Any], seconds: float) -> Any:
        self._connection.check()
        sending = self._connection.cloud.send(self._id, method, arguments, self._context)
        try:
            return await limited(sending, lambda: asyncio.timeout(seconds))
        except TimeoutError:
            raise AgentUnreachableError(f"no answer within {seconds:g} s") from None

    async def _await_task(self, task_id: str, method: str, what: str) -> Any:
        """Returns the result of an agent's task, and cancels it if it takes too long or the director's is cancelled."""
        limit = self._connection.options.agent_task_limit(method)
        try:
            with suppress(TimeoutError):
                async with (
                    asyncio.timeout(limit),
                    self._connection.until_cancelled(what, at_once=method in _ENDS_AT_ONCE),
                ):
                    return await self._poll(task_id)
        except DirectorError as error:
            if error.code == Code.TaskCancelled:
                await self._cancel(task_id)
            raise
        await self._cancel(task_id)
        raise AgentError(f"it did not finish within {limit:g} s (--agent-task-timeout)")

    async def _poll(self, task_id: str) -> Any:
        """Polls an agent's task until it ends. An agent may restart while it works, so a lost poll is repeated."""
        heard, waits = time.monotonic(), pauses()
        while True:
            try:
                value = await self._send("get_task", [task_id], self._poll_seconds)
            except AgentUnreachableError:
                if time.monotonic() - heard > self._restart_seconds:
                    silence = f"it fell silent for {self._restart_seconds:g} s (--boot-timeout)"
                    raise AgentUnreachableError(silence) from None
            else:
                if not is_running(value):
                    return value
                heard = time.monotonic()
            await asyncio.sleep(next(waits))

    async def _cancel(self, task_id: str) -> None:
        with suppress(AgentError, AgentUnreachableError):
            await self._send("cancel_task", [task_id], self._poll_seconds)

    @property
    def _poll_seconds(self) -> float:
        return min(3 * _PING_SECONDS, self._connection.options.agent_timeout)

    def _explained(self, what: str, error: Exception) -> DirectorError:
        text = self.redact(str(error))
        if isinstance(error, AgentUnreachableError):
            return AgentTimeoutError(
                Code.RpcTimeout,
                f"its agent did not answer {what}: {text}",
                "run 'director cloud-check' to look into it, or deploy with --fix to rebuild the VM",
                in_bosh=BoshError.AGENT_SILENT.of(method=what, instance=self._context.instance, agent=self._id),
            )
        in_bosh = BoshError.AGENT_FAILED.of(message=text.partition("\n")[0])
        return DirectorError(Code.RpcRemoteException, f"{what} failed: {text}", in_bosh=in_bosh)
