"""What a reviewer must not miss in a plan: lost data, outages, replaced credentials and harm to other deployments."""

from collections import defaultdict
from collections.abc import Iterator
from functools import partial

from planners.domain.change import GIVEN_UP, Change, DiskChange
from planners.domain.group_plan import GroupPlan
from planners.domain.plan import DeploymentPlan, Plan
from planners.domain.variable_changes import VariableAction
from planners.frozen import frozen
from planners.views.files import instance_names
from planners.wording import counted


@frozen
class Danger:
    """One dangerous effect of a plan. Only `subject` and `detail` hold names that users chose."""

    subject: str
    effect: str
    detail: str = ""


def dangers(plan: Plan) -> Iterator[Danger]:
    """Yields the dangers of a plan, those to data first."""
    named = partial(named_in, plan)
    for part in plan.root.walk():
        if part.outcome is None:
            yield Danger(part.deployment, "the deployment is DELETED")
        for (group, effect, detail), indexes in _by_effect(plan, part).items():
            yield Danger(named(part.deployment, instance_names(group, indexes)), effect, detail)
        yield from (Danger(named(part.deployment, name), what) for name, what in part.removed_safeguards.items())
    for summary in plan.groups:
        if outage := _outage(summary):
            yield Danger(named(summary.deployment, summary.name), outage)
    for variable in plan.variables:
        if variable.action is not VariableAction.GENERATE:
            yield Danger(named(variable.deployment, variable.name), "the credential is REPLACED", variable.reason)
    for link in (link for link in plan.affected_links if link.goes):
        yield Danger(link.consumer, "a link that it consumes GOES", named(link.provider, link.name))
    for config in plan.configs:
        yield from (Danger(e.deployment, "it can NO LONGER BE DEPLOYED", e.detail) for e in config.effects if e.breaks)


def named_in(plan: Plan, deployment: str, name: str) -> str:
    """A name as a plan shows it: after that of its deployment, if that is a nested one."""
    return name if deployment == plan.deployment else f"{deployment}: {name}"


def _by_effect(plan: Plan, part: DeploymentPlan) -> dict[tuple[str, str, str], list[int]]:
    indexes = defaultdict(list)
    for change in part.changes:
        for effect, detail in _disk_effects(change):
            indexes[change.group, effect, detail].append(change.index)
        if change.stops and change.instance.applied and not plan.drains(part.deployment, change.instance):
            indexes[change.group, "stopped WITHOUT DRAINING", ""].append(change.index)
    return indexes


def _disk_effects(change: Change) -> Iterator[tuple[str, str]]:
    """Yields what befalls each disk whose data is at risk, with the disk's name."""
    for disk in change.disks:
        if disk.action is DiskChange.REPLACE:
            yield "a disk is replaced by an EMPTY one", disk.name
        elif disk.action in GIVEN_UP:
            yield "a disk is ORPHANED with the data still on it", disk.name
    for name, before, after in change.shrinking_disks:
        yield f"a disk SHRINKS from {before} MB to {after} MB", name


def _outage(group: GroupPlan) -> str | None:
    serving = group.instances_before - group.already_down
    if group.removed and not group.instances and (group.most_down or group.already_down):
        return f"the group loses ALL its instances ({group.removed})"
    if group.most_down and group.most_down >= serving:
        return (
            "its ONLY serving instance goes down"
            if serving == 1
            else f"ALL {counted(serving, 'instance')} are down at once"
        )
    return None
