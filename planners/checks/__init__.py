"""Refuses a dangerous plan, or warns of it. A check is a pure function of the plan, so it also works offline."""

from collections.abc import Iterator

from planners.checks.disks import (
    refuse_held_disks,
    refuse_policy_to_orphan,
    refuse_to_empty_disks,
    refuse_to_take_disks,
    warn_of_orphans,
    warn_of_shrinking,
)
from planners.checks.order import refuse_start_out_of_turn
from planners.domain.plan import Plan
from planners.domain.request import names
from planners.warning_codes import CodedWarning, WarningCode


def check(plan: Plan) -> Plan:
    """Raises an error if the plan must not run, and otherwise returns it with its warnings. Every plan passes here."""
    refuse_start_out_of_turn(plan)
    refuse_to_take_disks(plan)
    refuse_policy_to_orphan(plan)
    refuse_to_empty_disks(plan)
    refuse_held_disks(plan)
    # An unknown target is no error, because the rerun of a deploy that removes a group must still work.
    unknown = [t for t in plan.request.undrained if not any(names(t, change.instance) for change in plan.instances)]
    targets = (CodedWarning(WarningCode.UNKNOWN_DRAIN_TARGET, f"--skip-drain={t} names no instance") for t in unknown)
    return plan.with_warnings([*warn_of_orphans(plan), *warn_of_shrinking(plan), *_warn_of_safeguards(plan), *targets])


def _warn_of_safeguards(plan: Plan) -> Iterator[CodedWarning]:
    """No instance changes when a safeguard goes, so nothing else in a plan would show it."""
    for part in plan.root.walk():
        whose = "" if part is plan.root else f"{part.deployment}: "
        for subject, effect in part.removed_safeguards.items():
            yield CodedWarning(WarningCode.SAFEGUARD_REMOVED, f"{whose}{subject}: {effect}")
