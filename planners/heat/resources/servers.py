"""Nova's servers, with their flavors and key pairs."""

from collections.abc import Sequence
from typing import Any

from planners.heat.hot.problems import invalid, no_counterpart
from planners.heat.hot.symbols import AbsentValue, MembersDiffer, Symbol, Variable, joined, known
from planners.heat.resources.base import Definition, Properties, Reference, Resource
from planners.heat.resources.floating_ips import give_floating_ip
from planners.heat.resources.networks import network_named, read_network
from planners.heat.resources.ports import Binding, Interface, read_bindings
from planners.heat.resources.security_groups import read_security_groups
from planners.heat.resources.volumes import ServerDisk, Volume, attach

_CFN_INIT = "AWS::CloudFormation::Init"


class Server(Resource):
    """`OS::Nova::Server`, which becomes an instance group."""

    IGNORED = (
        "user_data_format", "software_config_transport", "flavor_update_policy", "image_update_policy",
        "user_data_update_policy", "config_drive", "diskConfig", "name",
    )  # fmt: skip

    def __init__(self, definition: Definition) -> None:
        super().__init__(definition)
        properties = self.properties
        if definition.path[1:] and definition.path[-1] == "server":
            self.name = "-".join(definition.path[:-1])
        if isinstance(metadata := definition.facade.get("metadata"), dict) and _CFN_INIT in metadata:
            raise no_counterpart(f"its metadata {_CFN_INIT}", "do that in its user data, in place of cfn-init")
        self.flavor = properties.text("flavor", required=True) or ""
        self.image = properties.text("image")
        key_name = properties.value("key_name")
        is_hidden = isinstance(key_name, Variable) and not key_name.path
        self.key_name = key_name if is_hidden else properties.text("key_name")
        self.zone = properties.text("availability_zone")
        self.user_data = properties.raw("user_data")
        self.admin_pass = properties.value("admin_pass")
        self.files = properties.read(["personality"], dict, "a mapping of paths to contents") or {}
        self.security_groups = read_security_groups(self.inventory, properties)
        self.disks: list[ServerDisk] = []
        self.root_disk: ServerDisk | None = None
        self.interfaces = [self._interface(entry) for entry in properties.sections("networks")]
        self.interfaces = self.interfaces or [self._on_default_network()]
        for interface in self.interfaces:
            if interface.server:
                raise invalid(f"its port belongs to {interface.server.title} already", at=properties.at("networks"))
            interface.server = self
        for entry in properties.sections("block_device_mapping") + properties.sections("block_device_mapping_v2"):
            self._map_device(entry)

    def _own_port(self, bindings: list[Binding]) -> Interface:
        return Interface(f"{self.name}-port", self.members, bindings)

    def _on_default_network(self) -> Interface:
        return self._own_port([Binding(network_named(self.inventory, "default"), self.members)])

    def _interface(self, entry: Properties) -> Interface:
        if (allocation := entry.text("allocate_network")) == "none":
            raise no_counterpart("a server without a network", at=entry.at("allocate_network"))
        if isinstance(entry.value("port"), AbsentValue) or allocation:
            if not allocation:
                self.warn("it is on the network 'default' in place of a port that is left out", "networks")
            return self._on_default_network()
        if entry.value("port") is not None and (port := entry.target(Interface, "port")):
            if self.members and port.members is not self.members:
                raise MembersDiffer(self.members, "their port is defined outside the group")
            interface = port
        else:
            network = read_network(self.inventory, entry, "network", "uuid")
            entries = [entry] if entry.value("subnet") or entry.value("fixed_ip") else []
            interface = self._own_port(read_bindings(self.inventory, network, entries, self.members))
        if entry.value("floating_ip") is not None:
            give_floating_ip(entry, "floating_ip", interface)
        return interface

    def _map_device(self, entry: Properties) -> None:
        device = (entry.text("device_name") or "").removeprefix("/dev/")
        boot_index = entry.integer("boot_index", least=None)
        boots = boot_index == 0 or (boot_index is None and device in ("vda", "sda", "xvda"))
        if entry.value("snapshot_id"):
            raise no_counterpart("a volume made from a snapshot", at=entry.at("snapshot_id"))
        if entry.value("volume_id"):
            volume = entry.target(Volume, "volume_id")
            disk = volume.disk if volume else None
        elif size := entry.integer("volume_size", least=1):
            name, image = f"{self.name}-{device or 'volume'}", entry.text("image", "image_id")
            disk = ServerDisk(name, self.members, size, entry.text("volume_type"), image)
        else:
            self.inventory.warn(f"{self.title}: swap and ephemeral devices are not carried over", entry.at())
            return
        if disk and disk.image and (boots or not self.image):
            disk.server, self.root_disk, self.image = self, disk, disk.image
        elif disk:
            attach(disk, self, self.disks, entry.at())

    @property
    def bindings(self) -> list[Binding]:
        """Its addresses, with the floating ones last."""
        fixed: list[Binding] = []
        floating: list[Binding] = []
        for interface in self.interfaces:
            fixed += interface.bindings
            floating += interface.floating
        return fixed + floating

    def attribute(self, path: Sequence[Any]) -> Any:
        if len(path) > 1 and known(path[0]) in ("networks", "addresses"):
            path = [path[0], self._network_called(known(path[1])), *path[2:]]
        return super().attribute(path)

    def _network_called(self, name: Any) -> Any:
        """Which of its networks a name means. One from outside the template may have been given by its id."""
        networks = [interface.bindings[0].network for interface in self.interfaces]
        outside = list(dict.fromkeys(each.cloud_name for each in networks if not each.is_created))
        if not outside or any(each.cloud_name == name for each in networks):
            return name
        if len(outside) > 1:
            cause = f"{self.title} is on no network that is called {name!r} here"
            raise invalid(cause, f"write one of ({', '.join(outside)})")
        self.warn(f"its network {outside[0]!r} is taken to be the one that an attribute calls {name!r}", "networks")
        return outside[0]

    def attributes(self) -> dict[str, Any]:
        addresses: dict[str, list[dict[str, Any]]] = {}
        for interface in self.interfaces:
            network = interface.bindings[0].network
            addresses.setdefault(network.cloud_name, []).extend(
                {
                    "addr": binding.address,
                    "version": binding.range.version if binding.range else 4,
                    "port": Reference(interface),
                    "OS-EXT-IPS:type": "floating" if binding.is_floating else "fixed",
                }
                for binding in interface.bindings + interface.floating
            )
        networks = {}
        for name, entries in addresses.items():
            networks[name] = [entry["addr"] for entry in entries]
        own_name = Reference(self) if self.members else joined([self.inventory.stack_name, "-", self.name])
        return {
            "name": self.properties.value("name") or own_name,
            "instance_name": Reference(self),
            "first_address": self.interfaces[0].bindings[0].address,
            "networks": networks,
            "addresses": addresses,
            "accessIPv4": "",
            "accessIPv6": "",
        }


class ServerFloatingIp(Resource):
    """`OS::Nova::FloatingIPAssociation`."""

    def __init__(self, definition: Definition) -> None:
        super().__init__(definition)
        server = self.properties.target(Server, "server_id")
        give_floating_ip(self.properties, "floating_ip", server.interfaces[0] if server else None)


class VolumeAttachment(Resource):
    """`OS::Cinder::VolumeAttachment`."""

    IGNORED = ("mountpoint",)

    def __init__(self, definition: Definition) -> None:
        super().__init__(definition)
        server, volume = self.properties.target(Server, "instance_uuid"), self.properties.target(Volume, "volume_id")
        if volume and server:
            attach(volume.disk, server, server.disks, self.at)


class Flavor(Resource):
    """`OS::Nova::Flavor`, which becomes a VM type."""

    IGNORED = ("is_public", "flavorid")

    def __init__(self, definition: Definition) -> None:
        super().__init__(definition)
        self.cloud_name = self.properties.text("name") or self.name
        self.sizes = {key: self.properties.integer(key) for key in ("vcpus", "ram", "disk")}


class KeyPair(Resource):
    """`OS::Nova::KeyPair`. One without a `public_key` becomes a variable."""

    IGNORED = ("save_private_key", "type")

    def __init__(self, definition: Definition) -> None:
        super().__init__(definition)
        self.cloud_name = self.properties.text("name", required=True)
        self._keys: dict[str, str | Symbol] = {"public_key": self.properties.value("public_key"), "private_key": ""}
        if self._keys["public_key"] is None:
            name = self.inventory.declare(self.name, {"type": "ssh"})
            self._keys = {key: Variable(name, (key,), value=Symbol()) for key in self._keys}
        self.warn(f"on a real cloud, register its public key yourself, under the name {self.cloud_name!r}")

    def attributes(self) -> dict[str, Any]:
        return dict(self._keys)
