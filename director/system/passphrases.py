"""Encrypts a file of any size with a passphrase.

The result is a line that names the format, a salt, and then the file in chunks. Each chunk is encrypted with
AES-256-GCM under a key from scrypt, and its nonce holds its number and whether it is the last, so that no chunk can be
moved or dropped.
"""

import hashlib
import os
import unicodedata
from collections.abc import Iterator
from itertools import count
from pathlib import Path
from typing import BinaryIO

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

_HEADING = b"director encrypted file 1\n"
_SALT_BYTES, _TAG_BYTES, _CHUNK_BYTES = 16, 16, 2**20


def is_encrypted(file: Path) -> bool:
    with file.open("rb") as stream:
        return stream.read(len(_HEADING)) == _HEADING


def encrypt_file(source: Path, target: Path, passphrase: str) -> Path:
    salt = os.urandom(_SALT_BYTES)
    cipher = _cipher(passphrase, salt)
    with source.open("rb") as plain, target.open("wb") as encrypted:
        encrypted.write(_HEADING + salt)
        encrypted.writelines(cipher.encrypt(nonce, chunk, None) for nonce, chunk in _chunks(plain, _CHUNK_BYTES))
    return target


def decrypt_file(source: Path, target: Path, passphrase: str) -> Path | None:
    """Returns None if the passphrase is wrong or the file is not whole."""
    with source.open("rb") as encrypted, target.open("wb") as plain:
        encrypted.seek(len(_HEADING))
        cipher = _cipher(passphrase, encrypted.read(_SALT_BYTES))
        try:
            plain.writelines(
                cipher.decrypt(n, chunk, None) for n, chunk in _chunks(encrypted, _CHUNK_BYTES + _TAG_BYTES)
            )
        except InvalidTag:
            return None
    return target


def _cipher(passphrase: str, salt: bytes) -> AESGCM:
    secret = unicodedata.normalize("NFC", passphrase).encode(errors="surrogateescape")
    return AESGCM(hashlib.scrypt(secret, salt=salt, n=2**17, r=8, p=1, maxmem=2**28, dklen=32))


def _chunks(stream: BinaryIO, size: int) -> Iterator[tuple[bytes, bytes]]:
    """Yields each chunk with its nonce. The last one is the first that is short, and may be empty."""
    for number in count():
        chunk = stream.read(size)
        yield number.to_bytes(11) + bytes([len(chunk) < size]), chunk
        if len(chunk) < size:
            return
