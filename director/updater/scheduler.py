"""Runs a graph of tasks. It knows no domain, and it never sleeps: each task starts the moment that it may."""

import asyncio
import time
from collections import deque
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass


@dataclass(slots=True)
class Node:
    """A task, and afterwards what became of it. One that never `started` was skipped."""

    needs: Sequence[int] = ()
    limit: int | None = None
    requires: Sequence[int] = ()
    """The earlier tasks that must have succeeded, or this one is skipped. It matters if failures do not halt."""
    started: float | None = None
    ended: float | None = None
    error: Exception | None = None
    released_by: int | None = None
    """The task whose end let this one start. Following these back from the last task gives the critical path."""

    @property
    def succeeded(self) -> bool:
        return self.ended is not None and self.error is None


class Scheduler:
    """Starts each node once the nodes that it needs have ended and its limit has room.

    Once `is_cancelled`, or after a failure unless it `continues_on_failure`, nothing new starts. What is in flight
    finishes.
    """

    def __init__(
        self,
        nodes: Sequence[Node],
        limits: Sequence[int],
        perform: Callable[[int], Awaitable[None]],
        is_cancelled: Callable[[], bool] = lambda: False,
        continues_on_failure: bool = False,
    ) -> None:
        self._nodes = nodes
        self._perform = perform
        self._is_cancelled = is_cancelled
        self._continues_on_failure = continues_on_failure
        self._failed = False
        self._room = list(limits)
        self._queues: list[deque[int]] = [deque() for _ in limits]
        self._unmet = [len(node.needs) for node in nodes]
        self._dependents: list[list[int]] = [[] for _ in nodes]
        for position, node in enumerate(nodes):
            for need in node.needs:
                self._dependents[need].append(position)
        self._tasks = asyncio.TaskGroup()

    @property
    def is_halting(self) -> bool:
        return self._failed or self._is_cancelled()

    async def run(self) -> None:
        async with self._tasks:
            for position, node in enumerate(self._nodes):
                if not node.needs:
                    self._offer(position, None)

    def _offer(self, position: int, released_by: int | None) -> None:
        node = self._nodes[position]
        if node.limit is not None:
            if not self._room[node.limit]:
                self._queues[node.limit].append(position)
                return
            self._room[node.limit] -= 1
        node.released_by = released_by
        self._tasks.create_task(self._run(position, node))

    async def _run(self, position: int, node: Node) -> None:
        if self.is_halting:
            return
        if all(self._nodes[required].succeeded for required in node.requires):
            node.started = time.time()
            try:
                await self._perform(position)
            except Exception as error:
                node.error = error
            finally:
                node.ended = time.time()
        if node.error and not self._continues_on_failure:
            self._failed = True
            return
        released_by = node.released_by if node.started is None else position
        if node.limit is not None:
            self._room[node.limit] += 1
            if self._queues[node.limit]:
                self._offer(self._queues[node.limit].popleft(), released_by)
        for dependent in self._dependents[position]:
            self._unmet[dependent] -= 1
            if not self._unmet[dependent]:
                self._offer(dependent, released_by)
