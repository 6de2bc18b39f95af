"""Chooses addresses on manual, dynamic and vip networks.

On each network an instance gets, in this order of preference:

1. the static address that placement gave it from `static_ips`, which must be free or its own already;
2. an address that it holds, if that is still in the automatic range of a subnet of its AZ;
3. the lowest free address in the first subnet of its AZ that has one.

The automatic range is a subnet's range without its first and last address, its gateway, `reserved` and `static`. An
address is free if no instance or VM of any deployment holds it; one that this run gives up is free only in the next.

On a dynamic network the cloud chooses, and on a vip network the automatic range is the `static` list, as it is written.
A VM that is made ahead of a swap does not hold the old VM's addresses.
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from planners.bosh_errors import BoshError, instance_label
from planners.codes import Code
from planners.domain.desired import GroupNetwork
from planners.domain.ip import IPV6_BASE, format_ip, parse_ip
from planners.domain.networks import Network, NetworkType, Subnet
from planners.domain.state import DeploymentState, Instance
from planners.errors import DirectorError, Location
from planners.frozen import frozen
from planners.networks.ip_repository import AddressTakenError, IpRepository


@frozen
class IpRequest:
    """A request for addresses, on behalf of an instance or a compilation VM."""

    name: str
    az: str | None
    held: Sequence[tuple[str, str]] = ()
    """The network and address of each reservation that it may keep, the preferred ones first."""
    instance: Instance | None = None

    @property
    def label(self) -> str:
        """What BOSH's errors call the requester."""
        instance = self.instance
        return instance_label(instance.group, instance.id, instance.index) if instance else "compilation-vm"


class IpProvider:
    """Chooses addresses: one that the requester already holds, a static one, or the first free one in its AZ."""

    def __init__(self, repository: IpRepository, deployments: Iterable[DeploymentState] = ()) -> None:
        """An error looks among the `deployments` for the instance that holds an address."""
        self._repository = repository
        self._deployments = deployments

    def provide(
        self, ip_request: IpRequest, networks: Sequence[GroupNetwork], static: Mapping[str, int]
    ) -> dict[str, str]:
        """Reserves an address on each network that is not dynamic, and returns them by the network's name."""
        ips = {}
        for name, kept in self.kept(ip_request, networks, static).items():
            if kept:
                ips[name] = kept
                continue
            wanted = next(wanted for wanted in networks if wanted.name == name)
            if name in static:
                ips[name] = self._claim(ip_request, static[name], wanted.at)
            elif ip := self.allocate(ip_request, wanted.network):
                ips[name] = ip
            else:
                raise exhausted(ip_request, wanted.network, wanted.at)
        return ips

    def kept(
        self, ip_request: IpRequest, networks: Iterable[GroupNetwork], static: Mapping[str, int]
    ) -> dict[str, str | None]:
        """The address that the requester keeps on each manual and vip network, or None where it needs a new one.

        Vip networks come last.
        """
        unused: dict[str, str] = {}
        for network, ip in ip_request.held:
            unused.setdefault(ip, network)
        ips: dict[str, str | None] = {}
        for wanted in sorted(networks, key=lambda wanted: wanted.network.type is NetworkType.VIP):
            if wanted.network.type is NetworkType.DYNAMIC:
                continue
            name, kept = wanted.name, None
            usable = (static[name],) if name in static else wanted.network.automatic_in(ip_request.az)
            for ip, network in unused.items():
                if parse_ip(ip) in usable and (kept is None or network == name != unused[kept]):
                    kept = ip
            ips[name] = kept
            if kept:
                del unused[kept]
        return ips

    def _claim(self, ip_request: IpRequest, ip: int, at: Location | None) -> str:
        """Take a static address, or raise an error that names its present holder."""
        try:
            self._repository.claim([ip], ip_request.name)
        except AddressTakenError as taken:
            raise DirectorError(
                Code.NetworkReservationAlreadyInUse,
                f"{ip_request.name} cannot have its static address: {taken}",
                "an address is free only after the task that gives it up, so take two steps: first deploy without it "
                "at its present holder (or clear that VM with 'director delete-vm'), then deploy with it here",
                at,
                BoshError.ADDRESS_TAKEN.of(
                    ip=f"{format_ip(ip)}/{128 if ip >= IPV6_BASE else 32}",
                    instance=ip_request.label,
                    holder=self._holder_in_bosh(ip) or self._repository.holder(ip),
                ),
            ) from None
        return format_ip(ip)

    def _holder_in_bosh(self, ip: int) -> str | None:
        for deployment in self._deployments:
            for instance in deployment.instances:
                if any(parse_ip(held) == ip for _, held in instance.held()):
                    return f"instance '{instance.group}/{instance.id}' from deployment '{deployment.name}'"
        return None

    def allocate(self, ip_request: IpRequest, network: Network) -> str | None:
        """Take the first free address in the first subnet of the request's AZ that has one."""
        for subnet in network.subnets_for(ip_request.az):
            if (ip := self._repository.allocate(subnet, ip_request.name)) is not None:
                return format_ip(ip)
        return None


def exhausted(ip_request: IpRequest, network: Network, at: Location | None) -> DirectorError:
    """The error for a network that has no free address left in an AZ."""
    who, az = ip_request.name, ip_request.az
    subnets = network.subnets_for(az)
    size = sum(last - first + 1 for subnet in subnets for first, last in subnet.pool)
    ranges = ", ".join(subnet.cidr for subnet in subnets if subnet.cidr)
    return DirectorError(
        Code.NetworkReservationNotEnoughCapacity,
        f"network {network.name!r} has no free address{f' in AZ {az!r}' if az else ''} for {who}: "
        f"all {size} usable addresses{f' of {ranges}' if ranges else ''} are taken",
        "widen the subnet, shrink its 'reserved' or 'static' ranges, add a subnet, or ask for fewer instances; "
        "addresses that this deploy gives up are free only in the next one",
        at,
        BoshError.NO_FREE_ADDRESS.of(instance=ip_request.label, type=network.type.value, network=network.name),
    )


def subnet_of(network: Network, az: str | None, ip: str | None) -> Subnet | None:
    """The subnet whose settings go with an address; None on a vip network."""
    if network.type is NetworkType.DYNAMIC:
        return next((subnet for subnet in network.subnets if subnet.serves(az)), network.subnets[0])
    if network.type is NetworkType.VIP or ip is None:
        return None
    number = parse_ip(ip)
    return next(subnet for subnet in network.subnets if subnet.span and subnet.span[0] <= number <= subnet.span[1])


def network_settings(wanted: GroupNetwork, subnet: Subnet | None) -> dict[str, Any]:
    """What a CPI and an agent are told about a network, apart from the address."""
    network = wanted.network
    source = subnet or network
    settings: dict[str, Any] = {"type": network.type.value, "cloud_properties": source.cloud_properties}
    settings["prefix"] = "128" if subnet and subnet.span and subnet.span[0] >= IPV6_BASE else "32"
    if subnet:
        optional = {"netmask": subnet.netmask, "gateway": subnet.gateway, "dns": list(subnet.dns)}
        settings |= {key: value for key, value in optional.items() if value}
    if wanted.default:
        settings["default"] = list(wanted.default)
    if wanted.nic_group is not None:
        settings["nic_group"] = str(wanted.nic_group)
    return settings
