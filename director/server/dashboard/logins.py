"""Knows who is behind a browser's cookie: one of the server's users, a UAA's, or whoever opened a printed link."""

import asyncio
import base64
import hmac
import secrets
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import Protocol

from director.server.authentication import Authenticator
from director.server.authorization import Caller
from director.workspace import Workspace
from models.web_sessions import WebSession
from planners.domain.settings import Settings

SESSION_SECONDS = 12 * 3600


def new_key() -> str:
    """Returns a value for a cookie or a link that nobody can guess."""
    return secrets.token_urlsafe(32)


class Logins(Protocol):
    """The sessions of a dashboard, by the key in each browser's cookie."""

    def caller(self, key: str) -> Caller | None: ...

    def end(self, key: str) -> None: ...


class PasswordLogins:
    """The sessions of `director serve`. The user is read anew for each request, as it is in the API."""

    def __init__(self, workspace: Workspace, authenticator: Authenticator) -> None:
        self._workspace = workspace
        self._authenticator = authenticator
        # Logins queue up here, and hold up nobody who has been let in before.
        self._thread = ThreadPoolExecutor(1, "login")

    async def begin(self, name: str, password: str) -> str | None:
        """Returns the key of a new session, or None if the name or the password is wrong."""
        on_thread, key = asyncio.get_running_loop().run_in_executor, new_key()
        session, is_proven = await on_thread(self._thread, self._claimed, name, password)
        if not is_proven:
            credentials = base64.b64encode(f"{name}:{password}".encode()).decode()
            is_proven = await self._authenticator.caller(f"Basic {credentials}") is not None
        if not (session and is_proven):
            return None
        await on_thread(self._thread, self._workspace.store.web_sessions.add, key, session)
        return key

    def caller(self, key: str) -> Caller | None:
        store, settings = self._workspace.store, self._workspace.settings()
        if (session := store.web_sessions.get(key)) is None:
            return None
        if settings.uses_uaa:
            return self._bearer(session.credential, settings) or self._refreshed(key, session, settings)
        user = store.users.get(session.user)
        is_current = user and user.password_hash == session.credential
        return Caller.of_user(user, store.teams.of("user", user.name)) if user and is_current else None

    def end(self, key: str) -> None:
        self._workspace.store.web_sessions.remove(key)

    def _claimed(self, name: str, password: str) -> tuple[WebSession | None, bool]:
        """Returns the session that a login would begin, and whether the password has been checked."""
        settings, expires_at = self._workspace.settings(), time.time() + SESSION_SECONDS
        if not settings.uses_uaa:
            user = self._workspace.store.users.get(name) if name.isprintable() else None
            return WebSession(user.name, expires_at, user.password_hash) if user else None, False
        from director.server.dashboard.uaa import granted

        tokens = granted(settings, grant_type="password", username=name, password=password)
        if tokens and (caller := self._bearer(tokens.access_token, settings)):
            return WebSession(caller.name, expires_at, tokens.access_token, tokens.refresh_token), True
        return None, True

    def _refreshed(self, key: str, session: WebSession, settings: Settings) -> Caller | None:
        """Asks the UAA for a new access token. If it declines, the session ends."""
        from director.server.dashboard.uaa import granted

        old = session.refresh_token
        tokens = granted(settings, grant_type="refresh_token", refresh_token=old) if old else None
        if not (tokens and (caller := self._bearer(tokens.access_token, settings))):
            self.end(key)
            return None
        renewed = replace(session, credential=tokens.access_token, refresh_token=tokens.refresh_token or old)
        self._workspace.store.web_sessions.update(key, renewed)
        return caller

    def _bearer(self, token: str, settings: Settings) -> Caller | None:
        from director.server.tokens import bearer_of

        return bearer_of(f"Bearer {token}", settings, self._workspace.setting("uuid"))


class LinkLogins:
    """The sessions of `director ui`, which end with it. Each begins with a link that works once."""

    def __init__(self, caller: Caller, show_next: Callable[[str], None]) -> None:
        """`show_next` is given a new token whenever the last has been used."""
        self.token = new_key()
        self._caller = caller
        self._show_next = show_next
        self._keys: set[str] = set()
        self._lock = threading.Lock()

    def begin(self, token: str) -> str | None:
        """Returns the key of a new session, or None if the token is wrong or has been used."""
        with self._lock:
            if not hmac.compare_digest(token.encode(), self.token.encode()):
                return None
            self.token, key = new_key(), new_key()
            self._keys.add(key)
            self._show_next(self.token)
        return key

    def caller(self, key: str) -> Caller | None:
        return self._caller if key in self._keys else None

    def end(self, key: str) -> None:
        self._keys.discard(key)
