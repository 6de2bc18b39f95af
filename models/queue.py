"""The queue: what each task that a server accepted is to do. An entry stays until a worker has seen it through."""

from collections.abc import Collection
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any, ClassVar

from models.database import ConflictError, Database
from models.encryption import Cipher
from models.processes import is_alive
from models.tables import Task, Work
from models.tasks import Tasks
from planners.frozen import frozen


class Lane(StrEnum):
    """The two parts of the queue."""

    CHANGES = "changes"
    """Tasks that change something. Those of one deployment run one at a time, in the order in which they came."""
    QUERIES = "queries"
    """Tasks that only look. They have workers of their own, so that they never wait for a change."""


@dataclass(frozen=True, kw_only=True)
class TaskArguments:
    """What the queue stores of a task. The name of the subclass says what is to be done with its fields."""

    lane: ClassVar[Lane] = Lane.CHANGES
    is_repeatable: ClassVar[bool] = True
    """Whether the task may be started again when its worker has died."""

    deployment: str | None = None

    def as_payload(self) -> object:
        return [type(self).__name__, self]


@frozen
class Claim:
    """A queued task that a worker has taken."""

    task: int
    attempt: int
    """The attempt's number: 1, and one more each time that the task is taken from a worker that died."""
    payload: Any = field(repr=False)


class WorkQueue:
    """The queue from which a server's workers take tasks."""

    def __init__(self, database: Database, cipher: Cipher, tasks: Tasks) -> None:
        self._database = database
        self._cipher = cipher
        self._tasks = tasks

    def add(self, task: int, lane: Lane, payload: object, slot: str | None = None, request: str | None = None) -> None:
        """Queue a task.

        Only one entry at a time can have a `slot`. `request` is a digest by which to recognise a repetition.
        """
        if not self._database.add_new(Work, [(task, lane.value, slot, request, 0, self._cipher.seal(payload))]):
            raise ConflictError.about("the queue")

    def holds(self, slot: str) -> bool:
        return bool(self._database.rows(Work.select(Work.task).where(Work.slot == slot)))

    def holds_unfinished(self, slot: str) -> bool:
        """Whether a task that has not ended has the slot."""
        query = Work.select(Work.task).join(Task, on=Task.id == Work.task)
        return bool(self._database.rows(query.where(Work.slot == slot, Task.ended_at.is_null())))

    def vacate(self, slot: str) -> None:
        """Takes a slot from a task that has ended, and whose entry no worker has removed yet."""
        ended = Task.select(Task.id).where(Task.id == Work.task, Task.ended_at.is_null(False))
        self._database.change(Work.update(slot=None).where(Work.slot == slot, Work.task.in_(ended)))

    def repeated(self, request: str, deployment: str | None, since: float) -> int | None:
        """The task of an equal request, if its sender has yet to follow it and no other change was asked for since."""
        query = (
            Work.select(Work.task, Work.request, Work.lane)
            .join(Task, on=Task.id == Work.task)
            .where(Task.deployment == deployment, Task.created_at > since, Task.ended_at.is_null())
        )
        for task, its_request, lane in self._database.rows(query.order_by(Work.task.desc())):
            if its_request == request:
                return int(task)
            if lane == Lane.CHANGES:
                break
        return None

    def mark_followed(self, task: int) -> None:
        unfollowed = Work.task == task, Work.request.is_null(False)
        if self._database.rows(Work.select(Work.task).where(*unfollowed)):  # Most polls then need not write.
            self._database.change(Work.update(request=None).where(*unfollowed))

    def claim(self, lane: Lane, seconds: float, but: Collection[int] = ()) -> Claim | None:
        """Take the oldest entry that no live worker has. Its task becomes this process's, for a lease of `seconds`."""
        query = (
            Work.select(Work.task, Work.attempts, Task.deployment, Task.process, Task.alive_until)
            .join(Task, on=Task.id == Work.task)
            .where(Work.lane == lane.value)
        )
        busy: set[str] = set()
        for task, attempts, deployment, process, alive_until in self._database.rows(query.order_by(Work.task)):
            is_free = task not in but and not (process and is_alive(process, alive_until))
            if is_free and deployment not in busy and (claim := self._take(task, attempts, seconds)):
                return claim
            if deployment and lane is Lane.CHANGES:
                busy.add(deployment)
        return None

    def claim_new(self, task: int, seconds: float) -> Claim:
        """Takes an entry in the transaction that has added it."""
        claim = self._take(task, 0, seconds)
        assert claim is not None
        return claim

    def finish(self, claim: Claim) -> None:
        """Remove a task from the queue, unless another worker has taken it over."""
        self._database.change(Work.delete().where(Work.task == claim.task, Work.attempts == claim.attempt))

    def _take(self, task: int, attempts: int, seconds: float) -> Claim | None:
        with self._database.writing():
            counting = Work.update(attempts=attempts + 1).where(Work.task == task, Work.attempts == attempts)
            if not self._database.change(counting):
                return None
            self._tasks.take_over(task, seconds)
            [(sealed,)] = self._database.rows(Work.select(Work.sealed).where(Work.task == task))
        return Claim(task, attempts + 1, self._cipher.open_plain(sealed))
