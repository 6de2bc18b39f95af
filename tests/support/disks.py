"""Manifests with named disks for the sim cloud, and what those disks hold."""

import yaml

from director.clouds.local.defaults import DEFAULT_CLOUD_CONFIG
from tests.support.sim_director import group, manifest

DISK_TYPES = [
    {"name": "small", "disk_size": 10},
    {"name": "large", "disk_size": 20},
    {"name": "fast", "disk_size": 10, "cloud_properties": {"type": "ssd"}},
]


def with_disk_types(sim):
    sim.director.update_cloud_config(yaml.safe_load(DEFAULT_CLOUD_CONFIG) | {"disk_types": DISK_TYPES})
    return sim


def named(instances=1, **types):
    """A deployment whose group `db` has a disk of the given type under each name."""
    return manifest(group("db", instances, persistent_disks=[{"name": n, "type": t} for n, t in types.items()]))


def cids(sim, instance="db/0"):
    return {disk["name"]: disk["cid"] for disk in sim.instances()[instance].disks}


def contents(sim, instance="db/0"):
    held = {disk.cid: disk.contents for disk in sim.cloud.disks()}
    return {name: held[cid] for name, cid in cids(sim, instance).items()}
