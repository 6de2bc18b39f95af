"""Chooses agent ids ahead of their VMs, so that one reload of nats-server lets in many.

A reload costs in proportion to the whole fleet. A run that makes many VMs therefore has as many more ids let in as it
has used so far, up to a limit.
"""

from collections.abc import Awaitable, Callable
from uuid import uuid4

from director.clouds.cpi.agent_users import AgentUsers

_FEWEST_IN_BATCH, _MOST_IN_BATCH = 8, 256


class ExpectedAgents:
    """The agent ids of one run.

    An id is taken off the stored list before any certificate of it leaves the director, so the list gives
    nobody any access, even if a killed run leaves it behind.
    """

    def __init__(self, users: AgentUsers) -> None:
        self._users = users
        self._run = uuid4().hex
        self._used = 0
        self._unused: list[str] = []
        self._batches: dict[str, int] = {}
        """The ids that are on the stored list, each with the number of its batch."""
        self._confirmed: set[int] = set()
        """The batches of which nats-server has accepted a member, and so knows all."""

    def new_id(self) -> str:
        if not self._unused and self._used >= _FEWEST_IN_BATCH:
            self._unused = [str(uuid4()) for _ in range(min(self._used, _MOST_IN_BATCH))]
            self._batches |= dict.fromkeys(self._unused, self._used)
            self._users.expect(self._run, self._batches)
        self._used += 1
        return self._unused.pop() if self._unused else str(uuid4())

    async def admit(self, agent_id: str, confirm: Callable[[], Awaitable[None]]) -> None:
        """Ends the wait for an agent whose VM is now on record.

        `confirm` must return once nats-server accepts that agent. It is not called if that is known already.
        """
        if (batch := self._batches.pop(agent_id, None)) is None:
            await confirm()
            return
        self._users.expect(self._run, self._batches)
        if batch not in self._confirmed:
            await confirm()
            self._confirmed.add(batch)

    def close(self) -> None:
        if self._batches:
            self._users.expect(self._run, ())
        if self._used:
            self._users.drop_stale_expectations()
