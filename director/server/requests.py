"""What a route is given and may answer. A route is a plain function, which runs on a thread."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from enum import Enum, auto
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import msgspec
from starlette.datastructures import Headers, QueryParams
from starlette.responses import JSONResponse, Response

from director.options import Operator
from director.redaction import without_paths
from director.server.queue import TaskQueue
from director.server.task_types import QueuedTask
from director.workspace import Workspace
from models.store import Store
from models.users import Role, User
from planners.codes import Code
from planners.documents.text import decode
from planners.errors import DirectorError

T = TypeVar("T")
F = TypeVar("F", bound=Callable[..., Any])

NOT_PERMITTED = 600000
"""BOSH's error code for a request that the user is not permitted to make."""
_LARGEST_NUMBER = 2**31 - 1
_LONGEST_CONTEXT_ID = 64


class Access(Enum):
    """Who may call an endpoint."""

    ANYONE = auto()
    USER = auto()
    ADMIN = auto()


class RefusalError(Exception):
    """An answer other than success, in BOSH's form."""

    def __init__(self, status: int, code: int, description: str, **more: object) -> None:
        super().__init__(description)
        self.response = JSONResponse({"code": code, "description": description, **more}, status)


def forbidden() -> RefusalError:
    return RefusalError(403, NOT_PERMITTED, "a read-only user can neither change anything nor read what may be secret")


def not_one_of(choices: Iterable[str], cause: str) -> DirectorError:
    return DirectorError(Code.BadUsage, cause, f"use one of ({', '.join(choices)})")


def unsupported(what: str, instead: str) -> DirectorError:
    return DirectorError(Code.NotSupported, f"this director does not support {what}", instead)


@dataclass(frozen=True)
class ApiRequest:
    """One request as a route sees it: the user, the parameters and the body, with the workspace and the task queue."""

    workspace: Workspace
    queue: TaskQueue
    user: User | None
    path: Mapping[str, str]
    query: QueryParams
    headers: Headers
    body: bytes = field(default=b"", repr=False)
    upload: Path | None = None
    """The body of an upload, which is removed after the request unless a task takes it."""

    @property
    def store(self) -> Store:
        return self.workspace.store

    @property
    def operator(self) -> Operator:
        assert self.user is not None
        return Operator(name=self.user.name, reads_files=False)

    @property
    def is_admin(self) -> bool:
        return self.user is not None and self.user.role is Role.ADMIN

    @property
    def deployment(self) -> str:
        """The name of the deployment in the path. Raises an error if there is no such deployment."""
        return self.store.deployments.record(self.path["deployment"]).name

    def visible_part(self, error: str) -> str:
        """Returns as much of an error message as this user may see.

        After its first line an error may quote a script's output or a job's log, which is for admins.
        """
        return without_paths(error if self.is_admin else error.partition("\n")[0], self.workspace.path)

    def flag(self, name: str) -> bool:
        return self.query.get(name) == "true"

    def number(self, name: str) -> int | None:
        text = self.query.get(name)
        return whole_number(text, name) if text else None

    def text(self, what: str) -> str:
        return decode(self.body, what)

    def json(self, kind: type[T]) -> T:
        try:
            return msgspec.json.decode(self.body, type=kind)
        except (msgspec.MsgspecError, UnicodeError, RecursionError) as error:
            raise DirectorError(Code.BadUsage, f"the request's body cannot be read: {error}") from None

    def submit(self, queued_task: QueuedTask) -> Response:
        """Queues a task and redirects to it. The Location is relative, so that it is right behind a proxy too."""
        context_id = self.headers.get("X-Bosh-Context-Id", "").encode("latin-1").decode(errors="replace")
        if len(context_id) > _LONGEST_CONTEXT_ID:
            cause = f"the header X-Bosh-Context-Id has more than {_LONGEST_CONTEXT_ID} characters"
            raise DirectorError(Code.ContextIdViolatedMax, cause, "send a shorter one")
        task = self.queue.submit(queued_task, str(self.operator.name), self.upload, context_id=context_id)
        return Response(status_code=302, headers={"Location": f"/tasks/{task}"})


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
