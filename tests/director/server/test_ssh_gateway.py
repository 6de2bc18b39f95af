"""The gateway's limit on clients that have not logged in yet."""

import socket
from contextlib import ExitStack

from director import Options
from director.server.ssh_gateway import forwarding_ssh
from director.workspace import Workspace


def test_a_whole_group_may_connect_at_once_but_no_flood(tmp_path):
    workspace = Workspace(tmp_path / ".director", None, "sim", Options())
    with socket.create_server(("127.0.0.1", 0)) as listener, forwarding_ssh(workspace, listener), ExitStack() as stack:
        clients = (stack.enter_context(socket.create_connection(listener.getsockname(), 20)) for _ in range(130))
        is_greeted = [client.recv(100).startswith(b"SSH-2.0") for client in clients]
    assert is_greeted == [True] * 128 + [False] * 2
