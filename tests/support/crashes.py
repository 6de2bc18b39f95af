"""Runs an operation in a process that dies, as by `kill -9`, at a chosen point."""

import os
import shutil
import signal
import traceback
from contextlib import contextmanager, nullcontext
from itertools import count

from director.clouds.sim import SimCloud
from models.database import Database


def dies_at(point, operation):
    """Points are numbered from 0: one before and one after each cloud call, agent call and commit.

    False if the operation finished before it came to that point.
    """
    points = count()
    child = _fork(operation, lambda: next(points) == point and os.kill(os.getpid(), signal.SIGKILL))
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    assert status in (0, -signal.SIGKILL), "the operation failed by itself"
    return status != 0


def left_by_kills(operation, state):
    """Copies of the state folder as a kill would leave it, by point, for the cost of one run.

    The process is frozen at every point while its folder is copied. A point is left out if the database and the cloud
    have not changed since the one before.
    """
    child = _fork(operation, lambda: signal.raise_signal(signal.SIGSTOP))
    copies, last = {}, None
    for point in count():
        if not os.WIFSTOPPED(status := os.waitpid(child, os.WUNTRACED)[1]):
            break
        try:
            files = (path for path in (*state.iterdir(), *(state / "sim").rglob("*")) if path.is_file())
            stored = {path: path.read_bytes() for path in files if not path.name.endswith(("-shm", ".jsonl"))}
            if stored != last:
                copies[point], last = shutil.copytree(state, state.with_name(f"killed-at-{point}")), stored
        finally:
            os.kill(child, signal.SIGCONT)
    assert status == 0, "the operation failed by itself"
    return copies


def _fork(operation, pass_a_point):
    if child := os.fork():
        return child
    try:
        _arm(pass_a_point)
        operation()
    except BaseException:
        traceback.print_exc()
        os._exit(1)
    os._exit(0)


def _arm(pass_a_point):
    @contextmanager
    def between_points():
        pass_a_point()
        yield
        pass_a_point()

    def unless_nested(database):
        return nullcontext() if database.engine.in_transaction() or database.name == ":memory:" else between_points()

    def call(original):
        async def perform(*arguments):
            with between_points():
                return await original(*arguments)

        return perform

    def statement(original):
        def run(database, query):
            with unless_nested(database):
                return original(database, query)

        return run

    def transaction(original):
        @contextmanager
        def writing(database):
            with unless_nested(database), original(database):
                yield

        return writing

    SimCloud.call, SimCloud.send = call(SimCloud.call), call(SimCloud.send)
    Database.change, Database.insert = statement(Database.change), statement(Database.insert)
    Database.writing = transaction(Database.writing)
