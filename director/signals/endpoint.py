"""The HTTP endpoint behind the signed URLs. It only stores signals and queues tasks, which other processes read."""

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

from director.signals.alarms import is_firing
from director.signals.bodies import MAX_BODY_BYTES, read_signal
from director.signals.handles import SCALING, SIGNALS, is_signed
from director.signals.policies import signal_policy
from director.signals.receiving import store_signal
from director.system.host_port import Address
from director.system.http import HttpServer
from director.workspace import Workspace
from planners.codes import Code
from planners.digests import digest
from planners.domain.scaling import Dropped
from planners.errors import DirectorError

_MOST_DISCARDED_BYTES = 32 * MAX_BODY_BYTES
_STATE_HEADER = "Director-State"
_ANSWER_SECONDS, _BODY_SECONDS = 3, 30
_WRITERS = 4
"""Each has a connection to the database, which a thousand senders at once must not all open."""
_PATH_LENGTHS = {SIGNALS: 3, SCALING: 4}
_Answer = tuple[HTTPStatus, dict[str, object]]
_STATUSES = {
    Code.ValidationInvalidValue: HTTPStatus.BAD_REQUEST,
    Code.DeploymentNotFound: HTTPStatus.NOT_FOUND,
    Code.InstanceNotFound: HTTPStatus.NOT_FOUND,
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
        status, document = await self._take(Request(scope, receive))
        await JSONResponse(document, status, self._headers)(scope, receive, send)

    async def _take(self, request: Request) -> _Answer:
        if request.method not in ("POST", "PUT"):  # A link that is opened, or previewed in a chat, approves nothing.
            return HTTPStatus.METHOD_NOT_ALLOWED, {"error": "send a signal with POST or PUT"}
        path = self._signed_path(request)
        try:
            body = await asyncio.wait_for(_body(request, MAX_BODY_BYTES if path else 0), _BODY_SECONDS)
        except (ClientDisconnect, TimeoutError):
            return HTTPStatus.BAD_REQUEST, {"error": "the body does not have the length that it announces"}
        if path is None:
            return HTTPStatus.FORBIDDEN, {"error": "the URL's signature is wrong"}
        if body is None:
            return HTTPStatus.REQUEST_ENTITY_TOO_LARGE, {"error": f"a body may have {MAX_BODY_BYTES} bytes"}
        return await asyncio.wrap_future(self._writers.submit(self._answer, path, body))

    def _signed_path(self, request: Request) -> list[str] | None:
        """Returns the parts of the URL's path, if they name a wait condition or a policy whose signature it has."""
        parts = [unquote(part) for part in request.scope["raw_path"].split(b"/")]
        match parts, request.query_params.getlist("signature"):
            case ["", *path], [given] if path and len(path) == _PATH_LENGTHS.get(path[0]):
                if is_signed(self._workspace, path, given):
                    return path
        return None

    def _answer(self, path: list[str], body: bytes) -> _Answer:
        try:
            with closing(self._workspace):
                return self._store(path, body)
        except DirectorError as error:
            if status := _STATUSES.get(error.problems[0].code):
                return status, {"error": str(error)}
            return HTTPStatus.SERVICE_UNAVAILABLE, {"error": "it cannot be stored; try again"}

    def _store(self, path: list[str], body: bytes) -> _Answer:
        """Acts on a signal. One that is dropped is no error, or its sender would try again after the cooldown."""
        kind, deployment, name, *more = path
        if kind == SIGNALS:
            store_signal(self._workspace, deployment, name, read_signal(body))
            return HTTPStatus.OK, {}
        outcome = signal_policy(self._workspace, deployment, name, more[0], is_firing(body))
        return HTTPStatus.OK, {"dropped": outcome.value} if isinstance(outcome, Dropped) else {"task": outcome}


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
