"""Runs an operation in a process that dies, as by `kill -9`, at a chosen point."""

import os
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
    child = os.fork()
    if child == 0:
        try:
            _arm(point)
            operation()
        except BaseException:
            traceback.print_exc()
            os._exit(1)
        os._exit(0)
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    assert status in (0, -signal.SIGKILL), "the operation failed by itself"
    return status != 0


def _arm(point):
    points = count()

    def pass_a_point():
        if next(points) == point:
            os.kill(os.getpid(), signal.SIGKILL)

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
