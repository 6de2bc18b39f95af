"""What the links API lists for each deployment."""

import json
from collections.abc import Iterator
from contextlib import suppress

from models import tables
from models.codec import decode, to_text
from models.encryption import UndecryptableError
from models.repository import SealedRepository
from planners.domain.link_listing import LinkIds, LinkListing

_IDS = "link_ids"


class LinkListings(SealedRepository):
    """The stored listings. They are encrypted, since a link's digest covers its properties."""

    def get(self, deployment: str) -> LinkListing | None:
        """A deployment's listing, or None if no deploy has stored one."""
        table = tables.LinkListing
        found = self._database.rows(table.select(table.sealed).where(table.deployment == deployment))
        return self._cipher.open(found[0][0], LinkListing) if found else None

    def all(self) -> Iterator[tuple[str, LinkListing]]:
        """Yields each deployment with its listing, unless that is damaged."""
        for deployment, sealed in self._database.rows(tables.LinkListing.select()):
            with suppress(UndecryptableError):
                yield deployment, self._cipher.open(sealed, LinkListing)

    def lock(self) -> LinkIds:
        """Inside a transaction: keeps others from changing any listing, and returns the ids that are given out."""
        self._database.lock_writers()
        found = self._database.rows(tables.Setting.select(tables.Setting.value).where(tables.Setting.name == _IDS))
        return decode(json.loads(found[0][0]), LinkIds) if found else LinkIds()

    def put(self, deployment: str, listing: LinkListing, ids: LinkIds) -> None:
        self._database.put(tables.LinkListing, [(deployment, self._cipher.seal(listing))])
        self._database.put(tables.Setting, [(_IDS, to_text(ids))])

    def remove(self, deployment: str) -> None:
        self._database.remove(tables.LinkListing, [(deployment,)])
