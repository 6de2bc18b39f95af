"""Decides whether a run waits for a condition, and for how many signals."""

from collections.abc import Iterator, Sequence

from planners.desired import WaitCondition
from planners.digests import digest
from planners.plan import Change, Unit, Wait
from planners.request import Request
from planners.state import Condition, ConditionStatus


def plan_wait(
    wanted: WaitCondition, stored: Condition | None, depended_on: Sequence[Unit], inputs: object, request: Request
) -> Wait | None:
    """A condition is armed until it is first met, and again whenever something that it depends on is started.

    `inputs` stands for what those units are to run. A rerun with the same inputs keeps the signals it has.
    """
    senders = {name: change.instance.id for unit in depended_on for name, change in _changes(unit) if change.starts}
    rollout = digest([request.signature, inputs])
    unmet = stored is None or stored.status is not ConditionStatus.MET
    if not senders and not (unmet and request.deploys):
        return None
    continues = stored is None or (unmet and (not senders or stored.rollout == rollout))
    if stored and continues:
        senders = {**stored.senders, **senders}
    count = len(senders) if wanted.count is None else wanted.count
    condition = Condition(wanted.name, ConditionStatus.ARMED, count, rollout, senders if count >= len(senders) else {})
    return Wait(condition, wanted.timeout, forgets_signals=not continues)


def _changes(unit: Unit) -> Iterator[tuple[str, Change]]:
    yield from ((change.name, change) for change in unit.changes)
    for part in (part for child in unit.children for part in child.walk()):
        yield from ((f"{part.deployment}/{change.name}", change) for change in part.changes)
