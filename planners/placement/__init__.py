"""Decides which instances a group keeps and adds, and each one's AZ, index and bootstrap flag."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import count

from planners.addresses.networks import NetworkType
from planners.desired import Group
from planners.errors import Findings
from planners.placement.balanced import place_balanced
from planners.placement.existing import check_ignored, existing_instances
from planners.placement.seats import Seat
from planners.placement.static import assign_listed_vips, place_static
from planners.state import Instance, group_of


@dataclass(frozen=True, slots=True)
class Member:
    instance: Instance
    """Under its new group, index and bootstrap flag."""
    before: Instance | None
    static: Mapping[str, int]


@dataclass(frozen=True)
class Placement:
    group: Group
    members: Sequence[Member]
    """By index."""
    surplus: Sequence[Instance] = ()


def place(
    deployment: str, group: Group, stored: Mapping[str, Sequence[Instance]], new_id: Callable[[str], str]
) -> Placement:
    """`stored` has the deployment's instances by group; `new_id` names a new instance from its `GROUP/INDEX`."""
    existing = existing_instances(group, stored)
    check_ignored(deployment, group, existing)

    listed = [wanted for wanted in group.networks if wanted.static_ips]
    manual = [wanted for wanted in listed if wanted.network.type is NetworkType.MANUAL]
    seats = place_static(group, manual, existing) if manual else place_balanced(group, existing)
    for wanted in listed:
        if wanted.network.type is NetworkType.VIP:
            assign_listed_vips(seats, wanted)

    kept = {seat.existing.id for seat in seats if seat.existing}
    surplus = [instance for instance in existing if instance.id not in kept]
    return Placement(group, _members(group, _number(group, seats, existing), new_id), surplus)


def _number(group: Group, seats: Sequence[Seat], existing: Sequence[Instance]) -> dict[int, Seat]:
    """An instance that stays in its group keeps its index. Migrated ones, then new ones, take the lowest unused."""
    used = {instance.index for instance in existing if instance.group == group.name}
    unused = (index for index in count() if index not in used)
    numbered = {}
    for seat in sorted(seats, key=lambda seat: seat.existing is None):
        existing_index = seat.existing.index if seat.existing and seat.existing.group == group.name else None
        numbered[next(unused) if existing_index is None else existing_index] = seat
    return dict(sorted(numbered.items()))


def _members(group: Group, seats: Mapping[int, Seat], new_id: Callable[[str], str]) -> list[Member]:
    incumbents = [index for index, seat in seats.items() if seat.existing and seat.existing.bootstrap]
    elected = incumbents[0] if len(incumbents) == 1 else min(seats, default=None)
    members = []
    for index, seat in seats.items():
        instance, bootstrap = seat.existing, index == elected
        if instance is None:
            instance = Instance(new_id(f"{group.name}/{index}"), group.name, index, seat.az, bootstrap)
        elif (instance.group, instance.index, instance.bootstrap) != (group.name, index, bootstrap):
            former = tuple(name for name in (*instance.former_names, instance.name) if group_of(name) != group.name)
            instance = replace(instance, group=group.name, index=index, bootstrap=bootstrap, former_names=former)
        members.append(Member(instance, seat.existing, seat.static))
    return members


def warn_of_imbalance(placement: Placement, findings: Findings) -> None:
    group = placement.group
    if any(member.static for member in placement.members):
        return
    counts = Counter(member.instance.az for member in placement.members)
    spread = {zone.name: counts[zone.name] for zone in group.zones}
    if max(spread.values()) - min(spread.values()) > 1:
        loses_disks = group.disk is None and any(member.instance.disk for member in placement.members)
        outlook = "; once the disks are gone, the next deploy will rebalance it" if loses_disks else ""
        findings.warn(
            f"instance group {group.name!r} is unbalanced across its AZs "
            f"({', '.join(f'{az}: {size}' for az, size in spread.items())}), "
            f"because an instance that has a disk or is ignored never moves{outlook}",
            group.at,
        )
