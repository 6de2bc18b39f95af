"""Gives memory back to the operating system, for a process that lives on after a large piece of work."""

import ctypes
import gc
import platform
import time
from collections.abc import Iterator
from contextlib import contextmanager

_LARGE_WORK_SECONDS = 1
"""The CPU time from which work counts as large. Releasing stops every thread for some hundredths of a second."""


@contextmanager
def releasing_memory() -> Iterator[None]:
    """Frees the garbage that the block leaves, if it has kept this thread busy for long."""
    began = time.thread_time()
    yield
    if time.thread_time() - began >= _LARGE_WORK_SECONDS:
        gc.collect()
        if platform.libc_ver()[0] == "glibc":  # It keeps freed memory for as long as anything above it is in use.
            ctypes.CDLL(None).malloc_trim(0)
