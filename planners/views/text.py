"""A plan as an operator reads it: a summary, then each changed instance with its reasons, then the warnings."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import groupby
from textwrap import wrap
from typing import Any

from planners.domain.change import IN_PLACE, Action, Change, DiskChange
from planners.domain.file_changes import FileAction, FileChange
from planners.domain.group_plan import GroupPlan
from planners.domain.plan import ConfigChange, DeploymentPlan, Plan
from planners.domain.variable_changes import VariableAction, VariableChange
from planners.frozen import frozen
from planners.secrecy import REDACTED
from planners.views.comparison import compare
from planners.views.document import shown_properties
from planners.views.files import FILE_MARKS, alike_files, diff_lines, instance_names
from planners.views.outlook import batches_in_words, consumer_lines, estimate_in_words, version_lines
from planners.views.rollout import GroupRollout, flags_of, group_rollouts, resize_stages, rolls_back, written
from planners.wording import counted, listed

_MARKS = {Action.CREATE: "+", Action.RECREATE: "-/+", Action.UPDATE: "~", Action.DELETE: "-"}
_DIFF_TONES = {"+": Action.CREATE.value, "-": Action.DELETE.value}
_MOST_ALIKE = 5
"""More instances than this with the same action and reasons are folded into one entry."""
_MOST_FILES = 10
_MOST_DIFFERENCES = 20
_WIDTH = 110


@frozen
class Line:
    """A line of a plan's text."""

    text: str = ""
    tone: str = ""
    """What decides the line's colour: the name of an action, "heading", "warning", or nothing."""

    def __str__(self) -> str:
        return self.text


def plan_lines(plan: Plan, redact: bool = True, fold: bool = True) -> list[Line]:
    sections = [[Line(f"Plan for {plan.deployment!r}: {summary(plan)}", "heading")]]
    if plan.compile:
        names = f"Compile: {', '.join(dict.fromkeys(plan.compile))}"
        sections.append(list(map(Line, wrap(names, _WIDTH, subsequent_indent="  ", break_on_hyphens=False))))
    variables: dict[str, list[VariableChange]] = defaultdict(list)
    for variable in plan.variables:
        variables[variable.deployment].append(variable)
    files: dict[str, list[FileChange]] = defaultdict(list)
    for file in plan.files:
        files[file.deployment].append(file)
    groups = {} if plan.is_empty else {(group.deployment, group.name): group for group in plan.groups}
    for part in plan.root.walk():
        blocks = (
            [*_instances(part, fold), *_other_work(part)],
            _titled("Changed properties:", _properties(part, redact)),
            _titled("Changed files:", _files(files[part.deployment], redact, fold)),
            _titled("Variables:", _variables(variables[part.deployment])),
            _titled("Versions:", (Line(f"    {text}") for text in version_lines(plan, part.deployment))),
            _titled("Rollout:", _rollout(plan, part, groups, fold)),
        )
        if lines := _spaced(blocks):
            sections.append(lines if part is plan.root else [_nested_heading(plan, part), *lines])
        elif part is not plan.root and (part.outcome is None or part.deployment not in plan.before.deployments):
            sections.append([_nested_heading(plan, part)])
    links = (
        Line(f"  ! {text}", "warning") if goes else Line(f"    {text}") for text, goes in consumer_lines(plan, fold)
    )
    sections.append(_titled("Consumers:", links))
    if len(stages := resize_stages(plan)) > 1:
        sections.append([Line(f"Order: {', then '.join(stages)}")])
    if plan.builds or any(next(group_rollouts(plan, part), None) or part.waits for part in plan.root.walk()):
        sections.append([Line(f"Duration: {estimate_in_words(plan)}")])
    if flags := flags_of(plan.request):
        sections.append([Line(f"Flags: {' '.join(flags)}")])
    sections += (list(_config(change, redact, fold)) for change in plan.configs)
    sections.append([Line(f"Warning: {warning}", "warning") for warning in plan.coded_warnings])
    return _spaced(sections)


def _spaced(blocks: Iterable[Sequence[Line]]) -> list[Line]:
    return [line for block in blocks if block for line in (*block, Line())][:-1]


def _titled(title: str, lines: Iterable[Line]) -> list[Line]:
    block = list(lines)
    return [Line(title), *block] if block else []


def tally(changes: Iterable[Change]) -> list[str]:
    counts = Counter(change.action for change in changes)
    return [f"{counts[action]} to {action}" for action in _MARKS if counts[action]]


def summary(plan: Plan) -> str:
    changes = plan.changes
    kept = sum(len(part.instances) for part in plan.root.walk()) - len(changes)
    if plan.is_empty:
        return f"no changes ({counted(kept, 'instance')})"
    parts = [*(tally(changes) or ["no instance changes"]), *([f"{kept} unchanged"] if kept and changes else [])]
    if retags := sum(len(part.retags) for part in plan.root.walk()):
        parts.append(f"{retags} to tag")
    if plan.builds:
        parts.append(f"{counted(len(plan.builds), 'package')} to compile")
    if disks := sum(len(change.orphaned_disks) for change in changes):
        parts.append(f"{counted(disks, 'disk')} to be ORPHANED")
    if replaced := sum(variable.action is not VariableAction.GENERATE for variable in plan.variables):
        parts.append(f"{counted(replaced, 'variable')} to be replaced")
    for config in plan.configs:
        broken = sum(effect.breaks for effect in config.effects)
        parts.append(f"a new {config.type} config" + f" that BREAKS {counted(broken, 'deployment')}" * bool(broken))
    return ", ".join(parts) + ("; the deployment is deleted" if plan.root.outcome is None else "")


def _nested_heading(plan: Plan, part: DeploymentPlan) -> Line:
    fate = " (deleted)" if part.outcome is None else "" if part.deployment in plan.before.deployments else " (new)"
    return Line(f"Nested deployment {part.deployment!r}{fate}", "heading")


def _instances(part: DeploymentPlan, fold: bool) -> Iterator[Line]:
    alike: dict[object, list[Change]] = defaultdict(list)
    for change in part.changes:
        disks = tuple((plan.name, plan.action, plan.reasons) for plan in change.disks)
        alike[change.group, change.action, change.reasons, disks, len(change.orphaned_disks)].append(change)
    folded = [changes for changes in alike.values() if fold and len(changes) > _MOST_ALIKE]
    single = [[change] for changes in alike.values() if not fold or len(changes) <= _MOST_ALIKE for change in changes]
    entries = sorted([*folded, *single], key=lambda changes: (changes[0].group, changes[0].index))
    rows = [(_names(changes), _zones(changes), _addresses(changes)) for changes in entries]
    widths = [max((len(row[column]) for row in rows), default=0) for column in range(3)]
    for changes, row in zip(entries, rows, strict=True):
        action = changes[0].action
        cells = "  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True) if width)
        yield Line(f"{_MARKS[action]:>3} {action:<8}  {cells}  {'; '.join(changes[0].reasons)}", action.value)
        yield from _disks(changes)


def _names(changes: Sequence[Change]) -> str:
    return instance_names(changes[0].group, [change.index for change in changes])


def _zones(changes: Sequence[Change]) -> str:
    return ",".join(sorted({change.az for change in changes if change.az}))


def _addresses(changes: Sequence[Change]) -> str:
    def joined(ips: dict[str, str | None]) -> str:
        return ", ".join(ip or "dynamic" for ip in ips.values())

    first, last = joined(changes[0].ips), joined(changes[-1].ips)
    if len(changes) > 1:
        return first if first == last else f"{first} ... {last}"
    instance, spec = changes[0].instance, changes[0].spec
    moves = instance.vm and spec and instance.vm.ips != spec.ips
    return f"{joined(instance.ips)} -> {first}" if moves else first


def _disks(changes: Sequence[Change]) -> Iterator[Line]:
    """A line for each disk that changes. The reasons of an instance tell of its first unnamed disk."""
    for disks in zip(*(change.orphaned_disks for change in changes), strict=True):
        name = disks[0].name
        what = f"disk {disks[0].label}" if len(disks) == 1 else f"{len(disks)} disks" + f" {name!r}" * bool(name)
        is_copied = changes[0].disk_named(name) is DiskChange.MIGRATE
        how = "once the data is copied" if is_copied else "with the data still on it"
        yield Line(f"{'!':>{7 if name else 3}} {what} will be ORPHANED {how}", "warning")
    for plan in changes[0].disks:
        what, why = f"disk {plan.name!r}" if plan.name else "its disk", "; ".join(plan.reasons)
        if plan.action in IN_PLACE:
            how = f": {why}" if plan.name else ", or copied if the cloud declines"
            yield Line(f"{'~':>7} {what} is {plan.action}d in place{how}", Action.UPDATE.value)
        elif plan.action is DiskChange.REPLACE:
            yield Line(f"{'!':>7} {what} is replaced by an EMPTY one: {why}", "warning")
        elif plan.name and plan.spec:
            yield Line(f"{'+':>7} {what} is created with {plan.spec.size_mb} MB", Action.CREATE.value)


def _properties(part: DeploymentPlan, redact: bool) -> Iterator[Line]:
    def shown(value: Any) -> str:
        return REDACTED if redact else json.dumps(value, ensure_ascii=False)

    for change in shown_properties(part, redact):
        yield Line(f"    {change.group}: {change.job}: {change.name}: {shown(change.before)} -> {shown(change.after)}")


def _files(files: Sequence[FileChange], redact: bool, fold: bool) -> Iterator[Line]:
    for alike in alike_files(files):
        first, paths = alike[0], [file.path for file in alike]
        doubt = "may change: " * (first.action is FileAction.UNKNOWN)
        names = f"{instance_names(first.group, first.indexes)}: {first.job}"
        yield Line(f"  {FILE_MARKS[first.action]} {names}: {doubt}{listed(paths, _MOST_FILES if fold else len(paths))}")
        for file in () if redact else alike:
            yield from (Line(f"      {text}", _DIFF_TONES.get(text[:1], "")) for text in diff_lines(file, fold))


def _other_work(part: DeploymentPlan) -> Iterator[Line]:
    for wait in part.waits:
        signals = counted(wait.condition.count, "signal")
        yield Line(f"    wait      {wait.condition.name}: {signals} within {wait.timeout:g} s")
    for _, changes in groupby(part.retags, key=lambda change: change.group):
        yield Line(f"    tag       {_names(list(changes))}: new tags for the VM and disk, with no restart")
    for _, changes in groupby((change for change in part.changes if change.snapshots), key=lambda change: change.group):
        yield Line(f"    snapshot  {_names(list(changes))}: each disk, once the jobs have stopped")
    for unit in part.units:
        if unit.verification and (left_over := set(unit.verification.left_over)):
            names = _names([change for change in part.instances if change.instance.id in left_over])
            yield Line(f"    verify    {names}: updated by an earlier run, and not yet verified")
    for text in part.stores:
        yield Line(f"    store     {text}")
    for unassigned in part.clean_up:
        yield Line(f"  - delete    {unassigned.why} VM {unassigned.vm.label}", Action.DELETE.value)
    if part.post_deploy and not part.changes:
        yield Line("    run       post-deploy, which an earlier deploy still owes")


def _variables(changes: Sequence[VariableChange]) -> Iterator[Line]:
    if new := [change.name for change in changes if change.action is VariableAction.GENERATE]:
        names = f"    {VariableAction.GENERATE:<10}  {', '.join(new)}"
        yield from map(Line, wrap(names, _WIDTH, subsequent_indent=" " * 16, break_on_hyphens=False))
    for change in changes:
        if change.action is not VariableAction.GENERATE:
            yield Line(f"  ! {change.action:<10}  {change.name}: {change.reason}", "warning")


def _rollout(
    plan: Plan, part: DeploymentPlan, plans: Mapping[tuple[str, str], GroupPlan], fold: bool
) -> Iterator[Line]:
    groups = list(group_rollouts(plan, part))
    width = max((len(group.name) for group in groups), default=0)
    for group in groups:
        yield Line(f"    {group.name:<{width}}  {_pace(group, fold)}")
        whole = plans.get((part.deployment, group.name))
        if whole and (whole.most_down or sum(batch.instances for batch in whole.batches) > 1):
            yield Line(f"    {'':<{width}}  {batches_in_words(whole, fold)}")
        if names := group.undrained:
            stopped = listed(names, _MOST_ALIKE if fold else len(names))
            yield Line(f"  ! {stopped} will be stopped WITHOUT DRAINING", "warning")
    if rolls_back(plan, part) and any(inner.changes for inner in part.walk()):
        yield Line("    a failure is rolled back")


def _pace(group: GroupRollout, fold: bool) -> str:
    words = ["all at once"]
    if policy := group.policy:
        canary, update = (f"{least}-{most} ms" for least, most in (policy.canary_watch_ms, policy.update_watch_ms))
        words = [f"canaries {written(policy.canaries)}", f"max_in_flight {written(policy.max_in_flight)}"]
        words.append(f"watch {update}" + f" (canaries {canary})" * (canary != update))
    words += ["all AZs at once"] * group.all_azs_at_once + ["create-swap-delete"] * group.swaps
    words += [f"verified by {group.verify}"] * bool(group.verify)
    after = listed(group.after, _MOST_ALIKE if fold else len(group.after))
    return ", ".join(words) + f"; after {after}" * bool(after)


def _config(change: ConfigChange, redact: bool, fold: bool) -> Iterator[Line]:
    yield Line(f"The {change.type} config {change.name!r} is replaced, for every deployment:", "heading")
    differences = list(compare(change.before, change.after, redact))
    shown = differences[:_MOST_DIFFERENCES] if fold else differences
    yield from (Line(f"  {difference}") for difference in shown)
    if hidden := len(differences) - len(shown):
        yield Line(f"    and {hidden} more, which --no-fold shows")
    for effect in change.effects:
        fate = "can NO LONGER BE DEPLOYED" if effect.breaks else "changes at its next deploy"
        yield Line(f"  ! deployment {effect.deployment!r} {fate}: {effect.detail}", "warning")
    if not change.effects:
        yield Line("    no other deployment is affected")
