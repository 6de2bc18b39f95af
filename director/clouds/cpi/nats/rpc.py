"""Requests to agents and their replies. A request that can change anything is delivered at most once."""

import asyncio
import json
import time
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from typing import Any
from uuid import uuid4

from nats.aio.msg import Msg

from director.clouds.base import AgentError, pauses
from director.mbus import subjects
from director.mbus.connection import FAULTS, NatsConnection
from director.system import lenient_json

MOST_MESSAGE_BYTES = 1024 * 1024

_READ_ONLY = frozenset({"ping", "info", "get_state", "get_task"})
_NO_SUBSCRIBER = "503"
_LONGEST_RESEND_PAUSE_SECONDS = 0.25
_CHECK_SECONDS = 1
_TRUSTED_IDLE_SECONDS = 5


class AgentRpc:
    """Sends requests to agents over one NATS connection, and matches their replies.

    `connect` must raise a `DirectorError` when it fails, so that a fault of NATS is never taken for a silent agent.
    """

    def __init__(self, connect: Callable[[], Awaitable[NatsConnection]]) -> None:
        self._connect = connect
        self._id = uuid4().hex
        self._opening: asyncio.Task[NatsConnection] | None = None
        self._connection: NatsConnection | None = None
        self._heard_at = 0.0
        self._replies: dict[str, asyncio.Future[bytes | None]] = {}

    async def request(self, agent_id: str, method: str, arguments: Sequence[Any], *, as_proof: bool = False) -> Any:
        """Sends a message to an agent and returns the value of its reply.

        It has no timeout of its own. While the agent is not connected, the request is sent again.
        """
        waits = pauses()
        while True:
            reply_to = subjects.reply(self._id, agent_id, uuid4().hex, as_proof=as_proof)
            body = json.dumps({"protocol": 3, "method": method, "arguments": list(arguments), "reply_to": reply_to})
            if len(body) > MOST_MESSAGE_BYTES:
                raise AgentError(f"the message has {len(body)} bytes, and NATS takes {MOST_MESSAGE_BYTES}")
            reply = await self._exchange(subjects.requests(agent_id), body.encode(), reply_to, method in _READ_ONLY)
            if reply is not None:
                return _value_of(reply)
            await asyncio.sleep(min(next(waits), _LONGEST_RESEND_PAUSE_SECONDS))

    async def connected(self) -> NatsConnection:
        """Returns a working connection, and opens one if necessary.

        An idle connection is checked first, since the server may have dropped it while the event loop was not running.
        """
        connection = self._connection
        if connection and connection.client.is_connected and time.monotonic() - self._heard_at < _TRUSTED_IDLE_SECONDS:
            return connection
        if self._opening is None or self._opening.done():
            self._opening = asyncio.create_task(self._open())
            self._opening.add_done_callback(lambda task: task.cancelled() or task.exception())
        return await asyncio.shield(self._opening)

    async def close(self) -> None:
        if self._opening:
            self._opening.cancel()
            await asyncio.wait([self._opening])
        if self._connection:
            await self._connection.close()

    async def _exchange(self, subject: str, body: bytes, reply_to: str, may_repeat: bool) -> bytes | None:
        """Publishes a request once and waits for the reply. Returns None if the request should be sent again."""
        connection = await self.connected()
        reply = self._replies[reply_to] = asyncio.Future[bytes | None]()
        try:
            # Agents ignore NATS's own reply field. With it, the server says at once when nobody is subscribed.
            try:
                await connection.client.publish(subject, body, reply_to)
            except FAULTS:
                await connection.close()
                return None
            while not (await asyncio.wait([reply], timeout=_CHECK_SECONDS))[0]:
                if await self.connected() is not connection and may_repeat:
                    return None
            return reply.result()
        finally:
            del self._replies[reply_to]

    async def _open(self) -> NatsConnection:
        while True:
            if self._connection:
                with suppress(*FAULTS):
                    await self._connection.client.flush(_TRUSTED_IDLE_SECONDS)
                    self._heard_at = time.monotonic()
                    return self._connection
                await self._connection.close()
            self._connection = None
            connection = await self._connect()
            try:
                await connection.client.subscribe(subjects.inbox(self._id), cb=self._receive)
            except FAULTS:
                await connection.close()
            else:
                self._connection = connection

    async def _receive(self, message: Msg) -> None:
        self._heard_at = time.monotonic()
        reply = self._replies.get(message.subject)
        if reply and not reply.done():
            reply.set_result(None if (message.headers or {}).get("Status") == _NO_SUBSCRIBER else message.data)


def _value_of(reply: bytes) -> Any:
    try:
        answer = lenient_json.loads(reply)
    except (ValueError, RecursionError):
        answer = None
    match answer:
        case {"exception": {"message": message}}:
            raise AgentError(str(message))
        case {"value": value}:
            return value
    raise AgentError("its answer is not in the agent protocol")
