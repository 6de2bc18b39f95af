"""What a template sees of a link. Which provider a consumer gets is settled in `planners.manifests`."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

from planners.codes import Code
from planners.digests import as_json
from planners.dns.names import Query, group_name, instance_name, link_query
from planners.dns.naming import Naming
from planners.domain.desired import ExternalLink, Group, Job, Link, LocalLink, Provided, SharedLink
from planners.domain.networks import NetworkType
from planners.domain.rendering import DNS
from planners.errors import ProblemCollector
from planners.instances.differences import property_at
from planners.instances.network_planner import ReservedInstance
from planners.placement.update_order import rollout_rank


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


def _in_bosh_order(members: Sequence[ReservedInstance]) -> list[ReservedInstance]:
    """Sorts the bootstrap instance first, then the rest of its AZ, then the other AZs by name, each by id."""
    leader = next((member.instance for member in members if member.instance.bootstrap), None)
    return sorted(members, key=lambda member: (rollout_rank(member.instance, leader)[:-1], member.instance.id))


class Links:
    """The links of one deployment. They list instances by index or, if it is `adopted`, in BOSH's order."""

    def __init__(
        self, naming: Naming, groups: Sequence[Group], members: Mapping[str, Sequence[ReservedInstance]], adopted: bool
    ) -> None:
        self._naming = naming
        self._groups = {group.name: group for group in groups}
        self._members = {name: _in_bosh_order(each) for name, each in members.items()} if adopted else members
        self._instances: dict[tuple[str, str], list[dict[str, Any]]] = {}

    def content(self, link: Link) -> Mapping[str, Any]:
        if isinstance(link, LocalLink):
            group = self._groups[link.group]
            job = next(job for job in group.jobs if job.name == link.job)
            return self._as_consumed(self._provided(group, job, link.provided), link)
        if isinstance(link, ExternalLink):
            return self._as_consumed(link.shared.content, link)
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
        instances = self._instances_of(group, None)
        addresses = [instance["address"] for instance in instances]
        by_network = {w.name: {"ips": [i["addresses"][w.name] for i in instances]} for w in group.networks}
        return {"ips": addresses, "ids": [instance["id"] for instance in instances], "networks": by_network}

    def _instances_of(self, group: Group, link: Provided | None) -> list[dict[str, Any]]:
        """Lists a group's instances. On a dynamic network each has a name, since its address is not known in time."""
        queries = {wanted.name: self._naming.query(group.name, wanted.name, link) for wanted in group.networks}
        key = group.name, queries[group.default_network]["suffix"]
        if key not in self._instances:
            default = group.default_network
            self._instances[key] = [self._instance(member, queries, default) for member in self._members[group.name]]
        return self._instances[key]

    def _instance(self, member: ReservedInstance, queries: Mapping[str, Query], default: str) -> dict[str, Any]:
        instance = member.instance
        ips = instance.vm.ips if instance.ignored and instance.vm else instance.reserved
        addresses = {
            network: ips.get(network) or instance_name(query, instance.id, instance.dns_id)
            for network, query in queries.items()
        }
        return {
            "name": instance.group,
            "id": instance.id,
            "index": instance.index,
            "az": instance.az,
            "bootstrap": instance.bootstrap,
            "address": addresses[default],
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
        dns = self._naming.of_link(group, provided, (member.instance for member in self._members[group.name]))
        return {
            "deployment_name": self._naming.deployment,
            "instance_group": group.name,
            "domain": self._naming.domain,
            "default_network": group.default_network,
            "networks": [wanted.name for wanted in group.networks],
            "properties": properties,
            "instances": self._instances_of(group, provided),
        } | ({DNS: dns} if dns else {})

    def _as_consumed(self, content: Mapping[str, Any], link: LocalLink | ExternalLink) -> dict[str, Any]:
        """Returns a provided link with one address for each instance, which is a name only if that will resolve."""
        network = link.network or content["default_network"]
        query, dns = link_query(content, network), content.get(DNS) if self._naming.resolves else None
        numbers = dns["short"]["instances"] if dns and dns["short"] else {}
        gets_names = dns and (dns["use_dns_addresses"] if link.ip_addresses is None else not link.ip_addresses)
        instances = []
        for provided in content["instances"]:
            instance = dict(provided, address=provided["addresses"][network])
            del instance["addresses"]
            if gets_names:
                instance["address"] = instance_name(query, instance["id"], numbers.get(instance["id"]))
            instances.append(instance)
        consumed = {**content, "default_network": network, "address": group_name(query), "instances": instances}
        consumed.pop(DNS, None)
        return consumed | ({DNS: {"query": query, "azs": self._naming.ids.azs, "instances": numbers}} if dns else {})
