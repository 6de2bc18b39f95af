"""Ports, and the addresses that a server has on them."""

from dataclasses import dataclass, field
from typing import Any

from planners.frozen import frozen
from planners.heat.hot.problems import invalid, no_counterpart
from planners.heat.hot.symbols import Members, Symbol
from planners.heat.resources.base import Definition, Inventory, Properties, Reference, Resource
from planners.heat.resources.networks import Ip, Network, Range, Subnet, read_ip, read_network, read_range
from planners.heat.resources.security_groups import SecurityGroup, read_security_groups


@dataclass(eq=False, repr=False)
class Binding:
    """One address of a server, which becomes an entry of its instance group's `networks`."""

    network: Network
    members: Members | None
    range: Range | None = None
    fixed: Ip | None = None
    is_floating: bool = False
    server: Resource | None = None

    @property
    def subnet(self) -> Range:
        return self.range or self.network.range_for(self.fixed)

    @property
    def address(self) -> "PlannedAddress | str":
        return str(self.fixed) if self.fixed else PlannedAddress(self)


@frozen
class PlannedAddress(Symbol):
    """The address that a plan gives a binding. `member` is set if it is that of one member of a group."""

    binding: Binding
    member: int | None = None

    def of_member(self, members: Members, index: int) -> Any:
        return PlannedAddress(self.binding, index) if self.binding.members is members and self.member is None else self


@dataclass(eq=False, repr=False)
class Interface:
    """A server's port, whether it is a resource or only an entry of the server's `networks`."""

    name: str
    members: Members | None
    bindings: list[Binding]
    security_groups: list[SecurityGroup | str] = field(default_factory=list)
    floating: list[Binding] = field(default_factory=list)
    server: Resource | None = None


def read_bindings(
    inventory: Inventory, network: Network | None, entries: list[Properties], members: Members | None
) -> list[Binding]:
    """A port's addresses: one for each of `entries`, or else one for each IP version that its network has."""
    bindings = []
    for entry in entries:
        subnet, fixed = read_range(inventory, entry, network, "subnet", "subnet_id"), read_ip(entry, "ip_address")
        if on := (subnet.network if subnet else network):
            bindings.append(Binding(on, members, subnet, fixed or read_ip(entry, "fixed_ip")))
    if bindings:
        return bindings
    if network is None:
        raise invalid("a port needs a 'network'", "add it")
    by_version = {each.version: each for each in reversed(network.ranges)}
    return [Binding(network, members, by_version[key]) for key in sorted(by_version)] or [Binding(network, members)]


class Port(Resource):
    """`OS::Neutron::Port`."""

    IGNORED = ("name", "replacement_policy", "admin_state_up", "tags")

    def __init__(self, definition: Definition) -> None:
        super().__init__(definition)
        properties = self.properties
        if properties.flag("no_fixed_ips"):
            raise no_counterpart("a port without an address", at=properties.at("no_fixed_ips"))
        network = read_network(self.inventory, properties, "network", "network_id")
        bindings = read_bindings(self.inventory, network, properties.sections("fixed_ips"), self.members)
        self.interface = Interface(self.name, self.members, bindings, read_security_groups(self.inventory, properties))

    def reference(self) -> Any:
        return Reference(self.interface)

    def attributes(self) -> dict[str, Any]:
        bindings, created = self.interface.bindings, {each.range: each for each in self.inventory.all(Subnet)}
        subnets = [created.get(each.range or next(iter(each.network.ranges), None)) for each in bindings]  # type: ignore[arg-type]
        network = bindings[0].network.cloud_name
        attributes = {
            "name": self.properties.value("name") or self.name,
            "network_id": network,
            "fixed_ips": [
                {"ip_address": binding.address, "subnet_id": subnet.reference() if subnet else network}
                for binding, subnet in zip(bindings, subnets, strict=True)
            ],
        }
        return attributes | ({"subnets": [each.attributes() for each in subnets if each]} if all(subnets) else {})
