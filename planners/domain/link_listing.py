"""A deployment's providers, consumers and links as BOSH's links API lists them, each with a lasting id."""

from collections.abc import Mapping
from enum import StrEnum
from typing import Any

from planners.frozen import frozen


class OwnerType(StrEnum):
    JOB = "job"
    DISK = "disk"
    MANUAL = "manual"
    EXTERNAL = "external"


@frozen
class LinkOwner:
    """What provides or consumes a link: a job, a group's disks, or a program outside the director."""

    type: OwnerType
    name: str
    group: str | None = None


@frozen
class LinkEnd:
    """A provider or a consumer. It keeps its id for as long as its owner has a link of its `original_name`."""

    owner: LinkOwner
    original_name: str
    name: str
    """Its alias, or else its original name."""
    type: str
    shared: bool = False
    optional: bool = False
    id: int = 0


@frozen
class ListedLink:
    """A consumer's link to a provider. Whenever what it carries changes, it is another link with another id."""

    consumer_id: int
    provider_id: int | None
    """The id of a provider in the same deployment."""
    provider_deployment: str | None
    """The other deployment in which a provider has the consumer's name and type."""
    digest: str
    query: Mapping[str, Any] | None
    """The DNS query for the provider's instances, unless the link is manual or a disk's."""
    address: str | None = None
    """The address of a manual link."""
    id: int = 0
    created_at: float = 0


@frozen
class LinkListing:
    """The providers, consumers and links of one deployment."""

    providers: tuple[LinkEnd, ...] = ()
    consumers: tuple[LinkEnd, ...] = ()
    links: tuple[ListedLink, ...] = ()

    def consumer_of(self, link: ListedLink) -> LinkEnd:
        return next(consumer for consumer in self.consumers if consumer.id == link.consumer_id)


@frozen
class LinkIds:
    """The highest id of each kind that the director has given out. None is given twice."""

    provider: int = 0
    consumer: int = 0
    link: int = 0
