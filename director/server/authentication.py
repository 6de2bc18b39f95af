"""Finds the caller behind a request's credentials."""

import asyncio
import hmac
import os
from concurrent.futures import Executor, ThreadPoolExecutor

from director.credentials.passwords import hash_password, matches, new_salt
from director.server.authorization import Caller
from director.system.http import basic_credentials
from director.workspace import Workspace
from models.users import User


class Authenticator:
    """Checks a request's token if the settings name a UAA, and otherwise its basic credentials against the users.

    The CLI sends its password with every request, so the slow hash is computed only for a password that has not been
    accepted before. The user is still read each time, so a deletion or a new password counts at once on every server.
    """

    def __init__(self, workspace: Workspace, threads: Executor) -> None:
        self._workspace = workspace
        self._threads = threads
        # Wrong passwords queue up here, and hold up nobody who has been let in before.
        self._hasher = ThreadPoolExecutor(1, "hasher")
        self._key = os.urandom(32)
        self._proofs: dict[str, bytes] = {}

    async def caller(self, authorization: str) -> Caller | None:
        if not authorization:
            return None
        loop = asyncio.get_running_loop()
        caller, unproven = await loop.run_in_executor(self._threads, self._claimed, authorization)
        if unproven is None:
            return caller
        user = await loop.run_in_executor(self._hasher, self._checked, *unproven)
        return caller if user else None

    def _claimed(self, authorization: str) -> tuple[Caller | None, tuple[User | None, str] | None]:
        """Returns who the caller claims to be, with the user and password that still need checking, if any do."""
        store, settings = self._workspace.store, self._workspace.settings()
        if settings.uses_uaa:
            from director.server.tokens import bearer_of

            return bearer_of(authorization, settings, self._workspace.setting("uuid")), None
        if (credentials := basic_credentials(authorization)) is None:
            return None, None
        name, password = credentials
        user = store.users.get(name)
        caller = Caller.of_user(user, store.teams.of("user", name)) if user else None
        return caller, None if user and self._is_proven(user, password) else (user, password)

    def _checked(self, user: User | None, password: str) -> User | None:
        if user is None:
            hash_password(password, new_salt())  # So that the time taken does not tell which names exist.
            return None
        if not (self._is_proven(user, password) or matches(password, user.password_hash)):
            return None
        self._proofs[user.name] = self._proof(user, password)
        return user

    def _is_proven(self, user: User, password: str) -> bool:
        return hmac.compare_digest(self._proofs.get(user.name, b""), self._proof(user, password))

    def _proof(self, user: User, password: str) -> bytes:
        return hmac.digest(self._key, f"{user.password_hash} {password}".encode(), "sha256")
