"""Arms wait conditions, and waits for their signals."""

import asyncio
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from director.updater.context import Rollout
from models.signals import Signal
from planners.codes import Code
from planners.domain.state import Condition, ConditionStatus
from planners.domain.task_graph import Wait
from planners.errors import DirectorError
from planners.ordering.waits import signal_ids
from planners.wording import command, counted, listed

_POLL_SECONDS = 0.025
"""How often the database is polled for signals. Another process may be the one that receives them."""
_MOST_NAMES = 20
_LONGEST_REASON = 1000


class AbandonedError(DirectorError):
    """A wait that was given up because the run is ending for another reason."""


class Waits:
    """Arms the wait conditions of one run, polls for their signals, and records whether each was met or failed."""

    def __init__(self, rollout: Rollout, is_halting: Callable[[], bool]) -> None:
        self._rollout = rollout
        self._is_halting = is_halting
        self._armed: set[tuple[str, str]] = set()
        self._open: dict[tuple[str, str], Condition] = {}
        """The conditions that this run has armed, and that have neither been met nor failed yet."""
        self._earlier: dict[tuple[str, str], set[tuple[str, float]]] = {}
        """For a wait that only listens: the id and time of each signal that was there before."""

    def has_failure(self) -> bool:
        """Whether a condition that this run armed has been sent a FAILURE.

        The run then halts even if the wait has not begun, so a canary's FAILURE spares the rest of its group.
        """
        return bool(self._open) and not self._rollout.store.signals.with_failures().isdisjoint(self._open)

    async def arm(self, deployment: str, wait: Wait) -> None:
        """Arms a condition and forgets its outdated signals. Only the first call for a condition has an effect."""
        rollout, name = self._rollout, wait.condition.name
        if (deployment, name) in self._armed:
            await rollout.group_commit.commit()
            return
        self._armed.add((deployment, name))
        if wait.only_listens:
            await self._begin_listening(deployment, wait.condition)
            return
        has_failed = rollout.working_copy(deployment).record.conditions[name].status is ConditionStatus.FAILED
        stale_ids = set(wait.stale_ids)

        def is_stale(signal: Signal) -> bool:
            is_outdated = wait.forgets_signals and not (wait.keeps_approvals and signal.by_hand)
            return is_outdated or signal.id in stale_ids or (has_failed and not signal.success)

        rollout.group_commit.unit_of_work.in_transaction(
            lambda: rollout.store.signals.forget(deployment, name, is_stale)
        )
        self._put(deployment, wait.condition)
        await rollout.group_commit.commit()
        self._open[deployment, name] = wait.condition

    async def wait(self, deployment: str, wait: Wait, saying: Callable[[str], None]) -> None:
        condition = wait.condition
        deadline = time.monotonic() + wait.timeout
        said = None
        while True:
            signals = self._signals(deployment, wait)
            if failure := self._failure(signals):
                raise failure
            if len(signals) >= condition.count:
                if wait.only_listens:
                    return None
                self._open.pop((deployment, condition.name), None)
                self._put(deployment, replace(condition, status=ConditionStatus.MET))
                return await self._rollout.group_commit.commit()
            if len(signals) != said:
                said = len(signals)
                saying(f"{said} of {counted(condition.count, 'signal')}")
            if self._is_halting():
                raise AbandonedError(Code.TaskCancelled, "given up, since the run is ending")
            if time.monotonic() >= deadline:
                raise _timed_out(deployment, wait, signals)
            await asyncio.sleep(_POLL_SECONDS * (1 + len(signals) // 100 + len(self._open) // 10))

    def give_up(self) -> dict[tuple[str, str], DirectorError]:
        """Marks the open conditions that were sent a FAILURE as failed, and returns their errors.

        It is called after a run has failed.
        """
        failures, store = {}, self._rollout.store
        for key, condition in self._open.items():
            signals = store.signals.of(*key)
            if failure := self._failure(signals):
                failures[key] = failure
                self._put(key[0], replace(condition, status=ConditionStatus.FAILED))
                successes = [signal for signal in signals if signal.success]
                if len(successes) >= condition.count:  # They were overruled, and would open it for a mere rerun.
                    self._rollout.group_commit.unit_of_work.in_transaction(
                        partial(store.signals.forget, *key, successes.__contains__)
                    )
        return failures

    async def _begin_listening(self, deployment: str, condition: Condition) -> None:
        """Notes the signals that a condition has already, so that only new ones count.

        A FAILURE that came after the condition was met is forgotten: it belongs to no deploy, and would block the new
        signal.
        """
        group_commit, signals = self._rollout.group_commit, self._rollout.store.signals
        key = deployment, condition.name
        self._earlier[key] = {(signal.id, signal.received_at) for signal in signals.of(*key)}
        if condition.status is ConditionStatus.MET:
            group_commit.unit_of_work.in_transaction(partial(signals.forget, *key, lambda signal: not signal.success))
        await group_commit.commit()

    def _signals(self, deployment: str, wait: Wait) -> list[Signal]:
        key = deployment, wait.condition.name
        signals = self._rollout.store.signals.of(*key)
        if not wait.only_listens:
            return signals
        ids = {id for pair in wait.condition.senders.items() for id in signal_ids(*pair)}
        return [s for s in signals if s.id in ids and (s.id, s.received_at) not in self._earlier[key]]

    def _put(self, deployment: str, condition: Condition) -> None:
        working_copy = self._rollout.working_copy(deployment)
        working_copy.put_record(
            replace(working_copy.record, conditions={**working_copy.record.conditions, condition.name: condition})
        )

    def _failure(self, signals: Sequence[Signal]) -> DirectorError | None:
        redact = partial(self._rollout.session.connection.redact, self._rollout.plan.deployment)
        reasons = [
            f"{redact(signal.reason)[:_LONGEST_REASON] or 'no reason given'} (signal {signal.id})"
            for signal in signals
            if not signal.success
        ]
        if not reasons:
            return None
        printable = "".join(char if char.isprintable() else " " for char in listed(reasons, _MOST_NAMES, "; "))
        return DirectorError(
            Code.WaitConditionFailed,
            f"FAILURE was signalled: {printable}",
            "correct the fault and deploy again; restart the sender if nothing about it changes",
        )


def _timed_out(deployment: str, wait: Wait, signals: Sequence[Signal]) -> DirectorError:
    condition = wait.condition
    cause = f"timed out after {wait.timeout:g} s with {len(signals)} of {counted(condition.count, 'signal')}"
    if missing := _missing(condition, {signal.id for signal in signals}):
        cause += f"; missing: {listed(missing, _MOST_NAMES)}"
    if wait.only_listens:
        return DirectorError(Code.WaitConditionTimeout, cause, "see the senders' logs; the repair went on without them")
    by_hand = command("-d", deployment, "signal", condition.name)
    fix = f"send one with '{by_hand}', then deploy again"
    if condition.senders:
        fix = f"see the senders' logs and restart them, or {fix}"
    return DirectorError(Code.WaitConditionTimeout, cause, fix)


def _missing(condition: Condition, ids: set[str]) -> list[str]:
    """Lists the senders that have not signalled. That is known only if every signal names its sender."""
    spellings = {name: signal_ids(name, instance_id) for name, instance_id in condition.senders.items()}
    if not ids <= set().union(*spellings.values()):
        return []
    return sorted(name for name, known_as in spellings.items() if ids.isdisjoint(known_as))
