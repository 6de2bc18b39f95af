"""The `networks` and `azs` of an instance group."""

from dataclasses import replace

from planners.bosh_errors import BoshError
from planners.codes import Code
from planners.domain.desired import GroupNetwork, Zone
from planners.domain.ip import IpSet, format_ip
from planners.domain.networks import Network, NetworkType
from planners.errors import ProblemCollector, suggest
from planners.frozen import frozen
from planners.manifests.cloud_config import CloudConfig
from planners.manifests.networks import find_network, serves
from planners.manifests.ranges import IpRange, read_ranges
from planners.manifests.sections import Section, Word
from planners.warning_codes import WarningCode

_NEEDED_DEFAULTS = ("dns", "gateway")
_DEFAULTS = ("addressable", *_NEEDED_DEFAULTS)


@frozen
class NetworkEntry:
    """An entry of a group's `networks`, with its static addresses not yet expanded."""

    section: Section
    name: str | None
    network: Network | None
    static: list[IpRange] | None
    default: tuple[str, ...]
    nic_group: int | None


def read_network_entries(group: Section, cloud_config: CloudConfig) -> list[NetworkEntry]:
    entries = [_entry(section, cloud_config) for section in group.sections("networks", "network", required=True)]
    if group.is_faulty("networks"):
        return entries
    if not entries:
        group.reject("networks", Code.JobMissingNetwork, "it has no network", "list at least one under 'networks'")
    elif len(entries) == 1:
        return [replace(entries[0], default=_NEEDED_DEFAULTS)]
    else:
        _check_several(group, entries)
    return entries


def read_zones(group: Section, cloud_config: CloudConfig, entries: list[NetworkEntry]) -> tuple[Zone, ...] | None:
    """The AZs of a group, or None unless all of them are defined and have a subnet in each of its networks."""
    names = group.words("azs")
    if group.is_faulty("azs"):
        return None
    if group.values.get("azs") == []:
        group.reject("azs", Code.JobMissingAvailabilityZones, "'azs' is empty", "list an AZ or remove the key")
        return None
    networks = [entry.network for entry in entries if entry.network]
    if not names:
        return (Zone(None),) if _needs_no_zone(group, networks) else None
    reached = [name for name in names if _reaches(group, name, networks, cloud_config)]
    zones = {name.text: cloud_config.zone_for_vms(name, group, Code.JobUnknownAvailabilityZone) for name in reached}
    found = tuple(zone for zone in zones.values() if zone)
    return found if len(reached) == len(names) and len(found) == len(zones) else None


def bind_network(
    entry: NetworkEntry,
    count: int | None,
    zones: tuple[Zone, ...] | None,
    has_vms: bool,
    placement: ProblemCollector,
    scales: bool,
) -> GroupNetwork | None:
    """Check an entry of a group's `networks`, and expand its static addresses.

    `count` and `zones` are None if they could not be read; the checks that need them are then left out. For a
    group that `scales`, `count` is its maximum.
    """
    network, section = entry.network, entry.section
    if network is None:
        return None
    bound = GroupNetwork(network, default=entry.default, at=section.start, nic_group=entry.nic_group)
    if section.has_errors or count is None:
        return bound
    if entry.static is not None:
        size = sum(last - first + 1 for (first, last), _ in entry.static)
        if size != count:
            cause = f"there are {size} static addresses for {'up to ' * scales}{count} instances"
            fix = "list one address for each instance" + " that 'scaling.max' allows" * scales
            section.reject("static_ips", Code.InstanceGroupNetworkInstanceIpMismatch, cause, fix)
            return bound
    if network.type is NetworkType.VIP:
        _check_vip(section.reporting_to(placement), entry, network, has_vms and count > 0)
    else:
        _check_static(section.reporting_to(placement), entry.static or [], network, zones)
    if entry.static is None or (network.type is NetworkType.VIP and network.subnets):
        return bound
    return replace(bound, static_ips=tuple(ip for (first, last), _ in entry.static for ip in range(first, last + 1)))


def _entry(section: Section, cloud_config: CloudConfig) -> NetworkEntry:
    section.allow(("name", "default", "static_ips", "nic_group"))
    name = section.word("name", required=True)
    defaults = section.words("default")
    static = read_ranges(section, "static_ips") if "static_ips" in section else None
    _check_listed_once(section, static or [])
    network = find_network(name, cloud_config.networks, section, Code.JobUnknownNetwork)
    if network and network.type is NetworkType.DYNAMIC and "static_ips" in section.values:
        cause = "a dynamic network has no static addresses"
        fix = "remove 'static_ips', or use a manual network"
        section.reject("static_ips", Code.JobStaticIPNotSupportedOnDynamicNetwork, cause, fix)
    for text, _ in defaults:
        if text not in _DEFAULTS:
            fix = suggest(text, _DEFAULTS, "remove it")
            section.reject("default", Code.JobNetworkInvalidDefault, f"it cannot be the default for {text!r}", fix)
    nic_group = section.for_new_rule().integer("nic_group") if section.values.get("nic_group") is not None else None
    if nic_group is not None and network and network.type is NetworkType.DYNAMIC:
        section.warn(WarningCode.NO_EFFECT, "nic_group", "'nic_group' has no effect on a dynamic network, as in BOSH")
        nic_group = None
    default = tuple(sorted({word.text for word in defaults}))
    return NetworkEntry(section, name.text if name else None, network, static, default, nic_group)


def _check_listed_once(section: Section, ip_ranges: list[IpRange]) -> None:
    reach = -1
    for (first, last), at in sorted(ip_ranges, key=lambda ip_range: ip_range.span):
        if first <= reach:
            section.error(Code.JobInvalidStaticIPs, f"{format_ip(first)} is listed twice", "remove one of them", at)
        reach = max(reach, last)


def _check_several(group: Section, entries: list[NetworkEntry]) -> None:
    seen = set()
    for entry in entries:
        if entry.name and entry.name in seen:
            entry.section.reject("name", Code.ValidationInvalidValue, "it is listed twice", "remove one of them")
            return
        seen.add(entry.name)
    suppliers = {role: [entry for entry in entries if role in entry.default] for role in _DEFAULTS}
    if contested := [role for role in _DEFAULTS if len(suppliers[role]) > 1]:
        cause = f"more than one of its networks is the default for {' and '.join(contested)}"
        at = suppliers[contested[0]][1].section.at("default")
        group.error(Code.JobNetworkMultipleDefaults, cause, "keep each default on one network", at)
    missing = [role for role in _NEEDED_DEFAULTS if not suppliers[role]]
    if missing and not any(entry.section.is_faulty("default") for entry in entries):
        cause = f"none of its networks is the default for {' and '.join(missing)}"
        fix = f"add 'default: [{', '.join(missing)}]' to one of them"
        group.reject("networks", Code.JobNetworkMissingDefault, cause, fix)


def _needs_no_zone(group: Section, networks: list[Network]) -> bool:
    zoned = next((network for network in networks if not serves(network, None)), None)
    if zoned:
        cause = f"it has no 'azs', but the subnets of network {zoned.name!r} are in AZs"
        fix = f"add 'azs', choosing from ({', '.join(_zone_names(zoned))})"
        group.reject("azs", Code.JobNetworkMissingRequiredAvailabilityZone, cause, fix)
    return zoned is None


def _reaches(group: Section, az: Word, networks: list[Network], cloud_config: CloudConfig) -> bool:
    unreached = [network for network in networks if not serves(network, az.text)]
    for network in unreached:
        cause = f"network {network.name!r} has no subnet in AZ {az.text!r}"
        if cloud_config.zones.lacks(az.text):
            cause = f"AZ {az.text!r} is not defined, so no network has a subnet there"
            fix = suggest(az.text, cloud_config.zones.entries, "add it, with a subnet, to the cloud config")
        elif names := _zone_names(network):
            fix = f"use its AZs ({', '.join(names)}), or give it a subnet there in the cloud config"
        else:
            fix = "remove 'azs' here, or put the network's subnets in AZs"
        in_bosh = BoshError.AZ_OFF_NETWORK.of(group=group.values.get("name"), network=network.name)
        group.error(Code.JobNetworkMissingRequiredAvailabilityZone, cause, fix, az.at, in_bosh)
    return not unreached


def _zone_names(network: Network) -> list[str]:
    return sorted({az for subnet in network.subnets for az in subnet.azs})


def _check_static(section: Section, ip_ranges: list[IpRange], network: Network, zones: tuple[Zone, ...] | None) -> None:
    if not ip_ranges:
        return
    static = IpSet.of(span for subnet in network.subnets for span in subnet.static.spans)
    near = [subnet for subnet in network.subnets if zones is None or any(subnet.serves(zone.name) for zone in zones)]
    usable = IpSet.of(span for subnet in near for span in subnet.static.spans)
    for ip_range in ip_ranges:
        if stray := next(static.gaps_in(ip_range.span), None):
            cause = f"{IpRange(stray, None)} is not in a 'static' list of the network"
            fix = "use an address from one, or add it to one in the cloud config"
            section.error(Code.InstanceGroupNetworkInstanceIpMismatch, cause, fix, ip_range.at)
    for ip_range in ip_ranges:
        if static.covers(ip_range.span) and (stray := next(usable.gaps_in(ip_range.span), None)):
            cause = f"{IpRange(stray, None)} is in a subnet outside the group's AZs"
            fix = "add that subnet's AZ to 'azs', or use another address"
            section.error(Code.JobStaticIpsFromInvalidAvailabilityZone, cause, fix, ip_range.at)


def _check_vip(section: Section, entry: NetworkEntry, network: Network, has_vms: bool) -> None:
    if entry.static and network.subnets:
        cause = "its addresses are listed both here and in the cloud config"
        section.reject("static_ips", Code.NetworkReservationVipMisconfigured, cause, "remove 'static_ips' here")
    if has_vms and entry.static is None and not network.subnets:
        cause = "its addresses are listed neither here nor in the cloud config"
        section.reject("static_ips", Code.InstanceGroupNetworkInstanceIpMismatch, cause, "add 'static_ips'")
    if has_vms and entry.default:
        fix = "make a manual or dynamic network the default"
        section.reject("default", Code.NetworkReservationVipDefaultProvided, "a vip network cannot be a default", fix)
