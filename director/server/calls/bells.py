"""Wakes those in this process who wait for a call's next message or answer. They still poll, for other processes."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

POLL_SECONDS = 0.1

_listeners: list[tuple[str, Callable[[], object]]] = []
_lock = threading.Lock()


@contextmanager
def listening(name: str, wake: Callable[[], object]) -> Iterator[None]:
    with _lock:
        _listeners.append((name, wake))
    try:
        yield
    finally:
        with _lock:
            _listeners.remove((name, wake))


def ring(name: str) -> None:
    with _lock:
        for listened_for, wake in _listeners:
            if listened_for == name:
                wake()
