"""The networks of a cloud config."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import field
from enum import StrEnum
from functools import cached_property, lru_cache
from typing import Any

from planners.domain.ip import IpSet, Span
from planners.errors import Location
from planners.frozen import frozen


@lru_cache(maxsize=4096)
def canonical_name(name: str) -> str:
    """Returns the name as a DNS label."""
    return re.sub(r"[^a-z0-9-]", "", name.lower().replace("_", "-"))


def default_network_among(roles: Mapping[str, Iterable[str]]) -> str:
    """Returns the network whose address stands for an instance, given what each network is the `default` for."""
    suppliers = {role: name for name in roles for role in roles[name]}
    return suppliers.get("addressable") or suppliers.get("gateway") or next(iter(roles))


class NetworkType(StrEnum):
    MANUAL = "manual"
    DYNAMIC = "dynamic"
    VIP = "vip"


@frozen(eq=False)
class Subnet:
    """A subnet of a network.

    A dynamic subnet has no addresses. A vip subnet has only `static` ones, which are allocated automatically.
    """

    azs: tuple[str, ...] = ()
    cloud_properties: Mapping[str, Any] = field(default_factory=dict)
    dns: tuple[str, ...] = ()
    cidr: str | None = None
    span: Span | None = None
    netmask: str | None = None
    gateway: str | None = None
    static: IpSet = field(default_factory=IpSet)
    pool: tuple[Span, ...] = ()
    """The addresses that may be allocated, in the order of allocation.

    On a manual network these are the range in ascending order, without its first and last address, the gateway,
    `reserved` and `static`. On a vip network they are the `static` list as it was written.
    """
    at: Location | None = None

    def serves(self, az: str | None) -> bool:
        """Whether an instance in `az` can use this subnet. An instance without an AZ uses the subnets without one."""
        return az in self.azs if self.azs else az is None


@frozen(eq=False)
class Network:
    """A manual, dynamic or vip network.

    A dynamic network always has a subnet. A vip network has none when manifests list its addresses.
    """

    name: str
    type: NetworkType
    subnets: tuple[Subnet, ...] = ()
    cloud_properties: Mapping[str, Any] = field(default_factory=dict)
    at: Location | None = None

    def automatic_in(self, az: str | None) -> IpSet:
        """The addresses that may be allocated to an instance in `az`."""
        if az not in self._automatic:
            self._automatic[az] = IpSet.of(span for subnet in self.subnets_for(az) for span in subnet.pool)
        return self._automatic[az]

    @cached_property
    def _automatic(self) -> dict[str | None, IpSet]:
        return {}

    def subnets_for(self, az: str | None) -> list[Subnet]:
        """The subnets that an instance in `az` can use.

        On a vip network an AZ limits the choice only if both the instance and the subnet have one.
        """
        is_vip = self.type is NetworkType.VIP
        return [subnet for subnet in self.subnets if subnet.serves(az) or (is_vip and not (az and subnet.azs))]
