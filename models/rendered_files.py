"""Stores each long rendered file once for its deployment, however many sets of files have it.

A job's files are one document, which maps each path to its text or, for a long text, to `{"text": KEY}`. That key names
a document of its own.
"""

import hmac
import sys
from collections.abc import Iterable, Mapping
from typing import Any

import peewee

from models import tables
from models.database import Database
from models.encryption import Cipher

FILES, TEXT = "files", "text"
_LONGEST_INLINE = 1024
_MOST_KEYS = 500


class LongTexts:
    """Gives long texts their keys. A key depends on the state's own, so that it tells nothing of a secret."""

    def __init__(self, cipher: Cipher) -> None:
        self._cipher = cipher
        self._keys: dict[str, str] = {}

    def split(self, files: Mapping[str, str]) -> tuple[dict[str, Any], dict[str, str]]:
        """Returns the document for a set of files, and the texts that it names, by their keys."""
        keys = {path: self._key_of(text) for path, text in files.items() if len(text) > _LONGEST_INLINE}
        document = {**files, **{path: {TEXT: key} for path, key in keys.items()}}
        return document, {key: files[path] for path, key in keys.items()}

    def _key_of(self, text: str) -> str:
        if text not in self._keys:
            signed = hmac.digest(self._cipher.digest_key, b"file " + text.encode(errors="surrogatepass"), "sha256")
            self._keys[text] = f"{TEXT} {signed[:20].hex()}"
        return self._keys[text]


def is_text_key(key: str) -> bool:
    return key.startswith(f"{TEXT} ")


def read_file_sets(
    database: Database, cipher: Cipher, deployment: str, digests: Iterable[str]
) -> dict[str, dict[str, str]]:
    """Returns the sets of files that are stored whole under some of the digests, by digest."""

    def read(keys: Iterable[str]) -> dict[str, Any]:
        table, opened = tables.Document, dict[str, Any]()
        for some in peewee.chunked(keys, _MOST_KEYS):
            query = table.select(table.key, table.sealed)
            found = database.rows(query.where(table.deployment == deployment, database.among(table.key, some)))
            opened |= {key: cipher.open_plain(sealed) for key, sealed in found}
        return opened

    def keys_in(document: Mapping[str, Any]) -> set[str]:
        return {entry[TEXT] for entry in document.values() if not isinstance(entry, str)}

    def filled(document: Mapping[str, Any]) -> dict[str, str]:
        return {path: entry if isinstance(entry, str) else texts[entry[TEXT]] for path, entry in document.items()}

    documents = read(digests)
    texts = {key: sys.intern(text) for key, text in read(set().union(*map(keys_in, documents.values()))).items()}
    return {digest: filled(document) for digest, document in documents.items() if keys_in(document) <= texts.keys()}


def texts_named(database: Database, cipher: Cipher, deployment: str) -> set[str]:
    """Returns the keys of the long texts that a deployment's stored sets of files have."""
    table = tables.Document
    found = database.rows(table.select(table.sealed).where(table.deployment == deployment, table.kind == FILES))
    entries = (entry for (sealed,) in found for entry in cipher.open_plain(sealed).values())
    return {entry[TEXT] for entry in entries if not isinstance(entry, str)}
