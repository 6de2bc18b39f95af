"""What the director's three HTTP servers share: the API's, the blobstore's and the one for signals."""

import asyncio
import base64
import socket
import ssl
import threading
from concurrent.futures import Future

import uvicorn
from starlette.types import ASGIApp


class HttpServer(uvicorn.Server):
    """Serves an application on a thread of its own until it is closed.

    Requests that are then under way get `finish_seconds`. A server whose port other processes share must not
    `keep_alive`, since an idle connection could outlast this process's share.
    """

    def __init__(
        self, app: ASGIApp, listener: socket.socket, tls: ssl.SSLContext | None, finish_seconds: int, keep_alive: bool
    ) -> None:
        config = uvicorn.Config(
            app,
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
        config.load()
        config.ssl = tls
        super().__init__(config)
        self._finish_seconds = finish_seconds
        self._closing: Future[None] = Future()
        self._thread = threading.Thread(target=self.run, args=([listener],), name="http", daemon=True)
        self._thread.start()

    def close(self) -> None:
        self._closing.set_result(None)
        self._thread.join(2 * self._finish_seconds)

    async def main_loop(self) -> None:
        """Keeps the `Date` header current. Unlike uvicorn's own loop, it ends the moment the server is closed."""
        closing = asyncio.wrap_future(self._closing)
        while not closing.done():
            await self.on_tick(0)
            await asyncio.wait([closing], timeout=1)


def basic_credentials(authorization: str) -> tuple[str, str] | None:
    """Returns the name and the password in an `Authorization` header, or None if it holds no basic credentials."""
    scheme, _, encoded = authorization.partition(" ")
    try:
        name, _, password = base64.b64decode(encoded, validate=True).decode().partition(":")
    except ValueError:
        return None
    return (name, password) if scheme.lower() == "basic" else None
