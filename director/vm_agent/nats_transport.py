"""The agent's end of NATS: requests, replies and heartbeats."""

import asyncio
import json
import sys
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from nats.aio.msg import Msg

from director.mbus import subjects
from director.mbus.connection import FAULTS, NatsConnection
from director.system.tls import Credentials

_HEARTBEAT_SECONDS = 30
_RETRY_SECONDS = 0.5


@dataclass(eq=False, repr=False)
class NatsTransport:
    """Keeps the agent connected to NATS, answers its requests and sends its heartbeats.

    `mbus` returns the URLs and the certificate, which a message may change.
    """

    agent_id: str
    mbus: Callable[[], Mapping[str, Any]]
    answer: Callable[[Any], Awaitable[Any]]
    heartbeat: Callable[[], Awaitable[Any]]

    def __post_init__(self) -> None:
        self._current: tuple[NatsConnection, Mapping[str, Any]] | None = None
        self._connecting = asyncio.Lock()
        self._replying: set[asyncio.Task[None]] = set()

    async def serve(self) -> None:
        """Stays connected and sends heartbeats for ever. Each new connection begins with a heartbeat."""
        while True:
            connection = await self._connected()
            with suppress(*FAULTS):
                beat = json.dumps(await self.heartbeat()).encode()
                await connection.client.publish(subjects.heartbeats(self.agent_id), beat)
            with suppress(TimeoutError):
                await asyncio.wait_for(connection.closed.wait(), _HEARTBEAT_SECONDS)

    async def _connected(self) -> NatsConnection:
        """Returns a connection made with the current settings.

        An old connection is closed before a new one is opened, so that no request arrives twice.
        """
        async with self._connecting:
            while True:
                if self._current:
                    connection, made_with = self._current
                    if connection.client.is_connected and made_with == self.mbus():
                        return connection
                    await connection.close()
                await self._connect(self.mbus())

    async def _connect(self, mbus: Mapping[str, Any]) -> None:
        try:
            connection = await NatsConnection.open(mbus["urls"][0], Credentials(**mbus["cert"]).client_context())
            self._current = connection, mbus
            await connection.subscribe(subjects.requests(self.agent_id), self._receive)
        except FAULTS as error:
            print(f"cannot connect to NATS: {error}", file=sys.stderr)
            await asyncio.sleep(_RETRY_SECONDS)

    async def _receive(self, message: Msg) -> None:
        task = asyncio.create_task(self._reply(message.data))
        self._replying.add(task)
        task.add_done_callback(self._replying.discard)

    async def _reply(self, data: bytes) -> None:
        with suppress(ValueError, LookupError, TypeError, *FAULTS):  # There is nobody to tell.
            request = json.loads(data)
            reply_to = str(request["reply_to"])
            body = json.dumps(await self.answer(request), ensure_ascii=False).encode(errors="replace")
            client = (await self._connected()).client
            if len(body) > client.max_payload:
                body = json.dumps({"exception": {"message": "its answer is too large for a message"}}).encode()
            await client.publish(reply_to, body)
