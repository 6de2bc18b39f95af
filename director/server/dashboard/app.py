"""Puts the pages behind a login, refuses forms from other sites, and turns errors into pages."""

import asyncio
import hmac
import re
import time
from collections.abc import Awaitable, Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeVar
from urllib.parse import parse_qsl, quote, urlsplit

from starlette.requests import ClientDisconnect, Request
from starlette.responses import RedirectResponse, Response
from starlette.routing import Route

from director.redaction import without_paths
from director.server.dashboard import deployments, estate, proposals, tasks  # noqa: F401 (they declare pages)
from director.server.dashboard.logins import LinkLogins, PasswordLogins, new_key
from director.server.dashboard.pages import PAGES, Page, PageRequest
from director.server.dashboard.rendering import static_files
from director.server.log import log_fault
from director.server.requests import RefusalError, limited, refuse_nul, status_of
from director.server.status_watch import StatusWatch
from director.tasks.running import explained
from director.workspace import Workspace
from planners.codes import Code

T = TypeVar("T")
_Answer = Callable[[PageRequest], Awaitable[Response]]
_Counter = Callable[[str, str, int, float], None]

_THREADS = 4
_MOST_FORM_BYTES = 2**20
_KEY = re.compile(r"[\w-]{43}", re.ASCII)
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
        "form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "X-Frame-Options": "DENY",
}
_TITLES = {400: "That did not work", 403: "Not allowed", 404: "Not found", 413: "Too large"}


@dataclass(frozen=True)
class Site:
    """Where a dashboard is served: its path, without a slash at the end, and its cookie."""

    root: str
    cookie: str
    has_tls: bool


class Dashboard:
    """The routes of the pages, the static files, and logging in and out."""

    def __init__(
        self, workspace: Workspace, watch: StatusWatch, logins: PasswordLogins | LinkLogins, site: Site
    ) -> None:
        self._workspace = workspace
        self._watch = watch
        self._logins = logins
        self._site = site
        # These threads are the dashboard's own, so that pages hold up no request to the API.
        self._threads = ThreadPoolExecutor(_THREADS, "page")

    def routes(self, count: _Counter | None = None) -> list[Route]:
        """`count` is given the method, the route, the status and the seconds of each request."""
        answers: list[tuple[str, str, _Answer]] = [
            ("GET", "", self._go_home),
            ("GET", "/static/{name}", self._static_file),
            ("GET", "/login", self._offer_login),
            ("POST", "/login", self._log_in),
            ("POST", "/logout", self._log_out),
            *((page.method, page.path, partial(self._on_thread, self._page, page)) for page in PAGES),
            *((method, "/{rest:path}", _no_such_page) for method in ("GET", "POST")),
        ]
        root = self._site.root
        return [
            Route(root + path, self._guarding(root + path, answer, count), methods=[method])
            for method, path, answer in answers
        ]

    def _guarding(
        self, route: str, answer: _Answer, count: _Counter | None
    ) -> Callable[[Request], Awaitable[Response]]:
        async def respond(http: Request) -> Response:
            site, began = self._site, time.monotonic()
            sent = http.cookies.get(site.cookie, "")
            key = sent if _KEY.fullmatch(sent) else new_key()
            location = quote(http.scope["path"].removeprefix(site.root))
            parameters = http.path_params, http.query_params, http.headers
            request = PageRequest(self._workspace, None, *parameters, site.root, location, self._watch, key)
            try:
                if answer != self._static_file and key == sent:
                    request = replace(request, user=await self._on_thread(self._logins.caller, key))
                refuse_nul(request)
                if http.method == "POST":
                    request = replace(request, form=await _form(http, request.form_token))
                response = await answer(request)
            except ClientDisconnect:
                response = Response(status_code=400)
            except Exception as error:
                response = await self._on_thread(_error_page, request, error)
            response.headers.update(_HEADERS)
            response.headers.setdefault("Cache-Control", "no-store")
            if count:
                count(http.method, route, response.status_code, time.monotonic() - began)
            return response

        return respond

    def _page(self, page: Page, request: PageRequest) -> Response:
        if request.user is None:
            wanted = request.here().removeprefix(request.root) if page.method == "GET" else "/"
            return request.go_to("login", next=wanted != "/" and wanted)
        request.admit(page.access)
        return page.answer(request)

    async def _go_home(self, request: PageRequest) -> Response:
        return request.go_to()

    async def _static_file(self, request: PageRequest) -> Response:
        if (file := static_files().get(request.path["name"])) is None:
            return await _no_such_page(request)
        return Response(file.content, media_type=file.media_type, headers={"Cache-Control": "max-age=31536000"})

    async def _offer_login(self, request: PageRequest) -> Response:
        if isinstance(self._logins, LinkLogins) and (key := self._logins.begin(request.query.get("token", ""))):
            return self._with_cookie(request.go_to(), key)
        if request.user:
            return _onwards(request, request.query)
        if isinstance(self._logins, LinkLogins):
            return await self._on_thread(request.show, "link", 403)
        return await self._login_form(request, request.query, has_failed=False)

    async def _log_in(self, request: PageRequest) -> Response:
        if not isinstance(self._logins, PasswordLogins):
            return await _no_such_page(request)
        if key := await self._logins.begin(request.form.get("username", ""), request.form.get("password", "")):
            if request.user:
                await self._on_thread(self._logins.end, request.key)
            return self._with_cookie(_onwards(request, request.form), key)
        return await self._login_form(request, request.form, has_failed=True)

    async def _login_form(self, request: PageRequest, given: Mapping[str, str], has_failed: bool) -> Response:
        """Shows the form. Its cookie stands for no session, and only ties the form to this browser."""
        values = {"next": given.get("next", ""), "name": given.get("username", ""), "has_failed": has_failed}
        show = partial(replace(request, user=None).show, "login", 403 if has_failed else 200, **values)
        return self._with_cookie(await self._on_thread(show), request.key)

    async def _log_out(self, request: PageRequest) -> Response:
        if request.user:
            await self._on_thread(self._logins.end, request.key)
        return self._with_cookie(request.go_to("login"), new_key())

    def _with_cookie(self, response: Response, key: str) -> Response:
        site = self._site
        path = "/" if site.has_tls else site.root  # A cookie that no other host can set must be for every path.
        response.set_cookie(site.cookie, key, path=path, secure=site.has_tls, httponly=True, samesite="lax")
        return response

    async def _on_thread(self, function: Callable[..., T], *arguments: Any) -> T:
        return await asyncio.get_running_loop().run_in_executor(self._threads, function, *arguments)


async def _form(http: Request, token: str) -> dict[str, str]:
    """Reads a form, and refuses it unless it was sent from one of the dashboard's own pages."""
    body = b"".join([chunk async for chunk in limited(http, _MOST_FORM_BYTES, "make it smaller")])
    form = dict(parse_qsl(body.decode(errors="replace")))
    if _is_from_elsewhere(http.headers) or not hmac.compare_digest(form.get("token", "").encode(), token.encode()):
        cause = "this form is out of date, or came from another site; load its page again"
        raise RefusalError(403, Code.BadUsage, cause)
    return form


def _is_from_elsewhere(headers: Mapping[str, str]) -> bool:
    if site := headers.get("Sec-Fetch-Site"):
        return site != "same-origin"
    return "Origin" in headers and headers["Origin"].partition("://")[2] != headers.get("Host")


def _onwards(request: PageRequest, given: Mapping[str, str]) -> Response:
    """Redirects to the page that was asked for before the login. It can only be one below the root."""
    wanted = given.get("next", "")
    is_a_page = wanted.startswith("/") and not wanted.startswith("//") and wanted.isascii() and wanted.isprintable()
    is_below = is_a_page and not re.search(r"(^|[/\\])(\.|%2e){2}([/\\]|$)", urlsplit(wanted).path, re.IGNORECASE)
    return RedirectResponse(request.root + (wanted if is_below else "/"), 303)


async def _no_such_page(request: PageRequest) -> Response:
    raise RefusalError(404, Code.ResourceNotFound, "there is no such page")


def _error_page(request: PageRequest, error: Exception) -> Response:
    if isinstance(error, RefusalError):
        status, cause, fix = error.response.status_code, str(error), None
        status = 403 if status == 401 else status  # A 401 only tells the `bosh` CLI to fetch a new token.
    else:
        problem = explained(error).problems[0]
        status = 502 if problem.code is Code.UAAAuthorizationError else status_of(problem.code)
        cause, fix = problem.cause.partition("\n")[0], problem.fix
        if status >= 500:
            log_fault("page failed", error)
        if status >= 500 and status != 502 and request.user is None:
            cause, fix = "the director cannot answer now", "see its log"
    said = [without_paths(text or "", request.workspace.path) for text in (cause, fix)]
    return request.show("error", status, title=_TITLES.get(status, "Something went wrong"), cause=said[0], fix=said[1])
