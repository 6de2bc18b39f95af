"""Gives a new VM its addresses, and refuses one that is in use."""

import random
from collections.abc import Mapping
from ipaddress import IPv4Network, ip_address
from typing import Any

from director.clouds.base import CpiError

Networks = dict[str, dict[str, Any]]


def addresses_of(networks: Networks) -> set[str]:
    return {str(ip_address(network["ip"])) for network in networks.values()}


def assign(networks: Networks, holders: Mapping[str, str], dynamic: IPv4Network) -> Networks:
    """The networks, with a free address on each dynamic one. `holders` gives the VM that has each taken address."""
    fixed = {name: network for name, network in networks.items() if network.get("type") != "dynamic"}
    taken = addresses_of(fixed)
    for address in taken & holders.keys():
        raise CpiError("VMCreationFailed", f"the address {address} is in use by the VM {holders[address]}")
    taken |= holders.keys()
    assigned = dict(networks)
    for name in networks.keys() - fixed.keys():
        taken.add(address := _free_address(dynamic, taken))
        assigned[name] = {**networks[name], "netmask": str(dynamic.netmask), "gateway": str(dynamic[1]), "ip": address}
    return assigned


def _free_address(dynamic: IPv4Network, taken: set[str]) -> str:
    """Draws an address at random, because other state folders on this host may draw from the same range."""
    generator = random.SystemRandom()
    while (address := str(dynamic[generator.randrange(2, dynamic.num_addresses - 1)])) in taken:
        pass
    return address
