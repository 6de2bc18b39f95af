"""Decides which instances a group keeps and adds, and each one's AZ, index and bootstrap flag."""

from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from itertools import count

from planners.domain.desired import Group
from planners.domain.networks import NetworkType
from planners.domain.state import Instance, group_of
from planners.errors import ProblemCollector
from planners.frozen import frozen
from planners.placement.balanced import place_balanced
from planners.placement.existing import check_ignored, existing_instances
from planners.placement.slots import PlacementSlot
from planners.placement.static import assign_listed_vips, place_static
from planners.warning_codes import WarningCode


@frozen
class Member:
    """An instance that a group has after placement, with its earlier record and its static addresses."""

    instance: Instance
    """The instance with its new group, index and bootstrap flag."""
    before: Instance | None
    static: Mapping[str, int]


@frozen
class Placement:
    """The instances that a group is to have, and the surplus ones that it loses."""

    group: Group
    members: Sequence[Member]
    """The group's instances, in the order of their indexes."""
    surplus: Sequence[Instance] = ()


def place(
    deployment: str,
    group: Group,
    stored: Mapping[str, Sequence[Instance]],
    new_id: Callable[[str], str],
    first_to_go: Collection[str] = (),
) -> Placement:
    """Decide which instances a group keeps, adds and loses.

    `stored` has the deployment's instances by group; `new_id` names a new instance from its `GROUP/INDEX`.
    `first_to_go` are the ids of those that a group gives up before others, whatever their indexes.
    """
    existing = sorted(existing_instances(group, stored), key=lambda instance: instance.id in first_to_go)
    check_ignored(deployment, group, existing)

    listed = [wanted for wanted in group.networks if wanted.static_ips]
    manual = [wanted for wanted in listed if wanted.network.type is NetworkType.MANUAL]
    if manual:
        slots = place_static(group, manual, existing)
    else:
        slots = place_balanced(deployment, group, existing, first_to_go)
    for wanted in listed:
        if wanted.network.type is NetworkType.VIP:
            assign_listed_vips(slots, wanted)

    kept = {slot.existing.id for slot in slots if slot.existing}
    surplus = [instance for instance in existing if instance.id not in kept]
    return Placement(group, _members(group, _number(group, slots, existing), new_id), surplus)


def _number(group: Group, slots: Sequence[PlacementSlot], existing: Sequence[Instance]) -> dict[int, PlacementSlot]:
    """Give each slot its index.

    An instance that stays in its group keeps its index. Migrated ones, then new ones, take the lowest unused.
    """
    used = {instance.index for instance in existing if instance.group == group.name}
    unused = (index for index in count() if index not in used)
    numbered = {}
    for slot in sorted(slots, key=lambda slot: slot.existing is None):
        existing_index = slot.existing.index if slot.existing and slot.existing.group == group.name else None
        numbered[next(unused) if existing_index is None else existing_index] = slot
    return dict(sorted(numbered.items()))


def _members(group: Group, slots: Mapping[int, PlacementSlot], new_id: Callable[[str], str]) -> list[Member]:
    incumbents = [index for index, slot in slots.items() if slot.existing and slot.existing.bootstrap]
    elected = incumbents[0] if len(incumbents) == 1 else min(slots, default=None)
    members = []
    for index, slot in slots.items():
        instance, bootstrap = slot.existing, index == elected
        if instance is None:
            instance = Instance(new_id(f"{group.name}/{index}"), group.name, index, slot.az, bootstrap)
        elif (instance.group, instance.index, instance.bootstrap) != (group.name, index, bootstrap):
            former = tuple(name for name in (*instance.former_names, instance.name) if group_of(name) != group.name)
            instance = replace(instance, group=group.name, index=index, bootstrap=bootstrap, former_names=former)
        members.append(Member(instance, slot.existing, slot.static))
    return members


def warn_of_imbalance(placement: Placement, problems: ProblemCollector) -> None:
    group = placement.group
    if any(member.static for member in placement.members):
        return
    counts = Counter(member.instance.az for member in placement.members)
    spread = {zone.name: counts[zone.name] for zone in group.zones}
    if max(spread.values()) - min(spread.values()) > 1:
        loses_disks = not (group.disk or group.named_disks) and any(
            member.instance.disks for member in placement.members
        )
        outlook = "; once the disks are gone, the next deploy will rebalance it" if loses_disks else ""
        problems.warn(
            WarningCode.AZS_UNBALANCED,
            f"instance group {group.name!r} is unbalanced across its AZs "
            f"({', '.join(f'{az}: {size}' for az, size in spread.items())}), "
            f"because an instance that has a disk or is ignored never moves{outlook}",
            group.at,
        )
