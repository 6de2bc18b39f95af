"""Serves blobs on a thread of its own. Every process of a director that needs the port shares it."""

import socket
import ssl
import threading
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from starlette.types import ASGIApp

from director.clouds.cpi.blobstore.routes import BlobRoutes
from director.clouds.cpi.blobstore.signing import BlobSigner
from director.clouds.cpi.certificate_authority import CertificateAuthority
from director.system.host_port import Address
from director.system.http import HttpServer
from director.system.tls import trusting
from director.workspace import Workspace
from models.database import Database
from planners.codes import Code
from planners.errors import DirectorError

_FINISH_SECONDS = 300
"""How long transfers may go on once this process is done, since they may belong to another process's task."""
_PROBE_SECONDS = 10

_lock = threading.Lock()
_endpoints: dict[tuple[Path, Address], HttpServer] = {}
_users: Counter[tuple[Path, Address]] = Counter()


@contextmanager
def serving_blobs(workspace: Workspace, authority: CertificateAuthority, address: Address) -> Iterator[None]:
    """Serves blobs while the block runs, unless the address belongs to another machine, which then serves them.

    Blocks that overlap in one process share a thread.
    """
    key = workspace.path, address
    with _lock:
        if key not in _endpoints and (listener := _listener(address, authority)):
            app = BlobRoutes(workspace.store, workspace.blobs, BlobSigner(authority, address)).application()
            tls = authority.for_server(address.host).server_context()
            _endpoints[key] = _BlobServer(workspace.store.database, app, listener, tls)
        _users[key] += 1
    try:
        yield
    finally:
        with _lock:
            _users[key] -= 1
            unused = None if _users[key] else _endpoints.pop(key, None)
        if unused:
            unused.close()


class _BlobServer(HttpServer):
    """The routes read the database on the server's own thread, whose connection is closed with it."""

    def __init__(self, database: Database, app: ASGIApp, listener: socket.socket, tls: ssl.SSLContext) -> None:
        self._database = database
        super().__init__(app, listener, tls, _FINISH_SECONDS, keep_alive=False)

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        await super().shutdown(sockets)
        with suppress(DirectorError):
            self._database.close()


def _listener(address: Address, authority: CertificateAuthority) -> socket.socket | None:
    try:
        listener = address.bind(shared=True)
    except OSError as error:
        raise _unusable(address, error.strerror or str(error)) from None
    if listener is None:
        return None
    if _has_foreign_listener(address, authority):
        listener.close()
        raise _unusable(address, "another program or another director listens there")
    listener.listen(socket.SOMAXCONN)
    return listener


def _has_foreign_listener(address: Address, authority: CertificateAuthority) -> bool:
    """Whether something other than this director already listens at the address.

    The kernel would let two different directors share the port, and each would get some of the other's agents.
    """
    try:
        with socket.create_connection((address.host, address.port), _PROBE_SECONDS) as plain:
            trusting(authority.ca_pem).wrap_socket(plain, server_hostname=address.host).close()
    except ConnectionError:
        return False
    except OSError:
        return True
    return False


def _unusable(address: Address, why: str) -> DirectorError:
    cause = f"blobs cannot be served at {address}: {why}"
    return DirectorError(Code.OperationFailed, cause, "give a free port with --blob-address")
