"""Spreads a group without static addresses over its AZs. An instance never changes AZ."""

from collections import Counter, deque
from collections.abc import Sequence

from planners.desired import Group
from planners.placement.seats import Seat
from planners.state import Instance


def place_balanced(group: Group, existing: Sequence[Instance]) -> list[Seat]:
    """Kept instances in the order they were kept, among new ones in the order they were added."""
    azs = [zone.name for zone in group.zones]
    pinned = _pinned(group, existing)
    seats = [Seat(instance.az, instance) for instance in pinned]
    placed = Counter(instance.az for instance in pinned)

    pinned_ids = {instance.id for instance in pinned}
    waiting = {az: deque(i for i in existing if i.az == az and i.id not in pinned_ids) for az in azs}
    population = Counter(instance.az for instance in existing)
    ranked = sorted(azs, key=lambda az: -population[az])

    while len(seats) < group.count:
        fewest = min(placed[az] for az in azs)
        emptiest = [az for az in ranked if placed[az] == fewest]
        reusable = [az for az in emptiest if waiting[az]]
        az = reusable[0] if reusable else min(emptiest, key=lambda az: az or "")
        seats.append(Seat(az, waiting[az].popleft() if reusable else None))
        placed[az] += 1
    return seats


def _pinned(group: Group, existing: Sequence[Instance]) -> list[Instance]:
    """Those that stay however unbalanced that is: ignored ones, then those whose disk ties them to a listed AZ."""
    azs = {zone.name for zone in group.zones} - {None}
    ignored = [instance for instance in existing if instance.ignored]
    with_disks = [i for i in existing if i.disk and i.az in azs and not i.ignored]
    return ignored + with_disks[: max(group.count - len(ignored), 0)]
