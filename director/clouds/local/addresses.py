"""Which addresses a local VM may have."""

import random
from collections.abc import Mapping
from ipaddress import ip_address
from typing import Any

from director.clouds.base import CpiError

Networks = dict[str, dict[str, Any]]

_DYNAMIC_RANGE = {"netmask": "255.255.0.0", "gateway": "127.254.0.1"}


def addresses_of(networks: Networks) -> set[str]:
    return {str(ip_address(network["ip"])) for network in networks.values()}


def check_loopback(networks: Networks) -> None:
    for name, network in networks.items():
        if network.get("type") != "dynamic" and not _is_loopback(network.get("ip")):
            raise CpiError(
                "VMCreationFailed",
                f"the address {network.get('ip')} on network {name!r} is not a loopback address, and the local cloud "
                "has no others: use 127.x ranges in the cloud config, or rehearse with `--cloud sim`",
            )


def assign(networks: Networks, holders: Mapping[str, str]) -> Networks:
    """The networks, with a free address on each dynamic one. `holders` gives the VM that has each taken address."""
    fixed = {name: network for name, network in networks.items() if network.get("type") != "dynamic"}
    taken = addresses_of(fixed)
    for address in taken & holders.keys():
        raise CpiError("VMCreationFailed", f"the address {address} is in use by the VM {holders[address]}")
    taken |= holders.keys()
    assigned = dict(networks)
    for name in networks.keys() - fixed.keys():
        taken.add(address := _free_address(taken))
        assigned[name] = {**networks[name], **_DYNAMIC_RANGE, "ip": address}
    return assigned


def _is_loopback(address: object) -> bool:
    try:
        return ip_address(str(address)).is_loopback
    except ValueError:
        return False


def _free_address(taken: set[str]) -> str:
    """At random, because other state folders on this host draw from the same range."""
    generator = random.SystemRandom()
    while (address := f"127.254.{generator.randrange(256)}.{generator.randrange(2, 255)}") in taken:
        pass
    return address
