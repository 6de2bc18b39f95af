"""Runs a client's call on a `Director` of the server's own, and turns all that comes of it into messages."""

import threading
from base64 import b64encode
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from pathlib import Path, PurePath
from tempfile import TemporaryDirectory
from typing import Any

from director.api import director_of
from director.options import Operator
from director.remote.methods import CallSubject
from director.remote.parameters import Kind
from director.remote.wire import error_document
from director.server.calls.admission import admit
from director.server.calls.client_side import ClientSide, OpenTask
from director.server.calls.conversations import Conversation
from director.server.calls.redaction import Censor
from director.server.calls.requests import CallRequest
from director.server.log import log_fault
from director.server.task_types import ClaimedTask
from director.tasks.heartbeat import heartbeat
from director.tasks.running import explained
from director.workspace import Workspace
from planners.codes import Code
from planners.errors import DirectorError

Say = Callable[[list[Any]], None]

_PIECE_BYTES = 2**20
_WATCH_SECONDS = 0.1


class HandedOver(BaseException):
    """Ends a call in a server that has no workers, once its task is in the queue."""


def run_conversation(
    workspace: Workspace, conversation: Conversation, open_task: OpenTask, taken_over: int | None = None
) -> DirectorError | None:
    """Runs a stored call to its last message, and returns the error that it ended with, if any."""
    cancelled = threading.Event()

    def watch() -> None:
        conversation.keep_alive()
        if conversation.is_cancelled():
            cancelled.set()

    try:
        with heartbeat(_WATCH_SECONDS, watch, workspace.store.database):
            running = RunningCall(workspace, conversation.call(), conversation.say, cancelled, open_task, conversation)
            last, failure = running.run(taken_over)
    except HandedOver:
        return None
    conversation.leave_with(last)
    return failure


def take_over_call(claimed: ClaimedTask, name: str, is_first_try: bool) -> None:
    """Makes a call anew on a worker, which has claimed the task that the call is to run as."""
    store, unused = claimed.workspace.store, [claimed.task]
    conversation = Conversation(claimed.workspace, name)
    if not conversation.call().method.resumes and (conversation.noted("begun") or not is_first_try):
        raise DirectorError(Code.OperationFailed, "the process that ran this task died", "run the same command again")
    conversation.note("begun", True)
    conversation.take_up()

    @contextmanager
    def open_task(description: str, deployment: str | None, client: ClientSide) -> Iterator[int]:
        user = claimed.operator.name or ""
        yield unused.pop() if unused else store.tasks.add(description, deployment, user, teams=client.teams)

    if failure := run_conversation(claimed.workspace, conversation, open_task, claimed.task):
        raise failure


class RunningCall:
    """One call in this process. Without a `conversation` it can ask nothing, and lasts as long as its connection."""

    def __init__(
        self,
        workspace: Workspace,
        call: CallRequest,
        say: Say,
        cancelled: threading.Event,
        open_task: OpenTask,
        conversation: Conversation | None = None,
    ) -> None:
        self._workspace, self._call, self._say, self._cancelled = workspace, call, say, cancelled
        self._open_task, self._conversation = open_task, conversation
        self._censor: Censor | None = None
        self._names: dict[str, str] = {}
        """The client's name for each file that stands in for one of its own."""

    def run(self, taken_over: int | None = None) -> tuple[list[Any], DirectorError | None]:
        """Says every message but the last, which it returns, with the error that it reports."""
        try:
            with ExitStack() as stack:
                return self._run(stack, taken_over), None
        except Exception as error:
            if not isinstance(error, DirectorError):
                log_fault("call failed", error, method=self._call.name)
            failure = explained(error)
            shown = self._censor.error if self._censor else error_document
            return ["error", shown(failure, self._with_clients_names)], failure

    def _run(self, stack: ExitStack, taken_over: int | None) -> list[Any]:
        call, method = self._call, self._call.method
        self._censor = censor = Censor(call, admit(self._workspace, call))
        if not censor.grant.is_directors_admin:
            call.refuse_other_texts()
        client = ClientSide(censor, self._conversation, self._open_task, self._cancelled, taken_over)
        workspace = self._workspace.for_client(client, call.options(self._workspace.options), call.body.cloud)
        operator = Operator(
            name=call.caller.name,
            confirm=client.confirm,
            progress=lambda progress: self._say(["progress", censor.encoded(progress)]),
            cancelled=self._cancelled,
            reads_files=False,
            overrides=call.body.overrides,
            is_planner=not censor.grant.is_admin,
        )
        director = director_of(workspace, operator)
        arguments = {name: value for name, value in call.arguments.items() if call.kinds.get(name) is not Kind.DOCUMENT}
        arguments |= call.documents(client.save if call.body.saves else lambda: None)
        for name in (name for name in arguments if call.kinds.get(name) is Kind.CALLBACK):
            arguments[name] = partial(lambda name, *values: client.ask("callback", (name, values)), name)
        places = self._stand_in_for_files(arguments, client, stack)
        if method.subject is CallSubject.SAVED_PLAN:
            censor.grant = admit(self._workspace, call, director.saved_plan_deployment(arguments[str(method.reads)]))

        result = getattr(director, call.name)(**arguments)

        if isinstance(result, Iterator):
            with closing(result):  # type: ignore[type-var]
                for item in result:
                    self._say(["item", censor.encoded(censor.narrowed(item))])
            return ["end"]
        self._send_files(places)
        return ["result", censor.encoded(censor.narrowed(result), partial(self._path_for_client, places, censor))]

    def _stand_in_for_files(self, arguments: dict[str, Any], client: ClientSide, stack: ExitStack) -> dict[str, Path]:
        """Replaces the client's paths among the arguments. Returns those to be written, as "file" and "folder"."""
        method, places = self._call.method, {}
        for place, name in (("read", method.reads), ("file", method.writes), ("folder", method.fills)):
            if name is None or name not in arguments:
                continue
            if place == "read":
                path = client.file()
            else:
                scratch = Path(stack.enter_context(TemporaryDirectory(prefix="director-")))
                path = places[place] = scratch if place == "folder" else scratch / "file"
            self._names[str(path)], arguments[name] = arguments[name], path
        return places

    def _send_files(self, places: dict[str, Path]) -> None:
        if (file := places.get("file")) and file.exists():
            self._send("file", file)
        if folder := places.get("folder"):
            for path in sorted(folder.iterdir()):
                self._send(f"folder/{path.name}", path)

    def _path_for_client(self, places: dict[str, Path], censor: Censor, path: PurePath) -> Any:
        """Names a path in a result as the client will have it. A file of the state, such as a log, is sent first."""
        for place, root in places.items():
            if path.is_relative_to(root):
                return ["path", str(PurePath(place, path.relative_to(root)))]
        if not (censor.grant.is_admin and path.is_relative_to(self._workspace.path) and Path(path).is_file()):
            return None
        self._send(name := f"spare/{path.name}", Path(path))
        return ["path", name]

    def _send(self, name: str, path: Path) -> None:
        size = path.stat().st_size
        with path.open("rb") as file:
            for start in range(0, size or 1, _PIECE_BYTES):
                piece, is_last = b64encode(file.read(_PIECE_BYTES)).decode(), start + _PIECE_BYTES >= size
                self._say(["file", name, piece, is_last])

    def _with_clients_names(self, text: str) -> str:
        for stand_in, name in self._names.items():
            text = text.replace(stand_in, name)
        return text
