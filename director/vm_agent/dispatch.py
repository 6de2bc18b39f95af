"""Agent protocol 3: a request in, a reply out, whatever carries them. Slow messages run as tasks, one at a time."""

import asyncio
import inspect
import os
import traceback
from collections.abc import Awaitable, Callable, Mapping
from functools import partial
from typing import Any

from director.vm_agent.errors import RequestError
from planners.errors import DirectorError

Handler = Callable[..., Awaitable[Any]]

_PATIENCE_SECONDS = 1.0
"""How long a reply waits for its task, to save the director a poll."""
_MOST_TASKS_KEPT = 100


class Dispatcher:
    """Routes each request to its handler, and keeps the tasks of slow messages for `get_task` and `cancel_task`."""

    def __init__(self, immediate: Mapping[str, Handler], queued: Mapping[str, Handler]) -> None:
        self._immediate = {**immediate, "get_task": self._get_task, "cancel_task": self._cancel_task}
        self._queued = queued
        self._turn = asyncio.Lock()
        self._tasks: dict[str, asyncio.Task[Any]] = {}

    async def answer(self, request: Any) -> dict[str, Any]:
        try:
            return {"value": await self._handle(request)}
        except (RequestError, DirectorError, OSError) as error:
            return {"exception": {"message": str(error)}}
        except Exception as error:
            traceback.print_exc()
            return {"exception": {"message": f"{type(error).__name__}: {error}"}}

    async def _handle(self, request: Any) -> Any:
        if not isinstance(request, dict) or not isinstance(arguments := request.get("arguments"), list):
            raise RequestError("a request needs a method and a list of arguments")
        method = str(request.get("method"))
        handler = self._immediate.get(method) or self._queued.get(method)
        if handler is None:
            raise RequestError(f"unknown message {method}")
        try:
            inspect.signature(handler).bind(*arguments)
        except TypeError as error:
            raise RequestError(f"{method}: {error}") from None
        if method in self._immediate:
            return await handler(*arguments)
        return await self._get_task(self._enqueue(partial(handler, *arguments)))

    def _enqueue(self, work: Handler) -> str:
        async def in_turn() -> Any:
            async with self._turn:
                return await work()

        finished = [task_id for task_id, task in self._tasks.items() if task.done()]
        for task_id in finished[:-_MOST_TASKS_KEPT]:
            del self._tasks[task_id]
        task_id = os.urandom(16).hex()
        self._tasks[task_id] = asyncio.create_task(in_turn())
        return task_id

    async def _get_task(self, task_id: str) -> Any:
        task = self._task(task_id)
        await asyncio.wait([task], timeout=_PATIENCE_SECONDS)
        if not task.done():
            return {"agent_task_id": task_id, "state": "running"}
        if task.cancelled():
            raise RequestError(f"Task {task_id} was cancelled")
        return task.result()

    async def _cancel_task(self, task_id: str) -> str:
        task = self._task(task_id)
        if not task.cancelling():  # A second request would interrupt the clean-up.
            task.cancel()
        return "canceled"

    def _task(self, task_id: str) -> asyncio.Task[Any]:
        if task_id not in self._tasks:
            raise RequestError(f"Task with id {task_id} could not be found")
        return self._tasks[task_id]
