"""Puts the manifest together, and with it the cloud config and the release."""

import os.path
from collections.abc import Iterator
from functools import partial
from typing import Any

from planners.documents import dump, references
from planners.documents.interpolation import variable_of
from planners.documents.tree import location_of
from planners.errors import Location
from planners.heat.attempt import Attempt
from planners.heat.hot.symbols import AbsentError, AbsentValue, MembersDiffer, Variable, symbols_in
from planners.heat.output.cloud_config import CloudConfigWriter
from planners.heat.output.jobs import RUN_ONCE, UserDataJob, run_once_files, share_parameters
from planners.heat.output.networks import NetworksWriter
from planners.heat.output.order import order_of
from planners.heat.output.outputs import manifest_value
from planners.heat.output.references import References
from planners.heat.output.unused import refuse_unused
from planners.heat.output.yaml_text import Commented, document, without_empty
from planners.heat.resources.base import Names, Resource
from planners.heat.resources.groups import AutoScalingGroup
from planners.heat.resources.ports import Binding
from planners.heat.resources.security_groups import SecurityGroup
from planners.heat.resources.servers import Server
from planners.heat.resources.values import UserDataConfig
from planners.heat.resources.waits import WaitCondition
from planners.heat.stack import Stack

_UPDATE = {"canaries": 1, "max_in_flight": "25%", "canary_watch_time": "100-30000", "update_watch_time": "100-30000"}
_OF_USER_DATA = (
    "Each server's user data is a job in release/. It runs once on each new VM, so after a change to a script or to "
    "its properties, run 'director recreate' for that group."
)


class DeploymentWriter:
    """The files for a stack whose resources have all been read. Its problems go to the attempt."""

    def __init__(self, attempt: Attempt, stack: Stack) -> None:
        self._attempt, self._stack, self._inventory = attempt, stack, attempt.inventory
        inventory, names = self._inventory, Names(RUN_ONCE)
        self._servers = inventory.all(Server)
        self._scaling = {group.scaled: group.scaling for group in inventory.all(AutoScalingGroup)}
        networks = NetworksWriter(inventory, {server: self._most_instances(server) for server in self._servers})
        units = [*self._servers, *inventory.all(WaitCondition)]
        self._references = References({unit: names.take(unit.name) for unit in units}, networks.name_of)
        self._cloud = CloudConfigWriter(inventory, networks)
        self._images: dict[str | None, str] = {}
        self._image_names = Names(also=".")
        self._jobs: dict[Server, UserDataJob] = {}
        for server in self._servers:
            with self._reporting(server):
                networks.add(server)
        self._references.absent = refuse_unused(attempt)
        for server in self._servers:
            with self._reporting(server, "user_data"):
                self._jobs[server] = self._job(server)
        self._outputs = dict(self._read_outputs())

    def _reporting(self, resource: Resource, *keys: str) -> Any:
        address = resource.definition.dotted_name
        return self._attempt.reporting(resource.title, address, resource.properties.at(*keys))

    def _warn(self, title: str, at: Location | None, text: str) -> None:
        self._inventory.warn(f"{title}: {text}", at)

    def _most_instances(self, server: Server) -> int:
        members = server.members
        return 1 if members is None else self._scaling.get(members, {}).get("max", members.count)

    def _job(self, server: Server) -> UserDataJob:
        job = UserDataJob(server, self._references)
        shares_condition = server.members and any(each.members is server.members for each in job.signals)
        names_its_signals = any(key in "".join(job.templates.values()) for key in ('"id', "UniqueId"))
        if server.members and shares_condition and names_its_signals and not server.members.scales:
            raise MembersDiffer(server.members, "their signals may have the same id")
        return job

    def _read_outputs(self) -> Iterator[tuple[str, Any]]:
        outputs = self._stack.template.outputs
        for name in outputs:
            at = location_of(outputs, name)
            if self._attempt.leaves_out(f"outputs.{name}"):
                continue
            with self._attempt.reporting(f"output {name!r}", f"outputs.{name}", at):
                try:
                    value = self._stack.output(name)
                    for absent in (symbol for symbol in symbols_in(value) if isinstance(symbol, AbsentValue)):
                        raise absent.refusal()
                    yield name, manifest_value(value, self._references, partial(self._warn, f"output {name!r}", at))
                except AbsentError as error:
                    self._inventory.warn(f"output {name!r} is left out with {error.absent.resource!r}", at)

    def files(self) -> dict[str, str]:
        source = os.path.basename(self._stack.template.path)  # noqa: PTH119
        release: dict[str, str] = {}
        for job in self._jobs.values():
            release |= job.files() if job.templates else {}
        if release:
            release |= run_once_files() | {"config/final.yml": dump({"name": self._inventory.stack_name})}
        files = {"manifest.yml": self._manifest(source, bool(release)), "cloud-config.yml": self._cloud.text(source)}
        if self._inventory.all(SecurityGroup):
            self._inventory.warn("security groups are in cloud-config.yml, but the director does not create them")
        return files | {f"release/{path}": text for path, text in release.items()}

    def variables_to_give(self) -> list[str]:
        """The variables that the manifest mentions and that the director does not generate."""
        return [name for name in self._references.variables if name not in self._inventory.variables]

    def _manifest(self, source: str, has_release: bool) -> str:
        name, names = self._inventory.stack_name, self._references.names
        senders: dict[WaitCondition, list[Server]] = {each: [] for each in self._inventory.all(WaitCondition)}
        for server, job in self._jobs.items():
            for condition in job.signals:
                senders[condition].append(server)
        needs = order_of(filter(None, self._stack.resources.values()), senders)
        shared = share_parameters(list(self._jobs.values()), self._stack.parameter_values)
        after = {unit: sorted(map(names.__getitem__, others)) for unit, others in needs.items()}
        groups = [Commented(self._group(each, after[each]), self._origin(each)) for each in self._servers]
        conditions = [self._condition(each, servers, after[each]) for each, servers in senders.items()]
        stemcells = [
            {"alias": alias, "os": "host", "version": "latest"} for alias in self._images.values() or ["default"]
        ]
        of_stemcells = "One for each image of the template. For a real cloud, give each the 'os' of a stemcell."
        self._generate_admin_passwords()
        heading = [self._stack.template.description, f"Imported from {source}. {_OF_USER_DATA * has_release}"]
        if wanted := self.variables_to_give():
            heading.append(f"A deploy needs a value for these variables, from -v or -l: {', '.join(wanted)}.")
            heading += [f"{each} is {origin}." for each, origin in self._attempt.origins.items() if each in wanted]
        if shared:
            heading.append("A value that several jobs have is written once, at its &anchor.")
        sections = {
            "name": name,
            "releases": [{"name": name, "version": "create", "url": "file://release"}] if has_release else [],
            "stemcells": Commented(stemcells, of_stemcells),
            "update": _UPDATE,
            "variables": [{"name": key, **value} for key, value in self._inventory.variables.items()] or None,
            "instance_groups": groups,
            "wait_conditions": conditions or None,
            "outputs": self._outputs or None,
        }
        return document(heading, sections)

    def _generate_admin_passwords(self) -> None:
        """Declares a hidden parameter that is nothing but a root password, which Nova would generate too."""
        contents: list[tuple[Any, ...]] = [
            (server.user_data, server.files, server.key_name) for server in self._servers
        ]
        for config in self._inventory.all(UserDataConfig):
            contents += config.contents
        elsewhere = {each.name for each in symbols_in(list(map(list, contents))) if isinstance(each, Variable)}
        elsewhere.update(map(variable_of, references(self._outputs)))
        for server in self._servers:
            password = server.admin_pass
            if isinstance(password, Variable) and not password.path and password.name not in elsewhere:
                if password.name in self.variables_to_give():
                    server.warn(
                        f"its password is generated, unless you deploy with -v {password.name}=VALUE", "admin_pass"
                    )
                self._inventory.variables.setdefault(password.name, {"type": "password"})

    def _origin(self, server: Server) -> str:
        top = os.path.dirname(self._stack.template.path) or "."  # noqa: PTH120
        place = f", in {os.path.relpath(server.at.file, top)}" if server.at else ""
        return f"From {server.title}{place}"

    def _group(self, server: Server, after: list[str]) -> dict[str, Any]:
        members, cloud = server.members, self._cloud
        if server.image not in self._images:
            self._images[server.image] = self._image_names.take(server.image or "default")
        group = {
            "name": self._references.names[server],
            "instances": members.count if members else 1,
            "scaling": members and self._scaling.get(members),
            "update": {"max_in_flight": members.most_in_flight} if members and members.most_in_flight else None,
            "azs": cloud.zones_of(server),
            "vm_type": cloud.vm_type_of(server, manifest_value(server.key_name, self._references, server.warn)),
            "vm_extensions": cloud.extensions_of(server),
            "stemcell": self._images[server.image],
            **self._disks(server),
            "networks": list(self._networks(server)),
        }
        first = {key: group.pop(key) for key in ("name", "instances")} | {"depends_on": after}
        return first | without_empty(group) | {"jobs": self._job_entries(server)}

    def _disks(self, server: Server) -> dict[str, Any]:
        if server.disks and server.user_data:
            where = "mounted at /var/vcap/store" if len(server.disks) == 1 else "under /var/vcap/instance/disks"
            server.warn(f"its volumes are {where}; check that its user data formats no device", "user_data")
        if server.disks and server.members and server.members.scales:
            server.warn("no policy removes an instance with a disk, until you add 'may_orphan_disks' to 'scaling'")
        if len(server.disks) == 1:
            return {"persistent_disk_type": self._cloud.disk_type_of(server.disks[0])}
        names = Names()
        disks = [{"name": names.take(disk.name), "type": self._cloud.disk_type_of(disk)} for disk in server.disks]
        return {"persistent_disks": disks}

    def _networks(self, server: Server) -> Iterator[dict[str, Any]]:
        bindings = server.bindings
        cards: dict[Binding, int] = {}
        for number, interface in enumerate(server.interfaces):
            cards |= dict.fromkeys(interface.bindings, number) if len(interface.bindings) > 1 else {}
        for binding in bindings:
            entry = {
                "name": self._references.networks[binding],
                "default": ["dns", "gateway"] if binding is bindings[0] and len(bindings) > 1 else None,
                "static_ips": [str(binding.fixed)] if binding.fixed else None,
                "nic_group": cards.get(binding),
            }
            yield without_empty(entry)

    def _job_entries(self, server: Server) -> list[dict[str, Any]]:
        job, release = self._jobs[server], self._inventory.stack_name
        signals = without_empty({"signals": [self._references.names[condition] for condition in job.signals]})
        entries = [(job.name, job.properties), (RUN_ONCE, signals)] if job.templates else []
        return [without_empty({"name": name, "release": release, "properties": values}) for name, values in entries]

    def _condition(self, condition: WaitCondition, senders: list[Server], after: list[str]) -> dict[str, Any]:
        """A wait condition. One that counts a signal from each sender waits for just those that a run starts."""
        sizes = [server.members.count if server.members else 1 for server in senders]
        has_several = len(senders) > 1 or any(server.members for server in senders)
        is_for_each = condition.members or (has_several and condition.count == sum(sizes))
        if condition.members and len(senders) != 1:
            with self._reporting(condition):
                raise MembersDiffer(condition.members, "each has a wait condition that not just one server signals")
        if not senders:
            condition.warn("no server's user data has its handle, so signal it with 'director signal'")
        count = "all" if is_for_each and after else condition.count
        name = self._references.names[condition]
        return {"name": name, "depends_on": after, "count": count, "timeout": condition.timeout}
