"""The cloud config: AZs, VM types, security groups, disk types and networks."""

from typing import Any

from planners.heat.output.networks import NetworksWriter
from planners.heat.output.yaml_text import Commented, document, inert, without_empty
from planners.heat.resources.base import Inventory, Names
from planners.heat.resources.security_groups import SecurityGroup
from planners.heat.resources.servers import Flavor, Server
from planners.heat.resources.volumes import ServerDisk

_ANY_ZONE = "default"


class _Entries:
    """A list of the cloud config, in which equal entries are one."""

    def __init__(self) -> None:
        self._names = Names(also=".")
        self._by_content: dict[str, dict[str, Any]] = {}

    def name_for(self, wanted: str, content: dict[str, Any]) -> str:
        if (key := repr(content)) not in self._by_content:
            self._by_content[key] = {"name": self._names.take(wanted), **without_empty(content)}
        return str(self._by_content[key]["name"])

    @property
    def values(self) -> list[dict[str, Any]]:
        return list(self._by_content.values())


class CloudConfigWriter:
    """Collects what the instance groups refer to. Cloud properties have the names that OpenStack's CPI uses."""

    def __init__(self, inventory: Inventory, networks: NetworksWriter) -> None:
        self._inventory, self._networks = inventory, networks
        self._zones, self._vm_types, self._extensions, self._disk_types = (_Entries() for _ in range(4))
        self._has_zones = any(server.zone for server in inventory.all(Server))
        self._flavors = {flavor.cloud_name: flavor.sizes for flavor in inventory.all(Flavor)}
        for group in inventory.all(SecurityGroup):
            self._extension([group])

    def zones_of(self, server: Server) -> list[str]:
        content = {"cloud_properties": without_empty({"availability_zone": server.zone})}
        return [self._zones.name_for(server.zone or _ANY_ZONE, content)] if self._has_zones else []

    def vm_type_of(self, server: Server, key_name: str | None) -> str:
        properties: dict[str, Any] = {"instance_type": inert(server.flavor), "key_name": key_name}
        properties |= self._flavors.get(server.flavor, {})
        if disk := server.root_disk:
            root_disk = without_empty({"size": disk.gigabytes, "type": inert(disk.type)})
            properties |= {"boot_from_volume": True, "root_disk": root_disk}
        return self._vm_types.name_for(server.flavor, {"cloud_properties": without_empty(properties)})

    def extensions_of(self, server: Server) -> list[str]:
        """One extension with all of a server's security groups, since a second would override the first's list."""
        groups = list(server.security_groups)
        for interface in server.interfaces:
            groups += interface.security_groups
        return [self._extension(list(dict.fromkeys(groups)))] if groups else []

    def _extension(self, groups: list[SecurityGroup | str]) -> str:
        names = [group if isinstance(group, str) else group.definition.path[-1] for group in groups]
        properties: dict[str, Any] = {
            "security_groups": [group if isinstance(group, str) else group.cloud_name for group in groups]
        }
        if len(groups) == 1 and isinstance(groups[0], SecurityGroup):
            properties["security_group_rules"] = groups[0].rules
        return self._extensions.name_for("-and-".join(names), {"cloud_properties": without_empty(properties)})

    def disk_type_of(self, disk: ServerDisk) -> str:
        content = {"disk_size": disk.gigabytes * 1024, "cloud_properties": without_empty({"type": disk.type})}
        return self._disk_types.name_for(f"{disk.type or 'disk'}-{disk.gigabytes}gb", content)

    def text(self, source: str) -> str:
        zones = [zone["name"] for zone in self._zones.values]
        networks = [Commented(inert(entry.value), entry.comment) for entry in self._networks.sections(zones)]
        if not self._vm_types.values:
            self._vm_types.name_for("default", {})
        compilation = {"workers": 2, "az": next(iter(zones), None), "vm_type": self._vm_types.values[0]["name"]}
        extensions = [Commented(inert(entry)) for entry in self._extensions.values]
        of_extensions = "Security groups. An instance group in several has one extension that names them all."
        heading = [
            f"The cloud config for the deployment imported from {source}.",
            "The director creates no network, router, security group or key pair. On a real cloud they must exist, "
            "and each 'net_id' must be the network's id.",
        ]
        sections = {
            "azs": inert(self._zones.values) or None,
            "vm_types": self._vm_types.values,
            "disk_types": inert(self._disk_types.values) or None,
            "networks": networks,
            "compilation": without_empty(compilation) | {"network": self._networks.first},
            "vm_extensions": Commented(extensions, of_extensions) if extensions else None,
        }
        return document(heading, sections)
