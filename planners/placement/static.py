"""Places a group whose addresses the manifest lists: the addresses decide the AZs."""

from collections import deque
from collections.abc import Sequence

from planners.addresses.ip import format_ip, parse_ip
from planners.codes import Code
from planners.desired import Group, GroupNetwork
from planners.errors import DirectorError
from planners.placement.seats import Seat
from planners.placement.spreading import spread
from planners.state import Instance


class _List:
    """One network's listed addresses, each with the AZs that it may still go to."""

    def __init__(self, wanted: GroupNetwork, group: Group) -> None:
        self.wanted = wanted
        listed = [zone.name for zone in group.zones]
        by_subnet = [
            (subnet.static, [az for az in subnet.azs or (None,) if az in listed]) for subnet in wanted.network.subnets
        ]
        self.azs: dict[int, list[str | None]] = {
            ip: next(azs for static, azs in by_subnet if ip in static) for ip in wanted.static_ips or ()
        }
        self._claimed: set[int] = set()
        self._queues: dict[str | None, deque[int]] = {}

    def claim(self, ip: int, az: str | None) -> int:
        self._claimed.add(ip)
        self.azs[ip] = [az]
        return ip

    def unclaimed(self) -> list[int]:
        return [ip for ip in self.azs if ip not in self._claimed]

    def first_in(self, az: str | None) -> int | None:
        queue = self._queues.get(az)
        if queue is None:
            queue = self._queues[az] = deque(self.azs)
        while queue and (queue[0] in self._claimed or az not in self.azs[queue[0]]):
            queue.popleft()
        return queue[0] if queue else None


def place_static(group: Group, networks: Sequence[GroupNetwork], existing: Sequence[Instance]) -> list[Seat]:
    lists = [_List(wanted, group) for wanted in networks]
    seats = [seat for instance in existing if (seat := _seat_of_holder(instance, lists))]
    del seats[group.count :]
    holders = list(seats)
    seated = {seat.existing.id for seat in seats if seat.existing}

    for instance in existing:
        fits = len(seats) < group.count and all(listed.first_in(instance.az) is not None for listed in lists)
        if fits and instance.id not in seated:
            seats.append(_complete(Seat(instance.az, instance), lists, group))
    for seat in holders:
        _complete(seat, lists, group)

    chosen = spread([list(listed.azs.values()) for listed in lists])
    if chosen is None:
        raise _uneven(group, Code.InstanceGroupNetworkInstanceIpMismatch)
    for listed, azs in zip(lists, chosen, strict=True):
        listed.azs = {ip: [az] for ip, az in zip(listed.azs, azs, strict=True)}
    for ip in lists[0].unclaimed()[: group.count - len(seats)]:
        seats.append(_complete(Seat(lists[0].azs[ip][0]), lists, group))
    return seats


def _seat_of_holder(instance: Instance, lists: Sequence[_List]) -> Seat | None:
    """An instance that holds a listed address stays, and keeps it."""
    seat = Seat(instance.az, instance)
    held = [parse_ip(ip) for _, ip in instance.held()]
    for listed in lists:
        for ip in held:
            if ip not in listed.azs or listed.wanted.name in seat.static:
                continue
            if instance.az not in listed.azs[ip]:
                raise DirectorError(
                    Code.NetworkReservationError,
                    f"instance {instance.name} has static address {format_ip(ip)} in AZ {instance.az!r}, "
                    "where the group can no longer use it",
                    "keep that AZ in the group's and the subnet's lists, or replace the address",
                    listed.wanted.at,
                )
            seat.static[listed.wanted.name] = listed.claim(ip, instance.az)
    return seat if seat.static else None


def _complete(seat: Seat, lists: Sequence[_List], group: Group) -> Seat:
    for listed in lists:
        if listed.wanted.name not in seat.static:
            ip = listed.first_in(seat.az)
            if ip is None:
                raise _uneven(group, Code.NetworkReservationError)
            seat.static[listed.wanted.name] = listed.claim(ip, seat.az)
    return seat


def _uneven(group: Group, code: Code) -> DirectorError:
    return DirectorError(
        code,
        f"the static addresses of instance group {group.name!r} do not give each instance one on every network "
        "in its AZ",
        "list the same number of addresses for each AZ on all of the group's static networks",
        group.at,
    )


def assign_listed_vips(seats: Sequence[Seat], wanted: GroupNetwork) -> None:
    """Instances keep a listed address that they hold; the others take the rest, kept instances first."""
    free = dict.fromkeys(wanted.static_ips or ())
    for seat in seats:
        for ip in (parse_ip(ip) for _, ip in seat.existing.held()) if seat.existing else ():
            if ip in free and wanted.name not in seat.static:
                seat.static[wanted.name] = ip
                del free[ip]
    without = sorted((seat for seat in seats if wanted.name not in seat.static), key=lambda seat: not seat.existing)
    for seat, ip in zip(without, free, strict=True):
        seat.static[wanted.name] = ip
