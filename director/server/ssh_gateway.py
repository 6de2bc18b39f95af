"""The gateway through which the `bosh` CLI reaches container VMs, to which no route leads.

It is an SSH server that only forwards. A client's user name is the ticket that `set_up` gave it, which opens port 22
of that session's VMs and nothing else. The VM's sshd then asks for the client's key, and the client checks the VM's.
"""

import asyncio
import socket
import subprocess
import threading
import time
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any, TypeVar

import asyncssh

from director.clouds.base import CpiError
from director.operations.vm_access.access import vm_access
from director.operations.vm_access.ssh_accounts import IDLE_SECONDS, digest_of, hosts_of
from director.server.log import log_fault
from director.vm_agent.linux.paths import SSHD_COMMAND
from director.workspace import Workspace
from models.ssh_accounts import SshAccount
from planners.errors import DirectorError

T = TypeVar("T")

_SSH_PORT = 22
_LOGIN_SECONDS = 20
_MOST_LOGGING_IN = 128
"""How many clients may be logging in at once. The CLI connects to all the instances of a target together."""
_KEEPALIVE_SECONDS = 30
_CHUNK_BYTES = 256 * 1024


@contextmanager
def forwarding_ssh(workspace: Workspace, listener: socket.socket) -> Iterator[None]:
    """Runs the gateway on a bound socket, on a thread of its own, while the block runs."""

    async def listen() -> asyncssh.SSHAcceptor:
        return await asyncssh.listen(
            sock=listener,
            server_factory=partial(_Connection, workspace),
            server_host_keys=[asyncssh.generate_private_key("ssh-ed25519")],  # The CLI does not check a gateway's.
            login_timeout=_LOGIN_SECONDS,
            max_startups=_MOST_LOGGING_IN,
            keepalive_interval=_KEEPALIVE_SECONDS,
            gss_host=None,
            config=None,
        )

    async def close() -> None:
        acceptor.close()

    loop = asyncio.new_event_loop()
    acceptor = loop.run_until_complete(listen())
    threading.Thread(target=loop.run_forever, name="ssh gateway", daemon=True).start()
    try:
        yield
    finally:
        asyncio.run_coroutine_threadsafe(close(), loop).result()  # The caller closes the socket next.


class _Connection(asyncssh.SSHServer):
    """One client of the gateway. The base class refuses shells, listening ports and every way to log in."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._ticket_digest = ""

    async def begin_auth(self, username: str) -> bool:
        """Returns whether the client must prove more, which it cannot. One that has a valid ticket need not."""
        self._ticket_digest = digest_of(username)
        return not await self._in_thread(self._accounts)

    def connection_requested(
        self, dest_host: str, dest_port: int, orig_host: str, orig_port: int
    ) -> Callable[[asyncssh.SSHReader[bytes], asyncssh.SSHWriter[bytes]], Awaitable[None]] | bool:
        return dest_port == _SSH_PORT and partial(self._forward, dest_host)

    def _accounts(self) -> list[SshAccount]:
        accounts, now = self._workspace.store.ssh_accounts.all(), time.time()
        return [each for each in accounts if each.ticket_digest == self._ticket_digest and each.expires_at > now]

    def _sshd_at(self, address: str) -> list[str] | None:
        """The command line that serves one connection on the session's VM with that address, if there is one."""
        accounts = self._accounts()
        for instance in hosts_of(self._workspace, accounts).values():
            if instance.vm and address in instance.ips.values():
                with vm_access(self._workspace, accounts[0].deployment, "ssh") as access:
                    return access.shell(str(instance.vm.cid), SSHD_COMMAND)
        return None

    async def _forward(
        self, address: str, reader: asyncssh.SSHReader[bytes], writer: asyncssh.SSHWriter[bytes]
    ) -> None:
        try:
            if command := await self._in_thread(partial(self._sshd_at, address)):
                sshd = await asyncio.create_subprocess_exec(
                    *command,
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    stderr=subprocess.DEVNULL,
                    start_new_session=True,
                )
                keeping = asyncio.create_task(self._keep_accounts())
                try:
                    await asyncio.gather(_copy(reader, sshd.stdin), _copy(sshd.stdout, writer), sshd.wait())
                finally:
                    keeping.cancel()
        except (DirectorError, CpiError, OSError) as error:
            log_fault("an ssh connection could not be forwarded", error, address=address)
        finally:
            writer.close()

    async def _keep_accounts(self) -> None:
        accounts = self._workspace.store.ssh_accounts
        while True:
            with suppress(DirectorError):
                await self._in_thread(partial(accounts.extend, self._ticket_digest, time.time() + IDLE_SECONDS))
            await asyncio.sleep(IDLE_SECONDS / 5)

    async def _in_thread(self, work: Callable[[], T]) -> T:
        def closing_afterwards() -> T:
            try:
                return work()
            finally:
                self._workspace.close()

        return await asyncio.to_thread(closing_afterwards)


async def _copy(source: Any, sink: Any) -> None:
    """Copies one direction and then closes its sink, which ends the other direction too."""
    with suppress(OSError, asyncssh.Error):
        while chunk := await source.read(_CHUNK_BYTES):
            sink.write(chunk)
            await sink.drain()
    sink.close()
