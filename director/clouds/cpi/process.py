"""Runs a CPI so that a call is never cut short by what happens to the director, but only by its own time limit.

The CPI has a session of its own, which Ctrl-C does not reach, and files rather than pipes, which cannot break.
"""

import asyncio
import os
import signal
import subprocess
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import IO

from director.clouds.base import pauses
from director.system.memory_files import memory_file

_PATH = "/usr/sbin:/usr/bin:/sbin:/bin"
_INHERITED = ("HOME", "TMPDIR")
_GRACE_SECONDS = 3
_LONGEST_PAUSE_SECONDS = 0.05


def start(path: Path, request: bytes, stdout: IO[bytes], stderr: IO[bytes]) -> subprocess.Popen[bytes]:
    environment = {"PATH": _PATH, **{name: os.environ[name] for name in _INHERITED if name in os.environ}}
    with memory_file(request) as stdin:
        return subprocess.Popen(
            [path], stdin=stdin, stdout=stdout, stderr=stderr, env=environment, cwd="/", start_new_session=True
        )


async def wait(is_running: Callable[[], bool], deadline: float = float("inf")) -> None:
    """Waits until the process has ended or `deadline`, in Unix seconds, has passed."""
    waits = pauses()
    while is_running() and time.time() < deadline:
        await asyncio.sleep(min(next(waits), _LONGEST_PAUSE_SECONDS))


async def end(pid: int, is_running: Callable[[], bool]) -> None:
    """Terminates a CPI with all its children, since a CPI is usually a script that starts the real program."""
    with suppress(ProcessLookupError):
        if is_running():
            try:
                os.killpg(pid, signal.SIGTERM)
                await wait(is_running, time.time() + _GRACE_SECONDS)
            finally:
                os.killpg(pid, signal.SIGKILL)
    await wait(is_running, time.time() + _GRACE_SECONDS)
