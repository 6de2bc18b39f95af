"""Reads and merges the cloud configs: their lists are joined, and one of them has the `compilation` block."""

from collections.abc import Iterable, Mapping
from functools import partial
from typing import Any

from planners.codes import Code
from planners.documents.expansion import shallow_copy
from planners.documents.tree import Seq, location_of
from planners.domain.desired import DiskSpec, Zone
from planners.domain.networks import Network
from planners.errors import ProblemCollector
from planners.frozen import frozen
from planners.manifests.names import Table
from planners.manifests.networks import NETWORK_KEYS, Unsupported, read_network
from planners.manifests.sections import Section, Word

CLOUD_KEYS = ("azs", "networks", "vm_types", "vm_extensions", "disk_types", "compilation")
_ENTRY_KEYS = ("name", "cloud_properties")

Properties = Mapping[str, Any]


@frozen
class CloudConfig:
    """The definitions of all cloud configs, by name."""

    zones: Table[Zone]
    networks: Table[Network | Unsupported]
    vm_types: Table[Properties]
    vm_extensions: Table[Properties]
    disk_types: Table[DiskSpec]
    cpis: Table[str] | None
    """The CPIs of the CPI configs, or None if there is no such config."""
    zone_cpis: Mapping[str, tuple[Word, Section]]
    """The CPI that each AZ names, with the AZ's entry."""

    def zone_for_vms(self, name: Word, user: Section, unknown_code: Code) -> Zone | None:
        """Finds an AZ that VMs are to be in. Only the CPI of such an AZ has to exist."""
        if self.cpis and name.text in self.zone_cpis:
            self.cpis.find(*self.zone_cpis[name.text], Code.CpiNotFound)
        return self.zones.find(name, user, unknown_code)


def open_configs(documents: Iterable[object], label: str, problems: ProblemCollector) -> list[Section]:
    """A section for each config that is not empty."""
    return [Section.of(document, label, problems) for document in documents if document not in (None, {})]


def read_cpi_names(configs: list[Section]) -> Table[str]:
    table = Table[str]("CPI", "'cpis' in a CPI config", Code.CpiDuplicateName)
    former: dict[str, str] = {}

    def read(section: Section, name: str) -> str:
        for other in section.sections("migrated_from", "former CPI"):
            former[str(other.values.get("name"))] = name
        return name

    table.read(configs, "cpis", ("name", "type", "properties", "exec_path", "migrated_from"), read)
    table.entries = {**former, **table.entries}
    return table


def read_cloud_config(configs: list[Section], cpis: Table[str] | None, is_whole: bool) -> CloudConfig:
    """Read the cloud configs as one.

    Unless `is_whole` says that they are all there, a list that none of them has may be in another config.
    """

    def table(key: str, noun: str, duplicate_code: Code) -> Table[Any]:
        result = Table[Any](noun, f"{key!r} in the cloud config", duplicate_code, as_dns_labels=key == "networks")
        result.is_complete = is_whole or any(key in config for config in configs)
        return result

    for config in configs:
        config.allow(CLOUD_KEYS)
        config.values = _flattened(config.values)
    zones = table("azs", "AZ", Code.DeploymentDuplicateAvailabilityZoneName)
    zone_cpis: dict[str, tuple[Word, Section]] = {}
    zones.read(configs, "azs", (*_ENTRY_KEYS, "cpi"), partial(_read_zone, zone_cpis=zone_cpis))
    networks = table("networks", "network", Code.DeploymentCanonicalNetworkNameTaken)
    networks.read(configs, "networks", NETWORK_KEYS, partial(read_network, zones=zones))
    if is_whole and networks.is_complete and not networks.entries:
        configs[0].reject("networks", Code.DeploymentNoNetworks, "it has no network", "add one under 'networks'")
        networks.is_complete = False
    vm_types = table("vm_types", "VM type", Code.DeploymentDuplicateVmTypeName)
    vm_types.read(configs, "vm_types", _ENTRY_KEYS, _read_properties)
    vm_extensions = table("vm_extensions", "VM extension", Code.DeploymentDuplicateVmExtensionName)
    vm_extensions.read(configs, "vm_extensions", _ENTRY_KEYS, _read_properties)
    disk_types = table("disk_types", "disk type", Code.DeploymentDuplicateDiskTypeName)
    disk_types.read(configs, "disk_types", (*_ENTRY_KEYS, "disk_size"), _read_disk_type)
    return CloudConfig(zones, networks, vm_types, vm_extensions, disk_types, cpis, zone_cpis)


def _flattened(config: Mapping[Any, Any]) -> Mapping[Any, Any]:
    """A copy of a cloud config in which a list inside one of its lists gives up its entries, as in BOSH.

    An ops file that appends a list to `/networks/-` makes such a list, and so does a variable that holds one.
    """
    flat: dict[Any, Any] = shallow_copy(config)
    for key, entries in config.items():
        if isinstance(entries, list):
            flat[key] = joined = Seq(location_of(entries))
            for position, entry in enumerate(entries):
                items = entry if isinstance(entry, list) else [entry]
                joined.extend(items)
                joined.locations += (location_of(items, n) or location_of(entries, position) for n in range(len(items)))
    return flat


def _read_zone(section: Section, name: str, zone_cpis: dict[str, tuple[Word, Section]]) -> Zone:
    if cpi := section.word("cpi"):
        zone_cpis[name] = cpi, section
    return Zone(name, section.data("cloud_properties"), cpi.text if cpi else None)


def _read_properties(section: Section, _name: str) -> Properties:
    return section.data("cloud_properties")


def _read_disk_type(section: Section, _name: str) -> DiskSpec:
    size = section.integer("disk_size", required=True, too_small=Code.DiskTypeInvalidDiskSize)
    return DiskSpec(size or 0, section.data("cloud_properties"))
