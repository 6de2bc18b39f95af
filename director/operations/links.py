"""The links API: lists a deployment's providers, consumers and links, and links programs outside to shared ones."""

import time
from collections.abc import Sequence
from typing import NamedTuple

from director.options import Operator
from director.pipeline.planning import drafting_revision
from director.tasks.running import record_event
from director.updater.link_listing import list_links
from director.workspace import Workspace
from planners.codes import Code
from planners.deployments.link_listing import LinkLister, without_link
from planners.dns.names import group_name, numbers_of_azs
from planners.domain.link_listing import LinkEnd, LinkListing, ListedLink, OwnerType
from planners.domain.request import Request, Verb
from planners.errors import DirectorError


class FoundLink(NamedTuple):
    deployment: str
    listing: LinkListing
    link: ListedLink


def listing_of(workspace: Workspace, deployment: str) -> LinkListing:
    """Returns what the last deploy that succeeded has left. If it stored no listing, it is planned again for one."""
    store = workspace.store
    record = store.deployments.record(deployment)
    if listing := store.link_listings.get(deployment):
        return listing
    if not (record.succeeded and (revision := store.revisions.in_force(deployment))):
        return LinkListing()
    with drafting_revision(workspace, revision) as draft:
        source = draft.make_plan(Request(Verb.START)).plan.root.source
    assert source is not None
    with store.database.writing():
        store.link_listings.lock()
        return store.link_listings.get(deployment) or list_links(store, deployment, source)


def provider_of(workspace: Workspace, listing: LinkListing, link: ListedLink) -> LinkEnd | None:
    """Returns a link's provider, or None if that is gone."""
    if link.provider_deployment is None:
        return next((end for end in listing.providers if end.id == link.provider_id), None)
    if not workspace.store.deployments.find(link.provider_deployment):
        return None
    consumer, providers = listing.consumer_of(link), listing_of(workspace, link.provider_deployment).providers
    return next(
        (end for end in providers if end.shared and (end.name, end.type) == (consumer.name, consumer.type)), None
    )


def find_provider(workspace: Workspace, provider_id: str) -> tuple[str, LinkEnd]:
    for deployment, listing in workspace.store.link_listings.all():
        for provider in listing.providers:
            if str(provider.id) == provider_id:
                return deployment, provider
    raise DirectorError(Code.LinkProviderLookupError, f"Invalid link_provider_id: {provider_id}")


def find_link(workspace: Workspace, link_id: str) -> FoundLink:
    for deployment, listing in workspace.store.link_listings.all():
        for link in listing.links:
            if str(link.id) == link_id:
                return FoundLink(deployment, listing, link)
    raise DirectorError(Code.LinkLookupError, f"Invalid link id: {link_id}")


def create_link(
    workspace: Workspace, operator: Operator, provider_id: str, owner: str, network: str | None
) -> FoundLink:
    """Links a program outside to a shared provider. Asked again, it gives the same link until the provider changes."""
    store = workspace.store
    with store.database.writing():
        ids = store.link_listings.lock()
        deployment, provider = find_provider(workspace, provider_id)
        wanted = provider.name, provider.type, provider.owner.group
        offered = store.deployments.record(deployment).shared_links
        shared = next((s for s in offered if (s.name, s.type, s.content["instance_group"]) == wanted), None)
        if not (provider.shared and shared):
            raise DirectorError(Code.LinkProviderNotSharedError, "Provider not `shared`")
        if network not in (None, *shared.networks):
            cause = f"Can't resolve network: `{network}` in provider id: {provider.id} for `{owner}`"
            raise DirectorError(Code.LinkNetworkLookupError, cause)
        lister = LinkLister(listing_of(workspace, deployment), ids, time.time())
        listing, link = lister.with_external(owner, provider, shared, network)
        if lister.ids != ids:
            store.link_listings.put(deployment, listing, lister.ids)
            record_event(store, operator, "create", "link", str(link.id), deployment=deployment)
    return FoundLink(deployment, listing, link)


def delete_link(workspace: Workspace, operator: Operator, link_id: str) -> None:
    store = workspace.store
    with store.database.writing():
        ids = store.link_listings.lock()
        deployment, listing, link = find_link(workspace, link_id)
        if listing.consumer_of(link).owner.type is not OwnerType.EXTERNAL:
            raise DirectorError(Code.LinkNotExternalError, "Error deleting link: not a external link")
        store.link_listings.put(deployment, without_link(listing, link), ids)
        record_event(store, operator, "delete", "link", link_id, deployment=deployment)


def address_of(workspace: Workspace, link: ListedLink, azs: Sequence[str], status: str | None) -> str | None:
    """Returns the DNS name for those of a link's instances that are in `azs` and have `status`, or a manual address."""
    az_ids = workspace.store.dns.ids().azs
    if unknown := [az for az in azs if az not in az_ids]:
        raise DirectorError(Code.LinkInvalidAzsError, f"az {unknown[0]} is not valid")
    return group_name(link.query, numbers_of_azs(azs, az_ids), status) if link.query else link.address
