"""Floating addresses, which become vip networks."""

from typing import Any, ClassVar

from planners.heat.hot.problems import invalid
from planners.heat.hot.symbols import MembersDiffer
from planners.heat.resources.base import Definition, Properties, Resource
from planners.heat.resources.networks import Network, read_ip
from planners.heat.resources.ports import Binding, Interface


class FloatingIp(Resource):
    """`OS::Neutron::FloatingIP` or `OS::Nova::FloatingIP`."""

    IGNORED: ClassVar[tuple[str, ...]] = ("fixed_ip_address", "floating_subnet")

    def __init__(self, definition: Definition) -> None:
        super().__init__(definition)
        properties = self.properties
        network = _public_network(properties.text("floating_network", "floating_network_id", "pool"))
        fixed = read_ip(properties, "floating_ip_address")
        self.binding = Binding(network, self.members, fixed=fixed, is_floating=True)
        self.interface: Interface | None = None
        if properties.value("port_id") is not None:
            self.associate(properties.target(Interface, "port_id"))

    def associate(self, interface: Interface | None) -> None:
        """Gives a port this address, unless that is left out."""
        if interface is None or self.interface is interface:
            return
        if self.members is not interface.members and (members := self.members or interface.members):
            raise MembersDiffer(members, "a floating address and its port are not both in the group")
        if self.interface:
            raise invalid(f"{self.title} is given to two ports", "keep one of them")
        self.interface = interface
        interface.floating.append(self.binding)

    def attributes(self) -> dict[str, Any]:
        address = self.binding.address
        own = {"floating_ip_address": address, "ip": address, "floating_network_id": self.binding.network.cloud_name}
        return own | ({"fixed_ip_address": self.interface.bindings[0].address} if self.interface else {})


class FloatingIpAssociation(Resource):
    """`OS::Neutron::FloatingIPAssociation`."""

    IGNORED = ("fixed_ip_address",)

    def __init__(self, definition: Definition) -> None:
        super().__init__(definition)
        give_floating_ip(self.properties, "floatingip_id", self.properties.target(Interface, "port_id"))


def give_floating_ip(properties: Properties, key: str, interface: Interface | None) -> None:
    """Gives a port the floating address that a property names. One from outside the template gets a stand-in."""
    if not isinstance(properties.value(key), str):
        if floating := properties.target(FloatingIp, key):
            floating.associate(interface)
    elif interface:
        interface.floating.append(Binding(_public_network(None), interface.members, is_floating=True))


def _public_network(name: str | None) -> Network:
    return Network((), name or "public", is_created=False)
