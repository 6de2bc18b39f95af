"""The HTTP endpoint behind the signed URLs. It only stores signals; whichever process waits reads them there."""

import errno
import hmac
import json
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from http import HTTPStatus
from http.client import HTTPConnection, HTTPException
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any
from urllib.parse import parse_qs, unquote

from director.signals.bodies import MAX_BODY_BYTES, read_signal
from director.signals.handles import signature
from director.signals.receiving import store_signal
from director.system.host_port import Address
from director.workspace import Workspace
from planners.codes import Code
from planners.digests import digest
from planners.errors import DirectorError

_MOST_DISCARDED_BYTES = 32 * MAX_BODY_BYTES
_STATE_HEADER = "Director-State"
_ANSWER_SECONDS = 3
_STATUSES = {
    Code.ValidationInvalidValue: HTTPStatus.BAD_REQUEST,
    Code.DeploymentNotFound: HTTPStatus.NOT_FOUND,
    Code.ResourceNotFound: HTTPStatus.NOT_FOUND,
}


@contextmanager
def listening(workspace: Workspace) -> Iterator[None]:
    """Any number of processes of one state may listen at once, since any of them can store a signal."""
    server = _bind(workspace)
    thread = threading.Thread(target=server.serve_forever, args=(0.05,), name="signals", daemon=True)
    thread.start()
    try:
        yield
    finally:
        server.shutdown()
        server.server_close()


class _Server(ThreadingHTTPServer):
    request_queue_size = 1024

    def __init__(self, workspace: Workspace, family: socket.AddressFamily, address: Any) -> None:
        self.workspace = workspace
        file = workspace.folder.sqlite_file
        self.state = digest([workspace.setting("uuid"), str(file and file.resolve())])
        """Equal for the processes that store signals in one database; a restored copy has the same uuid."""
        self.address_family = family
        self.writers = threading.Semaphore(4)
        """Each has a connection to the database, which a thousand senders at once must not all open."""
        super().__init__(address, _Handler)

    def server_bind(self) -> None:
        """Without the reverse DNS lookup that an HTTP server makes, which can take many seconds."""
        self.socket.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        self.socket.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEPORT, 1)
        self.socket.bind(self.server_address)
        if self._state_that_listens() not in (None, self.state):
            raise OSError(errno.EADDRINUSE, "another state's director listens there")

    def _state_that_listens(self) -> str | None:
        """The kernel shares the port with any process of this user that offers to, and deals senders out at random."""
        host, port = self.socket.getsockname()[:2]
        connection = HTTPConnection(host, port, timeout=_ANSWER_SECONDS)
        try:
            connection.request("GET", "/")
            return connection.getresponse().getheader(_STATE_HEADER, "")
        except ConnectionError:  # Nobody listens, or the last one is just leaving.
            return None
        except TimeoutError:  # A run that is paused must not keep out the one that takes over its lock.
            return None
        except HTTPException:
            raise OSError(errno.EADDRINUSE, "another program listens there") from None
        finally:
            connection.close()

    def handle_error(self, request: Any, client_address: Any) -> None:
        """A sender that hangs up is its own affair."""


def _bind(workspace: Workspace) -> _Server:
    address = Address.parse(workspace.signal_address, "--signal-address")
    try:
        family, _, _, _, place = socket.getaddrinfo(address.host, address.port, type=socket.SOCK_STREAM)[0]
        return _Server(workspace, family, place)
    except (OSError, ValueError) as error:
        raise DirectorError(
            Code.DirectorError,
            f"signals cannot be received at {address}: {getattr(error, 'strerror', None) or error}",
            "free that port, or give --signal-address a HOST:PORT of this machine that the VMs can reach",
        ) from None


class _RefusedError(Exception):
    def __init__(self, status: HTTPStatus, message: str) -> None:
        super().__init__(message)
        self.status = status


class _Handler(BaseHTTPRequestHandler):
    server: _Server
    protocol_version = "HTTP/1.1"
    timeout = 30

    def do_POST(self) -> None:
        try:
            deployment, condition = self._signed_subject()
            self._store(deployment, condition, self._body())
        except _RefusedError as refusal:
            self._answer(refusal.status, {"error": str(refusal)})
            self._discard_the_rest()
        else:
            self._answer(HTTPStatus.OK, {})

    do_PUT = do_POST  # noqa: N815

    def do_GET(self) -> None:
        """A link that is merely opened, or previewed by a chat program, approves nothing."""
        self._answer(HTTPStatus.METHOD_NOT_ALLOWED, {"error": "send a signal with POST or PUT"})

    def log_message(self, format: str, *args: Any) -> None:
        """A request line holds the signature."""

    def _signed_subject(self) -> tuple[str, str]:
        path, _, query = self.path.partition("?")
        match [unquote(part) for part in path.split("/")], parse_qs(query).get("signature"):
            case ["", "signals", deployment, condition], [given]:
                if hmac.compare_digest(
                    given.encode(), signature(self.server.workspace, deployment, condition).encode()
                ):
                    return deployment, condition
        raise _RefusedError(HTTPStatus.FORBIDDEN, "the URL's signature is wrong")

    def _body(self) -> bytes:
        encoding = self.headers.get("Transfer-Encoding")
        if encoding is None:
            lengths = set(self.headers.get_all("Content-Length") or ["0"])
            return self._read(",".join(lengths), 10, MAX_BODY_BYTES)
        if encoding.strip().lower() != "chunked":
            raise _RefusedError(HTTPStatus.BAD_REQUEST, "the body's transfer encoding is not supported")
        body = bytearray()
        while chunk := self._read(self._line().partition(";")[0], 16, MAX_BODY_BYTES - len(body)):
            body += chunk
            self._line()
        self._line()
        return bytes(body)

    def _line(self) -> str:
        return self.rfile.readline(1024).decode("latin-1")

    def _read(self, length: str, base: int, room: int) -> bytes:
        with suppress(ValueError):
            size = int(length, base)
            if size > room:
                raise _RefusedError(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, f"a body may have {MAX_BODY_BYTES} bytes")
            if size >= 0 and len(data := self.rfile.read(size)) == size:
                return data
        raise _RefusedError(HTTPStatus.BAD_REQUEST, "the body does not have the length that it announces")

    def _store(self, deployment: str, condition: str, body: bytes) -> None:
        workspace = self.server.workspace
        try:
            signal = read_signal(body)
            with self.server.writers:
                try:
                    store_signal(workspace, deployment, condition, signal)
                finally:
                    workspace.close()
        except DirectorError as error:
            status = _STATUSES.get(error.problems[0].code)
            raise _RefusedError(
                status or HTTPStatus.SERVICE_UNAVAILABLE, str(error) if status else "it cannot be stored; try again"
            ) from None

    def _answer(self, status: HTTPStatus, document: dict[str, str]) -> None:
        body = json.dumps(document).encode() + b"\n"
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.send_header("Allow", "POST, PUT")
        self.send_header(_STATE_HEADER, self.server.state)
        self.send_header("Connection", "close")
        self.end_headers()
        self.wfile.write(body)

    def _discard_the_rest(self) -> None:
        """Closing on a sender that is still writing would reset the connection before it has read the answer."""
        self.connection.shutdown(socket.SHUT_WR)
        self.connection.settimeout(2)
        for _ in range(_MOST_DISCARDED_BYTES // 65536):
            if not self.rfile.read(65536):
                return
