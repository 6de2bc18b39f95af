"""What a page is given, and how it is declared. A page is a plain function, which runs on a thread."""

import hmac
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar
from urllib.parse import quote, urlencode

from starlette.responses import HTMLResponse, RedirectResponse, Response

from director.server.authorization import Access
from director.server.dashboard.rendering import render
from director.server.requests import UserRequest
from director.server.status_watch import EstateStatus, StatusWatch

T = TypeVar("T")
F = TypeVar("F", bound=Callable[..., Any])

PAGE_SIZE = 100
LINES_ON_A_PAGE = 500
_PATIENCE_SECONDS = 0.1


@dataclass(frozen=True)
class Portion(Generic[T]):
    """The part of a long list that one page shows."""

    items: Sequence[T]
    first: int
    """The position of its first item in the list, from 1."""
    total: int
    previous: str | None
    next: str | None
    """The addresses of the pages around it."""


@dataclass(frozen=True)
class PageRequest(UserRequest):
    """One request as a page sees it."""

    root: str
    """The path of the dashboard, without a slash at its end."""
    location: str
    """The path of the page below the root, quoted."""
    watch: StatusWatch
    key: str = field(repr=False)
    """The value of the browser's cookie."""
    form: Mapping[str, str] = field(default_factory=dict, repr=False)

    @property
    def form_token(self) -> str:
        """What a form must carry, to prove that it was on a page for this browser."""
        return hmac.new(self.key.encode(), b"form", "sha256").hexdigest()

    def estate(self, names: Collection[str]) -> EstateStatus:
        """The status of some deployments. A page does not wait long for a check, since it soon asks again."""
        return self.watch.estate(names, _PATIENCE_SECONDS)

    def administers(self, deployment: str) -> bool:
        return self.caller.may(Access.ADMIN, self.store.teams.of_deployment(deployment) or ())

    def url(self, *segments: object, **query: object) -> str:
        """The address of a page. A parameter that is empty is left out."""
        return f"{self.root}/{'/'.join(quote(str(segment), safe='') for segment in segments)}{_query(query)}"

    def here(self, **changes: object) -> str:
        """The address of this page, with some parameters changed."""
        return f"{self.root}{self.location}{_query({**self.query, **changes})}"

    def portion(self, items: Sequence[T], parameter: str = "page", size: int = PAGE_SIZE) -> Portion[T]:
        """The part of a list that a parameter asks for. A number past the end stands for the last page."""
        last = max(1, -(-len(items) // size))
        number = min(self.number(parameter) or 1, last)
        previous = self.here(**{parameter: number - 1}) if number > 1 else None
        following = self.here(**{parameter: number + 1}) if number < last else None
        start = (number - 1) * size
        return Portion(items[start : start + size], start + 1, len(items), previous, following)

    def show(self, template: str, status_code: int = 200, **values: object) -> Response:
        director = self.workspace.settings().name if self.user and status_code < 500 else None
        return HTMLResponse(render(template, request=self, url=self.url, director=director, **values), status_code)

    def go_to(self, *segments: object, **query: object) -> Response:
        return RedirectResponse(self.url(*segments, **query), 303)


def _query(parameters: Mapping[str, object]) -> str:
    given = {name: value for name, value in parameters.items() if value}
    return f"?{urlencode(given)}" if given else ""


@dataclass(frozen=True)
class Page:
    """A method and a path below the root, who may ask for them, and the function that answers."""

    method: str
    path: str
    access: Access
    answer: Callable[[PageRequest], Response]


PAGES: list[Page] = []
"""The pages that `page` has declared."""


def page(path: str, access: Access, method: str = "GET") -> Callable[[F], F]:
    """Makes a function answer a path. `access` is that of the API's route for the same facts."""

    def declare(answer: F) -> F:
        PAGES.append(Page(method, path, access, answer))
        return answer

    return declare
