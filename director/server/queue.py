"""Hands queued tasks to workers through huey, whose storage here is the director's own database.

That way a task and its encrypted arguments are stored in one transaction, and outlive the worker that took them.
"""

import hmac
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from huey.api import Huey  # type: ignore[import-untyped]
from huey.consumer import Worker  # type: ignore[import-untyped]
from huey.registry import Message  # type: ignore[import-untyped]
from huey.serializer import Serializer  # type: ignore[import-untyped]
from huey.storage import BlackHoleStorage  # type: ignore[import-untyped]

from director.server.attempts import attempt
from director.server.log import log, log_fault
from director.server.task_types import TASK_TYPES, QueuedTask
from director.server.task_types.base import TakeOverCall
from director.server.uploads import give_to_task, make_durable
from director.system.memory import releasing_memory
from director.workspace import Workspace
from models.codec import decode, to_text
from models.queue import Claim, Lane
from planners.codes import Code
from planners.errors import DirectorError

_POLL_SECONDS = 0.5
_RETRY_WINDOW_SECONDS = 60
_AFTER_FAULT_SECONDS = 5


class TaskQueue:
    """The queue of tasks, to which routes submit and from which workers take. It has one huey for each lane."""

    def __init__(self, workspace: Workspace, workers: int = 0, take_over_call: TakeOverCall | None = None) -> None:
        self._take_over_call = take_over_call
        self._workspace = workspace
        self.workers = workers
        """How many tasks of `director -e` this process runs at once, beside those of its workers."""
        self._turns = threading.Semaphore(workers)
        self._hueys = {
            lane: Huey(lane, results=False, serializer=_Unserialized(), storage_class=_Storage, workspace=workspace)
            for lane in Lane
        }
        self._runs = {lane: huey.task(name="run")(self._run) for lane, huey in self._hueys.items()}

    def submit(
        self,
        queued_task: QueuedTask,
        user: str,
        upload: Path | None = None,
        slot: str | None = None,
        context_id: str = "",
        teams: Sequence[str] = (),
    ) -> int:
        """Queues a task and returns its id. Raises `ConflictError` if another task holds the `slot`.

        The `bosh` CLI sends a request again if the answer is lost. The repeat gets the task that the first request
        made.
        """
        store, kind = self._workspace.store, type(queued_task).__name__
        store.cipher.catch_up()
        request = None
        if upload:
            make_durable(upload)
        elif not slot:
            asked = to_text([user, teams, context_id, kind, queued_task])
            request = hmac.digest(store.cipher.key, asked.encode(), "sha256").hex()
        since = time.time() - _RETRY_WINDOW_SECONDS
        with store.database.writing():
            if request and (earlier := store.work.repeated(request, queued_task.deployment, since)):
                return earlier
            task = store.tasks.add(queued_task.description, queued_task.deployment, user, context_id, teams)
            self._runs[queued_task.lane](number=task, payload=queued_task.as_payload(), slot=slot, request=request)
            if upload:
                give_to_task(self._workspace, upload, task)
        self._hueys[queued_task.lane].storage.wake.set()
        return task

    @contextmanager
    def running_here(
        self, queued_task: QueuedTask, user: str, slot: str, teams: Sequence[str], cancelled: threading.Event
    ) -> Iterator[int]:
        """Queues a task that the block runs, once it has its turn. If this process dies, a worker takes it up."""
        while not self._turns.acquire(timeout=_POLL_SECONDS):
            if cancelled.is_set():
                raise DirectorError(Code.TaskCancelled, "stopped while it waited for its turn; nothing was changed")
        store, storage = self._workspace.store, self._hueys[queued_task.lane].storage
        try:
            with store.database.writing():
                task = self.submit(queued_task, user, slot=slot, teams=teams)
                claim = store.work.claim_new(task, self._workspace.options.lease)
            storage.held.add(task)
            log.info("task started", task=task, description=queued_task.description, user=user, attempt=claim.attempt)
            try:
                yield task
            finally:
                storage.ack(claim)
                with suppress(DirectorError):
                    log.info("task ended", task=task, state=store.tasks.get(task).state)
        finally:
            self._turns.release()

    def work(self, lane: Lane, stopping: threading.Event) -> None:
        """Run one task after another on this thread, until `stopping` is set."""
        worker = Worker(self._hueys[lane], stopping, _AFTER_FAULT_SECONDS, _AFTER_FAULT_SECONDS, 1)
        while not stopping.is_set():
            worker.loop()
        self._workspace.close()

    def running(self) -> list[int]:
        return sorted(task for huey in self._hueys.values() for task in huey.storage.held.copy())

    def _run(self, claim: Claim) -> None:
        kind, fields = claim.payload
        try:
            with releasing_memory():
                attempt(self._workspace, claim, lambda: decode(fields, TASK_TYPES[kind]), self._take_over_call)
        except Exception as error:
            log_fault("task could not be ended", error, task=claim.task)


class _Unserialized(Serializer):  # type: ignore[misc]
    """A huey serializer that leaves messages as they are.

    The storage encrypts them as JSON, which a later version can read, unlike huey's pickles.
    """

    def serialize(self, message: Message) -> Message:
        return message

    deserialize = serialize


class _Storage(BlackHoleStorage):  # type: ignore[misc]
    """Huey's storage in the director's database: a queue with acknowledgements, and no results, schedules or locks."""

    blocking = True

    def __init__(self, name: Lane, workspace: Workspace) -> None:
        super().__init__(name)
        self.wake = threading.Event()
        self.held: set[int] = set()
        self._lane = name
        self._workspace = workspace
        self._claiming = threading.Lock()

    def enqueue(self, data: Message, priority: Any = None) -> None:
        entry = data.kwargs
        self._workspace.store.work.add(entry["number"], self._lane, entry["payload"], entry["slot"], entry["request"])

    def reserve(self) -> tuple[Message | None, Claim | None]:
        self.wake.clear()
        try:
            with self._claiming:
                # A task whose lease ran out while this process was paused is still running here.
                claim = self._workspace.store.work.claim(self._lane, self._workspace.options.lease, self.held)
                if claim:
                    self.held.add(claim.task)
        except DirectorError as error:
            log_fault("the queue cannot be read", error)
            time.sleep(_AFTER_FAULT_SECONDS)
            return None, None
        if claim is None:
            self.wake.wait(_POLL_SECONDS)
            return None, None
        return Message(str(claim.task), f"{__name__}.run", args=(claim,), kwargs={}), claim

    def ack(self, receipt: Claim) -> None:
        store = self._workspace.store
        try:
            # A task that could not be ended stays in the queue, to be taken up once its lease has run out.
            if store.tasks.get(receipt.task).ended_at:
                store.work.finish(receipt)
        except DirectorError as error:
            log_fault("the queue cannot be written", error)
        finally:
            self.held.discard(receipt.task)
