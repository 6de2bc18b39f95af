"""Makes the `director` command start and exit faster, by settings that a library must not make for its caller."""

import atexit
import gc
import os
import sys
from contextlib import suppress

_OBJECTS_BETWEEN_COLLECTIONS = 100_000
"""The garbage collector's threshold. A run builds many records and few cycles, so Python's 700 wastes time."""


_status: int | None = None


def lighten_process() -> None:
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    atexit.register(_leave)  # It is registered first, and so runs last.
    if not os.isatty(2):
        _hide("rich")


def skip_teardown(status: int) -> None:
    """Has the process end with `status` once its threads and exit handlers have, without freeing its objects."""
    global _status
    _status = status


def _leave() -> None:
    if _status is not None:
        with suppress(OSError, ValueError):  # The interpreter tries again, and reports it.
            for stream in filter(None, (sys.stdout, sys.stderr)):
                stream.flush()
            os._exit(_status)


def spare_imports_from_collection() -> None:
    """Takes what has been imported so far out of the garbage collector's count, so that a short command needs none."""
    gc.freeze()


def hide_postgres_driver() -> None:
    """Keeps peewee from importing psycopg, for a command that has no --database."""
    _hide("psycopg")


def _hide(package: str) -> None:
    """peewee imports psycopg, and structlog imports Rich, whenever they are installed."""
    sys.modules.setdefault(package, None)  # type: ignore[arg-type]
