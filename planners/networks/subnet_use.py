"""Counts the addresses that are taken in each subnet."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Sequence

from planners.domain.ip import Span
from planners.domain.networks import Network, Subnet
from planners.frozen import frozen


@frozen
class PoolUse:
    """Some addresses of a subnet, and how many of them one deployment and all the others hold."""

    size: int
    own: int
    others: int

    @property
    def free(self) -> int:
        return self.size - self.own - self.others


@frozen
class SubnetUse:
    """The use of one subnet. Reserved addresses are in neither pool."""

    network: str
    cidr: str | None
    azs: tuple[str, ...]
    automatic: PoolUse
    static: PoolUse

    @property
    def own(self) -> int:
        return self.automatic.own + self.static.own


def subnet_uses(networks: Iterable[Network], own: Iterable[int], others: Iterable[int]) -> list[SubnetUse]:
    """Returns the use of every subnet of each network in which a deployment has one of its `own` addresses."""
    ours, theirs = sorted(own), sorted(others)

    def pool(spans: Sequence[Span]) -> PoolUse:
        return PoolUse(sum(last - first + 1 for first, last in spans), _count(ours, spans), _count(theirs, spans))

    def use(network: Network, subnet: Subnet) -> SubnetUse:
        static = subnet.static.spans if subnet.span else ()  # A vip subnet's `static` list is its pool.
        return SubnetUse(network.name, subnet.cidr, subnet.azs, pool(subnet.pool), pool(static))

    uses: list[SubnetUse] = []
    for network in networks:
        subnets = [use(network, subnet) for subnet in network.subnets]
        uses += subnets if any(subnet.own for subnet in subnets) else ()
    return uses


def _count(ordered: Sequence[int], spans: Iterable[Span]) -> int:
    return sum(bisect_right(ordered, last) - bisect_left(ordered, first) for first, last in spans)
