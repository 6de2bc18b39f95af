"""Decides whether a deployment's instances and links are known by names or by IP addresses, and by which names."""

from collections.abc import Iterable, Mapping
from typing import Any

from planners.dns.ids import links_of_job
from planners.dns.names import Query, long_query, short_query
from planners.domain.desired import Group, Job, Provided
from planners.domain.dns import DeploymentDns, DnsFeatures, DnsIds, link_group
from planners.domain.networks import NetworkType
from planners.domain.state import Instance
from planners.frozen import frozen


@frozen
class Naming:
    """The DNS names of one deployment, as its manifest's features and the director's settings make them."""

    deployment: str
    domain: str
    features: DnsFeatures
    """The manifest's features, with the settings' default for `use_dns_addresses`."""
    ids: DnsIds
    dns: DeploymentDns | None = None
    """The deployment's numbers, or None if it gets no records."""
    resolves: bool = False
    """Whether its VMs can resolve names. If not, instances get IP addresses wherever those are known."""

    def of_link(self, group: Group, link: Provided, instances: Iterable[Instance]) -> dict[str, Any] | None:
        """Returns the `dns` entry of a provided link's content, or None if nothing resolves the link's names."""
        if not (self.dns and self.resolves):
            return None
        short = None
        if self.features.use_short_dns_addresses:
            short = {
                "group": self._group_id(self.dns, group.name, link),
                "networks": {wanted.name: self.ids.networks[wanted.name] for wanted in group.networks},
                "instances": {instance.id: instance.dns_id for instance in instances},
            }
        return {"use_dns_addresses": bool(self.features.use_dns_addresses), "short": short}

    def of_job(self, group: Group, job: Job) -> dict[str, Any]:
        """Returns the `dns` entry of a job's context, which is empty if DNS changes nothing for the job.

        `query` is there if `spec.address` is a name, and `links` is the content of the job's `.bosh/links.json`.
        """
        entry: dict[str, Any] = {}
        network = group.default_network
        is_dynamic = any(w.name == network and w.network.type is NetworkType.DYNAMIC for w in group.networks)
        if self.resolves and (self.features.use_dns_addresses or is_dynamic):
            entry["query"] = self.query(group.name, network)
        if self.dns and (links := links_of_job(job)):
            entry["links"] = _links_file(links, self.dns.link_ids)
        return entry

    def query(self, group: str, network: str, link: Provided | None = None) -> Query:
        """Returns the query for an instance group, or with `use_link_dns_names` for a link that it provides."""
        if not (self.dns and self.resolves and self.features.use_short_dns_addresses):
            return long_query(group, network, self.deployment, self.domain)
        return short_query(self._group_id(self.dns, group, link), self.ids.networks[network], self.domain)

    def _group_id(self, dns: DeploymentDns, group: str, link: Provided | None) -> int:
        if link and self.features.use_link_dns_names:
            return dns.link_ids[link_group(link.name, link.type)]
        return dns.group_ids[group]


def _links_file(links: Iterable[tuple[str, str]], link_ids: Mapping[str, int]) -> list[dict[str, str]]:
    """Lists links as BOSH does, by their numbers as text."""
    entries = [{"name": name, "type": kind, "group": str(link_ids[link_group(name, kind)])} for name, kind in links]
    return sorted(entries, key=lambda entry: entry["group"])
