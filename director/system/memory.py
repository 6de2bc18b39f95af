"""Keeps down the memory of a process that lives on after a large piece of work."""

import ctypes
import gc
import platform
import time
from collections.abc import Iterator
from contextlib import contextmanager

_LARGE_WORK_SECONDS = 1
"""The CPU time from which work counts as large. Releasing stops every thread for some hundredths of a second."""
_OBJECTS_BETWEEN_COLLECTIONS = 10_000


def collect_garbage_sooner() -> None:
    """Sets the garbage collector for a process that has started up and will run for long.

    Python seldom gives back the memory of a peak, and less garbage makes lower peaks and shorter pauses.
    """
    gc.freeze()
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)


@contextmanager
def releasing_memory() -> Iterator[None]:
    """Frees the garbage that the block leaves, if it has kept this thread busy for long."""
    began = time.thread_time()
    yield
    if time.thread_time() - began >= _LARGE_WORK_SECONDS:
        gc.collect()
        if platform.libc_ver()[0] == "glibc":  # It keeps freed memory for as long as anything above it is in use.
            ctypes.CDLL(None).malloc_trim(0)
