"""Forwards a TCP port of this host's loopback address to a port of an instance."""

import os
import socket
from collections.abc import Callable
from contextlib import suppress
from threading import Thread
from typing import NoReturn

from director.clouds.access import VmAccess
from director.clouds.base import CpiError
from director.operations.vm_access.access import Target, one_target, shell_on, vm_access
from director.system.host_port import is_loopback
from director.system.relay import relay
from director.workspace import Workspace
from planners.codes import Code
from planners.errors import DirectorError

_LOOPBACK = "127.0.0.1"

Report = Callable[[str], object]


def forward(workspace: Workspace, deployment: str, target: str, local: int, remote: int, report: Report) -> NoReturn:
    """Forwards connections until it is interrupted. Each goes to the VM that the instance has at that moment."""
    with vm_access(workspace, deployment, "port-forward") as access:
        instance = one_target(workspace, deployment, target)
        shell_on(access, deployment, instance, None)  # It fails if the VM is off.
        if local == remote and _LOOPBACK in instance.addresses:
            raise DirectorError(Code.BadUsage, f"{instance.name} is at {_LOOPBACK} already", "connect to it directly")
        with _listen(local) as listener:
            report(f"Forwarding {_LOOPBACK}:{listener.getsockname()[1]} to port {remote} of {instance.name}")
            while True:
                client, _ = listener.accept()
                try:
                    current = one_target(workspace, deployment, instance.name)
                except DirectorError as error:
                    client.close()
                    report(error.problems[0].cause)
                else:
                    Thread(target=_serve, args=(access, current, remote, client, report), daemon=True).start()


def _listen(port: int) -> socket.socket:
    try:
        return socket.create_server((_LOOPBACK, port), backlog=socket.SOMAXCONN)
    except OSError as error:
        cause = f"cannot listen on {_LOOPBACK}:{port}: {os.strerror(error.errno or 0)}"
        raise DirectorError(Code.OperationFailed, cause, "choose another local port, or 0 for a free one") from None


def _serve(access: VmAccess, target: Target, port: int, client: socket.socket, report: Report) -> None:
    with client:
        try:
            server = _connect(access, target, port)
        except (OSError, CpiError) as error:
            report(f"cannot connect to port {port} of {target.name}: {getattr(error, 'strerror', None) or error}")
            return
        with server:
            relay(client, server)


def _connect(access: VmAccess, target: Target, port: int) -> socket.socket:
    """Connects at the first of the VM's addresses that listens, which includes 127.0.0.1 if it has its own network."""
    own_loopback = [] if any(map(is_loopback, target.addresses)) else [_LOOPBACK]
    *others, last = *target.addresses, *own_loopback
    for address in others:
        with suppress(ConnectionRefusedError):
            return access.connect(target.vm_cid, address, port)
    return access.connect(target.vm_cid, last, port)
