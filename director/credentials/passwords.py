"""Hashes and checks the passwords of the server's users."""

import hashlib
import hmac
import os
from collections.abc import Sequence

ADMIN = "admin"
_COST, _BLOCK_SIZE, _LANES = 2**15, 8, 1
_MOST_MEMORY = 256 * 1024 * 1024


def new_salt() -> str:
    return os.urandom(16).hex()


def hash_password(password: str, salt: str) -> str:
    """Hashes a password with scrypt.

    The hash names its own parameters, so that they can rise without locking anyone out.
    """
    return _hashed(password, salt, _COST, _BLOCK_SIZE, _LANES)


def derived_password(key: bytes, salt: str) -> str:
    """Computes the admin's generated password from the state's key and a salt.

    The password is stored nowhere. Whoever has the key can open every secret anyway.
    """
    return hmac.digest(key, f"admin password {salt}".encode(), "sha256")[:16].hex()


def generated_password(keys: Sequence[bytes], password_hash: str) -> str | None:
    """Returns the password of a hash, if it was derived from one of the keys."""
    candidates = (derived_password(key, password_hash.split("$")[4]) for key in reversed(keys))
    return next((password for password in candidates if matches(password, password_hash)), None)


def matches(password: str, password_hash: str) -> bool:
    _, cost, block_size, lanes, salt, _ = password_hash.split("$")
    return hmac.compare_digest(_hashed(password, salt, int(cost), int(block_size), int(lanes)), password_hash)


def _hashed(password: str, salt: str, cost: int, block_size: int, lanes: int) -> str:
    secret = password.encode(errors="surrogateescape")
    key = hashlib.scrypt(secret, salt=bytes.fromhex(salt), n=cost, r=block_size, p=lanes, maxmem=_MOST_MEMORY, dklen=32)
    return f"scrypt${cost}${block_size}${lanes}${salt}${key.hex()}"
