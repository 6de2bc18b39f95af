"""The `networks` of a cloud config."""

from dataclasses import replace

from planners.codes import Code
from planners.domain.desired import Zone
from planners.domain.ip import IpSet, Span, format_ip
from planners.domain.networks import Network, NetworkType, Subnet
from planners.frozen import frozen
from planners.manifests.names import Table
from planners.manifests.ranges import Block, blocks_in, parse_block, read_ranges
from planners.manifests.sections import Section, Word
from planners.warning_codes import WarningCode

NETWORK_KEYS = ("name", "type", "subnets", "cloud_properties", "dns", "managed", "az", "azs", "prefix")
_SUBNET_KEYS = ("name", "az", "azs", "cloud_properties", "dns", "prefix", "netmask_bits")
_ADDRESS_KEYS = ("range", "gateway", "reserved", "static")


@frozen
class Unsupported:
    """A network that needs a feature we lack. A cloud config is shared, so only using the network is an error."""

    feature: str


def read_network(section: Section, name: str, zones: Table[Zone]) -> Network | Unsupported | None:
    kind = section.choice("type", tuple(NetworkType), Code.DeploymentInvalidNetworkType)
    if section.is_faulty("type"):
        return None
    network = Network(name, NetworkType(kind or NetworkType.MANUAL), at=section.start)
    if network.type is NetworkType.DYNAMIC:
        return replace(network, subnets=_dynamic_subnets(section, zones))
    subnets = list(section.sections("subnets", "subnet", required=network.type is NetworkType.MANUAL))
    if any(_delegates_prefixes(subnet) for subnet in subnets):
        return Unsupported("prefix delegation")
    if network.type is NetworkType.VIP:
        _warn_of_ignored(section, ("dns", "managed", "az", "azs", "prefix"))
        pools = tuple(_vip_subnet(subnet, zones) for subnet in subnets)
        return replace(network, subnets=pools, cloud_properties=section.data("cloud_properties"))
    _warn_of_ignored(section, ("dns", "cloud_properties", "az", "azs", "prefix"))
    if section.flag("managed"):
        if not all("range" in subnet for subnet in subnets):
            return Unsupported("a managed network")
        section.warn(
            WarningCode.NO_EFFECT,
            "managed",
            "managed networks are not supported; its subnets must already exist in the cloud",
        )
    return replace(network, subnets=_manual_subnets(section, subnets, zones))


def find_network(
    name: Word | None, networks: Table[Network | Unsupported], user: Section, code: Code
) -> Network | None:
    network = networks.find(name, user, code)
    if name and isinstance(network, Unsupported):
        cause = f"network {name.text!r} needs {network.feature}, which is not supported"
        user.error(Code.NotSupported, cause, "use a network that gives single addresses from a 'range'", name.at)
    return network if isinstance(network, Network) else None


def serves(network: Network, az: str | None) -> bool:
    """Whether instances in `az` may join the network."""
    if network.type is NetworkType.VIP or (az is None and not network.subnets):
        return True
    return any(subnet.serves(az) for subnet in network.subnets)


def _warn_of_ignored(section: Section, keys: tuple[str, ...]) -> None:
    for key in keys:
        if section.values.get(key):
            section.warn(WarningCode.NO_EFFECT, key, f"{key!r} has no effect here, and is ignored")


def _delegates_prefixes(subnet: Section) -> bool:
    is_ipv6 = isinstance(written := subnet.values.get("range"), str) and ":" in written
    return subnet.integer("prefix") not in (None, 128, 128 if is_ipv6 else 32)


def _dynamic_subnets(network: Section, zones: Table[Zone]) -> tuple[Subnet, ...]:
    has_subnets = "subnets" in network
    for key in ("az", "azs", "managed", "prefix", *(("dns", "cloud_properties") if has_subnets else ())):
        if key in network.values:
            fix = "remove it" if key in ("managed", "prefix") else "move it into an entry of 'subnets'"
            network.reject(key, Code.NetworkInvalidProperty, f"this dynamic network cannot have {key!r}", fix)
    subnets = []
    for section in network.sections("subnets", "subnet"):
        section.allow(_SUBNET_KEYS)
        if _delegates_prefixes(section):
            section.reject("prefix", Code.NetworkInvalidProperty, "a dynamic subnet has no 'prefix'", "remove it")
        subnets.append(_basic_subnet(section, zones))
    if subnets:
        return tuple(subnets)
    return (Subnet(dns=_name_servers(network), cloud_properties=network.data("cloud_properties"), at=network.start),)


def _vip_subnet(section: Section, zones: Table[Zone]) -> Subnet:
    section.allow(("name", "az", "azs", "static", "prefix"))
    spans = tuple(ip_range.span for ip_range in read_ranges(section, "static"))
    return Subnet(_zone_names(section, zones), static=IpSet.of(spans), pool=spans, at=section.start)


def _manual_subnets(network: Section, sections: list[Section], zones: Table[Zone]) -> tuple[Subnet, ...]:
    subnets: list[Subnet] = []
    for section in sections:
        subnet = _manual_subnet(section, zones)
        if other := next((other for other in subnets if _overlap(subnet.span, other.span)), None):
            cause = f"{subnet.cidr} overlaps {other.cidr}"
            section.reject("range", Code.NetworkOverlappingSubnets, cause, "give each subnet a range of its own")
        subnets.append(subnet)
    if not network.has_errors and len({bool(subnet.azs) for subnet in subnets}) > 1:
        cause = "some of its subnets have an AZ and others have none"
        network.reject("subnets", Code.JobInvalidAvailabilityZone, cause, "give every subnet 'az' or 'azs'")
    return tuple(subnets)


def _overlap(one: Span | None, other: Span | None) -> bool:
    return one is not None and other is not None and one[0] <= other[1] and other[0] <= one[1]


def _manual_subnet(section: Section, zones: Table[Zone]) -> Subnet:
    section.allow(_SUBNET_KEYS + _ADDRESS_KEYS)
    block = _range(section)
    gateway = _gateway(section, block)
    if block is None:
        return _basic_subnet(section, zones)
    singles = [*block.span] if gateway is None else [*block.span, gateway]
    restricted = IpSet.of([*((ip, ip) for ip in singles), *_reserved(section, block)])
    static = _static(section, block, restricted)
    return replace(
        _basic_subnet(section, zones),
        cidr=block.cidr,
        span=block.span,
        netmask=block.netmask,
        gateway=None if gateway is None else format_ip(gateway),
        static=static,
        pool=(IpSet((block.span,)) - restricted - static).spans,
    )


def _basic_subnet(section: Section, zones: Table[Zone]) -> Subnet:
    dns = _name_servers(section)
    return Subnet(_zone_names(section, zones), section.data("cloud_properties"), dns, at=section.start)


def _range(section: Section) -> Block | None:
    text = section.text("range", required=True)
    if text is None:
        return None
    block = parse_block(text)
    if block is None or block.span[0] == block.span[1]:
        cause = f"the range {text!r} is not a CIDR block of two or more addresses"
        section.reject("range", Code.NetworkInvalidRange, cause, "write it like 10.0.0.0/24")
        return None
    return block


def _gateway(section: Section, block: Block | None) -> int | None:
    text = section.text("gateway", required=True)
    if text is None or block is None:
        return None
    ip = _single_address(text)
    if ip is None or not block.span[0] < ip < block.span[1]:
        fix = f"use one address in {block.cidr} other than its first and its last"
        section.reject("gateway", Code.NetworkInvalidGateway, f"{text!r} cannot be its gateway", fix)
        return None
    return ip


def _reserved(section: Section, block: Block) -> list[Span]:
    ip_ranges = read_ranges(section, "reserved")
    for ip_range in ip_ranges:
        if not IpSet((block.span,)).covers(ip_range.span):
            cause = f"reserved {ip_range} is outside {block.cidr}"
            section.error(Code.NetworkReservedIpOutOfRange, cause, "correct it or remove it", ip_range.at)
    return [ip_range.span for ip_range in ip_ranges]


def _static(section: Section, block: Block, restricted: IpSet) -> IpSet:
    """The usable addresses of a subnet's `static` list.

    BOSH lets a static range touch restricted addresses, so long as none of its CIDR blocks is wholly restricted.
    """
    ip_ranges = read_ranges(section, "static")
    for ip_range in ip_ranges:
        if not IpSet((block.span,)).covers(ip_range.span):
            cause = f"static {ip_range} is outside {block.cidr}"
            section.error(Code.NetworkStaticIpOutOfRange, cause, "correct it or remove it", ip_range.at)
        elif list(restricted.gaps_in(ip_range.span)) != [ip_range.span]:
            cause = f"static {ip_range} takes in a reserved address, the gateway, or an end of the range"
            if any(map(restricted.covers, blocks_in(ip_range.span))):
                section.error(Code.NetworkStaticIpOutOfRange, cause, "leave those addresses out", ip_range.at)
            else:
                section.problems.warn(
                    WarningCode.UNUSABLE_ADDRESSES, f"{section.label}: {cause}, which cannot be used", ip_range.at
                )
    return IpSet.of(ip_range.span for ip_range in ip_ranges) - restricted


def _name_servers(section: Section) -> tuple[str, ...]:
    servers = []
    for text, at in section.words("dns"):
        ip = _single_address(text)
        if ip is None:
            section.error(Code.NetworkInvalidDns, f"{text!r} in 'dns' is not one IP address", "give its address", at)
        else:
            servers.append(format_ip(ip))
    return tuple(servers)


def _zone_names(section: Section, zones: Table[Zone]) -> tuple[str, ...]:
    if "az" in section.values and "azs" in section.values:
        section.reject("azs", Code.NetworkInvalidProperty, "it has both 'az' and 'azs'", "keep one of them")
    elif section.values.get("azs") == []:
        section.reject("azs", Code.NetworkInvalidProperty, "'azs' is empty", "list an AZ or remove the key")
    names = [single] if (single := section.word("az")) else section.words("azs")
    for name in names:
        zones.find(name, section, Code.NetworkSubnetUnknownAvailabilityZone)
    return tuple(dict.fromkeys(name.text for name in names))


def _single_address(text: str) -> int | None:
    block = parse_block(text)
    return block.span[0] if block and block.span[0] == block.span[1] else None
