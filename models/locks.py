"""The locks that allow one writer for each deployment. They are leases, which expire unless they are renewed."""

import time
from uuid import uuid4

from models.processes import describe, is_alive, this_process
from models.repository import Repository
from models.tables import Lock
from planners.codes import Code
from planners.errors import DirectorError
from planners.frozen import frozen


@frozen
class Holder:
    """The task and process that hold a lock."""

    name: str
    token: str
    task: int
    process: str
    alive_until: float

    def __str__(self) -> str:
        return f"task {self.task} ({describe(self.process)})"


class Locks(Repository):
    """Takes, renews and releases locks."""

    def held(self) -> list[Holder]:
        holders = (Holder(*row) for row in sorted(self._database.rows(Lock.select())))
        return [holder for holder in holders if is_alive(holder.process, holder.alive_until)]

    def holder(self, name: str) -> Holder | None:
        return next((holder for holder in self.held() if holder.name == name), None)

    def try_to_take(self, name: str, task: int, seconds: float) -> Holder | None:
        """Take a lock and return its new holder, or None if a live holder has it."""
        mine = (name, uuid4().hex, task, this_process(), time.time() + seconds)
        for row in self._database.rows(Lock.select().where(Lock.name == name)):
            last = Holder(*row)
            if is_alive(last.process, last.alive_until):
                return None
            self._database.change(Lock.delete().where(Lock.token == last.token, Lock.alive_until == last.alive_until))
        return Holder(*mine) if self._database.add_new(Lock, [mine]) else None

    def renew(self, holder: Holder, seconds: float) -> None:
        """Extend a lease, or raise an error if another run has taken the lock over.

        Inside a transaction this is the fence: if it fails, the transaction's writes fail with it.
        """
        if not self._database.assign(Lock.alive_until, time.time() + seconds, Lock.token, holder.token):
            raise DirectorError(
                Code.LockLost,
                f"this run lost its lock on {holder.name!r} while it was paused or cut off, and has stopped",
                "see 'director tasks' for the run that took over; run the same command again if work is left",
            )

    def release(self, holder: Holder) -> None:
        self._database.change(Lock.delete().where(Lock.token == holder.token))
