"""Accepts an HTTP server's connections, up to a cap, and closes those whose clients keep it waiting.

uvicorn has a deadline only between two requests, and its own cap counts no TLS handshake and closes nothing.
"""

import asyncio
import math
import resource
import socket
import ssl
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any, TypeVar

from starlette.types import ASGIApp, Message, Receive, Scope, Send

T = TypeVar("T")

HEADER_SECONDS = 20.0
"""How long a client has for the TLS handshake and the whole of a request's header."""
STALL_SECONDS = 60.0
"""How long a request's body, or the reading of a response, may stand still."""
GRACE_SECONDS = 2.0
"""How long a connection without a request is safe from being closed to make room for another."""
MOST_CONNECTIONS = 1000
_PAUSE_SECONDS = 0.05
_PIECE_BYTES = 2**16


class _Connection:
    """A client's socket, and the time by which the client must have moved."""

    def __init__(self, client: socket.socket) -> None:
        self.socket = client
        self.idle_since = time.monotonic()
        """When it began to wait for a request. It is infinite while one is answered."""
        self.stalled_since = math.inf
        self._requests = 0

    def begin_request(self) -> None:
        self._requests += 1  # The next may begin before the application has returned from the last.
        self.idle_since = math.inf

    def end_request(self) -> None:
        self._requests -= 1
        if not self._requests:
            self.idle_since = time.monotonic()

    def is_overdue(self, now: float) -> bool:
        return now - self.idle_since > HEADER_SECONDS or now - self.stalled_since > STALL_SECONDS

    async def wait_for(self, transfer: Awaitable[T]) -> T:
        self.stalled_since = time.monotonic()
        try:
            return await transfer
        finally:
            self.stalled_since = math.inf

    def drop(self) -> None:
        """Ends the connection in whatever phase it is. The event loop notices, and closes the socket."""
        with suppress(OSError):
            self.socket.shutdown(socket.SHUT_RDWR)


class Connections:
    """The open connections of one server. At the cap, new clients wait in the kernel's queue until there is room."""

    def __init__(self, listener: socket.socket, tls: ssl.SSLContext | None) -> None:
        self._listener, self._tls = listener, tls
        self._open: list[_Connection] = []
        self._handshakes: set[asyncio.Task[None]] = set()
        files = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
        # A process may run three servers, and needs files for its other work too.
        self._most = MOST_CONNECTIONS if files == resource.RLIM_INFINITY else min(MOST_CONNECTIONS, files // 4)

    async def accept(self, new_protocol: Callable[[dict[str, Any]], asyncio.Protocol]) -> None:
        """Accepts clients until it is cancelled. `new_protocol` is given the ASGI state of a connection's requests."""
        self._listener.setblocking(False)
        self._listener.listen(socket.SOMAXCONN)
        while True:
            await self._make_room()
            try:
                client, _ = await asyncio.get_running_loop().sock_accept(self._listener)
            except OSError:  # The client has gone already, or the process is out of files for now.
                await asyncio.sleep(_PAUSE_SECONDS)
                continue
            self._open.append(connection := _Connection(client))
            handshake = asyncio.create_task(self._connect(client, new_protocol({"connection": connection})))
            self._handshakes.add(handshake)
            handshake.add_done_callback(self._handshakes.discard)

    def drop_overdue(self) -> None:
        now = time.monotonic()
        self._forget_closed()
        for connection in self._open:
            if connection.is_overdue(now):
                connection.drop()

    async def _connect(self, client: socket.socket, protocol: asyncio.Protocol) -> None:
        try:
            await asyncio.get_running_loop().connect_accepted_socket(lambda: protocol, client, ssl=self._tls)
        except OSError:
            client.close()

    async def _make_room(self) -> None:
        while len(self._open) >= self._most:
            self._forget_closed()
            if len(self._open) >= self._most:
                now = time.monotonic()
                for connection in self._open:
                    if now - connection.idle_since > GRACE_SECONDS:
                        connection.drop()
                await asyncio.sleep(_PAUSE_SECONDS)

    def _forget_closed(self) -> None:
        self._open = [connection for connection in self._open if connection.socket.fileno() >= 0]


def with_deadlines(app: ASGIApp) -> ASGIApp:
    """Wraps an application so that each connection knows whether the server is waiting for its client."""

    async def answer(scope: Scope, receive: Receive, send: Send) -> None:
        connection: _Connection = scope["state"]["connection"]
        has_body = True

        async def receive_in_time() -> Message:
            nonlocal has_body
            message = await (connection.wait_for(receive()) if has_body else receive())
            has_body = message.get("more_body", False)
            return message

        async def send_in_time(message: Message) -> None:
            body, start = message.get("body", b""), 0
            while len(body) - start > _PIECE_BYTES:  # In pieces, so that a slow reader is seen to make progress.
                piece = body[start : (start := start + _PIECE_BYTES)]
                await connection.wait_for(send({**message, "body": piece, "more_body": True}))
            await connection.wait_for(send({**message, "body": body[start:]} if start else message))

        connection.begin_request()
        try:
            await app(scope, receive_in_time, send_in_time)
        finally:
            connection.end_request()

    return answer
