"""Both ends of the agent's Unix socket. A connection carries one JSON request and its reply."""

import asyncio
import json
import os
import socket
import struct
from collections.abc import Awaitable, Callable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

from director.system import lenient_json

Answer = Callable[[Any], Awaitable[Any]]

SOCKET_NAME = "agent.sock"
_CREDENTIALS = struct.Struct("iII")


async def serve(folder: Path, answer: Answer) -> None:
    """Answer this user's requests for ever. Anyone else is hung up on."""
    await serve_on(listen(folder), answer)


def listen(folder: Path) -> socket.socket:
    """Makes the folder's socket, which only this user may open."""
    (folder / SOCKET_NAME).unlink(missing_ok=True)
    listener = socket.socket(socket.AF_UNIX)
    with _address(folder) as address:
        listener.bind(address)
    (folder / SOCKET_NAME).chmod(0o600)
    listener.listen(socket.SOMAXCONN)
    return listener


async def serve_on(listener: socket.socket, answer: Answer, *, any_user: bool = False) -> None:
    """Answers requests on a listening socket for ever.

    `any_user` is for a socket that the director made outside the VM, where no process of the VM can open it.
    """

    async def converse(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with closing(writer), suppress(ConnectionError, ValueError):
            if any_user or _is_same_user(writer):
                reply = await answer(json.loads(await reader.read()))
                writer.write(json.dumps(reply).encode())
                await writer.drain()

    # From Python 3.13 on, `start_unix_server` looks up the socket's path, which only the process that bound it has.
    server = await asyncio.start_server(converse, sock=listener, backlog=socket.SOMAXCONN)
    await server.serve_forever()


async def request(folder: Path, message: object) -> Any:
    """Sends a request to the socket in a folder and returns the reply.

    Raises `ConnectionRefusedError` or `FileNotFoundError` if nothing was sent, and other `OSError`s after that.
    """
    with _address(folder) as address:
        reader, writer = await asyncio.open_unix_connection(address)
    with closing(writer):
        writer.write(json.dumps(message).encode())
        writer.write_eof()
        reply = await reader.read()
    try:
        return lenient_json.loads(reply)
    except ValueError:
        raise ConnectionResetError("the agent hung up without a reply") from None


@contextmanager
def _address(folder: Path) -> Iterator[str]:
    """Yields a short path to the folder's socket, since a socket's path may have only 108 bytes."""
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    try:
        yield f"/proc/self/fd/{descriptor}/{SOCKET_NAME}"
    finally:
        os.close(descriptor)


def _is_same_user(writer: asyncio.StreamWriter) -> bool:
    credentials = writer.get_extra_info("socket").getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, _CREDENTIALS.size)
    _pid, user, _group = _CREDENTIALS.unpack(credentials)
    return bool(user == os.geteuid())
