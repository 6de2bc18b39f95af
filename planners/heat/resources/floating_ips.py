"""Floating addresses, which become vip networks."""

from typing import Any

from planners.heat.hot.problems import invalid
from planners.heat.hot.symbols import MembersDiffer
from planners.heat.resources.base import Definition, Properties, Resource
from planners.heat.resources.networks import Network, read_ip
from planners.heat.resources.ports import Binding, Interface


class FloatingIp(Resource):
    """`OS::Neutron::FloatingIP` or `OS::Nova::FloatingIP`."""

    IGNORED = ("fixed_ip_address", "floating_subnet")

    def __init__(self, definition: Definition) -> None:
        super().__init__(definition)
        properties = self.properties
        network = _public_network(properties.text("floating_network", "floating_network_id", "pool"))
        fixed = read_ip(properties, "floating_ip_address")
        self.binding = Binding(network, self.members, fixed=fixed, is_floating=True)
        self.interface: Interface | None = None
        if properties.value("port_id") is not None:
            _associate(self, properties.target(Interface, "port_id"))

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
        _associate(properties.target(FloatingIp, key), interface)
    elif interface:
        interface.floating.append(Binding(_public_network(None), interface.members, is_floating=True))


def _public_network(name: str | None) -> Network:
    return Network((), name or "public", is_created=False)


def _associate(floating: FloatingIp | None, interface: Interface | None) -> None:
    """Gives a port a floating address, unless either is left out."""
    if floating is None or interface is None or floating.interface is interface:
        return
    if floating.members is not interface.members and (members := floating.members or interface.members):
        raise MembersDiffer(members, "a floating address and its port are not both in the group")
    if floating.interface:
        raise invalid(f"{floating.title} is given to two ports", "keep one of them")
    floating.interface = interface
    interface.floating.append(floating.binding)
