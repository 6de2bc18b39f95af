"""Works out what the links API lists after a deploy, and after a program outside has made or dropped a link."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from planners.digests import digest
from planners.dns.names import link_query
from planners.domain.desired import ExternalLink, Group, Job, Link, LocalLink, ManualLink, Provided, SharedLink
from planners.domain.link_listing import LinkEnd, LinkIds, LinkListing, LinkOwner, ListedLink, OwnerType
from planners.domain.rendering import DNS
from planners.domain.specs import Software


class LinkLister:
    """Builds a deployment's next listing. What is in the one `before` keeps its id, and `ids` counts the new ones."""

    def __init__(self, before: LinkListing, ids: LinkIds, now: float) -> None:
        self.ids = ids
        self._before, self._now = before, now
        self._known = {
            **{("provider", end.owner, end.original_name): end.id for end in before.providers},
            **{("consumer", end.owner, end.original_name): end.id for end in before.consumers},
        }
        self._known_links = {_identity(link): link for link in before.links}

    def after_deploy(self, groups: Sequence[Group], software: Mapping[str, Software]) -> LinkListing:
        """Lists what the groups provide and consume. The links of programs outside stay."""
        providers = [self._end("provider", end) for group in groups for end in _providers(group)]
        by_name = {(end.owner, end.name, end.type): end.id for end in providers}
        consumers = [end for end in self._before.consumers if end.owner.type is OwnerType.EXTERNAL]
        outside = {end.id for end in consumers}
        links = [link for link in self._before.links if link.consumer_id in outside]
        for group in groups:
            for job, installed in zip(group.jobs, software[group.name].jobs, strict=True):
                for consumer in (self._end("consumer", end) for end in _consumers(group, job)):
                    consumers.append(consumer)
                    if link := job.consumes.get(consumer.original_name):
                        content = installed.context["links"][consumer.original_name]
                        links.append(self._link(_listed(consumer, link, content, by_name)))
        return LinkListing(tuple(providers), tuple(consumers), tuple(links))

    def with_external(
        self, owner: str, provider: LinkEnd, shared: SharedLink, network: str | None
    ) -> tuple[LinkListing, ListedLink]:
        """Adds a link from a program outside to a shared provider, unless that very link exists."""
        end = LinkEnd(LinkOwner(OwnerType.EXTERNAL, owner), provider.original_name, provider.name, provider.type)
        consumer, network = self._end("consumer", end), network or shared.content["default_network"]
        instances = [instance | {"address": None} for instance in shared.content["instances"]]
        content = {**shared.content, "default_network": network, "instances": instances}
        link = self._link(ListedLink(consumer.id, provider.id, None, digest(content), link_query(content)))
        consumers = {each.id: each for each in (*self._before.consumers, consumer)}
        links = {each.id: each for each in (*self._before.links, link)}
        return replace(self._before, consumers=(*consumers.values(),), links=(*links.values(),)), link

    def _end(self, kind: str, end: LinkEnd) -> LinkEnd:
        return replace(end, id=self._known.get((kind, end.owner, end.original_name)) or self._next_id(kind))

    def _link(self, link: ListedLink) -> ListedLink:
        return self._known_links.get(_identity(link)) or replace(link, id=self._next_id("link"), created_at=self._now)

    def _next_id(self, kind: str) -> int:
        number: int = getattr(self.ids, kind) + 1
        self.ids = replace(self.ids, **{kind: number})
        return number


def without_link(listing: LinkListing, link: ListedLink) -> LinkListing:
    """Drops a link of a program outside, and its consumer if that has no other."""
    links = tuple(other for other in listing.links if other != link)
    is_unused = all(other.consumer_id != link.consumer_id for other in links)
    consumers = tuple(end for end in listing.consumers if not (is_unused and end.id == link.consumer_id))
    return replace(listing, consumers=consumers, links=links)


def _identity(link: ListedLink) -> tuple[object, ...]:
    return link.consumer_id, link.provider_id, link.provider_deployment, link.digest


def _providers(group: Group) -> Iterator[LinkEnd]:
    for job in group.jobs:
        for link in (*job.provides, *job.switched_off):
            yield _provider(LinkOwner(OwnerType.JOB, job.name, group.name), link)
        for wanted in job.spec.consumes:
            if isinstance(consumed := job.consumes.get(wanted.name), ManualLink) and not _disk_of(consumed):
                yield _provider(LinkOwner(OwnerType.MANUAL, job.name, group.name), Provided(wanted.name, wanted.type))
    for name in group.named_disks:
        yield _provider(LinkOwner(OwnerType.DISK, group.name, group.name), Provided(name, OwnerType.DISK))


def _provider(owner: LinkOwner, link: Provided) -> LinkEnd:
    return LinkEnd(owner, link.renamed_from or link.name, link.name, link.type, shared=link.shared)


def _consumers(group: Group, job: Job) -> Iterator[LinkEnd]:
    for wanted in job.spec.consumes:
        link, name = job.consumes.get(wanted.name), wanted.name
        if isinstance(link, LocalLink | ExternalLink):
            name = link.provided.name if isinstance(link, LocalLink) else link.shared.name
        elif link:
            name = _disk_of(link) or name
        owner = LinkOwner(OwnerType.JOB, job.name, group.name)
        yield LinkEnd(owner, wanted.name, name, wanted.type, optional=wanted.optional)


def _disk_of(link: ManualLink) -> str | None:
    """The name of the disk that a link is to. Unlike one that a manifest spells out, such a link has no address."""
    return None if "address" in link.content else str(link.content["properties"]["name"])


def _listed(
    consumer: LinkEnd, link: Link, content: Mapping[str, Any], providers: Mapping[tuple[LinkOwner, str, str], int]
) -> ListedLink:
    def from_provider_of(owner: LinkOwner) -> ListedLink:
        return ListedLink(consumer.id, providers[owner, consumer.name, consumer.type], None, digest(content), None)

    if isinstance(link, ManualLink) and _disk_of(link):
        owners = [owner for owner, name, _ in providers if (owner.type, name) == (OwnerType.DISK, consumer.name)]
        return from_provider_of(min(owners, key=lambda owner: owner.group != consumer.owner.group))
    if isinstance(link, ManualLink):
        return replace(from_provider_of(replace(consumer.owner, type=OwnerType.MANUAL)), address=content["address"])
    query = content[DNS]["query"] if DNS in content else link_query(content)
    if isinstance(link, ExternalLink):
        return ListedLink(consumer.id, None, link.deployment, digest(content), query)
    return replace(from_provider_of(LinkOwner(OwnerType.JOB, link.job, link.group)), query=query)
