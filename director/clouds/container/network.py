"""Turns a VM's network settings into `ip` commands: one veth pair for each network, on a bridge with every gateway."""

import hashlib
from dataclasses import dataclass, field
from ipaddress import IPv4Interface, IPv6Interface, ip_address, ip_interface
from typing import Any

from director.clouds.base import CpiError
from director.clouds.container.switch_process import BRIDGE
from director.clouds.hosted.addresses import Networks

VM_PID = "{pid}"
"""Stands in the switch's commands for the VM's first process, which does not exist yet."""


@dataclass
class Wiring:
    """The lines for `ip -batch` that connect one VM."""

    unplug: list[str] = field(default_factory=list)
    """The switch's commands that delete the lingering port of an earlier VM with that address. They may fail."""
    on_switch: list[str] = field(default_factory=list)
    on_vm: list[str] = field(default_factory=lambda: ["link set lo up"])


def check_addresses(networks: Networks) -> None:
    for name, network in networks.items():
        if network.get("type") != "dynamic":
            try:
                address = _interface(network).ip
            except ValueError as error:
                raise CpiError("VMCreationFailed", f"network {name!r}: {error}") from None
            if address.is_loopback or address.is_multicast or address.is_unspecified:
                cause = f"a container cannot have the address {address} on network {name!r}"
                raise CpiError("VMCreationFailed", cause, fix="use a private range such as 10.244.0.0/24 for it")


def wiring_of(networks: Networks) -> Wiring:
    """Builds the `ip` commands that connect a VM to its networks.

    The network with the default gateway is `eth0`, since many jobs look for their address there. The networks
    of one `nic_group` share an interface.
    """
    wiring = Wiring()
    ordered = sorted(networks.values(), key=lambda network: "gateway" not in network.get("default", ()))
    routed_versions = set()
    devices: dict[str | int, str] = {}
    for position, network in enumerate(ordered):
        interface, card = _interface(network), network.get("nic_group", position)
        if card not in devices:
            devices[card] = f"eth{len(devices)}"
            _plug_in(wiring, devices[card], interface.ip.packed)
        device, at_once = devices[card], " nodad" if interface.version == 6 else ""
        wiring.on_vm += [f"address add {interface} dev {device}{at_once}", f"link set {device} up"]
        if not network.get("gateway"):
            wiring.on_switch.append(f"route replace {interface.network} dev {BRIDGE}")
            continue
        gateway = ip_address(network["gateway"])
        wiring.on_switch.append(f"address replace {gateway}/{interface.network.prefixlen} dev {BRIDGE}{at_once}")
        if interface.version not in routed_versions:
            routed_versions.add(interface.version)
            wiring.on_vm.append(f"route add default via {gateway} dev {device}")
    return wiring


def _plug_in(wiring: Wiring, device: str, address: bytes) -> None:
    """Adds an interface. Its hardware address follows from its IP address, so peers still know a recreated VM."""
    digest = hashlib.sha256(address).digest()
    port, hardware_address = f"v{digest.hex()[:14]}", f"06:{digest[:5].hex(':')}"
    wiring.unplug.append(f"link delete {port}")
    peer = f"peer name {device} address {hardware_address} netns {VM_PID}"
    wiring.on_switch.append(f"link add {port} up master {BRIDGE} type veth {peer}")


def _interface(network: dict[str, Any]) -> IPv4Interface | IPv6Interface:
    """Returns a network's address with its prefix. One without a netmask, as on a vip network, is a single host."""
    address = ip_address(str(network.get("ip")))
    prefix = int(ip_address(network["netmask"])).bit_count() if network.get("netmask") else address.max_prefixlen
    return ip_interface(f"{address}/{prefix}")
