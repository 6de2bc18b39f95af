"""Passes bytes between two connected sockets."""

import socket
from contextlib import suppress
from threading import Thread

_CHUNK_BYTES = 256 * 1024


def relay(client: socket.socket, server: socket.socket) -> None:
    """Copies both directions, and returns when both have ended."""
    replies = Thread(target=_copy, args=(server, client), daemon=True)
    replies.start()
    _copy(client, server)
    replies.join()


def _copy(source: socket.socket, sink: socket.socket) -> None:
    """Copies one direction. Its end is passed on and leaves the other direction open; an error ends both."""
    try:
        sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
        while chunk := source.recv(_CHUNK_BYTES):
            sink.sendall(chunk)
        sink.shutdown(socket.SHUT_WR)
    except OSError:
        for end in (source, sink):
            with suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)
