"""Neutron's networks, subnets and routers."""

from dataclasses import dataclass, field
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network, ip_address, ip_network
from typing import Any

from planners.heat.hot.problems import invalid
from planners.heat.hot.symbols import known
from planners.heat.resources.base import Definition, Inventory, Properties, Reference, Resource, name_of

Ip = IPv4Address | IPv6Address


@dataclass(eq=False, repr=False)
class Range:
    """The addresses of a subnet. `cidr` is None if only the cloud knows them."""

    path: tuple[str, ...]
    network: "Network"
    cidr: IPv4Network | IPv6Network | None = None
    gateway: Ip | None = None
    pools: list[tuple[Ip, Ip]] = field(default_factory=list)
    dns: list[str] = field(default_factory=list)

    @property
    def version(self) -> int:
        return self.cidr.version if self.cidr else 4


@dataclass(eq=False, repr=False)
class Network:
    """A network, which the templates create or only name."""

    path: tuple[str, ...]
    cloud_name: str
    is_created: bool
    ranges: list[Range] = field(default_factory=list)

    def range_for(self, ip: Ip | None) -> Range:
        """The subnet that a port with this fixed address, or with none, is on."""
        fitting = [each for each in self.ranges if ip is None or each.cidr is None or ip in each.cidr]
        if not fitting and self.is_created:
            lack = f"no subnet with the address {ip}" if ip else "no subnet"
            raise invalid(f"network {self.cloud_name!r} has {lack}", "give it an OS::Neutron::Subnet")
        if not fitting:
            self.ranges += (fitting := [Range(self.path, self)])
        return min(fitting, key=lambda each: each.version)


def to_ip(value: Any) -> Ip:
    return ip_address(str(known(value)))


def read_ip(properties: Properties, key: str, required: bool = False) -> Ip | None:
    return properties.read([key], to_ip, "an IP address", required)


def network_named(inventory: Inventory, name: str) -> Network:
    for net in inventory.all(Net):
        if net.cloud_name == name:
            return net.network
    network: Network = inventory.outside.setdefault(name, Network((name,), name, is_created=False))
    return network


def read_network(inventory: Inventory, properties: Properties, *keys: str) -> Network | None:
    value = properties.value(*keys)
    if isinstance(value, Reference) and isinstance(value.target, Net):
        return value.target.network
    name = properties.text(*keys)
    return None if name is None else network_named(inventory, name)


def read_range(inventory: Inventory, properties: Properties, network: Network | None, *keys: str) -> Range | None:
    """The subnet that a property names. One from outside the templates is taken for the whole of its network."""
    value = properties.value(*keys)
    if isinstance(value, Reference) and isinstance(value.target, Subnet):
        return value.target.range
    if (name := properties.text(*keys)) is None:
        return None
    created = next((subnet.range for subnet in inventory.all(Subnet) if subnet.cloud_name == name), None)
    return created or (None if network else network_named(inventory, name).range_for(None))


class Net(Resource):
    """`OS::Neutron::Net`."""

    IGNORED = ("admin_state_up", "shared", "tags")
    IS_ONE_FOR_ALL = True

    def __init__(self, definition: Definition) -> None:
        super().__init__(definition)
        self.cloud_name = self.properties.text("name") or f"{self.inventory.stack_name}-{self.name}"
        self.network = Network(definition.path, self.cloud_name, is_created=True)

    def attributes(self) -> dict[str, Any]:
        subnets = [Reference(each) for each in self.inventory.all(Subnet) if each.range.network is self.network]
        return {"name": self.cloud_name, "subnets": subnets}


class Subnet(Resource):
    """`OS::Neutron::Subnet`."""

    IGNORED = ("enable_dhcp", "ip_version", "tags")
    IS_ONE_FOR_ALL = True

    def __init__(self, definition: Definition) -> None:
        super().__init__(definition)
        properties = self.properties
        self.cloud_name = properties.text("name") or f"{self.inventory.stack_name}-{self.name}"
        properties.value("network", "network_id", required=True)
        network = read_network(self.inventory, properties, "network", "network_id")
        assert network
        is_needed = properties.value("subnetpool") is None
        cidr = properties.read(["cidr"], lambda v: ip_network(name_of(v), False), "like 10.0.0.0/24", is_needed)
        self.range = Range(definition.path, network, cidr)
        self.range.dns = properties.read(["dns_nameservers"], _to_name_servers, "a list of IP addresses") or []
        if cidr:
            self._read_addresses(cidr)
        network.ranges.append(self.range)

    def _read_addresses(self, cidr: IPv4Network | IPv6Network) -> None:
        def inside(properties: Properties, key: str, required: bool) -> Any:
            if (ip := read_ip(properties, key, required)) and ip not in cidr:
                raise invalid(f"{key!r} is outside {cidr}", "correct one of them", properties.at(key))
            return ip

        if cidr.num_addresses < 4:
            raise invalid(f"{cidr} has no room for a gateway and a server", "widen it", self.properties.at("cidr"))
        self.range.gateway = inside(self.properties, "gateway_ip", False) or cidr[1]
        for pool in self.properties.sections("allocation_pools"):
            start, end = inside(pool, "start", True), inside(pool, "end", True)
            if start > end:
                raise invalid("an allocation pool ends before it starts", at=pool.at("end"))
            self.range.pools.append((start, end))

    def attributes(self) -> dict[str, Any]:
        own = self.range
        values = {"name": self.cloud_name, "network_id": own.network.cloud_name, "dns_nameservers": own.dns}
        if own.cidr is None:
            return values
        pools = [{"start": str(start), "end": str(end)} for start, end in own.pools or [(own.cidr[2], own.cidr[-2])]]
        addresses = {"cidr": str(own.cidr), "gateway_ip": str(own.gateway), "allocation_pools": pools}
        return values | addresses | {"ip_version": own.version}


def _to_name_servers(value: Any) -> list[str]:
    return [str(to_ip(item)) for item in known(value) if item != ""]


class Routing(Resource):
    """A router, or its gateway or interface. A cloud config says nothing of these but each subnet's gateway."""

    def __init__(self, definition: Definition) -> None:
        super().__init__(definition)
        self.properties.unread.clear()
        self.cloud_name = self.name

    def attributes(self) -> dict[str, Any]:
        return {"name": self.properties.value("name") or self.name}
