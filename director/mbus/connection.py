"""One connection to NATS, for the director or an agent. Whoever holds it connects again once it has closed."""

import asyncio
import logging
import ssl
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Self

from nats.aio.client import Client
from nats.aio.msg import Msg
from nats.errors import Error as NatsError
from nats.errors import SecureConnWantedError

FAULTS = (OSError, NatsError, UnicodeError)
"""What any use of a connection may raise."""
WRONG_SERVER = (ssl.SSLCertVerificationError, SecureConnWantedError)
"""The errors that mean a server with another CA, or with no TLS."""

_PATIENCE_SECONDS = 10
_PING_SECONDS = 20

# Older Pythons print this, wrongly, at the end of every connection that began in plain text and moved to TLS.
logging.getLogger("asyncio").addFilter(lambda record: "eof_received() has no effect" not in str(record.msg))


class NatsConnection:
    """A NATS client that never reconnects by itself, with an event that is set when it has closed."""

    def __init__(self) -> None:
        self.client = Client()
        self.closed = asyncio.Event()

    @classmethod
    async def open(cls, url: str, tls: ssl.SSLContext) -> Self:
        """Makes one attempt to connect."""
        connection = cls()

        async def on_close() -> None:
            connection.closed.set()

        async def on_error(error: Exception) -> None:
            # The library would go on dialling by itself, and in the end hide the cause.
            if is_dialling:
                raise error

        is_dialling = True
        try:
            await connection.client.connect(
                url,
                tls=tls,
                allow_reconnect=False,
                connect_timeout=_PATIENCE_SECONDS,
                ping_interval=_PING_SECONDS,
                closed_cb=on_close,
                error_cb=on_error,
            )
        except BaseException:
            is_dialling = False
            await connection.close()
            raise
        is_dialling = False
        return connection

    async def subscribe(self, subject: str, receive: Callable[[Msg], Awaitable[None]]) -> None:
        """Subscribes to a subject, and returns once the server has the subscription."""
        await self.client.subscribe(subject, cb=receive)
        await self.client.flush(_PATIENCE_SECONDS)

    async def close(self) -> None:
        with suppress(*FAULTS):
            async with asyncio.timeout(_PATIENCE_SECONDS):
                await self.client.close()
        self.closed.set()
