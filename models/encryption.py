"""Encrypts whatever may hold a secret, under a key that is kept outside the database."""

import os
import zlib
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

    A sealed value is a nonce, then its JSON, compressed and encrypted with AES-256-GCM.
    """

    def __init__(self, key: bytes) -> None:
        self.key = key
        self._cipher = AESGCM(key)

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
            raise UndecryptableError(
                Code.StateUnusable,
                "a stored value cannot be decrypted with the key in the state folder",
                "put back the 'key' file that belongs to this database, from its first state folder or a backup",
            ) from None
        return from_text(zlib.decompress(data))
