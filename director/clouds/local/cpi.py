"""The `local` cloud's CPI: a VM is a folder and an agent process, with a loopback address."""

import sys
from ipaddress import IPv4Network
from pathlib import Path

from director.clouds.base import CpiError
from director.clouds.hosted.addresses import Networks
from director.clouds.hosted.cpi import HostedCpi
from director.clouds.local.machine import Machine
from director.system.host_port import is_loopback


class LocalCpi(HostedCpi):
    """The CPI of local VMs. They run the host's own system, so an uploaded stemcell's image is not kept."""

    name = "local"
    dynamic_range = IPv4Network("127.254.0.0/16")

    def _machine_in(self, folder: Path) -> Machine:
        return Machine(folder)

    def _check(self, networks: Networks) -> None:
        if sys.platform != "linux":
            raise CpiError("VMCreationFailed", "the local cloud needs Linux: use `--cloud sim` or a CPI")
        for name, network in networks.items():
            ip = str(network.get("ip"))
            if network.get("type") != "dynamic" and (ip == "localhost" or not is_loopback(ip)):
                raise CpiError(
                    "VMCreationFailed",
                    f"the address {ip} on network {name!r} is not a loopback address, and the local "
                    "cloud has no others: use 127.x ranges in the cloud config, `--cloud container` or `--cloud sim`",
                )
