"""Calls the methods of `Director` on a server, and answers what the server asks on the way."""

import inspect
import json
import threading
import time
from collections.abc import Callable, Generator, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from director.options import Operator, Options
from director.remote import local_files
from director.remote.connection import Connection, UnreachableError, read_to_the_end
from director.remote.methods import METHODS, ON_THE_HOST, only_on_the_host
from director.remote.parameters import Kind, kinds_of
from director.remote.wire import MALFORMED, PROTOCOL, Decoder, PlainEncoder, error_document, error_of
from planners.codes import Code
from planners.errors import DirectorError

RECONNECT_SECONDS = 60.0
"""For how long the client tries to get back to a call whose connection broke."""
_ATTEND_SECONDS = 10
_POLL_SECONDS = 0.1
_PARTS = {"call": 1, "progress": 1, "question": 3, "file": 3, "item": 1, "result": 1, "error": 1, "end": 0}
"""Each kind of message, with the number of parts that follow its name."""


class Client:
    """Stands in for the methods of one `Director`."""

    def __init__(self, connection: Connection, cloud: str | None, options: Options, operator: Operator) -> None:
        self.connection, self.operator = connection, operator
        changed = {name: value for name, value in vars(options).items() if value != getattr(Options(), name)}
        self.context = {"protocol": PROTOCOL, "cloud": cloud, "options": changed, "overrides": dict(operator.overrides)}
        self._folders = ExitStack()

    def close(self) -> None:
        self.connection.close()
        self._folders.close()

    def call(self, function: Callable[..., Any], /, *positional: Any, **keywords: Any) -> Any:
        name = function.__name__
        if name not in METHODS:
            raise only_on_the_host(
                name.removesuffix("_command").replace("_", "-"), ON_THE_HOST.get(name, "no server offers it")
            )
        bound = inspect.signature(function).bind(None, *positional, **keywords)
        arguments = {key: value for key, value in bound.arguments.items() if key != "self"}
        for key, parameter in bound.signature.parameters.items():
            if parameter.kind is parameter.VAR_KEYWORD:
                arguments |= arguments.pop(key, {})
            elif key == METHODS[name].fills:
                arguments.setdefault(key, parameter.default)
        running = _Call(self, function, arguments).run()
        if str(bound.signature.return_annotation).startswith(("Iterator", "Generator")):
            return running
        with closing(running):
            return next(running)

    def new_folder(self) -> Path:
        """Returns a folder that lasts until the `Director` is closed."""
        return Path(self._folders.enter_context(TemporaryDirectory(prefix="director-")))


class _Call:
    """One call, from its request to its result."""

    def __init__(self, client: Client, function: Callable[..., Any], arguments: dict[str, Any]) -> None:
        self._client, self._connection, self._operator = client, client.connection, client.operator
        self._name, self._arguments = function.__name__, arguments
        self._method = METHODS[self._name]
        self._kinds = kinds_of(function, self._method)
        self._path: str | None = None
        """Where the server keeps the call's messages, if it is one that outlives a connection."""
        self._has_ended = False
        self._save: Callable[[], None] | None = None
        self._spare: Path | None = None
        self._task: int | None = None
        self._failure: BaseException | None = None
        """What one of the caller's own functions has raised, other than a `DirectorError`."""

    def run(self) -> Generator[Any, None, None]:
        """Yields each item of a method that yields, or else the one result."""
        body = self._request()
        with (
            local_files.Downloads(self._method, self._arguments, self._spare_folder) as downloads,
            closing(self._messages(body)) as messages,
        ):
            for kind, *parts in messages:
                if kind in ("item", "result"):
                    yield self._decoded(parts[0], downloads.path)
                elif kind == "progress":
                    progress = self._decoded(parts[0])
                    self._task = progress.task
                    self._operator.progress(progress)
                elif kind == "question":
                    self._answer(*parts)
                elif kind == "file":
                    downloads.take(*parts)
                elif kind == "error":
                    raise self._failure or parts[0]

    def _request(self) -> bytes:
        arguments, kinds = self._arguments, self._kinds
        if self._name == "plan" and arguments.get("out"):
            from director.pipeline.saved_plans import refuse_to_overwrite

            refuse_to_overwrite(Path(arguments["out"]))
        documents, self._save = local_files.read_documents(kinds, arguments)
        sent = {}
        for name, value in arguments.items():
            kind = kinds.get(name, Kind.PLAIN)
            if kind in (Kind.PLAIN, Kind.ARTIFACT):
                sent[name] = value
            elif kind in (Kind.FILE, Kind.CALLBACK) and value is not None:
                sent[name] = str(value) if kind is Kind.FILE else True
        request = self._client.context | {"saves": bool(self._save), "arguments": PlainEncoder()(sent | documents)}
        return json.dumps(request, separators=(",", ":")).encode()

    def _messages(self, body: bytes) -> Generator[list[Any], None, None]:
        """Yields the call's messages up to its last. After a broken connection it goes on where it was."""
        request: tuple[str, str, bytes | None] = "POST", f"/calls/{self._name}", body
        seen, heard = 0, time.monotonic()
        with ExitStack() as stack:
            while True:
                try:
                    with self._connection.stream(*request) as response:
                        for line in (lines := response.iter_lines()):
                            heard = time.monotonic()
                            message = self._message_in(line) if line else [None]
                            if message[0] == "call":
                                self._path = f"/conversations/{message[1]}"
                                stack.enter_context(self._attending(self._path))
                            elif message[0]:
                                seen += 1
                                self._has_ended = message[0] in ("result", "error", "end")
                                if self._has_ended:
                                    read_to_the_end(lines)
                                yield message
                                if self._has_ended:
                                    return
                    raise UnreachableError(Code.OperationFailed, f"{self._connection.url} broke the connection off")
                except UnreachableError as error:
                    if (
                        not self._path
                        or time.monotonic() - heard > RECONNECT_SECONDS
                        or self._operator.cancelled.is_set()
                    ):
                        raise self._lost(error) from None
                    time.sleep(5 * _POLL_SECONDS)
                    request = "GET", f"{self._path}?after={seen}", None

    def _message_in(self, line: str) -> list[Any]:
        with suppress(*MALFORMED):
            message = json.loads(line)
            if isinstance(message, list) and len(message) == 1 + _PARTS[message[0]]:
                return [message[0], error_of(message[1])] if message[0] == "error" else message
        raise self._connection.not_a_director("what it says cannot be read")

    def _lost(self, error: DirectorError) -> DirectorError:
        if self._task is None:
            return error
        fix = f"task {self._task} goes on without this command; follow it with 'director task {self._task}'"
        return DirectorError(Code.OperationFailed, error.problems[0].cause, fix)

    @contextmanager
    def _attending(self, path: str) -> Iterator[None]:
        """Tells the server, while the block runs, that somebody is still there, and when the operator cancels."""
        done = threading.Event()

        def attend() -> None:
            told, is_cancelled = time.monotonic(), False
            while not done.wait(_POLL_SECONDS):
                with suppress(DirectorError):
                    if self._operator.cancelled.is_set() and not is_cancelled:
                        self._connection.send("POST", f"{path}/cancel")
                        is_cancelled = True
                    elif time.monotonic() - told > _ATTEND_SECONDS:
                        told = time.monotonic()
                        self._connection.send("POST", f"{path}/attend")

        thread = threading.Thread(target=attend, name="attending", daemon=True)
        thread.start()
        try:
            yield
        except BaseException as error:
            if not self._has_ended and not isinstance(error, DirectorError):  # Such as Ctrl-C, which cancels it.
                with suppress(DirectorError):
                    self._connection.send("POST", f"{path}/cancel")
            raise
        finally:
            done.set()
            if self._has_ended:
                with suppress(DirectorError):
                    self._connection.send("DELETE", path)

    def _answer(self, key: str, kind: str, form: Any) -> None:
        def upload(file: Path) -> None:
            with file.open("rb") as content:
                self._connection.send("PUT", f"{self._path}/files/{key}", content)

        try:
            answer = {"value": PlainEncoder()(self._reply(kind, self._decoded(form), upload))}
        except DirectorError as error:
            answer = {"error": error_document(error)}
        except (Exception, KeyboardInterrupt) as error:
            self._failure = error
            answer = {"error": error_document(DirectorError(Code.TaskCancelled, "stopped by its operator"))}
        began = time.monotonic()
        while True:
            try:
                return self._connection.send("PUT", f"{self._path}/answers/{key}", json.dumps(answer).encode())
            except UnreachableError:
                if time.monotonic() - began > RECONNECT_SECONDS:
                    raise
                time.sleep(5 * _POLL_SECONDS)

    def _reply(self, kind: str, question: Any, upload: Callable[[Path], None]) -> Any:
        replies: dict[str, Callable[[], Any]] = {
            "confirm": lambda: bool(self._operator.confirm(question)),
            "callback": lambda: self._call_back(*question),
            "save": lambda: self._save and self._save(),
            "exists": lambda: local_files.is_there(*question),
            "release": partial(local_files.send_release, question, upload),
            "stemcell": lambda: local_files.send_stemcell(str(self._arguments["source"]), question, upload),
            "file": lambda: local_files.send_file(Path(self._arguments[self._method.reads or ""]), upload),
        }
        return replies[kind]()

    def _call_back(self, name: str, values: tuple[Any, ...]) -> Any:
        answer = self._arguments[name](*values)
        return answer if isinstance(answer, str | int | float | None) else None

    def _decoded(self, form: Any, path: Callable[[str], Path] = Path) -> Any:
        try:
            return Decoder(path)(form)
        except MALFORMED as error:
            cause = f"the answer of {self._connection.url} cannot be read: {error}"
            raise DirectorError(
                Code.NotSupported, cause, "install the version of director that the server has"
            ) from None

    def _spare_folder(self) -> Path:
        self._spare = self._spare or self._client.new_folder()
        return self._spare
