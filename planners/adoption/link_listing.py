"""BOSH's providers, consumers and links, with the ids that its links API has given out."""

from planners.adoption.links import LinkContents, current_link
from planners.adoption.rows import BoshRows, Row
from planners.adoption.variables import variable_sets
from planners.digests import digest
from planners.dns.names import link_query
from planners.domain.link_listing import LinkEnd, LinkIds, LinkListing, LinkOwner, ListedLink, OwnerType
from planners.domain.rendering import DNS

VARIABLE = "variable"
"""The type of a consumer that is a certificate."""


def link_ids(bosh: BoshRows) -> LinkIds:
    return LinkIds(*map(bosh.last_id, ("link_provider_intents", "link_consumer_intents", "links")))


def link_listing(bosh: BoshRows, deployment: Row, contents: LinkContents) -> LinkListing:
    """Lists a deployment's links. A program outside keeps all of its links, and a job its newest of each name."""
    providers = [
        _end(provider, intent, shared=bool(intent["shared"]))
        for provider in bosh.where("link_providers", "deployment_id", deployment["id"])
        for intent in bosh.where("link_provider_intents", "link_provider_id", provider["id"])
    ]
    consumers, links = [], []
    for consumer in bosh.where("link_consumers", "deployment_id", deployment["id"]):
        if consumer["type"] == VARIABLE:  # The manifest says what a certificate consumes, and no listing has that.
            continue
        for intent in bosh.where("link_consumer_intents", "link_consumer_id", consumer["id"]):
            consumers.append(_end(consumer, intent, optional=bool(intent["optional"])))
            is_outside = consumer["type"] == OwnerType.EXTERNAL
            every, current = bosh.where("links", "link_consumer_intent_id", intent["id"]), current_link(bosh, intent)
            links += [_link(bosh, row, deployment, contents) for row in every if is_outside or row is current]
    return LinkListing(tuple(providers), tuple(consumers), tuple(links))


def _end(owner: Row, intent: Row, shared: bool = False, optional: bool = False) -> LinkEnd:
    names = intent["original_name"], intent["name"] or intent["original_name"]
    link_owner = LinkOwner(OwnerType(owner["type"]), owner["name"], owner["instance_group"] or None)
    return LinkEnd(link_owner, *names, intent["type"], shared, optional, intent["id"])


def _link(bosh: BoshRows, link: Row, deployment: Row, contents: LinkContents) -> ListedLink:
    content = contents.consumed(link, deployment["name"], variable_sets(bosh, deployment["id"])[0])
    has_instances = "instance_group" in content
    other = content["deployment_name"] if has_instances and content["deployment_name"] != deployment["name"] else None
    return ListedLink(
        link["link_consumer_intent_id"],
        None if other else link["link_provider_intent_id"],
        other,
        digest(content),
        (content[DNS]["query"] if DNS in content else link_query(content)) if has_instances else None,
        None if has_instances else content.get("address"),
        link["id"],
        link["created_at"] or 0,
    )
