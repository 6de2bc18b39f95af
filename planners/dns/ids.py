"""Gives out the numbers that DNS names and records use. Like addresses, they are planned first and claimed later."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace

from planners.domain.desired import Deployment, Group, Job, ManualLink
from planners.domain.dns import DeploymentDns, DnsAlias, DnsIds, link_group
from planners.domain.state import Instance


class DnsIdProvider:
    """Numbers what is new in one plan, in BOSH's order. `ids` is what the director must store with that plan."""

    def __init__(self, ids: DnsIds) -> None:
        self.ids = ids
        self._planned: dict[str, DeploymentDns] = {}

    def number_deployment(self, desired: Deployment, had: DeploymentDns | None, wanted: DeploymentDns) -> DeploymentDns:
        """Numbers the cloud config's AZs and networks, and returns `wanted` with a deployment's groups and links.

        Asking again gives the same numbers.
        """
        ids, known = self.ids, self._planned.get(desired.name) or had or wanted
        links = {group.name: list(_links_of(group)) for group in desired.groups}
        group_ids, last = _extended(known.group_ids, links, ids.last_group)
        link_ids, last = _extended(known.link_ids, (name for names in links.values() for name in names), last)
        azs, _ = _extended(ids.azs, desired.az_names, max(ids.azs.values(), default=0))
        networks, _ = _extended(ids.networks, desired.network_names, max(ids.networks.values(), default=0))
        self.ids = replace(ids, azs=azs, networks=networks, last_group=last)
        by_group = {group: tuple(sorted(names)) for group, names in links.items()}
        dns = replace(wanted, group_ids=group_ids, link_ids=link_ids, links=by_group, aliases=_aliases_of(desired))
        self._planned[desired.name] = dns
        return dns

    def number_instance(self, instance: Instance) -> Instance:
        self.ids = replace(self.ids, last_instance=self.ids.last_instance + 1)
        return replace(instance, dns_id=self.ids.last_instance)


def links_of_job(job: Job) -> list[tuple[str, str]]:
    """Returns the name and type of each link that has the job's instances as its group in DNS.

    BOSH also counts those that the manifest switches off, and those that it spells out for the job to consume. The
    order is the one in which it numbers them, with the custom ones first.
    """
    spelled_out = {name: link.content for name, link in job.consumes.items() if isinstance(link, ManualLink)}
    manual = (link for link in job.spec.consumes if "address" in spelled_out.get(link.name, ()))  # A disk's has none.
    places = {link.name: place for place, link in enumerate(job.spec.provides)}
    own = (*job.provides, *job.switched_off)
    provided = sorted(own, key=lambda link: places.get(link.renamed_from or link.name, -1))
    return [(link.name, link.type) for links in (provided, manual) for link in links]


def _links_of(group: Group) -> Iterator[str]:
    yield from (link_group(*link) for job in group.jobs for link in links_of_job(job))
    yield from (link_group(name, "disk") for name in group.named_disks)


def _aliases_of(desired: Deployment) -> dict[str, tuple[DnsAlias, ...]]:
    aliases: dict[str, list[DnsAlias]] = defaultdict(list)
    for job in (job for group in desired.groups for job in group.jobs):
        for link in (link for link in job.provides if link.aliases):
            aliases[link_group(link.name, link.type)] += link.aliases
    return {link: tuple(dict.fromkeys(of_link)) for link, of_link in aliases.items()}


def _extended(known: Mapping[str, int], names: Iterable[str], last: int) -> tuple[dict[str, int], int]:
    """Returns the known numbers with the next free ones for the new names, and the last number given."""
    new = [name for name in dict.fromkeys(names) if name not in known]
    return {**known, **{name: number for number, name in enumerate(new, last + 1)}}, last + len(new)
