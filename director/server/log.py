"""The server's own log, on standard error. Each task has logs of its own."""

import sys
import traceback
from pathlib import Path
from typing import Any

import structlog

from director.tasks.running import explained
from planners.errors import DirectorError

_PROCESSORS: list[Any] = [
    structlog.processors.add_log_level,
    structlog.processors.TimeStamper(fmt="%Y-%m-%dT%H:%M:%SZ"),
    structlog.processors.LogfmtRenderer(key_order=["timestamp", "level", "event"]),
]

log = structlog.BoundLogger(structlog.WriteLogger(sys.stderr), _PROCESSORS, {})


def log_fault(what: str, error: Exception, **about: object) -> None:
    """Logs an error. For an unexpected one it logs the type and the stack, since the message might quote a secret."""
    if isinstance(error, DirectorError | OSError):
        log.error(what, error=explained(error).problems[0].cause, **about)
    else:
        frames = [f"{Path(frame.filename).name}:{frame.lineno}" for frame in traceback.extract_tb(error.__traceback__)]
        log.error(what, error=type(error).__name__, at=" > ".join(frames), **about)
