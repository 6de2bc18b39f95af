"""The signals that wait conditions have received."""

import time
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any

from models import tables
from models.database import Database
from models.sealing import Sealer


@dataclass(frozen=True)
class Signal:
    id: str
    success: bool = True
    reason: str = ""
    data: Any = field(default=None, repr=False)
    received_at: float = 0


class Signals:
    def __init__(self, database: Database, sealer: Sealer) -> None:
        self._database = database
        self._sealer = sealer

    def add(self, deployment: str, condition: str, signal: Signal) -> None:
        """A repeated id counts once: its latest signal stands, except that a failure is never undone."""
        table = tables.Signal
        key = deployment, condition, signal.id
        row = *key, time.time(), signal.success, self._sealer.seal([signal.reason, signal.data])
        with self._database.writing():
            self._database.change(
                self._delete(deployment).where(table.condition == condition, table.id == signal.id, table.success)
            )
            self._database.add_new(table, [row])

    def of(self, deployment: str, condition: str) -> list[Signal]:
        table = tables.Signal
        query = table.select().where(table.deployment == deployment, table.condition == condition)
        signals = []
        for _, _, signal_id, received_at, success, sealed in self._database.rows(query.order_by(table.received_at)):
            reason, data = self._sealer.open_plain(sealed)
            signals.append(Signal(signal_id, bool(success), reason, data, received_at))
        return signals

    def forget(self, deployment: str, condition: str, only_failures: bool = False) -> None:
        query = self._delete(deployment).where(tables.Signal.condition == condition)
        self._database.change(query.where(~tables.Signal.success) if only_failures else query)

    def keep_only(self, deployment: str, conditions: Collection[str]) -> None:
        self._database.change(self._delete(deployment).where(tables.Signal.condition.not_in(list(conditions))))

    @staticmethod
    def _delete(deployment: str) -> Any:
        return tables.Signal.delete().where(tables.Signal.deployment == deployment)
