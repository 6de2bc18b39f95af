"""Streams a call's messages to its client, one JSON array a line."""

import asyncio
import json
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import suppress
from functools import partial
from typing import Any

from starlette.responses import StreamingResponse
from starlette.types import Receive, Scope, Send

from director.server.calls import bells

_LAST = ('["result"', '["error"', '["end"')
_KEEP_ALIVE_SECONDS = 10
_GATHER_SECONDS = 0.03
"""Progress comes in bursts, which are cheaper to send together."""
MESSAGES_AT_ONCE = 16


def line_of(message: list[Any]) -> str:
    return json.dumps(message, separators=(",", ":"), check_circular=False) + "\n"


class LineStream(StreamingResponse):
    """Sends what `more` returns up to the last message, and an empty line now and then to keep the connection.

    It asks for more when its `bell` rings. `on_end` is called also if the client leaves before the first line.
    """

    def __init__(
        self, more: Callable[[], Awaitable[list[str]]], bell: str, on_end: Callable[[], None] = lambda: None
    ) -> None:
        self._more, self._bell, self._on_end, self._rung = more, bell, on_end, asyncio.Event()
        super().__init__(self._lines())

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            with bells.listening(self._bell, partial(asyncio.get_running_loop().call_soon_threadsafe, self._rung.set)):
                await super().__call__(scope, receive, send)
        finally:
            self._on_end()

    async def _lines(self) -> AsyncIterator[str]:
        spoke = time.monotonic()
        while True:
            self._rung.clear()
            lines = await self._more()
            if lines or time.monotonic() - spoke > _KEEP_ALIVE_SECONDS:
                yield "".join(lines) or "\n"
                if lines and lines[-1].startswith(_LAST):
                    return
                if 0 < len(lines) < MESSAGES_AT_ONCE and lines[-1].startswith('["progress"'):
                    await asyncio.sleep(_GATHER_SECONDS)
                spoke = time.monotonic()
            else:
                with suppress(TimeoutError):
                    async with asyncio.timeout(bells.POLL_SECONDS):
                        await self._rung.wait()
