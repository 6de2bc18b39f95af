"""The HTTP endpoint behind the signed URLs. It only stores signals; whichever process waits reads them there."""

import asyncio
import errno
import os
import socket
from collections.abc import Iterator
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from http import HTTPStatus
from http.client import HTTPConnection, HTTPException
from urllib.parse import unquote

from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse
from starlette.types import Receive, Scope, Send

from director.signals.bodies import MAX_BODY_BYTES, read_signal
from director.signals.handles import is_signed
from director.signals.receiving import store_signal
from director.system.host_port import Address
from director.system.http import HttpServer
from director.workspace import Workspace
from planners.codes import Code
from planners.digests import digest
from planners.errors import DirectorError

_MOST_DISCARDED_BYTES = 32 * MAX_BODY_BYTES
_STATE_HEADER = "Director-State"
_ANSWER_SECONDS, _BODY_SECONDS = 3, 30
_WRITERS = 4
"""Each has a connection to the database, which a thousand senders at once must not all open."""
_STATUSES = {
    Code.ValidationInvalidValue: HTTPStatus.BAD_REQUEST,
    Code.DeploymentNotFound: HTTPStatus.NOT_FOUND,
    Code.ResourceNotFound: HTTPStatus.NOT_FOUND,
}


@contextmanager
def listening(workspace: Workspace) -> Iterator[None]:
    """Takes signals during the block. Any number of processes of one state may do so at once."""
    file = workspace.folder.sqlite_file
    state = digest([workspace.setting("uuid"), str(file and file.resolve())])  # A restored copy has the same uuid.
    listener = _listener(Address.parse(workspace.signal_address, "--signal-address"), state)
    with listener, ThreadPoolExecutor(_WRITERS, "signals") as writers:
        endpoint = _Endpoint(workspace, state, writers)
        with closing(HttpServer(endpoint, listener, None, _ANSWER_SECONDS, keep_alive=False)):
            yield


def _listener(address: Address, state: str) -> socket.socket:
    try:
        with ExitStack() as on_failure:
            if (listener := address.bind(shared=True)) is None:
                raise OSError(os.strerror(errno.EADDRNOTAVAIL))
            on_failure.enter_context(listener)
            if _state_that_listens(*listener.getsockname()[:2]) not in (None, state):
                raise OSError("another state's director listens there")
            listener.listen(socket.SOMAXCONN)
            on_failure.pop_all()
    except (OSError, ValueError) as error:
        raise DirectorError(
            Code.DirectorError,
            f"signals cannot be received at {address}: {getattr(error, 'strerror', None) or error}",
            "free that port, or give --signal-address a HOST:PORT of this machine that the VMs can reach",
        ) from None
    return listener


def _state_that_listens(host: str, port: int) -> str | None:
    """Asks who else is on the port. The kernel would share it with any process of this user that offers to."""
    with closing(HTTPConnection(host, port, timeout=_ANSWER_SECONDS)) as connection:
        try:
            connection.request("GET", "/")
            return connection.getresponse().getheader(_STATE_HEADER, "")
        except ConnectionError:  # Nobody listens, or the last one is just leaving.
            return None
        except TimeoutError:  # A run that is paused must not keep out the one that takes over its lock.
            return None
        except HTTPException:
            raise OSError("another program listens there") from None


class _Endpoint:
    """The ASGI application. Its answers name the state, which is equal for all that store signals in one database."""

    def __init__(self, workspace: Workspace, state: str, writers: Executor) -> None:
        self._workspace = workspace
        self._headers = {"Allow": "POST, PUT", _STATE_HEADER: state}
        self._writers = writers

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        status, error = await self._take(Request(scope, receive))
        await JSONResponse({"error": error} if error else {}, status, self._headers)(scope, receive, send)

    async def _take(self, request: Request) -> tuple[HTTPStatus, str]:
        if request.method not in ("POST", "PUT"):  # A link that is opened, or previewed in a chat, approves nothing.
            return HTTPStatus.METHOD_NOT_ALLOWED, "send a signal with POST or PUT"
        subject = self._signed_subject(request)
        try:
            body = await asyncio.wait_for(_body(request, MAX_BODY_BYTES if subject else 0), _BODY_SECONDS)
        except (ClientDisconnect, TimeoutError):
            return HTTPStatus.BAD_REQUEST, "the body does not have the length that it announces"
        if subject is None:
            return HTTPStatus.FORBIDDEN, "the URL's signature is wrong"
        if body is None:
            return HTTPStatus.REQUEST_ENTITY_TOO_LARGE, f"a body may have {MAX_BODY_BYTES} bytes"
        return await asyncio.wrap_future(self._writers.submit(self._store, *subject, body))

    def _signed_subject(self, request: Request) -> tuple[str, str] | None:
        """Returns the deployment and the condition that the URL names, if its signature is theirs."""
        parts = [unquote(part) for part in request.scope["raw_path"].split(b"/")]
        match parts, request.query_params.getlist("signature"):
            case ["", "signals", deployment, condition], [given]:
                if is_signed(self._workspace, deployment, condition, given):
                    return deployment, condition
        return None

    def _store(self, deployment: str, condition: str, body: bytes) -> tuple[HTTPStatus, str]:
        try:
            with closing(self._workspace):
                store_signal(self._workspace, deployment, condition, read_signal(body))
        except DirectorError as error:
            status = _STATUSES.get(error.problems[0].code)
            return (
                (status, str(error)) if status else (HTTPStatus.SERVICE_UNAVAILABLE, "it cannot be stored; try again")
            )
        return HTTPStatus.OK, ""


async def _body(request: Request, most_bytes: int) -> bytes | None:
    """Returns the body, or None if it is too long.

    It reads on past the limit, since closing on a sender that is still writing would keep the answer from it.
    """
    body, size = bytearray(), 0
    async for chunk in request.stream():
        size += len(chunk)
        if size <= most_bytes:
            body += chunk
        elif size > _MOST_DISCARDED_BYTES:
            break
    return bytes(body) if size <= most_bytes else None
