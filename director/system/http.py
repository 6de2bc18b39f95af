"""What the director's three HTTP servers share: the API's, the blobstore's and the one for signals."""

import asyncio
import base64
import socket
import ssl
import sys
import threading
from concurrent.futures import Future
from typing import Any

import uvicorn
from starlette.types import ASGIApp
from uvicorn.protocols.http.h11_impl import H11Protocol

from director.system.http_connections import Connections, with_deadlines

_TICK_SECONDS = 1.0
_SWITCH_SECONDS = 0.001
"""How long a busy thread keeps the interpreter. A short request waits that long after each read and write."""


class HttpServer(uvicorn.Server):
    """Serves an application on a thread of its own until it is closed.

    Requests that are then under way get `finish_seconds`. A server whose port other processes share must not
    `keep_alive`, since an idle connection could outlast this process's share.
    """

    def __init__(
        self, app: ASGIApp, listener: socket.socket, tls: ssl.SSLContext | None, finish_seconds: int, keep_alive: bool
    ) -> None:
        config = uvicorn.Config(
            with_deadlines(app),
            interface="asgi3",
            lifespan="off",
            ws="none",
            log_config=None,
            log_level="error",
            access_log=False,
            server_header=False,
            proxy_headers=False,
            headers=[] if keep_alive else [("Connection", "close")],
            timeout_graceful_shutdown=finish_seconds,
        )
        super().__init__(config)
        self._finish_seconds = finish_seconds
        self._listener = listener
        self._connections = Connections(listener, tls)
        self._closing: Future[None] = Future()
        self._thread = threading.Thread(target=self.run, args=([],), name="http", daemon=True)
        self._thread.start()

    def close(self) -> None:
        self._closing.set_result(None)
        self._thread.join(2 * self._finish_seconds)

    async def main_loop(self) -> None:
        """Accepts clients, drops overdue ones and keeps the `Date` header current, until the server is closed."""
        closing = asyncio.wrap_future(self._closing)
        accepting = asyncio.create_task(self._connections.accept(self._new_protocol))
        while not closing.done():
            await self.on_tick(0)
            self._connections.drop_overdue()
            await asyncio.wait([closing], timeout=_TICK_SECONDS)
        accepting.cancel()
        await asyncio.wait([accepting])
        self._listener.close()

    def _new_protocol(self, state: dict[str, Any]) -> asyncio.Protocol:
        return H11Protocol(self.config, self.server_state, state)


def favour_short_requests() -> None:
    """Has the threads of a process that serves take turns more often."""
    sys.setswitchinterval(_SWITCH_SECONDS)


def basic_credentials(authorization: str) -> tuple[str, str] | None:
    """Returns the name and the password in an `Authorization` header, or None if it holds no basic credentials."""
    scheme, _, encoded = authorization.partition(" ")
    try:
        name, _, password = base64.b64decode(encoded, validate=True).decode().partition(":")
    except ValueError:
        return None
    return (name, password) if scheme.lower() == "basic" else None
