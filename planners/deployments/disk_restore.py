"""In a rollback, gives instances back the disks that were orphaned from them."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import product

from planners.codes import Code
from planners.deployments.context import PlanningContext
from planners.domain.desired import Group
from planners.domain.disks import OrphanedDisk
from planners.domain.request import Verb
from planners.domain.state import Instance, InstanceState, group_of
from planners.errors import DirectorError
from planners.placement import Placement
from planners.warning_codes import WarningCode
from planners.wording import listed

_Matches = list[tuple[Instance, OrphanedDisk]]


def restore_disks(deployment: str, placements: Sequence[Placement], context: PlanningContext) -> Mapping[str, Instance]:
    """The instances that get back the disks which were orphaned from their place, each with those, by id.

    That happens when an earlier revision is planned again, and in a deploy that undoes an unfinished deletion.
    """
    since, request = context.observations.restores_disks_since, context.request
    if since is None:
        return {}

    def given_up_since(disks: Sequence[OrphanedDisk]) -> list[OrphanedDisk]:
        """The deployment's disks that were orphaned with their data since then, the likeliest to be wanted first.

        A revision had the first disk that was orphaned after it; a deletion orphaned the last.
        """
        own = (disk for disk in disks if disk.deployment == deployment and disk.held_data and disk.orphaned_at >= since)
        return sorted(own, key=lambda disk: disk.orphaned_at, reverse=request.verb is Verb.DEPLOY)

    deleted = {orphan.disk.id for orphan in context.state.deleted_disks}
    orphans = given_up_since((*context.state.orphaned_disks, *context.state.deleted_disks))
    stored = context.state.deployments.get(deployment)
    sizes = stored.record.sizes if stored else {}
    scaled = {placement.group.name for placement in placements if placement.group.scaling}.intersection(sizes)
    growing = {name for name in scaled if sizes[name].unfinished}
    restored: dict[str, Instance] = {}
    lost: dict[str, str] = {}
    origins: dict[str, str] = {}
    for name in sorted({name for placement in placements for name in _disk_names(placement.group)}):
        placed = [placement for placement in placements if name in _disk_names(placement.group)]
        matches, left = _match_by_origin(placed, name, [o for o in orphans if o.disk.name == name], origins)
        for instance, orphan in matches:
            origins[instance.id] = orphan.instance_id
            if orphan.disk.id in deleted:
                lost[instance.id] = f"{instance.name} (its disk {orphan.disk.cid} has been deleted)"
            else:
                restored[instance.id] = replace(restored.get(instance.id, instance), az=orphan.az).with_disk(
                    orphan.disk
                )
                context.problems.warn(
                    WarningCode.DISK_RESTORED, f"{instance.name} gets back the orphaned disk {orphan.disk.cid}"
                )
        # A group with `scaling` has given its disks up by a resize, which is not undone.
        left = [orphan for orphan in left if orphan.group not in scaled]
        for orphan in (orphan for orphan in left if orphan.disk.id not in deleted):
            context.problems.warn(
                WarningCode.DISK_NOT_RESTORED,
                f"disk {orphan.disk.cid}, which {orphan.group}/{orphan.index} has given up since, stays orphaned: "
                f"no instance in AZ {orphan.az!r} lacks one; see 'director attach-disk'",
            )
        stranded, matched = {orphan.group for orphan in left}, {instance.id for instance, _ in matches}
        for instance in _lacking(placed, name):
            had_data = instance.group in stranded or (request.verb is Verb.ROLLBACK and instance.group not in growing)
            if had_data and instance.id not in matched and _gets_first_disk(instance, name):
                lost.setdefault(instance.id, f"{instance.name} (no orphan in its AZ has its data)")
    if lost and request.verb is not Verb.BEGIN_ERRAND:
        _refuse_empty_disks(deployment, list(lost.values()), context)
    return restored


def _disk_names(group: Group) -> Collection[str]:
    return [""] if group.disk else group.named_disks


def _lacking(placements: Sequence[Placement], name: str) -> Iterator[Instance]:
    """The instances that have no disk of that name."""
    for placement in placements:
        yield from (m.instance for m in placement.members if not (m.instance.disk_named(name) or m.instance.ignored))


def _gets_first_disk(instance: Instance, name: str) -> bool:
    """Whether the plan gives an instance that has no disk a new, empty one in place of its data.

    One that was last applied with a disk has none because the operator gave that up. A stopped one gets none yet.
    """
    return instance.state is InstanceState.STARTED and not (instance.applied and name in instance.applied.disks)


def _refuse_empty_disks(deployment: str, instances: Sequence[str], context: PlanningContext) -> None:
    """Refuses to start instances on empty disks in place of their data, or only warns if the operator allows that."""
    whose = f"in {deployment!r}, {listed(instances)}"
    if context.request.allow_empty_disks:
        context.problems.warn(WarningCode.DISK_EMPTIED, f"data is given up: {whose} will start on an EMPTY disk")
        return
    if context.request.deploys:
        fix = "to give that data up, run this again with --allow-empty-disks"
    else:
        fix = "deploy or roll back first, where --allow-empty-disks gives that data up; or add --no-converge"
    raise DirectorError(Code.CloudDiskMissing, f"{whose} would start on an empty disk; nothing was changed", fix)


def _match_by_origin(
    placements: Sequence[Placement], name: str, orphans: Sequence[OrphanedDisk], origins: Mapping[str, str]
) -> tuple[_Matches, list[OrphanedDisk]]:
    """Matches the disks of one name, so that all the disks which an instance gets back come from one instance.

    `origins` has the id of that one, by the id of each instance that has got a disk already.
    """
    first_of = {orphan.instance_id: orphan for orphan in reversed(orphans)}
    lacking, claimed = list(_lacking(placements, name)), set(origins.values())
    bound = [(i, first_of[origins[i.id]]) for i in lacking if origins.get(i.id) in first_of]
    unbound = [instance for instance in lacking if instance.id not in origins]
    matches, left = _match(placements, unbound, [orphan for orphan in orphans if orphan.instance_id not in claimed])
    return bound + matches, left


def _match(
    placements: Sequence[Placement], lacking: Sequence[Instance], orphans: Sequence[OrphanedDisk]
) -> tuple[_Matches, list[OrphanedDisk]]:
    """A disk for each instance in `lacking`, the first of `orphans` that fits; and those of their groups left over.

    A disk belongs to the latest of its instance's groups that is placed, and failing that to an earlier one.
    Placement may number an instance otherwise than it was. A disk of its AZ is then better than an empty one.
    It may also spread a group otherwise. A new instance without static addresses then goes to its disk's AZ.
    """
    groups = {placement.group.name for placement in placements}
    homes = {
        o.disk.id: [name for name in (f"{o.group}/{o.index}", *reversed(o.former_names)) if group_of(name) in groups]
        for o in orphans
    }
    left = {orphan.disk.id: orphan for orphan in orphans if homes[orphan.disk.id]}
    matches: dict[str, tuple[Instance, OrphanedDisk]] = {}
    places: list[Callable[[str], str]] = [str, group_of]
    for reach, place_of in product((1, None), places):
        offered: dict[tuple[str | None, str], list[str]] = defaultdict(list)
        for disk_id, orphan in left.items():
            for name in homes[disk_id][:reach]:
                offered[orphan.az, place_of(name)].append(disk_id)
        for instance in (i for i in lacking if i.id not in matches):
            if fitting := next((id for id in offered[instance.az, place_of(instance.name)] if id in left), None):
                matches[instance.id] = instance, left.pop(fitting)
    unmatched = {instance.id for instance in lacking} - matches.keys()
    for placement in placements if left else ():
        zones = {zone.name for zone in placement.group.zones}
        free = [m.instance for m in placement.members if m.instance.id in unmatched and not (m.before or m.static)]
        elsewhere = [id for id, o in left.items() if o.az in zones and group_of(homes[id][0]) == placement.group.name]
        for instance, disk_id in zip(free, elsewhere, strict=False):
            matches[instance.id] = instance, left.pop(disk_id)
    return list(matches.values()), list(left.values())
