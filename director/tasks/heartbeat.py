"""Repeats a short job on a thread of its own, so that it goes on however busy the run is."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from models.database import Database
from planners.errors import DirectorError


@contextmanager
def heartbeat(seconds: float, beat: Callable[[], object], database: Database) -> Iterator[None]:
    """Calls `beat` every `seconds` while the block runs.

    A failed call is tried again at the next beat. The run meets the same fault at its next write, and reports it.
    """
    stopped = threading.Event()

    def keep_beating() -> None:
        while not stopped.wait(seconds):
            with suppress(DirectorError):
                beat()
        with suppress(DirectorError):
            database.close()

    thread = threading.Thread(target=keep_beating, name="heartbeat", daemon=True)
    thread.start()
    try:
        yield
    finally:
        stopped.set()
        thread.join()
