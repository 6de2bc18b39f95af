"""Holds a deployment's lock for as long as a run is alive."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from director.options import Options
from director.tasks.heartbeat import heartbeat
from director.tasks.running import RunningTask
from models.locks import Holder, Locks
from models.store import Store
from planners.codes import Code
from planners.errors import DirectorError

_RETRY_SECONDS = 0.1


class Lease:
    """A held lock that expires unless it is renewed."""

    def __init__(self, locks: Locks, holder: Holder, seconds: float) -> None:
        self._locks = locks
        self._holder = holder
        self._seconds = seconds
        self._safe_until = holder.alive_until - seconds / 2

    def renew(self) -> None:
        began = time.time()
        self._locks.renew(self._holder, self._seconds)
        self._safe_until = began + self._seconds / 2

    def check(self) -> None:
        """Renews the lease if half of it has passed, which raises an error if the lock was lost.

        Call it before each call to a cloud or an agent: a run that was paused must find out whether it still has the
        lock.
        """
        if time.time() > self._safe_until:
            self.renew()


@contextmanager
def leased(store: Store, name: str, task: RunningTask, options: Options) -> Iterator[Lease]:
    holder = _wait_for(store.locks, name, task, options)
    lease = Lease(store.locks, holder, options.lease)
    try:
        with heartbeat(options.lease / 5, lease.renew, store.database), store.database.outlasting(options.lease):
            yield lease
    finally:
        with suppress(DirectorError):  # A lock that cannot be released lapses with this process, or with its lease.
            store.locks.release(holder)


def _wait_for(locks: Locks, name: str, task: RunningTask, options: Options) -> Holder:
    deadline = time.monotonic() + options.lock_timeout
    named = None
    while not (holder := locks.try_to_take(name, task.id, options.lease)):
        if other := locks.holder(name):
            if time.monotonic() >= deadline:
                raise DirectorError(
                    Code.LockTimeout,
                    f"{name!r} is locked by {other}",
                    f"wait for it, raise --lock-timeout, or end it with 'director cancel-task {other.task}'",
                )
            if other.token != named:
                task.note(f"Waiting for the lock on {name!r}, which is held by {other}")
                named = other.token
        task.raise_if_cancelled()
        time.sleep(_RETRY_SECONDS)
    return holder
