"""Sets up a time limit only for the calls that turn out to wait. A timer costs more than a call that does not."""

import types
from collections.abc import Callable, Coroutine, Generator
from contextlib import AbstractAsyncContextManager
from typing import Any, TypeVar

T = TypeVar("T")


async def limited(work: Coroutine[Any, Any, T], limit: Callable[[], AbstractAsyncContextManager[object]]) -> T:
    """Does `async with limit(): return await work`, but enters the limit only when `work` first waits.

    A limit can interrupt nothing before then, so the outcome is the same. Entering the limit must not itself wait.
    """
    try:
        awaited = work.send(None)
    except StopIteration as done:
        return done.value  # type: ignore[no-any-return]
    async with limit():
        return await _resumed(work, awaited)  # type: ignore[no-any-return]


@types.coroutine
def _resumed(work: Coroutine[Any, Any, Any], awaited: object) -> Generator[Any, None, Any]:
    """Hands the event loop what a started coroutine waits for, and hands the coroutine any cancellation."""
    while True:
        try:
            yield awaited
        except BaseException as error:
            try:
                awaited = work.throw(error)
            except StopIteration as done:
                return done.value
        else:
            return (yield from work)
