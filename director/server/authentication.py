"""Finds the user behind a request's basic credentials."""

import asyncio
import hmac
import os
from concurrent.futures import Executor, ThreadPoolExecutor

from director.credentials.passwords import hash_password, matches, new_salt
from director.system.http import basic_credentials
from models.users import User, Users


class Authenticator:
    """Checks a request's basic credentials against the stored users.

    The CLI sends its password with every request, so the slow hash is computed only for a password that has not been
    accepted before. The user is still read each time, so a deletion or a new password counts at once on every server.
    """

    def __init__(self, users: Users, threads: Executor) -> None:
        self._users = users
        self._threads = threads
        # Wrong passwords queue up here, and hold up nobody who has been let in before.
        self._hasher = ThreadPoolExecutor(1, "hasher")
        self._key = os.urandom(32)
        self._proofs: dict[str, bytes] = {}

    async def user(self, authorization: str) -> User | None:
        if (credentials := basic_credentials(authorization)) is None:
            return None
        name, password = credentials
        loop = asyncio.get_running_loop()
        user = await loop.run_in_executor(self._threads, self._users.get, name)
        if user and self._is_proven(user, password):
            return user
        return await loop.run_in_executor(self._hasher, self._checked, user, password)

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
