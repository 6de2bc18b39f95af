"""The switch: one process for each state folder, which holds the namespaces of its VMs' network while it has VMs.

It is root of the operator's user namespace, but stays in the host's network, so that it can relay the signals of wait
conditions. If it dies the network is gone, and every VM powers off, as after a restart of the host.
"""

import asyncio
import fcntl
import os
import socket
import subprocess
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from threading import Thread
from typing import Any, TypeVar

from director.system.relay import relay
from director.vm_agent import unix_transport
from director.vm_agent.linux import syscalls

T = TypeVar("T")

BRIDGE = "br0"
LIFELINE = "lifeline"
"""A named pipe that only the switch holds open for writing, so that a VM which reads it sees the switch die."""
_IDLE_CHECK_SECONDS = 2
_SETTINGS = {
    "ipv4/ip_forward": 1,
    "ipv4/conf/all/rp_filter": 0,
    "ipv4/conf/default/rp_filter": 0,
    "ipv4/conf/all/send_redirects": 0,
    "ipv4/conf/default/send_redirects": 0,
    "ipv6/conf/all/forwarding": 1,
}


def main(folder: str, vms: str) -> None:
    """Returns once the network exists and the socket in `folder` takes requests, leaving the switch running."""
    switch = Switch(Path(folder), Path(vms))
    listener = unix_transport.listen(Path(folder))
    if os.fork():
        os._exit(0)
    os.chdir("/")
    for descriptor in range(3):
        os.dup2(os.open(os.devnull, os.O_RDWR), descriptor)
    asyncio.run(switch.serve(listener))


class Switch:
    """Holds the VMs' network namespace open, relays ports, and exits when no VM is left."""

    def __init__(self, folder: Path, vms: Path) -> None:
        self._vms = vms
        self._network = _in_own_thread(_make_network)
        (folder / LIFELINE).unlink(missing_ok=True)
        os.mkfifo(folder / LIFELINE, 0o600)
        self._lifeline = os.open(folder / LIFELINE, os.O_RDWR)
        self._lifeline_path = folder / LIFELINE
        self._relays: dict[tuple[int, str, int], asyncio.Task[None]] = {}

    async def serve(self, listener: socket.socket) -> None:
        serving = asyncio.create_task(unix_transport.serve_on(listener, self._answer))
        while not serving.done():
            await asyncio.sleep(_IDLE_CHECK_SECONDS)
            self._exit_if_idle()

    async def _answer(self, request: dict[str, Any]) -> dict[str, Any]:
        """Says where the namespaces are. A request may also ask to relay a port of a VM's loopback to the host's."""
        if "relay" in request and (route := tuple(request["relay"])) not in self._relays:
            with suppress(OSError):  # A job has that port, or the VM is gone.
                self._relays[route] = asyncio.create_task(_relay(*_listen_on_vm(*route), *route[1:]))
                self._relays[route].add_done_callback(lambda _: self._relays.pop(route))
        return {"pid": os.getpid(), "network": f"/proc/{os.getpid()}/fd/{self._network}"}

    def _exit_if_idle(self) -> None:
        """Exits if there is no VM, or the switch's folder is gone.

        The director ends the switch with the last VM, unless it is killed first or the folder is removed by hand.
        """
        try:
            if not os.path.samestat(self._lifeline_path.stat(), os.fstat(self._lifeline)):
                os._exit(0)
            vms = os.open(self._vms, os.O_RDONLY)
        except FileNotFoundError:
            os._exit(0)
        with suppress(BlockingIOError):
            fcntl.flock(vms, fcntl.LOCK_EX | fcntl.LOCK_NB)
            if not any(self._vms.glob("vm-*")):
                os._exit(0)
        os.close(vms)


def _in_own_thread(work: Callable[[], T]) -> T:
    """Runs `work` on a new thread and returns its result.

    A thread can change its network namespace, and takes that change with it when it ends.
    """
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(work).result()


def _make_network() -> int:
    syscalls.unshare(syscalls.NETWORK_NAMESPACE)
    for name, value in _SETTINGS.items():
        with suppress(FileNotFoundError):  # A kernel without IPv6.
            Path("/proc/sys/net", name).write_text(str(value))
    # With an address of its own, the bridge does not take a port's, which would change as VMs come and go.
    commands = f"link set lo up\nlink add {BRIDGE} address 02:00:00:00:00:01 up type bridge mcast_snooping 0"
    subprocess.run(["ip", "-batch", "-"], input=commands, text=True, check=True)
    return os.open("/proc/thread-self/ns/net", os.O_RDONLY)


def _listen_on_vm(pid: int, host: str, port: int) -> tuple[socket.socket, int]:
    """A listening socket in the VM's network, and a descriptor that becomes readable when the VM powers off."""

    def listen() -> socket.socket:
        syscalls.enter(pid, syscalls.NETWORK_NAMESPACE)
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)

    return _in_own_thread(listen), syscalls.open_process(pid)


async def _relay(listener: socket.socket, vm: int, host: str, port: int) -> None:
    """Forwards connections from a VM's port to the host's.

    It ends when the VM does, since an open socket would keep that VM's network alive.
    """
    loop, is_off = asyncio.get_running_loop(), asyncio.Event()
    loop.add_reader(vm, is_off.set)
    loop.add_reader(listener, lambda: Thread(target=_forward, args=(listener.accept()[0], host, port)).start())
    with listener:
        await is_off.wait()
        loop.remove_reader(listener)
    loop.remove_reader(vm)
    os.close(vm)


def _forward(client: socket.socket, host: str, port: int) -> None:
    with client, suppress(OSError), socket.create_connection((host, port)) as server:
        relay(client, server)
