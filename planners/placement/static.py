"""Places a group whose addresses the manifest lists: the addresses decide the AZs."""

from collections import defaultdict, deque
from collections.abc import Sequence

from planners.codes import Code
from planners.domain.desired import Group, GroupNetwork
from planners.domain.ip import format_ip, parse_ip
from planners.domain.networks import Subnet
from planners.domain.state import Instance
from planners.errors import DirectorError
from planners.placement.slots import PlacementSlot
from planners.placement.spreading import spread


class _StaticIps:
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
        self._queues: dict[str | None, deque[int]] = defaultdict(lambda: deque(self.azs))

    def claim(self, ip: int, az: str | None) -> int:
        self._claimed.add(ip)
        self.azs[ip] = [az]
        return ip

    def unclaimed(self) -> list[int]:
        return [ip for ip in self.azs if ip not in self._claimed]

    def first_in(self, az: str | None) -> int | None:
        queue = self._queues[az]
        while queue and (queue[0] in self._claimed or az not in self.azs[queue[0]]):
            queue.popleft()
        return queue[0] if queue else None

    def first_beside(self, az: str | None, subnet: Subnet) -> int | None:
        """The first free address in `az` whose subnet has the same cloud properties, and so can be on one interface."""
        free = (ip for ip in self._queues[az] if ip not in self._claimed and az in self.azs[ip])
        return next((ip for ip in free if self.subnet_of(ip).cloud_properties == subnet.cloud_properties), None)

    def subnet_of(self, ip: int) -> Subnet:
        return next(subnet for subnet in self.wanted.network.subnets if ip in subnet.static)


def place_static(group: Group, networks: Sequence[GroupNetwork], existing: Sequence[Instance]) -> list[PlacementSlot]:
    lists = [_StaticIps(wanted, group) for wanted in networks]
    slots = [slot for instance in existing if (slot := _slot_of_holder(instance, lists))]
    del slots[group.count :]
    holders = list(slots)
    placed = {slot.existing.id for slot in slots if slot.existing}

    for instance in existing:
        fits = len(slots) < group.count and all(listed.first_in(instance.az) is not None for listed in lists)
        if fits and instance.id not in placed:
            slots.append(_complete(PlacementSlot(instance.az, instance), lists, group))
    for slot in holders:
        _complete(slot, lists, group)

    chosen = spread([list(listed.azs.values()) for listed in lists])
    if chosen is None:
        raise _uneven(group, Code.InstanceGroupNetworkInstanceIpMismatch)
    for listed, azs in zip(lists, chosen, strict=True):
        listed.azs = {ip: [az] for ip, az in zip(listed.azs, azs, strict=True)}
    for ip in lists[0].unclaimed()[: group.count - len(slots)]:
        slots.append(_complete(PlacementSlot(lists[0].azs[ip][0]), lists, group))
    return slots


def _slot_of_holder(instance: Instance, lists: Sequence[_StaticIps]) -> PlacementSlot | None:
    """The slot of an instance that holds a listed address, and so stays and keeps it. Others get None."""
    slot = PlacementSlot(instance.az, instance)
    held = [parse_ip(ip) for _, ip in instance.held()]
    for listed in lists:
        for ip in held:
            if ip not in listed.azs or listed.wanted.name in slot.static:
                continue
            if instance.az not in listed.azs[ip]:
                raise DirectorError(
                    Code.NetworkReservationError,
                    f"instance {instance.name} has static address {format_ip(ip)} in AZ {instance.az!r}, "
                    "where the group can no longer use it",
                    "keep that AZ in the group's and the subnet's lists, or replace the address",
                    listed.wanted.at,
                )
            slot.static[listed.wanted.name] = listed.claim(ip, instance.az)
    return slot if slot.static else None


def _complete(slot: PlacementSlot, lists: Sequence[_StaticIps], group: Group) -> PlacementSlot:
    for listed in lists:
        if listed.wanted.name not in slot.static:
            ip = listed.first_in(slot.az)
            if ip is None:
                raise _uneven(group, Code.NetworkReservationError)
            if listed.wanted.nic_group is not None:
                ip = _on_same_interface(slot, listed, lists) or ip
            slot.static[listed.wanted.name] = listed.claim(ip, slot.az)
    return slot


def _on_same_interface(slot: PlacementSlot, listed: _StaticIps, lists: Sequence[_StaticIps]) -> int | None:
    """The address that goes with the one which a slot has in the same `nic_group`, or None if it has none there."""
    wanted = listed.wanted
    for other in lists:
        if other.wanted.nic_group == wanted.nic_group and other.wanted.name in slot.static:
            first = slot.static[other.wanted.name]
            if (ip := listed.first_beside(slot.az, other.subnet_of(first))) is None:
                raise DirectorError(
                    Code.NetworkReservationError,
                    f"Failed to find a static IP for network '{wanted.name}' on a matching subnet "
                    f"in nic_group '{wanted.nic_group}'",
                    f"list one whose subnet has the same cloud properties as that of {format_ip(first)}",
                    wanted.at,
                )
            return ip
    return None


def _uneven(group: Group, code: Code) -> DirectorError:
    return DirectorError(
        code,
        f"the static addresses of instance group {group.name!r} do not give each instance one on every network "
        "in its AZ",
        "list the same number of addresses for each AZ on all of the group's static networks",
        group.at,
    )


def assign_listed_vips(slots: Sequence[PlacementSlot], wanted: GroupNetwork) -> None:
    """Give each slot one of the vip addresses that the manifest lists.

    Instances keep a listed address that they hold; the others take the rest, kept instances first. A group with
    `scaling` may leave some unused.
    """
    free = dict.fromkeys(wanted.static_ips or ())
    for slot in slots:
        for ip in (parse_ip(ip) for _, ip in slot.existing.held()) if slot.existing else ():
            if ip in free and wanted.name not in slot.static:
                slot.static[wanted.name] = ip
                del free[ip]
    without = sorted((slot for slot in slots if wanted.name not in slot.static), key=lambda slot: not slot.existing)
    for slot, ip in zip(without, list(free)[: len(without)], strict=True):
        slot.static[wanted.name] = ip
