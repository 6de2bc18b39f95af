"""Makes the `director` command start and exit faster, by settings that a library must not make for its caller."""

import atexit
import gc
import os
import sys

_OBJECTS_BETWEEN_COLLECTIONS = 100_000
"""The garbage collector's threshold. A run builds many records and few cycles, so Python's 700 wastes time."""


def lighten_process() -> None:
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    atexit.register(gc.freeze)  # Nor need they be walked on the way out.
    if not os.isatty(2):
        _hide("rich")


def spare_imports_from_collection() -> None:
    """Takes what has been imported so far out of the garbage collector's count, so that a short command needs none."""
    gc.freeze()


def hide_postgres_driver() -> None:
    """Keeps peewee from importing psycopg, for a command that has no --database."""
    _hide("psycopg")


def _hide(package: str) -> None:
    """peewee imports psycopg, and structlog imports Rich, whenever they are installed."""
    sys.modules.setdefault(package, None)  # type: ignore[arg-type]
