"""Clients that keep an HTTP server waiting are dropped, and keep out no others."""

import socket
from contextlib import ExitStack, closing, suppress
from http.client import HTTPConnection

import pytest
from starlette.requests import ClientDisconnect, Request
from starlette.responses import PlainTextResponse

from director.system import http, http_connections
from director.system.http import HttpServer
from tests.support.serving import on_sim, serving
from tests.support.sim_director import SimDirector

HALF_UPLOAD = b"POST %s HTTP/1.1\r\nHost: x\r\nContent-Length: 100\r\n\r\nhalf"


async def app(scope, receive, send):
    with suppress(ClientDisconnect):
        body = b"" if scope["path"] == "/unread" else await Request(scope, receive).body()
        await PlainTextResponse(body)(scope, receive, send)


@pytest.fixture
def start(monkeypatch):
    def start(**limits):
        for name, value in limits.items():
            monkeypatch.setattr(http_connections, name, value)
        listener = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
        stack.callback(HttpServer(app, listener, None, 1, keep_alive=True).close)
        return listener.getsockname()

    monkeypatch.setattr(http, "_TICK_SECONDS", 0.02)
    with ExitStack() as stack:
        yield start


def is_closed(client):
    with suppress(ConnectionError):
        while client.recv(4096):
            pass
    return True


@pytest.mark.parametrize(
    ("sent", "limit"),
    [
        (b"", "HEADER_SECONDS"),
        (b"GET / HTTP/1.1\r\nHo", "HEADER_SECONDS"),
        (HALF_UPLOAD % b"/unread", "HEADER_SECONDS"),
        (HALF_UPLOAD % b"/", "STALL_SECONDS"),
    ],
)
def test_a_client_that_stalls_is_dropped(start, sent, limit):
    with socket.create_connection(start(**{limit: 0.05}), 4) as client:
        client.sendall(sent)
        assert is_closed(client)


def test_at_the_cap_silent_clients_make_room_and_one_with_a_request_stays(start):
    address = start(MOST_CONNECTIONS=4, GRACE_SECONDS=0.2)
    with ExitStack() as stack:
        busy = stack.enter_context(socket.create_connection(address, 10))
        busy.sendall(HALF_UPLOAD % b"/")
        silent = [stack.enter_context(socket.create_connection(address, 10)) for _ in range(6)]
        client = stack.enter_context(closing(HTTPConnection(*address, timeout=10)))

        client.request("POST", "/", long := bytes(range(256)) * 1000)

        assert client.getresponse().read() == long
        assert is_closed(silent[0])
        busy.sendall(b"." * 96)
        assert busy.recv(12) == b"HTTP/1.1 200"


@pytest.mark.slow
def test_more_silent_clients_than_the_server_has_files_do_not_take_the_api_down(tmp_path):
    SimDirector(tmp_path)
    command = on_sim(tmp_path)
    command.program = ["/bin/sh", "-c", 'ulimit -n 256; exec "$@"', "sh", *command.program]
    with serving(command) as server, ExitStack() as stack:
        for _ in range(260):
            stack.enter_context(socket.create_connection(("127.0.0.1", server.admin.base_url.port), 30))
        assert server.admin.json("/deployments") == []
        assert "Too many open files" not in server.daemon.log
