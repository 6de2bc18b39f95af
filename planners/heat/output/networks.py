"""The `networks` of the cloud config, and which of them each address of a server is on."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from ipaddress import IPv4Network, IPv6Network, ip_network
from itertools import chain
from typing import Any

from planners.domain.ip import IpSet, Span, format_ip, parse_ip
from planners.heat.output.yaml_text import Commented, without_empty
from planners.heat.resources.base import Inventory, Names
from planners.heat.resources.networks import Ip, Net, Network, Range, Subnet
from planners.heat.resources.ports import Binding
from planners.heat.resources.servers import Server

_FOR_EXAMPLES = ("203.0.113.0/24", "198.51.100.0/24")
_FOR_BENCHMARKS, _PRIVATE = "198.18.0.0/15", "10.128.0.0/9"
_FIRST_FREE = 10


@dataclass
class _Entry:
    """A network of the cloud config. `subnet` is None for one of floating addresses."""

    name: str
    network: Network
    subnet: Range | None
    has_pool: bool = True
    fixed: list[Ip] = field(default_factory=list)
    most_used: int = 0


class NetworksWriter:
    """One manual network for each subnet, and one vip network for the floating addresses of each.

    An instance group can be on a network only once. A server's second port on a subnet gets a copy of its network.
    """

    def __init__(self, inventory: Inventory, most_instances: dict[Server, int]) -> None:
        self._inventory, self._names = inventory, Names()
        self._entries: dict[object, _Entry] = {}
        self._nets_beside = Counter(net.definition.path[:-1] for net in inventory.all(Net))
        self.name_of: dict[Binding, str] = {}
        for subnet in inventory.all(Subnet):
            self._manual(subnet.range, 0)
        self._most_instances = most_instances

    def add(self, server: Server) -> None:
        seen: Counter[object] = Counter()
        for interface in server.interfaces:
            for binding in interface.bindings + interface.floating:
                if binding.is_floating:
                    key = self.name_of[interface.bindings[0]], binding.network.cloud_name, binding.fixed is None
                    entry = self._vip(key, seen[key], binding)
                    seen[key] += 1
                else:
                    entry = self._manual(binding.subnet, seen[binding.subnet])
                    seen[binding.subnet] += 1
                entry.fixed += [binding.fixed] if binding.fixed else []
                entry.most_used += self._most_instances[server]
                binding.server, self.name_of[binding] = server, entry.name

    def _manual(self, subnet: Range, copy: int) -> _Entry:
        if (subnet, copy) not in self._entries:
            network = subnet.network
            path = network.path if len(network.ranges) == 1 else subnet.path
            if path[1:] and path == network.path and self._nets_beside[path[:-1]] == 1:
                path = path[:-1]
            self._entries[subnet, copy] = _Entry(self._names.take("-".join(path)), network, subnet)
        return self._entries[subnet, copy]

    def _vip(self, key: tuple[str, str, bool], copy: int, binding: Binding) -> _Entry:
        if (key, copy) not in self._entries:
            name = self._names.take(f"{key[0]}-floating")
            self._entries[key, copy] = _Entry(name, binding.network, None, has_pool=binding.fixed is None)
        return self._entries[key, copy]

    def sections(self, zones: list[str]) -> list[Commented]:
        """The entries for the cloud config. The first one is a manual network."""
        if not self._entries:
            self._manual(Network(("default",), "default", is_created=False).range_for(None), 0)
        entries = list(self._entries.values())
        taken = [each.subnet.cidr for each in entries if each.subnet and each.subnet.cidr]
        for entry in entries:
            taken += [_around(ip) for ip in entry.fixed]
        blocks: dict[object, IPv4Network | IPv6Network] = {}
        sections = []
        for entry in entries:
            same = [each for each in entries if each.subnet is entry.subnet] if entry.subnet else [entry]
            key = entry.subnet or entry.name
            if key not in blocks:
                blocks[key] = _block_for(same, taken)
                taken.append(blocks[key])
            block = blocks[key]
            sections.append(_manual(entry, block, same, zones) if entry.subnet else _vip(entry, block))
        if made_up := [each.name for each in entries if each.has_pool and not (each.subnet and each.subnet.cidr)]:
            self._inventory.warn(
                f"the addresses of these networks are not in the template, so cloud-config.yml has stand-ins, "
                f"which a real cloud needs replaced: {', '.join(made_up)}"
            )
        return sections

    @property
    def first(self) -> str:
        return next(iter(self._entries.values())).name


def _around(ip: Ip) -> IPv4Network | IPv6Network:
    return ip_network((ip, 24 if ip.version == 4 else 64), strict=False)


def _block_for(entries: list[_Entry], taken: list[IPv4Network | IPv6Network]) -> IPv4Network | IPv6Network:
    """A network's own range, or else a stand-in that holds its fixed addresses and has room for all its instances."""
    subnet = entries[0].subnet
    if subnet and subnet.cidr:
        return subnet.cidr
    if fixed := list(chain.from_iterable(entry.fixed for entry in entries)):
        block = _around(fixed[0])
        while not all(ip in block for ip in fixed if ip.version == block.version):
            block = block.supernet()
        return block
    prefix = min(24, 32 - (sum(entry.most_used for entry in entries) + 2 * _FIRST_FREE).bit_length())
    homes = [_PRIVATE, "172.16.0.0/12", "100.64.0.0/10", "240.0.0.0/4"]
    candidates = _blocks(homes if subnet else [*_FOR_EXAMPLES, _FOR_BENCHMARKS, *homes], prefix)
    others = [other for other in taken if isinstance(other, IPv4Network)]
    return next((block for block in candidates if not any(map(block.overlaps, others))), IPv4Network(_PRIVATE))


def _blocks(homes: Iterable[str], prefix: int) -> Iterator[IPv4Network]:
    for home in map(IPv4Network, homes):
        if home.prefixlen <= prefix:
            yield from home.subnets(new_prefix=prefix)


def _manual(entry: _Entry, block: IPv4Network | IPv6Network, same: list[_Entry], zones: list[str]) -> Commented:
    """A manual network. All that is outside its allocation pools is reserved, apart from the fixed addresses."""
    subnet = entry.subnet
    assert subnet
    fixed = list(chain.from_iterable(each.fixed for each in same))
    gateway = subnet.gateway or next(ip for ip in block.hosts() if ip not in fixed)
    everything = IpSet.of([_span(block[1], block[-2])])
    pools = subnet.pools or [(block[1 if subnet.cidr else _FIRST_FREE], block[-2])]
    usable = IpSet.of([*(_span(*pool) for pool in pools), *(_span(ip, ip) for ip in (gateway, *fixed))])
    network = entry.network
    values = {
        "range": str(block),
        "gateway": str(gateway),
        "dns": subnet.dns,
        "reserved": _texts(everything - usable),
        "static": _texts(IpSet.of(_span(ip, ip) for ip in fixed)),
        "azs": zones,
        "cloud_properties": {"net_id": network.cloud_name},
    }
    note = "" if subnet.cidr else "The range is a stand-in. For a real cloud, write that of the network."
    return Commented({"name": entry.name, "type": "manual", "subnets": [without_empty(values)]}, note)


def _vip(entry: _Entry, block: IPv4Network | IPv6Network) -> Commented:
    values: dict[str, Any] = {"name": entry.name, "type": "vip"}
    if entry.has_pool:
        values["subnets"] = [{"static": [f"{block[_FIRST_FREE]} - {block[-2]}"]}]
    values["cloud_properties"] = {"floating_network": entry.network.cloud_name}
    note = "The addresses are stand-ins. For a real cloud, list the floating addresses that you have allocated."
    return Commented(values, note * entry.has_pool)


def _span(first: Ip, last: Ip) -> Span:
    return parse_ip(str(first)), parse_ip(str(last))


def _texts(ips: IpSet) -> list[str]:
    return [" - ".join(map(format_ip, dict.fromkeys(span))) for span in ips.spans]
