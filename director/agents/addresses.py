"""Where the agents on a CPI's VMs reach the director. What an operator gives once is remembered."""

import errno
import ipaddress
import re
import socket
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

from director.options import Options
from models.store import Store
from planners.codes import Code
from planners.errors import DirectorError

_FORM = re.compile(
    r"(?:\[(?P<v6>[0-9A-Fa-f:.]+)\]|(?P<host>(?:[A-Za-z0-9][A-Za-z0-9-]{0,62}\.?)++)):(?P<port>[0-9]{1,5})"
)


@dataclass(frozen=True, slots=True)
class Address:
    host: str
    port: int

    @classmethod
    def parse(cls, text: str, flag: str) -> Self:
        found = _FORM.fullmatch(text)
        if not found or not 0 < int(found["port"]) < 65536 or _is_wildcard(found["v6"] or found["host"]):
            raise DirectorError(
                Code.BadUsage,
                f"{flag} cannot be {text!r}",
                "write HOST:PORT, with the address or name at which VMs reach this director",
            )
        return cls(found["v6"] or found["host"], int(found["port"]))

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"

    def bind(self, *, shared: bool = False) -> socket.socket | None:
        """None if the address is another machine's. Raises `OSError` if it is taken or cannot be resolved."""
        family, kind, protocol, _, place = socket.getaddrinfo(self.host, self.port, type=socket.SOCK_STREAM)[0]
        bound = socket.socket(family, kind, protocol)  # Without the protocol asyncio sets no TCP_NODELAY.
        try:
            bound.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, True)
            bound.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEPORT, shared)
            bound.bind(place)
        except OSError as error:
            bound.close()
            if error.errno == errno.EADDRNOTAVAIL:
                return None
            raise
        return bound


@dataclass(frozen=True, slots=True)
class Addresses:
    nats: Address
    external_nats: bool
    blobs: Address

    @classmethod
    def of(cls, settings: Mapping[str, str]) -> Self:
        return cls(
            Address.parse(settings.get("nats_address", "127.0.0.1:4222"), "--nats-address"),
            settings.get("external_nats") == "true",
            Address.parse(settings.get("blob_address", "127.0.0.1:25250"), "--blob-address"),
        )


def remember_addresses(store: Store, options: Options) -> None:
    """Nothing is stored unless all that is given is valid."""
    external = None if options.external_nats is None else str(options.external_nats).lower()
    flags = {"nats_address": options.nats_address, "external_nats": external, "blob_address": options.blob_address}
    given = {name: value for name, value in flags.items() if value is not None}
    if not given:
        return
    Addresses.of(given)
    for name, value in given.items() - store.settings().items():
        store.put_setting(name, value)


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def _is_wildcard(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_unspecified
    except ValueError:
        return False
