"""A plan as an operator reads it: a summary, then each changed instance with its reasons, then the warnings."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from textwrap import wrap
from typing import Any

from planners.plan import Action, Change, DeploymentPlan, DiskChange, Plan
from planners.views.document import REDACTED, shown_properties
from planners.wording import counted

_MARKS = {Action.CREATE: "+", Action.RECREATE: "-/+", Action.UPDATE: "~", Action.DELETE: "-"}
_MOST_ALIKE = 5
"""More instances than this with the same action and reasons are folded into one entry."""
_MOST_RANGES = 6
_WIDTH = 110


@dataclass(frozen=True, slots=True)
class Line:
    text: str = ""
    tone: str = ""
    """For colour: the name of an action, "heading", "warning", or nothing."""

    def __str__(self) -> str:
        return self.text


def plan_lines(plan: Plan, redact: bool = True, fold: bool = True) -> list[Line]:
    sections = [[Line(f"Plan for {plan.deployment!r}: {_summary(plan)}", "heading")]]
    if plan.compile:
        names = f"Compile: {', '.join(dict.fromkeys(plan.compile))}"
        sections.append(list(map(Line, wrap(names, _WIDTH, subsequent_indent="  ", break_on_hyphens=False))))
    for part in plan.root.walk():
        if lines := [*_instances(part, fold), *_properties(part, redact), *_other_work(part)]:
            sections.append(lines if part is plan.root else [_nested_heading(plan, part), *lines])
        elif part is not plan.root and (part.outcome is None or part.deployment not in plan.before.deployments):
            sections.append([_nested_heading(plan, part)])
    if plan.warnings:
        sections.append([Line(f"Warning: {warning}", "warning") for warning in plan.warnings])
    return [line for section in sections for line in (*section, Line())][:-1]


def tally(changes: Iterable[Change]) -> list[str]:
    counts = Counter(change.action for change in changes)
    return [f"{counts[action]} to {action}" for action in _MARKS if counts[action]]


def _summary(plan: Plan) -> str:
    changes = plan.changes
    kept = sum(len(part.instances) for part in plan.root.walk()) - len(changes)
    if plan.is_empty:
        return f"no changes ({counted(kept, 'instance')})"
    parts = [*(tally(changes) or ["no instance changes"]), *([f"{kept} unchanged"] if kept and changes else [])]
    if plan.builds:
        parts.append(f"{counted(len(plan.builds), 'package')} to compile")
    if disks := sum(len(change.orphaned_disks) for change in changes):
        parts.append(f"{counted(disks, 'disk')} to be ORPHANED")
    return ", ".join(parts) + ("; the deployment is deleted" if plan.root.outcome is None else "")


def _nested_heading(plan: Plan, part: DeploymentPlan) -> Line:
    fate = " (deleted)" if part.outcome is None else "" if part.deployment in plan.before.deployments else " (new)"
    return Line(f"Nested deployment {part.deployment!r}{fate}", "heading")


def _instances(part: DeploymentPlan, fold: bool) -> Iterator[Line]:
    alike: dict[object, list[Change]] = defaultdict(list)
    for change in part.changes:
        alike[change.group, change.action, change.reasons, change.disk, len(change.orphaned_disks)].append(change)
    folded = [changes for changes in alike.values() if fold and len(changes) > _MOST_ALIKE]
    single = [[change] for changes in alike.values() if not fold or len(changes) <= _MOST_ALIKE for change in changes]
    entries = sorted([*folded, *single], key=lambda changes: (changes[0].group, changes[0].index))
    rows = [(_names(changes), _zones(changes), _addresses(changes)) for changes in entries]
    widths = [max((len(row[column]) for row in rows), default=0) for column in range(3)]
    for changes, row in zip(entries, rows, strict=True):
        action = changes[0].action
        cells = "  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True) if width)
        yield Line(f"{_MARKS[action]:>3} {action:<8}  {cells}  {'; '.join(changes[0].reasons)}", action.value)
        if changes[0].orphaned_disks:
            yield Line(f"{'!':>3} {_orphans(changes)}", "warning")


def _names(changes: Sequence[Change]) -> str:
    if len(changes) == 1:
        return changes[0].name
    indexes = sorted(change.index for change in changes)
    runs = [[index for _, index in run] for _, run in groupby(enumerate(indexes), key=lambda pair: pair[1] - pair[0])]
    ranges = [str(run[0]) if len(run) == 1 else f"{run[0]}-{run[-1]}" for run in runs]
    shown = ",".join(ranges if len(ranges) <= _MOST_RANGES else [*ranges[: _MOST_RANGES - 1], "..."])
    return f"{changes[0].group}/{shown} ({len(changes)} instances)"


def _zones(changes: Sequence[Change]) -> str:
    return ",".join(sorted({change.az for change in changes if change.az}))


def _addresses(changes: Sequence[Change]) -> str:
    def listed(ips: dict[str, str | None]) -> str:
        return ", ".join(ip or "dynamic" for ip in ips.values())

    first, last = listed(changes[0].ips), listed(changes[-1].ips)
    if len(changes) > 1:
        return first if first == last else f"{first} ... {last}"
    instance, setup = changes[0].instance, changes[0].setup
    moves = instance.vm and setup and instance.vm.ips != setup.ips
    return f"{listed(instance.ips)} -> {first}" if moves else first


def _orphans(changes: Sequence[Change]) -> str:
    disks = [disk for change in changes for disk in change.orphaned_disks]
    what = f"disk {disks[0].cid} ({disks[0].spec.size_mb} MB)" if len(disks) == 1 else f"{len(disks)} disks"
    how = "once the data is copied" if changes[0].disk is DiskChange.MIGRATE else "with the data still on it"
    return f"{what} will be ORPHANED {how}"


def _properties(part: DeploymentPlan, redact: bool) -> Iterator[Line]:
    def shown(value: Any) -> str:
        return REDACTED if redact else json.dumps(value, ensure_ascii=False)

    if part.properties:
        yield from (Line(), Line("Changed properties:"))
    for change in shown_properties(part, redact):
        yield Line(f"    {change.group}: {change.job}: {change.name}: {shown(change.before)} -> {shown(change.after)}")


def _other_work(part: DeploymentPlan) -> Iterator[Line]:
    for wait in part.waits:
        signals = counted(wait.condition.count, "signal")
        yield Line(f"    wait      {wait.condition.name}: {signals} within {wait.timeout:g} s")
    for text in part.stores:
        yield Line(f"    store     {text}")
    for loose in part.clean_up:
        yield Line(f"  - delete    {loose.why} VM {loose.vm.cid or loose.vm.agent_id}", Action.DELETE.value)
    if part.post_deploy and not part.changes:
        yield Line("    run       post-deploy, which an earlier deploy still owes")
