"""Arms wait conditions, and waits for their signals."""

import asyncio
import time
from collections.abc import Callable, Sequence
from dataclasses import replace

from director.updater.rollout import Rollout
from models.signals import Signal
from planners.codes import Code
from planners.errors import DirectorError
from planners.plan import Wait
from planners.state import Condition, ConditionStatus

_POLL_SECONDS = 0.025
"""Signals arrive through the database, since another process may be the one that takes them."""
_MOST_NAMES = 20


class AbandonedError(Exception):
    """A wait that was given up because the run is ending for another reason."""


class Waits:
    def __init__(self, rollout: Rollout, is_halting: Callable[[], bool]) -> None:
        self._rollout = rollout
        self._is_halting = is_halting
        self._armed: set[tuple[str, str]] = set()

    async def arm(self, deployment: str, wait: Wait) -> None:
        """Only the first call for a condition has an effect."""
        rollout, name = self._rollout, wait.condition.name
        if (deployment, name) not in self._armed:
            self._armed.add((deployment, name))
            has_failed = rollout.ledger(deployment).record.conditions[name].status is ConditionStatus.FAILED
            if wait.forgets_signals or has_failed:
                signals = rollout.store.signals
                rollout.journal.ledger.also(lambda: signals.forget(deployment, name, not wait.forgets_signals))
            self._put(deployment, wait.condition)
        await rollout.journal.commit()

    async def wait(self, deployment: str, wait: Wait, saying: Callable[[str], None]) -> None:
        condition = wait.condition
        deadline = time.monotonic() + wait.timeout
        said = None
        while True:
            signals = self._rollout.store.signals.of(deployment, condition.name)
            if failures := [signal for signal in signals if not signal.success]:
                await self._end(deployment, condition, ConditionStatus.FAILED)
                raise self._failed(failures)
            if len(signals) >= condition.count:
                return await self._end(deployment, condition, ConditionStatus.MET)
            if len(signals) != said:
                said = len(signals)
                saying(f"{said} of {condition.count} signals")
            if self._is_halting():
                raise AbandonedError
            if time.monotonic() >= deadline:
                raise _timed_out(deployment, wait, signals)
            await asyncio.sleep(_POLL_SECONDS * (1 + len(signals) // 100))

    async def _end(self, deployment: str, condition: Condition, status: ConditionStatus) -> None:
        self._put(deployment, replace(condition, status=status))
        await self._rollout.journal.commit()

    def _put(self, deployment: str, condition: Condition) -> None:
        ledger = self._rollout.ledger(deployment)
        ledger.put_record(replace(ledger.record, conditions={**ledger.record.conditions, condition.name: condition}))

    def _failed(self, failures: Sequence[Signal]) -> DirectorError:
        reasons = "; ".join(f"{signal.reason or 'no reason given'} (signal {signal.id})" for signal in failures)
        printable = "".join(char if char.isprintable() else " " for char in self._rollout.session.wire.redact(reasons))
        return DirectorError(
            Code.WaitConditionFailed,
            f"FAILURE was signalled: {printable}",
            "correct the fault and deploy again; restart the sender if nothing about it changes",
        )


def _timed_out(deployment: str, wait: Wait, signals: Sequence[Signal]) -> DirectorError:
    condition = wait.condition
    cause = f"timed out after {wait.timeout:g} s with {len(signals)} of {condition.count} signals"
    if missing := _missing(wait, {signal.id for signal in signals}):
        more = len(missing) - _MOST_NAMES
        cause += f"; missing: {', '.join(missing[:_MOST_NAMES])}{f' and {more} more' if more > 0 else ''}"
    by_hand = f"director -d {deployment} signal {condition.name}"
    fix = f"see the senders' logs, or send one with '{by_hand}'; then deploy again"
    return DirectorError(Code.WaitConditionTimeout, cause, fix)


def _missing(wait: Wait, ids: set[str]) -> list[str]:
    """Known only if every signal names its sender: by its instance id, `GROUP/INDEX` or `GROUP/ID`."""
    spellings = {
        name: {name, instance_id, f"{name.rpartition('/')[0]}/{instance_id}"}
        for name, instance_id in wait.condition.senders.items()
    }
    if not ids <= set().union(*spellings.values()):
        return []
    return [name for name, known_as in spellings.items() if ids.isdisjoint(known_as)]
