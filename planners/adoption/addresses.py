"""Reads the addresses that BOSH has reserved, and the network settings that it has given to VMs."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from planners.domain.ip import IPV6_BASE, format_ip, parse_ip

_ASSIGNED = ("ip", "netmask", "gateway")
_SETTINGS = ("type", "cloud_properties", "prefix", "netmask", "gateway", "dns", "default", "nic_group")


class Networks(NamedTuple):
    """A VM's networks, in the three parts that its record has."""

    settings: dict[str, dict[str, Any]]
    ips: dict[str, str]
    assigned: dict[str, dict[str, str]]


def is_single(text: str) -> bool:
    """Whether a reservation is one address, and not a whole prefix."""
    return text.partition("/")[2] in ("", "128" if ":" in text else "32")


def address_of(text: str) -> str:
    """Returns the address of a reservation, which BOSH stores as CIDR text or, before 282.0.10, as a number."""
    if text.isdecimal():
        return format_ip(int(text) + (IPV6_BASE if int(text) >= 2**32 else 0))
    return format_ip(parse_ip(text.partition("/")[0]))


def read_networks(spec: Mapping[str, Mapping[str, Any]]) -> Networks:
    """Splits the `networks` of an apply spec. Older ones lack `prefix`, and a manual network's may lack `type`."""
    networks = Networks({}, {}, {})
    for name, given in spec.items():
        settings = {"type": "manual", "cloud_properties": {}, "prefix": "32"}
        if given.get("type") == "dynamic":
            if assigned := {key: given[key] for key in _ASSIGNED if given.get(key)}:
                networks.assigned[name] = assigned
            given = {key: value for key, value in given.items() if key not in _ASSIGNED}
        elif given.get("ip"):
            networks.ips[name] = address_of(given["ip"])
            settings["prefix"] = "128" if ":" in given["ip"] and given.get("type") != "vip" else "32"
        networks.settings[name] = settings | {
            key: given[key] for key in _SETTINGS if given.get(key) and key != "prefix"
        }
    return networks
