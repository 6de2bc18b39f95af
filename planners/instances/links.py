"""What a template sees of a link. Which provider a consumer gets is settled in `planners.manifests`."""

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

from planners.codes import Code
from planners.digests import as_json
from planners.domain.desired import ExternalLink, Group, Job, Link, LocalLink, Provided, SharedLink
from planners.domain.networks import NetworkType, canonical_name, default_network_among
from planners.domain.specs import InstalledJob
from planners.errors import Location, ProblemCollector
from planners.instances.differences import property_at
from planners.instances.network_planner import ReservedInstance

DOMAIN = "bosh"


def dns_name(*labels: str) -> str:
    """BOSH's name for an instance or a group on a network."""
    return ".".join([*map(canonical_name, labels), DOMAIN])


def default_network(group: Group) -> str:
    return default_network_among({wanted.name: wanted.default for wanted in group.networks})


def warn_of_dns_names(groups: Sequence[Group], problems: ProblemCollector) -> None:
    by_name = {group.name: group for group in groups}
    for job in (job for group in groups for job in group.jobs):
        for name, link in job.consumes.items():
            if isinstance(link, LocalLink):
                provider = by_name[link.group]
                network = link.network or default_network(provider)
                if any(w.name == network and w.network.type is NetworkType.DYNAMIC for w in provider.networks):
                    problems.warn(
                        f"link {name!r} of job {job.name!r} gets *.{DOMAIN} names as addresses, since network "
                        f"{network!r} is dynamic; the director serves no DNS for them",
                        job.at,
                    )


def refuse_links_without_addresses(groups: Sequence[Group], idle: Collection[str], problems: ProblemCollector) -> None:
    """Refuses a link that an `idle` errand group on a manual network provides to anything but itself.

    Such a group has addresses only while it runs, so only its own jobs could ever read them.
    """
    users = {
        (link.group, link.job, link.provided.name): f"group {group.name!r} consumes it"
        for group in groups
        for job in group.jobs
        for link in job.consumes.values()
        if isinstance(link, LocalLink) and link.group != group.name
    }
    for group in groups:
        automatic = [w.name for w in group.networks if w.network.type is NetworkType.MANUAL and not w.static_ips]
        if not (group.name in idle and group.count and automatic):
            continue
        for job in group.jobs:
            for link in job.provides:
                if use := "it is shared" if link.shared else users.get((group.name, job.name, link.name)):
                    cause = (
                        f"errand group {group.name!r} has no address on network {automatic[0]!r} to put in link "
                        f"{link.name!r} of job {job.name!r}, but {use}"
                    )
                    fix = "provide the link from a group that is not an errand, or stop sharing and consuming it"
                    problems.error(Code.NetworkReservationIpMissing, cause, fix, job.at)


def warn_of_rendered_names(
    job: InstalledJob, at: Location | None, texts: Callable[[], Collection[str]], problems: ProblemCollector
) -> None:
    """Warn if a job's rendered files hold a link's DNS name, which nothing resolves.

    Every link to a group has such a name as its `address`, but it does harm only if it ends up in the files.
    """
    for name, link in job.context["links"].items():
        address = str(link.get("address"))
        if address.endswith(f".{DOMAIN}") and any(address in text for text in texts()):
            problems.warn(
                f"job {job.name!r} writes the address of link {name!r} into its files, which is a *.{DOMAIN} name; "
                "the director serves no DNS for it, so use the addresses of the link's instances",
                at,
            )


class Links:
    """The links of one deployment. Instances are listed by index, so a link never depends on the order of rows."""

    def __init__(
        self, deployment: str, groups: Sequence[Group], members: Mapping[str, Sequence[ReservedInstance]]
    ) -> None:
        self._deployment = deployment
        self._groups = {group.name: group for group in groups}
        self._members = members
        self._instances: dict[str, list[dict[str, Any]]] = {}

    def content(self, link: Link) -> Mapping[str, Any]:
        if isinstance(link, LocalLink):
            group = self._groups[link.group]
            job = next(job for job in group.jobs if job.name == link.job)
            return _on_network(self._provided(group, job, link.provided), link.network)
        if isinstance(link, ExternalLink):
            return _on_network(link.shared.content, link.network)
        content: Mapping[str, Any] = as_json(link.content)
        return content

    def shared(self) -> tuple[SharedLink, ...]:
        return tuple(
            SharedLink(provided.name, provided.type, self._provided(group, job, provided))
            for group in self._groups.values()
            for job in group.jobs
            for provided in job.provides
            if provided.shared
        )

    def summary(self, group: Group) -> dict[str, Any]:
        """What `((instance_groups.NAME))` stands for."""
        instances = self._instances_of(group)
        addresses = [instance["address"] for instance in instances]
        by_network = {w.name: {"ips": [i["addresses"][w.name] for i in instances]} for w in group.networks}
        return {"ips": addresses, "ids": [instance["id"] for instance in instances], "networks": by_network}

    def _instances_of(self, group: Group) -> list[dict[str, Any]]:
        if group.name not in self._instances:
            self._instances[group.name] = [self._instance(group, member) for member in self._members[group.name]]
        return self._instances[group.name]

    def _instance(self, group: Group, member: ReservedInstance) -> dict[str, Any]:
        instance = member.instance
        ips = instance.vm.ips if instance.ignored and instance.vm else instance.reserved
        addresses = {
            wanted.name: ips.get(wanted.name) or dns_name(instance.id, group.name, wanted.name, self._deployment)
            for wanted in group.networks
        }
        return {
            "name": group.name,
            "id": instance.id,
            "index": instance.index,
            "az": instance.az,
            "bootstrap": instance.bootstrap,
            "address": addresses[default_network(group)],
            "addresses": addresses,
        }

    def _provided(self, group: Group, job: Job, provided: Provided) -> dict[str, Any]:
        properties: dict[str, Any] = {}
        for name in provided.properties:
            *parents, leaf = name.split(".")
            branch = properties
            for key in parents:
                if not isinstance(branch.get(key), dict):
                    branch[key] = {}
                branch = branch[key]
            branch[leaf] = as_json(property_at(job.properties, name))
        return {
            "deployment_name": self._deployment,
            "instance_group": group.name,
            "domain": DOMAIN,
            "default_network": default_network(group),
            "networks": [wanted.name for wanted in group.networks],
            "properties": properties,
            "instances": self._instances_of(group),
        }


def _on_network(content: Mapping[str, Any], network: str | None) -> dict[str, Any]:
    network = network or content["default_network"]
    instances = [
        {key: value for key, value in instance.items() if key != "addresses"}
        | {"address": instance["addresses"][network]}
        for instance in content["instances"]
    ]
    address = dns_name("q-s0", content["instance_group"], network, content["deployment_name"])
    return {**content, "default_network": network, "address": address, "instances": instances}
