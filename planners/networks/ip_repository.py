"""Records who holds which address. There is one pool for the whole director, whatever the networks are called."""

from collections.abc import Iterable, Mapping
from typing import Protocol

from planners.codes import Code
from planners.domain.ip import format_ip
from planners.domain.networks import Subnet
from planners.errors import DirectorError


class AddressTakenError(DirectorError):
    """An address was claimed that another holder has."""

    @classmethod
    def by(cls, holder: str, ip: int) -> "AddressTakenError":
        return cls(Code.NetworkReservationAlreadyInUse, f"address {format_ip(ip)} is held by {holder}")


class IpRepository(Protocol):
    """The record of which addresses are taken, and by whom."""

    def holder(self, ip: int) -> str | None: ...

    def claim(self, ips: Iterable[int], holder: str) -> None:
        """Take all of `ips`, or raise `AddressTakenError` and take none. A holder may claim its own again."""

    def allocate(self, subnet: Subnet, holder: str) -> int | None:
        """Take the first free address of the subnet's pool; None if there is none."""

    def release(self, ips: Iterable[int]) -> None: ...


class InMemoryIpRepository:
    """An IP repository in memory, from which a plan allocates without storing anything."""

    def __init__(self, holders: Mapping[int, str] | None = None) -> None:
        self._holders = dict(holders or {})
        # For each subnet, the span and address before which nothing is free. Free space is never enumerated.
        self._cursors: dict[Subnet, tuple[int, int]] = {}

    def holder(self, ip: int) -> str | None:
        return self._holders.get(ip)

    def claim(self, ips: Iterable[int], holder: str) -> None:
        claims = dict.fromkeys(ips, holder)
        for ip in claims:
            if self._holders.get(ip, holder) != holder:
                raise AddressTakenError.by(self._holders[ip], ip)
        self._holders.update(claims)

    def allocate(self, subnet: Subnet, holder: str) -> int | None:
        position, ip = self._cursors.get(subnet, (0, 0))
        while position < len(subnet.pool):
            first, last = subnet.pool[position]
            ip = max(ip, first)
            while ip <= last and ip in self._holders:
                ip += 1
            if ip <= last:
                self._holders[ip] = holder
                self._cursors[subnet] = (position, ip + 1)
                return ip
            position, ip = position + 1, 0
        self._cursors[subnet] = (position, 0)
        return None

    def release(self, ips: Iterable[int]) -> None:
        for ip in ips:
            self._holders.pop(ip, None)
        self._cursors.clear()
