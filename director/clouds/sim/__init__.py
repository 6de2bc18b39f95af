"""A cloud whose VMs and disks are only records, with latency and faults that can be configured."""

from director.clouds.sim.cloud import SimCloud
from director.clouds.sim.records import SimRecords

__all__ = ["SimCloud", "SimRecords"]
