"""100,000 addresses through the IP provider, on the in-memory repository."""

import time
from statistics import median

from planners.domain.ip import parse_ip
from planners.domain.networks import Network, NetworkType, Subnet
from planners.networks.ip_provider import IpProvider, IpRequest
from planners.networks.ip_repository import InMemoryIpRepository

COUNT = 100_000
V4, V6 = parse_ip("10.0.0.2"), parse_ip("fd00::2")
EVERY_OTHER = range(V4, V4 + 2 * COUNT, 2)
RANGES = {  # The pool, and the addresses that others hold.
    "an empty /8": ([(V4, V4 + 2**24 - 4)], ()),
    "every other address held": ([(V4, V4 + 2**24 - 4)], EVERY_OTHER),
    "every other address reserved": ([(ip, ip) for ip in EVERY_OTHER], ()),
    "an IPv6 /64": ([(V6, V6 + 2**64 - 4)], ()),
}


def seconds_for(pool, held):
    network = Network("default", NetworkType.MANUAL, (Subnet(azs=("z1",), pool=tuple(pool)),))
    began = time.perf_counter()
    provider = IpProvider(InMemoryIpRepository(dict.fromkeys(held, "another")))
    given = {provider.allocate(IpRequest(f"web/{number}", "z1", []), network) for number in range(COUNT)}
    seconds = time.perf_counter() - began
    assert len(given - {None}) == COUNT
    return seconds


def main(runs):
    print(f"Allocating {COUNT:,} addresses")
    for name, addresses in RANGES.items():
        print(f"  {name:<30}{median(seconds_for(*addresses) for _ in range(runs)):>6.2f} s", flush=True)
