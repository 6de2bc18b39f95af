"""Handles Ctrl-C. Before a task it ends the command; during one it cancels the task, and a second exits at once."""

import os
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

_SIGNALS = (signal.SIGINT, signal.SIGTERM)


class Interrupts:
    """The signal handlers that turn the first SIGINT or SIGTERM into a cancellation."""

    def __init__(self) -> None:
        self.cancelled = threading.Event()
        self._replaced: dict[signal.Signals, Any] = {}

    def cancel_gently(self) -> None:
        if not self._replaced and threading.current_thread() is threading.main_thread():
            self._replaced = {number: signal.signal(number, self._handle) for number in _SIGNALS}

    def restore(self) -> None:
        while self._replaced:
            signal.signal(*self._replaced.popitem())

    @contextmanager
    def suspended(self) -> Iterator[None]:
        """Restores the ordinary Ctrl-C while a question is asked, since nothing is in flight then."""
        was_gentle = bool(self._replaced)
        self.restore()
        yield
        if was_gentle:
            self.cancel_gently()

    def _handle(self, *_: object) -> None:
        if self.cancelled.is_set():
            _say("Left at once. Run the same command again to finish what was in flight.", show_cursor=os.isatty(2))
            os._exit(1)
        self.cancelled.set()
        _say("Cancelling: nothing new starts, and what is in flight winds up. Press Ctrl-C again to leave at once.")


def _say(text: str, show_cursor: bool = False) -> None:
    """Writes to stderr unbuffered, since the signal may have come in the middle of another write."""
    with suppress(OSError):
        os.write(2, f"\n{text}\n".encode() + b"\x1b[?25h" * show_cursor)
