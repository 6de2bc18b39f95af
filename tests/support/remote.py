"""One server in this process for any number of states, so that a test can go through `-e` at little cost."""

import getpass
import socket
from contextlib import contextmanager
from functools import cache
from pathlib import Path

import httpx
from starlette.applications import Starlette
from starlette.routing import Route

from director import Options
from director.credentials.certificates import Subject, issue, make_ca
from director.credentials.passwords import _hashed, new_salt
from director.remote.connection import Connection
from director.server.app import _Gate
from director.server.calls.routes import CALL_ENDPOINTS
from director.server.metrics import Metrics
from director.server.monitor import Monitor
from director.server.queue import TaskQueue
from director.server.routes import ENDPOINTS
from director.system.http import HttpServer
from director.system.tls import Credentials, trusting
from director.workspace import Workspace
from models.users import Role, User

PASSWORD = "the same for every user"


@cache
def _password_hash():
    """A hash names its own cost, and this one's is the least."""
    return _hashed(PASSWORD, new_salt(), 2, 1, 1)


class Servers:
    """Serves each state under a path of its own. A state is opened, or begun, by its first request."""

    def __init__(self):
        ca = make_ca(Subject("test CA"), days=1)
        own = issue(
            Subject("director"), ca, alternative_names=["127.0.0.1"], extended_key_usage=["server_auth"], days=1
        )
        self.ca = ca.certificate_pem
        listener = socket.socket(socket.AF_INET, socket.SOCK_STREAM, socket.IPPROTO_TCP)
        listener.bind(("127.0.0.1", 0))
        listener.listen()
        self._url = f"https://127.0.0.1:{listener.getsockname()[1]}"
        self._states, self._apps = [], {}
        self.sent = []
        """The body of every answer, as it went over the wire."""
        tls = Credentials(self.ca, own.certificate_pem, own.private_key_pem).server_context()
        self._transport = httpx.HTTPTransport(verify=trusting(self.ca), limits=httpx.Limits(keepalive_expiry=2))
        self._server = HttpServer(self._answer, listener, tls, 1, keep_alive=True)

    def variables(self, state, cloud=None, user=None):
        """The environment for `director`. By default the user is an admin with the name of this process's user."""
        place = Path(state), cloud
        if place not in self._states:
            self._states.append(place)
        return {
            "DIRECTOR_ENVIRONMENT": f"{self._url}/{self._states.index(place)}",
            "BOSH_CLIENT": user or getpass.getuser(),
            "BOSH_CLIENT_SECRET": PASSWORD,
            "BOSH_CA_CERT": self.ca,
        }

    def share_connections(self, monkeypatch):
        """Spares each command of a test its TLS handshake, and asking how to log in."""
        client = cache(lambda url: httpx.Client(base_url=url, transport=self._transport, timeout=60, trust_env=False))
        monkeypatch.setattr(Connection, "_http", property(lambda connection: client(connection.url)))
        monkeypatch.setattr(Connection, "_find_uaa", lambda _: "")

    def drop_connections(self):
        for connection in self._server._connections._open:
            connection.drop()

    def forget(self):
        self._apps.clear()
        self.sent.clear()

    def close(self):
        self._transport.close()
        self._server.close()

    async def _answer(self, scope, receive, send):
        async def recording(message):
            self.sent.append(message.get("body", b""))
            await send(message)

        number, _, path = scope["path"][1:].partition("/")
        key = number, path.startswith(("calls/", "conversations/", "info"))
        if key not in self._apps:
            self._apps[key] = _app_for(*self._states[int(number)], only_calls=key[1])
        await self._apps[key](scope | {"path": f"/{path}"}, receive, recording)


def _app_for(state, cloud, only_calls):
    """The routes that `-e` uses, or all. Building the others would cost most tests more than their commands do."""
    workspace = Workspace(state, None, cloud, Options())
    add_user(workspace.begin(), getpass.getuser(), Role.ADMIN)
    queue = TaskQueue(workspace, workers=4)
    gate = _Gate(workspace, queue, Metrics(workspace, Monitor(workspace, queue, None)), 2**30)
    endpoints = [*CALL_ENDPOINTS, *(each for each in ENDPOINTS if each.path == "/info" or not only_calls)]
    app = Starlette(routes=[Route(each.path, gate.guarding(each), methods=[each.method]) for each in endpoints])
    workspace.close()
    return app


def add_user(store, name, role, *teams):
    store.users.add(User(name, Role(role), _password_hash()))
    store.teams.put("user", name, teams)


@contextmanager
def servers():
    running = Servers()
    try:
        yield running
    finally:
        running.close()
