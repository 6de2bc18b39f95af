"""A HOST:PORT at which the director listens or is reached."""

import errno
import ipaddress
import re
import socket
from typing import Self

from planners.codes import Code
from planners.errors import DirectorError
from planners.frozen import frozen

_FORM = re.compile(
    r"(?:\[(?P<v6>[0-9A-Fa-f:.]+)\]|(?P<host>(?:[A-Za-z0-9][A-Za-z0-9-]{0,62}\.?)++)):(?P<port>[0-9]{1,5})"
)


@frozen
class Address:
    """A host and a port."""

    host: str
    port: int

    @classmethod
    def read(cls, text: str) -> Self | None:
        found = _FORM.fullmatch(text)
        if not found or not 0 < int(found["port"]) < 65536:
            return None
        return cls(found["v6"] or found["host"], int(found["port"]))

    @classmethod
    def parse(cls, text: str, flag: str) -> Self:
        """Parses an address that VMs can dial, and raises an error that names `flag` for any other."""
        address = cls.read(text)
        if address is None or _is_wildcard(address.host):
            raise DirectorError(
                Code.BadUsage,
                f"{flag} cannot be {text!r}",
                "write HOST:PORT, with the address or name at which VMs reach this director",
            )
        return address

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"

    def bind(self, *, shared: bool = False) -> socket.socket | None:
        """Returns a socket bound to the address, or None if the address is another machine's.

        Raises `OSError` if it is taken or cannot be resolved.
        """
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
