"""Waiting without holding up the agent's replies."""

import asyncio
import math
import time
from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")


async def until(condition: Callable[[], object], seconds: float = math.inf) -> bool:
    """Polls until the condition holds, quickly at first. Returns False if the time ran out."""
    began = time.monotonic()
    while not condition():
        waited = time.monotonic() - began
        if waited >= seconds:
            return False
        await asyncio.sleep(min(0.005 + waited / 10, 0.2))
    return True


async def in_thread(work: Callable[..., T], *arguments: object) -> T:
    """Runs blocking work on a thread.

    A cancelled caller still waits for the thread, so that the next task never meets its work half done.
    """
    running = asyncio.ensure_future(asyncio.to_thread(work, *arguments))
    try:
        return await asyncio.shield(running)
    except asyncio.CancelledError:
        await asyncio.wait([running])
        raise
