"""Binds the sockets that the server and `director ui` listen on."""

import socket
from collections.abc import Iterator
from contextlib import contextmanager

from director.system.host_port import Address
from planners.codes import Code
from planners.errors import DirectorError


@contextmanager
def bound(address: Address, flag: str = "--listen") -> Iterator[socket.socket]:
    """Binds a socket without listening yet, so that whoever can connect can also run `print-env`."""
    family = socket.AF_INET6 if ":" in address.host else socket.AF_INET
    # Only if the protocol is named does asyncio set TCP_NODELAY, without which each answer stalls for 40 ms.
    with socket.socket(family, socket.SOCK_STREAM, socket.IPPROTO_TCP) as listener:
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        with socket_errors(address, flag):
            listener.bind((address.host, address.port))
        yield listener


@contextmanager
def socket_errors(address: Address, flag: str = "--listen") -> Iterator[None]:
    try:
        yield
    except OSError as error:
        fix = f"stop what is using it, or name another address with {flag}"
        raise DirectorError(Code.OperationFailed, f"cannot listen on {address}: {error.strerror}", fix) from None
