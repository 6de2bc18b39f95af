"""Says where a key belongs that is right somewhere else, or what it is called in the place where it was written."""

from collections.abc import Collection

_CALLED_HERE = {
    "persistent_disk_type": ("disk_type", "disk_types", "disk_pool"),
    "persistent_disk": ("disk", "disk_size", "persistent_disk_size"),
    "disk_size": ("size", "persistent_disk"),
    "ephemeral_disk_size": ("disk", "disk_size", "ephemeral_disk"),
    "instances": ("count", "replicas"),
    "static_ips": ("static", "ip", "ips"),
    "static": ("static_ips",),
    "reserved": ("reserved_ips",),
    "range": ("cidr",),
    "azs": ("zone", "zones", "availability_zone", "availability_zones"),
    "vm_type": ("instance_type",),
    "sha1": ("sha256",),
    "min": ("min_size", "minimum"),
    "max": ("max_size", "maximum"),
    "min_step": ("min_adjustment_step",),
}
"""For each known key, what the same thing is called elsewhere."""

_HOMES = {
    "under 'update'": (
        "canaries", "max_in_flight", "canary_watch_time", "update_watch_time", "serial", "vm_strategy", "on_failure",
    ),
    "in an instance group": (
        "instances", "lifecycle", "migrated_from", "persistent_disk", "persistent_disk_type", "vm_type",
        "vm_resources", "env", "scaling",
    ),
    "under a group's 'scaling'": ("cooldown", "policies", "may_orphan_disks"),
    "in an instance group or the cloud config": ("azs", "networks", "vm_extensions"),
    "in an entry of 'jobs'": ("consumes", "provides", "custom_provider_definitions", "release"),
    "in an entry of a group's 'networks'": ("static_ips", "default"),
    "in a subnet of the cloud config": ("range", "gateway", "reserved", "static"),
    "in an AZ, VM type, VM extension, disk type or subnet of the cloud config": ("cloud_properties",),
    "under 'vm_resources'": ("cpu", "ram", "ephemeral_disk_size"),
    "at the top of the cloud config": ("vm_types", "disk_types", "compilation"),
    "at the top of the manifest": ("releases", "stemcells", "variables", "features", "addons"),
    "at the top of the manifest or in an instance group": ("update", "tags"),
    "under 'features'": ("use_dns_addresses", "use_tmpfs_config", "converge_variables", "randomize_az_placement"),
    "in an addon": ("include", "exclude"),
}  # fmt: skip


def advice_on(key: str, known: Collection[str]) -> str | None:
    """Advice for a key that is not among the `known` keys of its mapping, or None if it means nothing anywhere."""
    for name, others in _CALLED_HERE.items():
        if key in others and name in known:
            return f"did you mean {name!r}?"
    return next((f"it belongs {home}" for home, keys in _HOMES.items() if key in keys), None)
