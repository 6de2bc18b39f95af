"""Encrypts whatever may hold a secret, under a key that is kept outside the database."""

import os
import zlib
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, TypeVar

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from models.codec import decode, from_text, to_text
from planners.codes import Code
from planners.errors import DirectorError

T = TypeVar("T")

KEY_BYTES = 32
_NONCE_BYTES = 12


class UndecryptableError(DirectorError):
    """A stored value is damaged, or was encrypted with another key."""


class Cipher:
    """Encrypts and decrypts stored values.

    A sealed value is a nonce, then its JSON, compressed and encrypted with AES-256-GCM. `keys` are all that the state
    has had, the oldest first. Only the newest encrypts. `reread` gets them anew, if another process may have added one.
    """

    def __init__(self, keys: Sequence[bytes], reread: Callable[[], Sequence[bytes]] | None = None) -> None:
        self._reread = reread
        self.use(keys)

    def use(self, keys: Sequence[bytes]) -> None:
        self.keys, self.key, self._cipher = tuple(keys), keys[-1], AESGCM(keys[-1])

    def catch_up(self) -> None:
        """Takes up the keys that another process has added. One that lives long does this before it writes."""
        if self._reread:
            self.use(list(dict.fromkeys([*self.keys, *self._reread()])))

    @property
    def digest_key(self) -> bytes:
        """The key of the stored digests of secrets. It is the first one, since digests must stay comparable."""
        return self.keys[0]

    def seal(self, value: object) -> bytes:
        nonce = os.urandom(_NONCE_BYTES)
        return nonce + self._cipher.encrypt(nonce, zlib.compress(to_text(value).encode(), 1), None)

    def open(self, sealed: bytes, kind: type[T]) -> T:
        return decode(self.open_plain(sealed), kind)

    def open_plain(self, sealed: bytes) -> Any:
        sealed = bytes(sealed)
        try:
            data = self._cipher.decrypt(sealed[:_NONCE_BYTES], sealed[_NONCE_BYTES:], None)
        except (InvalidTag, ValueError):
            data = self._decrypt_with_any_key(sealed)
        return from_text(zlib.decompress(data))

    def _decrypt_with_any_key(self, sealed: bytes) -> bytes:
        self.catch_up()
        for key in self.keys:
            with suppress(InvalidTag, ValueError):
                return AESGCM(key).decrypt(sealed[:_NONCE_BYTES], sealed[_NONCE_BYTES:], None)
        raise UndecryptableError(
            Code.StateUnusable,
            "a stored value cannot be decrypted with the key in the state folder",
            "put back the 'key' file that belongs to this database, from its first state folder or a backup",
        )
