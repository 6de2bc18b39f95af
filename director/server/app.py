"""Puts the routes behind authentication and size limits, and turns errors into BOSH's form."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

from starlette.applications import Starlette
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, PlainTextResponse, Response
from starlette.routing import Route

from director.redaction import without_paths
from director.server.authentication import Authenticator
from director.server.authorization import Access
from director.server.calls.routes import CALL_ENDPOINTS
from director.server.dashboard.app import Dashboard, Site
from director.server.dashboard.logins import PasswordLogins
from director.server.log import log_fault
from director.server.metrics import Metrics
from director.server.queue import TaskQueue
from director.server.requests import ApiRequest, Endpoint, RefusalError, limited, refuse_nul, status_of, unsupported
from director.server.routes import ENDPOINTS
from director.server.status_watch import StatusWatch
from director.server.uploads import new_upload
from director.tasks.hints import error_for_bosh_cli
from director.tasks.running import explained
from director.workspace import Workspace
from planners.limits import MAX_FILE_BYTES

T = TypeVar("T")

_THREADS = 8
_CHALLENGE = {"WWW-Authenticate": 'Basic realm="director"'}
_METHODS = ("GET", "POST", "PUT", "DELETE", "PATCH", "OPTIONS")


def endpoints(metrics: Metrics) -> list[Endpoint]:
    """Lists every endpoint that the server has. A request is answered by the first that matches."""
    scraped = Endpoint("GET", "/metrics", Access.READ, lambda api_request: metrics.response())
    others = (Endpoint(method, "/{route:path}", Access.TASK, partial(_no_such_route, method)) for method in _METHODS)
    return [*ENDPOINTS, scraped, *others]


def create_app(
    workspace: Workspace, queue: TaskQueue, metrics: Metrics, max_upload_bytes: int, watch: StatusWatch | None = None
) -> Starlette:
    gate = _Gate(workspace, queue, metrics, max_upload_bytes)
    # A browser has one set of cookies for all the ports of a host, which may serve several directors.
    site = Site("/ui", f"__Host-director-{workspace.setting('uuid')[:8]}", has_tls=True)
    logins = PasswordLogins(workspace, gate.authenticator)
    pages = Dashboard(workspace, watch or StatusWatch(workspace), logins, site).routes(metrics.count_request)
    api = [Route(e.path, gate.guarding(e), methods=[e.method]) for e in (*CALL_ENDPOINTS, *endpoints(metrics))]
    return Starlette(routes=[*pages, *api])


class _Gate:
    """Wraps each endpoint in authentication, size limits, error responses and metrics."""

    def __init__(self, workspace: Workspace, queue: TaskQueue, metrics: Metrics, max_upload_bytes: int) -> None:
        self._workspace = workspace
        self._queue = queue
        self._metrics = metrics
        self._max_upload_bytes = max_upload_bytes
        # These threads last, and with them their connections to the database.
        self._threads = ThreadPoolExecutor(_THREADS, "request")
        self._lister = ThreadPoolExecutor(1, "listing")
        self._turns: dict[str, asyncio.Semaphore] = defaultdict(lambda: asyncio.Semaphore(_THREADS // 2))
        """No route may take all the threads."""
        self.authenticator = Authenticator(workspace, self._threads)

    def guarding(self, endpoint: Endpoint) -> Callable[[Request], Awaitable[Response]]:
        async def respond(request: Request) -> Response:
            began = time.monotonic()
            response: Response
            try:
                response = await self._answer(endpoint, request)
            except RefusalError as refusal:
                response = refusal.response
            except ClientDisconnect:
                response = Response(status_code=400)
            except Exception as error:
                problem = explained(error)
                status = status_of(problem.problems[0].code)
                if status >= 500:
                    log_fault("request failed", error, route=f"{endpoint.method} {endpoint.path}")
                description = without_paths(error_for_bosh_cli(problem), self._workspace.path)
                response = RefusalError(status, problem.code, description).response
            self._metrics.count_request(endpoint.method, endpoint.path, response.status_code, time.monotonic() - began)
            return response

        return respond

    async def _answer(self, endpoint: Endpoint, request: Request) -> Response:
        user = await self.authenticator.caller(request.headers.get("Authorization", ""))
        if user is None and endpoint.access is not Access.ANYONE:
            return PlainTextResponse(f"Not authorized: {request.url.path!r}\n", 401, _CHALLENGE)
        api_request = ApiRequest(
            self._workspace, user, request.path_params, request.query_params, request.headers, self._queue
        )
        refuse_nul(api_request)
        if user and not user.may(endpoint.access):
            await self._on_thread(api_request.admit, endpoint.access)
        if endpoint.takes_upload and not request.headers.get("Content-Type", "").startswith("application/json"):
            return await self._answer_upload(endpoint, api_request, request)
        if endpoint.access.changes or endpoint.takes_body:  # No other route has a use for a body.
            chunks = [chunk async for chunk in limited(request, MAX_FILE_BYTES, "make it smaller")]
            api_request = replace(api_request, body=b"".join(chunks))
        if endpoint.reads_all:
            return await asyncio.wrap_future(self._lister.submit(_response, endpoint, api_request))
        async with self._turns[endpoint.path]:
            return await self._on_thread(_response, endpoint, api_request)

    async def _answer_upload(self, endpoint: Endpoint, api_request: ApiRequest, request: Request) -> Response:
        path, file = await self._on_thread(new_upload, self._workspace)
        try:
            async for chunk in limited(request, self._max_upload_bytes, "start the server with a higher --max-upload"):
                await self._on_thread(file.write, chunk)
            await self._on_thread(file.flush)
            return await self._on_thread(_response, endpoint, replace(api_request, upload=path))
        finally:
            await self._on_thread(path.unlink, True)
            await self._on_thread(file.close)

    async def _on_thread(self, function: Callable[..., T], *arguments: Any) -> T:
        return await asyncio.get_running_loop().run_in_executor(self._threads, function, *arguments)


def _response(endpoint: Endpoint, api_request: ApiRequest) -> Response:
    answer = endpoint.answer(api_request)
    return answer if isinstance(answer, Response) else JSONResponse(answer)


def _no_such_route(method: str, api_request: ApiRequest) -> None:
    error = unsupported(f"{method} /{api_request.path['route']}", "see docs/server.md for the commands that it serves")
    raise RefusalError(404, error.code, str(error))
