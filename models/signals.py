"""The signals that wait conditions have received."""

import time
from collections.abc import Callable, Collection
from dataclasses import field
from typing import Any

from models import tables
from models.repository import SealedRepository
from planners.frozen import frozen


@frozen
class Signal:
    """A report of success or failure to a wait condition."""

    id: str
    success: bool = True
    reason: str = ""
    data: Any = field(default=None, repr=False)
    received_at: float = 0
    by_hand: bool = False


class Signals(SealedRepository):
    """The stored signals, by deployment and wait condition."""

    def add(self, deployment: str, condition: str, signal: Signal, may_undo_failure: bool = False) -> None:
        """Store a signal in place of an earlier one with its id. A failure is replaced only with `may_undo_failure`."""
        table = tables.Signal
        key = deployment, condition, signal.id
        row = *key, time.time(), signal.success, self._cipher.seal([signal.reason, signal.data, signal.by_hand])
        earlier = self._delete(deployment).where(table.condition == condition, table.id == signal.id)
        with self._database.writing():
            self._database.change(earlier if may_undo_failure else earlier.where(table.success))
            self._database.add_new(table, [row])

    def with_failures(self) -> set[tuple[str, str]]:
        """The deployment and name of each condition that has been sent a FAILURE."""
        table = tables.Signal
        return set(self._database.rows(table.select(table.deployment, table.condition).where(~table.success)))

    def of(self, deployment: str, condition: str) -> list[Signal]:
        table = tables.Signal
        query = table.select().where(table.deployment == deployment, table.condition == condition)
        signals = []
        for _, _, signal_id, received_at, success, sealed in self._database.rows(query.order_by(table.received_at)):
            reason, data, by_hand = self._cipher.open_plain(sealed)
            signals.append(Signal(signal_id, bool(success), reason, data, received_at, by_hand))
        return signals

    def forget(self, deployment: str, condition: str, is_stale: Callable[[Signal], bool]) -> None:
        stale = [(deployment, condition, signal.id) for signal in self.of(deployment, condition) if is_stale(signal)]
        self._database.remove(tables.Signal, stale)

    def keep_only(self, deployment: str, conditions: Collection[str]) -> None:
        self._database.change(self._delete(deployment).where(tables.Signal.condition.not_in(list(conditions))))

    @staticmethod
    def _delete(deployment: str) -> Any:
        return tables.Signal.delete().where(tables.Signal.deployment == deployment)
