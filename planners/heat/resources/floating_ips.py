"""Floating addresses, which become vip networks."""

from typing import Any

from planners.heat.hot.problems import invalid
from planners.heat.hot.symbols import Absent, MembersDiffer
from planners.heat.resources.base import Definition, Resource
from planners.heat.resources.networks import Network, read_ip
from planners.heat.resources.ports import Binding, Interface


class FloatingIp(Resource):
    """`OS::Neutron::FloatingIP` or `OS::Nova::FloatingIP`."""

    IGNORED = ("fixed_ip_address", "floating_subnet")

    def __init__(self, definition: Definition) -> None:
        super().__init__(definition)
        properties = self.properties
        name = properties.text("floating_network", "floating_network_id", "pool") or "public"
        fixed = read_ip(properties, "floating_ip_address")
        self.binding = Binding(Network((name,), name, False), self.members, fixed=fixed, is_floating=True)
        self.interface: Interface | None = None
        port = properties.value("port_id")
        self._absent_port = port if isinstance(port, Absent) else None
        if port is not None:
            associate(self, properties.target(Interface, "port_id"))

    def attribute(self, path: Any) -> Any:
        return self._absent_port or super().attribute(path)

    def attributes(self) -> dict[str, Any]:
        address = self.binding.address
        own = {"floating_ip_address": address, "ip": address, "floating_network_id": self.binding.network.cloud_name}
        return own | ({"fixed_ip_address": self.interface.bindings[0].address} if self.interface else {})


class FloatingIpAssociation(Resource):
    """`OS::Neutron::FloatingIPAssociation`."""

    IGNORED = ("fixed_ip_address",)

    def __init__(self, definition: Definition) -> None:
        super().__init__(definition)
        associate(self.properties.target(FloatingIp, "floatingip_id"), self.properties.target(Interface, "port_id"))


def associate(floating: FloatingIp | None, interface: Interface | None) -> None:
    """Gives a port a floating address, unless either is left out."""
    if floating is None or interface is None or floating.interface is interface:
        return
    if floating.members is not interface.members and (members := floating.members or interface.members):
        raise MembersDiffer(members, "a floating address and its port are not both in the group")
    if floating.interface:
        raise invalid(f"{floating.title} is given to two ports", "keep one of them")
    floating.interface = interface
    interface.floating.append(floating.binding)
