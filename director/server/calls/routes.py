"""The routes of `director -e`: one that takes every call, and those of a call's conversation."""

import asyncio
import json
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from itertools import islice
from queue import Empty, Full, Queue
from typing import Any
from uuid import uuid4

from starlette.responses import Response

from director.remote.methods import Needs
from director.remote.parameters import Kind
from director.remote.wire import error_document
from director.server.authorization import Access
from director.server.calls import bells
from director.server.calls.admission import admit
from director.server.calls.client_side import ClientSide
from director.server.calls.conversations import Conversation
from director.server.calls.lines import MESSAGES_AT_ONCE, LineStream, line_of
from director.server.calls.requests import CallRequest
from director.server.calls.running import HandedOver, RunningCall, run_conversation
from director.server.requests import ApiRequest, Endpoint, RefusalError
from director.server.task_types.calls import Call
from planners.codes import Code
from planners.errors import DirectorError

MOST_CALLS = 32
"""How many calls one user may have under way in one server."""
_UNREAD_SECONDS = 60
_CHECK_SECONDS = 1.0
_STREAMS = ("follow_logs", "task_output")

_turns: dict[str, threading.Semaphore] = {}


def call(request: ApiRequest) -> Response:
    """Begins a call, and answers with its messages, one JSON array a line."""
    asked = CallRequest(request.path["method"], request.caller, request.text("call"))
    try:
        admit(request.workspace, asked)
        asked.options(request.workspace.options)
    except DirectorError as error:
        return Response(line_of(["error", error_document(error)]))
    turn = _turns.setdefault(request.caller.name, threading.Semaphore(MOST_CALLS))
    if not turn.acquire(blocking=False):
        raise RefusalError(429, Code.LimitExceeded, f"you have {MOST_CALLS} commands under way; let one of them end")
    try:
        if not _may_ask(asked):
            return _directly(request, asked, turn)
        conversation = Conversation.begin(request.workspace, asked)
    except BaseException:
        turn.release()
        raise
    open_task = partial(_queued_task, request, conversation)
    _start(request, partial(run_conversation, request.workspace, conversation, open_task), turn)
    return _following(request, conversation, 0, ["call", conversation.name])


def follow(request: ApiRequest) -> Response:
    return _following(request, _conversation(request), request.number("after") or 0)


def put_answer(request: ApiRequest) -> None:
    try:
        answer = dict(json.loads(request.body))
    except (ValueError, TypeError, RecursionError):
        raise DirectorError(Code.BadUsage, "an answer is a JSON object") from None
    _conversation(request).put_answer(request.path["key"], answer)


def put_file(request: ApiRequest) -> None:
    if request.upload:
        request.upload.replace(_conversation(request).file(request.path["key"]))


def cancel(request: ApiRequest) -> None:
    conversation = _conversation(request)
    conversation.cancel()
    if task := conversation.noted("queued"):
        request.store.tasks.cancel(task)
        if request.store.tasks.get(task).started_at is None:
            conversation.leave_with(["error", error_document(_left_off(conversation))])


def forget(request: ApiRequest) -> None:
    """Removes a call that has ended. One that goes on is removed by a later call, an hour after its end."""
    conversation = _conversation(request)
    if conversation.has_ended():
        conversation.remove()


_C = "/conversations/{conversation}"
CALL_ENDPOINTS = [
    Endpoint("POST", "/calls/{method}", Access.TASK, call, takes_body=True),
    Endpoint("GET", _C, Access.TASK, follow),
    Endpoint("DELETE", _C, Access.TASK, forget),
    Endpoint("POST", _C + "/attend", Access.TASK, lambda request: _conversation(request).attend()),
    Endpoint("POST", _C + "/cancel", Access.TASK, cancel),
    Endpoint("PUT", _C + "/answers/{key}", Access.TASK, put_answer, takes_body=True),
    Endpoint("PUT", _C + "/files/{key}", Access.SEND_FILE, put_file, takes_upload=True),
]
"""Each lets in any caller who has a role. What they may call is decided by the table of methods."""


def _may_ask(asked: CallRequest) -> bool:
    """Whether a call may have a task or a question, and so needs a conversation."""
    needs_client = any(kind is not Kind.PLAIN for kind in asked.kinds.values())
    return needs_client or (asked.method.needs not in (Needs.READ, Needs.LIST) and asked.name not in _STREAMS)


def _conversation(request: ApiRequest) -> Conversation:
    conversation = Conversation(request.workspace, request.path["conversation"])
    if conversation.user() != request.caller.name:
        raise DirectorError(Code.ResourceNotFound, "there is no such call")
    return conversation


def _start(request: ApiRequest, run: Callable[[], object], turn: threading.Semaphore) -> None:
    def target() -> None:
        try:
            run()
        finally:
            turn.release()
            request.workspace.close()

    threading.Thread(target=target, name="call", daemon=True).start()


@contextmanager
def _queued_task(
    request: ApiRequest, conversation: Conversation, description: str, deployment: str | None, client: ClientSide
) -> Iterator[int]:
    """Queues a call's task, and takes it at once, so that the very plan which was confirmed is carried out."""
    queue, user = request.queue, request.caller.name
    task = Call(
        deployment=deployment, conversation=conversation.name, title=description, is_first_try=not queue.workers
    )
    if queue.workers:
        with queue.running_here(task, user, conversation.slot, client.teams, client.cancelled) as number:
            yield number
    else:
        conversation.note("queued", queue.submit(task, user, slot=conversation.slot, teams=client.teams))
        raise HandedOver


@contextmanager
def _plain_task(request: ApiRequest, description: str, deployment: str | None, client: ClientSide) -> Iterator[int]:
    yield request.store.tasks.add(description, deployment, request.caller.name)


def _directly(request: ApiRequest, asked: CallRequest, turn: threading.Semaphore) -> Response:
    """Runs a call that only reads. Its messages are stored nowhere, and it ends with its connection."""
    lines, gone, bell = Queue[str](MESSAGES_AT_ONCE * 64), threading.Event(), uuid4().hex

    def say(message: list[Any]) -> None:
        for _ in range(_UNREAD_SECONDS):
            with suppress(Full):
                if not gone.is_set():
                    lines.put(line_of(message), timeout=1)
                    return bells.ring(bell)
        raise DirectorError(Code.TaskCancelled, "the client has gone")

    def run() -> None:
        with suppress(DirectorError):
            say(RunningCall(request.workspace, asked, say, gone, partial(_plain_task, request)).run()[0])

    async def more() -> list[str]:
        found = []
        with suppress(Empty):
            while True:
                found.append(lines.get_nowait())
        return found

    _start(request, run, turn)
    return LineStream(more, bell, gone.set)


def _following(request: ApiRequest, conversation: Conversation, after: int, *first: list[Any]) -> Response:
    offset, checked, waiting = 0, time.monotonic(), list(first)

    def read(checks: bool) -> list[str]:
        nonlocal offset, after
        try:
            if checks:
                conversation.attend()
            has_died = checks and not conversation.goes_on()
            found = list(islice(conversation.lines(offset), MESSAGES_AT_ONCE))
        except OSError:
            has_died, found = True, []
        finally:
            if checks:
                request.workspace.close()
        if has_died and not found:
            return [line_of(["error", error_document(_left_off(conversation))])]
        offset, skipped = found[-1][1] if found else offset, min(after, len(found))
        after -= skipped
        return [line for line, _ in found[skipped:]]

    async def more() -> list[str]:
        nonlocal checked
        if waiting:
            return [line_of(waiting.pop())]
        if checks := time.monotonic() - checked > _CHECK_SECONDS:
            checked = time.monotonic()
        return await asyncio.to_thread(read, checks) if checks or conversation.has_more(offset) else []

    return LineStream(more, conversation.name)


def _left_off(conversation: Conversation) -> DirectorError:
    if conversation.is_cancelled():
        return DirectorError(Code.TaskCancelled, "cancelled", "run the same command again to go on from here")
    cause = "the server has left this command unfinished: its process died, or its task was cancelled in the queue"
    return DirectorError(Code.OperationFailed, cause, "see 'director tasks', then run the same command again")
