import argparse
import os
import platform
from importlib import import_module

PARTS = {  # Each module, and the arguments that its `main` takes.
    "fleets": ("runs", "sizes", "against"),
    "addresses": ("runs",),
    "first_run": ("runs",),
    "critical_path": (),
    "estimates": (),
    "server_memory": (),
    "estate": ("runs", "deployments"),
    "status": ("runs", "deployments", "keep"),
    "dashboard": ("runs", "deployments"),
    "nats_fleet": ("vms",),
    "bosh_import": ("runs",),
    "containers": (),
}

parser = argparse.ArgumentParser(prog="make bench ARGS=")
parser.add_argument("parts", nargs="*", metavar="PART", help=f"any of {', '.join(PARTS)}; by default all")
parser.add_argument("--runs", type=int, default=3, help="of which the median is taken (default: 3)")
parser.add_argument("--sizes", type=int, nargs="+", default=[100, 1000, 10000], help="of the fleets, in tens")
parser.add_argument("--against", metavar="TREE", help="another source tree, with which the fleets run in turn")
parser.add_argument("--deployments", type=int, default=1000, help="in the estate (default: 1000)")
parser.add_argument("--keep", metavar="DIR", help="a folder in which the estates of status stay, for the next run")
parser.add_argument("--vms", type=int, nargs="+", default=[100, 1000], help="of each fleet on NATS (default: 100 1000)")
arguments = parser.parse_args()
if unknown := set(arguments.parts) - set(PARTS):
    parser.error(f"there is no part {min(unknown)!r}")

print(f"{os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}; medians of {arguments.runs}")
for part in arguments.parts or PARTS:
    print(flush=True)
    import_module(f"tests.benchmarks.{part}").main(*(getattr(arguments, name) for name in PARTS[part]))
