"""Commits in groups: all the instances that want to store something at one moment share a transaction."""

import asyncio

from models.unit_of_work import UnitOfWork


class GroupCommit:
    """Writes a unit of work in one transaction for each turn of the event loop, however many steps ask for it."""

    def __init__(self, unit_of_work: UnitOfWork) -> None:
        self.unit_of_work = unit_of_work
        self._next: asyncio.Future[None] | None = None
        self._fault: Exception | None = None

    def soon(self) -> asyncio.Future[None]:
        """Commit the unit of work's changes once every task that can run has had its turn."""
        if self._next is None:
            loop = asyncio.get_running_loop()
            self._next = loop.create_future()
            loop.call_soon(self._flush, self._next)
        return self._next

    async def commit(self) -> None:
        """Return once everything put in the unit of work so far is on disk. After one failure, every commit fails."""
        await self.soon()
        if self._fault:
            raise self._fault

    def _flush(self, done: asyncio.Future[None]) -> None:
        self._next = None
        try:
            if self._fault is None:
                self.unit_of_work.flush()
        except Exception as error:
            self._fault = error
        if not done.cancelled():
            done.set_result(None)
