"""Finds certificates in text. The planner leaves reading them to an `X509` that it is given."""

import re
from collections.abc import Iterable, Iterator, Mapping
from functools import lru_cache
from typing import Any, Protocol

from planners.frozen import frozen

MARK = "-----BEGIN CERTIFICATE-----"
_END = "-----END CERTIFICATE-----"
_BLOCK = re.compile(rf"{MARK}([A-Za-z0-9+/=\s\\]+){_END}")
_LINE_LENGTH = 64


@frozen
class CertificateFacts:
    """What a certificate says of itself."""

    common_name: str
    not_after: float
    """When it expires, in Unix seconds."""
    expiry: str
    """The same moment in ISO 8601."""
    is_ca: bool
    has_key_id: bool = True
    has_issuer_key_id: bool = True


class X509(Protocol):
    """Reads certificates, each given as one PEM block."""

    def read(self, certificate: str) -> CertificateFacts | None:
        """Returns a certificate's facts, or None if it cannot be read."""

    def signs(self, ca: str, certificate: str) -> bool:
        """Whether `ca` has issued `certificate`. A self-signed certificate has issued itself."""


def certificates_in(text: object) -> list[str]:
    """Lists the certificates in a text. Each is laid out in the usual way, so that equal ones compare as equal."""
    if not isinstance(text, str):
        return []
    return [_laid_out(body) for body in _BLOCK.findall(text)]


def own_certificate(value: Any) -> str | None:
    """The certificate that goes with the key of a variable's value: the first of its `certificate`."""
    found = certificates_in(value.get("certificate")) if isinstance(value, Mapping) else []
    return found[0] if found else None


def bundle(certificates: Iterable[str]) -> str:
    return "".join(dict.fromkeys(certificates))


def pem_texts(node: Any, path: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], str]]:
    """Yields each string of a document that holds a certificate or a key, with its path as an ops file writes it."""
    if isinstance(node, str):
        if "-----BEGIN " in node:
            yield path, node
    elif isinstance(node, Mapping):
        for key, item in node.items():
            yield from pem_texts(item, (*path, str(key)))
    elif isinstance(node, list | tuple):
        for index, item in enumerate(node):
            name = item.get("name") if isinstance(item, Mapping) else None
            yield from pem_texts(item, (*path, f"name={name}" if isinstance(name, str) else str(index)))


@lru_cache(4096)
def _laid_out(written: str) -> str:
    body = "".join(written.replace("\\n", "").replace("\\r", "").split())
    lines = [body[start : start + _LINE_LENGTH] for start in range(0, len(body), _LINE_LENGTH)]
    return "\n".join([MARK, *lines, _END, ""])
