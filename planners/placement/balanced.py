"""Spreads a group without static addresses over its AZs. An instance never changes AZ."""

from collections import Counter, deque
from collections.abc import Collection, Sequence

from planners.digests import digest
from planners.domain.desired import Group
from planners.domain.ip import parse_ip
from planners.domain.state import Instance
from planners.placement.slots import PlacementSlot


def place_balanced(
    deployment: str, group: Group, existing: Sequence[Instance], first_to_go: Collection[str]
) -> list[PlacementSlot]:
    """Choose the slots of a group so that its AZs are as even as its disks and ignored instances allow.

    Kept and new instances are listed in the order in which they were chosen. If a scale-down would delete the holder of
    a vip address that stays listed, such holders are kept first.
    """
    slots = _balance(deployment, group, existing, _pinned(group, existing, (), first_to_go))
    listed = {ip for wanted in group.networks for ip in wanted.static_ips or ()}
    if not listed or group.count >= len(existing):
        return slots
    holders = [instance for instance in existing if any(parse_ip(ip) in listed for _, ip in instance.held())]
    kept = {slot.existing.id for slot in slots if slot.existing}
    if all(holder.id in kept for holder in holders):
        return slots
    return _balance(deployment, group, existing, _pinned(group, existing, holders, first_to_go))


def _balance(
    deployment: str, group: Group, existing: Sequence[Instance], pinned: Sequence[Instance]
) -> list[PlacementSlot]:
    azs = [zone.name for zone in group.zones]
    slots = [PlacementSlot(instance.az, instance) for instance in pinned]
    placed = Counter(instance.az for instance in pinned)

    pinned_ids = {instance.id for instance in pinned}
    waiting = {az: deque(i for i in existing if i.az == az and i.id not in pinned_ids) for az in azs}
    population = Counter(instance.az for instance in existing)
    ranked = sorted(azs, key=lambda az: -population[az])

    while len(slots) < group.count:
        fewest = min(placed[az] for az in azs)
        emptiest = [az for az in ranked if placed[az] == fewest]
        reusable = [az for az in emptiest if waiting[az]]
        az = reusable[0] if reusable else _break_tie(deployment, group, len(slots), emptiest)
        slots.append(PlacementSlot(az, waiting[az].popleft() if reusable else None))
        placed[az] += 1
    return slots


def _break_tie(deployment: str, group: Group, position: int, azs: Sequence[str | None]) -> str | None:
    """Chooses among equally empty AZs: the name that sorts first, or with `randomize_az_placement` by lot.

    The lot is a digest of names. It spreads groups and deployments evenly, and falls the same way in every plan.
    """
    if group.randomizes_azs:
        return min(azs, key=lambda az: digest([deployment, group.name, position, az]))
    return min(azs, key=lambda az: az or "")


def _pinned(
    group: Group, existing: Sequence[Instance], holders: Sequence[Instance], first_to_go: Collection[str]
) -> list[Instance]:
    """The instances that stay even if that unbalances the group.

    These are the ignored ones, then `holders`, then those that a persistent disk ties to an AZ.
    """
    azs = {zone.name for zone in group.zones}
    # Merged groups can share an index. BOSH then prefers the AZ that comes first among the instances.
    met = list(dict.fromkeys(instance.az for instance in existing))
    in_order = sorted(existing, key=lambda each: (each.id in first_to_go, each.index, met.index(each.az)))
    ignored = [instance for instance in in_order if instance.ignored]
    with_disks = [instance for instance in in_order if instance.disks and instance.az is not None]
    tied = {i.id: i for i in (*holders, *with_disks) if i.az in azs and not i.ignored}
    return ignored + list(tied.values())[: max(group.count - len(ignored), 0)]
