"""Keeps nats-server running and in step with the database, on a thread of its own."""

import threading
from concurrent.futures import Future
from contextlib import suppress
from queue import SimpleQueue

import structlog

from director.clouds.cpi.nats.server import NatsServer
from models.database import Database
from planners.errors import DirectorError

_LOOK_SECONDS = 0.5
_AFTER_FAULT_SECONDS = 5
_BETWEEN_RELOADS_SECONDS = 0.1
"""The shortest time between two reloads, which is longer in a large fleet. All requests within it share one."""


class NatsSupervisor:
    """A thread that calls `NatsServer.sync` at intervals and on request."""

    def __init__(self, server: NatsServer, database: Database, *, logs_faults: bool = False) -> None:
        self._server = server
        self._database = database
        self._logs_faults = logs_faults
        self._waiting: SimpleQueue[Future[None]] = SimpleQueue()
        self._woken, self._stopped = threading.Event(), threading.Event()
        self._thread = threading.Thread(target=self._supervise, name="nats-supervisor", daemon=True)
        self._thread.start()

    def soon(self) -> Future[None]:
        """Requests a sync. The future is done once the server has been told of every user that is stored now."""
        done: Future[None] = Future()
        self._waiting.put(done)
        self._woken.set()
        return done

    def close(self) -> None:
        """Stops the thread, and leaves nats-server running."""
        self._stopped.set()
        self._woken.set()
        self._thread.join()

    def _supervise(self) -> None:
        pause = _LOOK_SECONDS
        while not self._stopped.is_set():
            self._woken.wait(pause)
            self._woken.clear()
            if not self._stopped.is_set():
                pause = _LOOK_SECONDS if self._sync() else _AFTER_FAULT_SECONDS
                self._stopped.wait(max(_BETWEEN_RELOADS_SECONDS, self._server.seconds_to_wait()))
        with suppress(DirectorError):
            self._database.close()

    def _sync(self) -> bool:
        asked = [self._waiting.get() for _ in range(self._waiting.qsize())]
        waiting = [done for done in asked if done.set_running_or_notify_cancel()]
        try:
            self._server.sync(defer_withdrawals=True)
        except Exception as error:
            if self._logs_faults and not waiting:
                structlog.get_logger().warning("nats-server is not in step", error=str(error))
            for done in waiting:
                done.set_exception(error)
            return False
        for done in waiting:
            done.set_result(None)
        return True
