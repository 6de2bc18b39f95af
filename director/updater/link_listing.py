"""Keeps what the links API lists in step with a deployment."""

import time

from models.store import Store
from planners.deployments.link_listing import LinkLister
from planners.domain.link_listing import LinkListing
from planners.domain.plan import Source


def list_links(store: Store, deployment: str, source: Source) -> LinkListing:
    """Stores the listing of a deployment that was planned from `source`. Call it in a transaction."""
    ids, before = store.link_listings.lock(), store.link_listings.get(deployment)
    lister = LinkLister(before or LinkListing(), ids, time.time())
    listing = lister.after_deploy(source.groups, source.software)
    if listing != before:
        store.link_listings.put(deployment, listing, lister.ids)
    return listing
