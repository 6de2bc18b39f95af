"""VM sizes and disks, for instance groups and for compilation."""

from collections.abc import Mapping
from typing import Any

from planners.codes import Code
from planners.documents.tree import plain
from planners.domain.desired import Compilation, DiskSpec, VmSize, Zone
from planners.manifests.cloud_config import CloudConfig
from planners.manifests.networks import find_network, serves
from planners.manifests.sections import Section
from planners.warning_codes import WarningCode

_RESOURCES = ("cpu", "ram", "ephemeral_disk_size")
_DISK_KEYS = ("persistent_disk", "persistent_disk_type", "persistent_disks")
_TMPFS_PATHS = (("bosh", "job_dir"), ("bosh", "agent", "settings"))
_COMPILATION_KEYS = (
    "workers", "network", "az", "reuse_compilation_vms", "orphan_workers",
    "vm_type", "vm_resources", "vm_extensions", "cloud_properties", "env",
)  # fmt: skip


def read_group_vm_size(group: Section, cloud_config: CloudConfig, use_tmpfs: bool | None) -> VmSize:
    if "resource_pool" in group.values:
        fix = "use 'vm_type' and 'stemcell'"
        group.reject("resource_pool", Code.V1DeprecatedResourcePool, "'resource_pool' belongs to v1 manifests", fix)
    elif ("vm_type" in group) == ("vm_resources" in group):
        cause = "it needs either 'vm_type' or 'vm_resources'"
        group.error(Code.InstanceGroupBadVmConfiguration, cause, "give exactly one of them", group.at("vm_resources"))
    vm_type = cloud_config.vm_types.find(group.word("vm_type"), group, Code.InstanceGroupUnknownVmType)
    resources = _resources(group)
    extensions = _extensions(group, cloud_config, Code.DirectorError)
    env = plain(group.open_data("env"))
    if use_tmpfs is not None:
        _add_tmpfs(group, env, use_tmpfs)
    return VmSize(vm_type or {}, resources, extensions, env)


def read_disk(group: Section, cloud_config: CloudConfig) -> DiskSpec | None:
    size = group.integer("persistent_disk", too_small=Code.InstanceGroupInvalidPersistentDisk)
    type_name = group.word("persistent_disk_type")
    if "persistent_disk_pool" in group.values:
        cause = "'persistent_disk_pool' belongs to v1 manifests"
        group.reject("persistent_disk_pool", Code.V1DeprecatedDiskPools, cause, "use 'persistent_disk_type'")
    given = [key for key in _DISK_KEYS if group.values.get(key) is not None]
    if len(given) > 1:
        cause = f"it has both {given[0]!r} and {given[1]!r}"
        group.reject(given[1], Code.InstanceGroupInvalidPersistentDisk, cause, "keep one of them")
    disk = cloud_config.disk_types.find(type_name, group, Code.InstanceGroupUnknownDiskType) or DiskSpec(size or 0)
    return disk if disk.size_mb else None


def read_named_disks(group: Section, cloud_config: CloudConfig) -> dict[str, DiskSpec]:
    """Reads `persistent_disks`. A name becomes that of a link on the VM, so it must be fit for a file."""
    disks: dict[str, DiskSpec] = {}
    invalid = Code.InstanceGroupInvalidPersistentDisk
    for section in group.sections("persistent_disks", "disk"):
        section.allow(("name", "type"))
        name, type_name = section.text("name"), section.word("type", required=True)
        spec = cloud_config.disk_types.find(type_name, section, Code.InstanceGroupUnknownDiskType)
        if spec and not spec.size_mb and type_name:
            section.reject("type", invalid, f"disk type {type_name.text!r} has no size", "give it a 'disk_size'")
        if not (name and name.strip()):
            if not section.is_faulty("name"):
                section.reject("name", invalid, "'persistent_disks' contains a disk with no name", "give it a 'name'")
        elif "/" in name or name in (".", "..") or not name.isprintable():
            section.reject("name", invalid, f"{name!r} cannot be the name of a file", "use letters, digits and '-'")
        elif name in disks:
            section.reject("name", invalid, "'persistent_disks' contains duplicate names", "rename one of them")
        else:
            disks[name] = spec or DiskSpec(0)
    return disks


def read_compilation(configs: list[Section], cloud_config: CloudConfig, required: bool) -> Compilation | None:
    holders = [config for config in configs if "compilation" in config]
    for extra in [holder for holder in holders if not holder.is_faulty("compilation")][1:]:
        cause = "another cloud config has 'compilation' too"
        extra.reject("compilation", Code.CloudConfigMergeError, cause, "keep it in one of them")
    candidates = holders or configs
    section = candidates[0].section("compilation", "compilation", required) if candidates else None
    return _compilation(section, cloud_config) if section else None


def _compilation(section: Section, cloud_config: CloudConfig) -> Compilation | None:
    section.allow(_COMPILATION_KEYS)
    workers = section.integer("workers", required=True, minimum=1)
    network_name = section.word("network", required=True)
    reuse = section.flag("reuse_compilation_vms")
    orphans = section.flag("orphan_workers")
    az = section.word("az")
    zone: Zone | None = Zone(None)
    if az and az.text:
        zone = cloud_config.zone_for_vms(az, section, Code.CompilationConfigInvalidAvailabilityZone)
    vm_size = _compilation_vm_size(section, cloud_config)
    network = find_network(network_name, cloud_config.networks, section, Code.CompilationConfigUnknownNetwork)
    if network is None or zone is None or section.is_faulty("az"):
        return None
    if not serves(network, zone.name):
        place = f"in AZ {zone.name!r}" if zone.name else "without an AZ"
        cause = f"network {network.name!r} has no subnet {place}"
        fix = "set 'az' to that of one of the network's subnets"
        section.reject("az", Code.JobNetworkMissingRequiredAvailabilityZone, cause, fix)
    return Compilation(workers or 1, zone, network, vm_size, bool(reuse), section.start, bool(orphans))


def _compilation_vm_size(section: Section, cloud_config: CloudConfig) -> VmSize:
    given = [key for key in ("vm_type", "vm_resources", "cloud_properties") if section.values.get(key)]
    if len(given) > 1:
        cause = f"it has both {given[0]!r} and {given[1]!r}"
        section.reject(given[1], Code.CompilationConfigBadVmConfiguration, cause, "keep one of them")
    vm_type = cloud_config.vm_types.find(section.word("vm_type"), section, Code.CompilationConfigInvalidVmType)
    resources = _resources(section)
    extensions = _extensions(section, cloud_config, Code.CompilationConfigInvalidVmExtension)
    if section.values.get("vm_extensions") and "vm_type" not in section and "vm_resources" not in section:
        cause = "'vm_extensions' have no VM type to extend"
        section.reject("vm_extensions", Code.CompilationConfigBadVmConfiguration, cause, "add 'vm_type'")
    return VmSize(vm_type or section.data("cloud_properties"), resources, extensions, plain(section.open_data("env")))


def _resources(owner: Section) -> Mapping[str, int] | None:
    section = owner.section("vm_resources")
    if section is None:
        return None
    section.allow(_RESOURCES)
    return {key: section.integer(key, required=True) or 0 for key in _RESOURCES}


def _extensions(owner: Section, cloud_config: CloudConfig, unknown_code: Code) -> dict[str, Any]:
    merged: dict[str, Any] = {}
    for name in owner.words("vm_extensions"):
        merged.update(cloud_config.vm_extensions.find(name, owner, unknown_code) or {})
    return merged


def _add_tmpfs(group: Section, env: dict[str, Any], use_tmpfs: bool) -> None:
    """Put `features.use_tmpfs_config` into `env`, as the default of two of the agent's settings."""
    for path in _TMPFS_PATHS:
        node: Any = env
        for key in path:
            if node.get(key) is None:
                node[key] = {}
            node = node[key]
            if not isinstance(node, dict):
                group.warn(
                    WarningCode.NO_EFFECT,
                    "env",
                    f"'use_tmpfs_config' cannot be applied, since {key!r} in 'env' is not a mapping",
                )
                break
        else:
            node.setdefault("tmpfs", use_tmpfs)
