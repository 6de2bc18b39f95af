"""Who is logged in to the dashboard. The sessions are in the database, so that every server knows them."""

import time
from dataclasses import field
from hashlib import sha256

from models import tables
from models.repository import SealedRepository
from planners.frozen import frozen


@frozen
class WebSession:
    """One browser's login."""

    user: str
    expires_at: float
    credential: str = field(repr=False)
    """What it was begun with, and lasts no longer than: the user's password hash, or a UAA's access token."""
    refresh_token: str | None = field(default=None, repr=False)


class WebSessions(SealedRepository):
    """The stored sessions, by the key in a browser's cookie. Only a digest of that key is stored."""

    def get(self, key: str) -> WebSession | None:
        """Returns a session, unless it has ended."""
        table = tables.WebSession
        query = table.select(table.expires_at, table.sealed).where(table.digest == _digest(key))
        for expires_at, sealed in self._database.rows(query.where(table.expires_at > time.time())):
            user, credential, refresh_token = self._cipher.open_plain(sealed)
            return WebSession(user, expires_at, credential, refresh_token)
        return None

    def add(self, key: str, session: WebSession) -> None:
        """Stores a new session, and drops those that have expired."""
        table = tables.WebSession
        with self._database.writing():
            self._database.change(table.delete().where(table.expires_at <= time.time()))
            self._database.put(table, [(_digest(key), session.expires_at, self._sealed(session))])

    def update(self, key: str, session: WebSession) -> None:
        """Gives a session new tokens. One that has been removed meanwhile stays removed."""
        table = tables.WebSession
        self._database.change(table.update(sealed=self._sealed(session)).where(table.digest == _digest(key)))

    def remove(self, key: str) -> None:
        self._database.remove(tables.WebSession, [(_digest(key),)])

    def _sealed(self, session: WebSession) -> bytes:
        self._cipher.catch_up()
        return self._cipher.seal([session.user, session.credential, session.refresh_token])


def _digest(key: str) -> str:
    return sha256(key.encode()).hexdigest()
