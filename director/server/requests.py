"""What a route is given and may answer. A route is a plain function, which runs on a thread."""

from collections.abc import AsyncIterator, Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import msgspec
from starlette.datastructures import Headers, QueryParams
from starlette.requests import Request
from starlette.responses import JSONResponse, Response

from director.options import Operator
from director.redaction import without_paths
from director.server.authorization import Access, Caller
from director.workspace import Workspace
from models.deployments import not_found
from models.store import Store
from models.tasks import Viewer
from planners.codes import Code
from planners.documents import dump, load
from planners.documents.text import decode
from planners.errors import DirectorError
from planners.views.comparison import redacted

if TYPE_CHECKING:  # `director ui` works without the packages that these need.
    from director.server.queue import TaskQueue
    from director.server.task_types import QueuedTask

T = TypeVar("T")
F = TypeVar("F", bound=Callable[..., Any])

_LARGEST_NUMBER = 2**31 - 1
_LONGEST_CONTEXT_ID = 64
_STATUSES = {
    Code.TaskNotFound: 404,
    Code.ReleaseNotFound: 404,
    Code.ReleaseVersionNotFound: 404,
    Code.StemcellNotFound: 404,
    Code.DeploymentNotFound: 404,
    Code.InstanceNotFound: 404,
    Code.ResourceNotFound: 404,
    Code.ConfigNotFound: 404,
    Code.ProposalNotFound: 404,
    Code.LinkLookupError: 404,
    Code.LinkProviderNotSharedError: 403,
    Code.DirectorError: 500,
    Code.StateUnusable: 503,
}


class RefusalError(Exception):
    """An answer other than success, in BOSH's form."""

    def __init__(self, status: int, code: int, description: str, **more: object) -> None:
        super().__init__(description)
        self.response = JSONResponse({"code": code, "description": description, **more}, status)


def status_of(code: Code) -> int:
    """The HTTP status with which an error is answered."""
    return _STATUSES.get(code, 400)


async def limited(request: Request, most: int, fix: str) -> AsyncIterator[bytes]:
    """Yields a request's body, and refuses one of more than `most` bytes."""
    too_large = RefusalError(413, Code.LimitExceeded, f"the body is over the limit of {most // 2**20} MiB; {fix}")
    if int(request.headers.get("Content-Length", 0)) > most:
        raise too_large
    size = 0
    async for chunk in request.stream():
        size += len(chunk)
        if size > most:
            raise too_large
        yield chunk


def not_one_of(choices: Iterable[str], cause: str) -> DirectorError:
    return DirectorError(Code.BadUsage, cause, f"use one of ({', '.join(choices)})")


def unsupported(what: str, instead: str) -> DirectorError:
    return DirectorError(Code.NotSupported, f"this director does not support {what}", instead)


@dataclass(frozen=True)
class UserRequest:
    """A request to the API or for a page of the dashboard: who makes it, with what parameters, and what they may do."""

    workspace: Workspace
    user: Caller | None
    path: Mapping[str, str]
    query: QueryParams
    headers: Headers

    @property
    def store(self) -> Store:
        return self.workspace.store

    @property
    def caller(self) -> Caller:
        assert self.user is not None
        return self.user

    @property
    def operator(self) -> Operator:
        return Operator(name=self.caller.name, reads_files=False)

    @cached_property
    def owners(self) -> Sequence[str]:
        """The teams that own the deployment in the path, if there is one."""
        name = self.path.get("deployment")
        return (name and self.store.teams.of_deployment(name)) or ()

    @property
    def is_admin(self) -> bool:
        """Whether the caller is an admin of the director, or of the deployment in the path."""
        return self.caller.may(Access.ADMIN, self.owners)

    @property
    def viewer(self) -> Viewer | None:
        """The limit on the tasks and events that the caller sees, if there is one."""
        return None if self.caller.may(Access.READ) else Viewer(self.caller.name, self.caller.teams)

    def require(self, access: Access, teams: Collection[str] = ()) -> None:
        """Refuses the request unless the caller has this access to something that `teams` own."""
        caller, code = self.caller, Code.UnauthorizedToAccessDeployment
        if caller.may(access, teams):
            return
        if caller.has_token:  # Only after a 401 does the CLI fetch a new token, which may have more scopes.
            raise RefusalError(401, code, f"Require one of the scopes: {', '.join(caller.scopes_for(access, teams))}")
        if caller.may(Access.TEAM_ADMIN, caller.teams) or not caller.may(Access.READ, teams):
            raise RefusalError(403, code, f"a user of {' and '.join(caller.teams)} cannot reach beyond what that owns")
        if caller.may(Access.PLAN, teams):
            raise RefusalError(403, code, "a planner can propose a change, but neither make one nor read a secret")
        raise RefusalError(403, code, "a read-only user can neither change anything nor read what may be secret")

    def admit(self, access: Access) -> None:
        """Refuses a caller who may not use an endpoint of this access. A missing deployment is reported as such."""
        teams = self.caller.teams
        name, deployments = self.path.get("deployment"), self.store.deployments
        if name and not access.is_for_any_team and self.caller.may(access, teams) and not deployments.stamps([name]):
            raise not_found(name, [*filter(self.visible_deployments(), deployments.stamps())])
        self.require(access, teams if access.is_for_any_team else self.owners)

    def visible_deployments(self) -> Callable[[str], bool]:
        """Returns a test of whether the caller may see the deployment of a name."""
        caller = self.caller
        if caller.may(Access.READ):
            return lambda name: True
        return {
            name for name, teams in self.store.teams.of_deployments().items() if caller.may(Access.READ, teams)
        }.__contains__

    @property
    def deployment(self) -> str:
        """The name of the deployment in the path. Raises an error if there is no such deployment."""
        return self.store.deployments.record(self.path["deployment"]).name

    def visible_part(self, error: str, task: int | None) -> str:
        """Returns as much of a task's error message as this user may see.

        After its first line an error may quote a script's output or a job's log, which is for admins.
        """
        first_line, more, _ = error.partition("\n")
        is_whole = not more or self.is_admin or (task is not None and self.administers_task(task))
        return without_paths(error if is_whole else first_line, self.workspace.path)

    def administers_task(self, task: int) -> bool:
        return self.caller.may(Access.ADMIN, self.store.teams.of("task", task))

    def shown(self, document: str, teams: Collection[str], is_all_secret: bool = False) -> str:
        """Returns a manifest or a config that `teams` own as it is for an admin, and otherwise redacted."""
        if self.caller.may(Access.ADMIN, teams):
            return document
        return dump(redacted(load(document, "document", is_stored=True), is_all_secret))

    def flag(self, name: str) -> bool:
        return self.query.get(name) == "true"

    def number(self, name: str) -> int | None:
        text = self.query.get(name)
        return whole_number(text, name) if text else None


@dataclass(frozen=True)
class ApiRequest(UserRequest):
    """One request as a route of the API sees it, with its body and the task queue."""

    queue: "TaskQueue"
    body: bytes = field(default=b"", repr=False)
    upload: Path | None = None
    """The body of an upload, which is removed after the request unless a task takes it."""

    def text(self, what: str) -> str:
        return decode(self.body, what)

    def json(self, kind: type[T]) -> T:
        try:
            return msgspec.json.decode(self.body, type=kind)
        except (msgspec.MsgspecError, UnicodeError, RecursionError) as error:
            raise DirectorError(Code.BadUsage, f"the request's body cannot be read: {error}") from None

    def submit(self, queued_task: "QueuedTask", teams: Sequence[str] = ()) -> Response:
        """Queues a task and redirects to it. The Location is relative, so that it is right behind a proxy too."""
        context_id = self.headers.get("X-Bosh-Context-Id", "").encode("latin-1").decode(errors="replace")
        if len(context_id) > _LONGEST_CONTEXT_ID:
            cause = f"the header X-Bosh-Context-Id has more than {_LONGEST_CONTEXT_ID} characters"
            raise DirectorError(Code.ContextIdViolatedMax, cause, "send a shorter one")
        task = self.queue.submit(queued_task, self.caller.name, self.upload, context_id=context_id, teams=teams)
        return Response(status_code=302, headers={"Location": f"/tasks/{task}"})


def refuse_nul(request: UserRequest) -> None:
    if any("\0" in text for text in (*request.path.values(), *request.query.values())):
        raise DirectorError(Code.BadUsage, "a name cannot have a NUL character")


def whole_number(text: str, what: str) -> int:
    if not (text.isascii() and text.isdigit() and len(text) <= 10 and int(text) <= _LARGEST_NUMBER):
        raise DirectorError(Code.BadUsage, f"{what!r} must be a whole number up to {_LARGEST_NUMBER}")
    return int(text)


@dataclass(frozen=True)
class Endpoint:
    """A method and a path, who may call them, and the function that answers."""

    method: str
    path: str
    access: Access
    answer: Callable[[ApiRequest], Any]
    """Returns a `Response`, or a value to send as JSON."""
    takes_upload: bool = False
    reads_all: bool = False
    """Whether it reads every deployment. Such requests take turns, so that they hold up no others."""
    takes_body: bool = False
    """Whether it has a body even for a caller who may only read."""


ENDPOINTS: list[Endpoint] = []
"""The endpoints that `route` has declared, which are complete once `director.server.routes` has been imported."""


def route(
    method: str, path: str, access: Access, takes_upload: bool = False, reads_all: bool = False, **given: Any
) -> Callable[[F], F]:
    """Makes a function answer an endpoint. It is called with the `ApiRequest`, and with `given` as keywords."""

    def declare(answer: F) -> F:
        ENDPOINTS.append(Endpoint(method, path, access, partial(answer, **given), takes_upload, reads_all))
        return answer

    return declare
