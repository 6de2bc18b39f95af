"""Hashes and checks passwords."""

import hashlib
import hmac
import os

_COST, _BLOCK_SIZE, _LANES = 2**15, 8, 1
_MOST_MEMORY = 256 * 1024 * 1024


def new_salt() -> str:
    return os.urandom(16).hex()


def hash_password(password: str, salt: str) -> str:
    """Hashes a password with scrypt.

    The hash names its own parameters, so that they can rise without locking anyone out.
    """
    return _hashed(password, salt, _COST, _BLOCK_SIZE, _LANES)


def salt_of(password_hash: str) -> str:
    return password_hash.split("$")[4]


def matches(password: str, password_hash: str) -> bool:
    _, cost, block_size, lanes, salt, _ = password_hash.split("$")
    return hmac.compare_digest(_hashed(password, salt, int(cost), int(block_size), int(lanes)), password_hash)


def _hashed(password: str, salt: str, cost: int, block_size: int, lanes: int) -> str:
    secret = password.encode(errors="surrogateescape")
    key = hashlib.scrypt(secret, salt=bytes.fromhex(salt), n=cost, r=block_size, p=lanes, maxmem=_MOST_MEMORY, dklen=32)
    return f"scrypt${cost}${block_size}${lanes}${salt}${key.hex()}"
