"""The driver for a cloud on this host. CPI calls run in threads, and messages go to each agent's socket."""

import asyncio
import inspect
import socket
import subprocess
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any
from uuid import uuid4

from tenacity import AsyncRetrying, retry_if_exception, stop_after_delay, wait_fixed

from director.blobs import BlobFolder
from director.clouds.base import AgentError, AgentUnreachableError, Context, CpiError
from director.clouds.hosted.blob_exchange import BlobExchange, delivered_blob, named_blobs
from director.clouds.hosted.cpi import METHODS, HostedCpi
from director.clouds.hosted.machine import HostedMachine
from director.vm_agent import unix_transport

_MOST_CALLS_AT_ONCE = 16
_REPLY_SECONDS = 45
_RESTART_SECONDS = 3


class HostedCloud:
    """A `Cloud` with `VmAccess`, whose VMs run on the director's own host."""

    def __init__(self, cpi: HostedCpi, blobs: BlobFolder) -> None:
        self._cpi = cpi
        self._blobs = blobs
        self._threads = ThreadPoolExecutor(_MOST_CALLS_AT_ONCE, f"{cpi.name}-cloud")

    async def call(self, method: str, arguments: Sequence[Any], context: Context) -> Any:
        if method not in METHODS:
            raise CpiError("NotImplemented", f"the {self._cpi.name} cloud has no method {method!r}")
        function = getattr(self._cpi, method)
        if method in ("create_disk", "snapshot_disk", "restore_snapshot"):
            function = partial(function, request_id=context.request_id)
        try:
            inspect.signature(function).bind(*arguments)
        except TypeError as error:
            raise CpiError("CpiError", f"{method}: {error}") from None
        try:
            return await asyncio.get_running_loop().run_in_executor(self._threads, function, *arguments)
        except (OSError, subprocess.SubprocessError) as error:
            raise CpiError("CloudError", f"{method}: {error}") from error

    async def send(self, agent_id: str, method: str, arguments: Sequence[Any], context: Context) -> Any:
        machine = self._cpi.machine_of(agent_id)
        exchange = BlobExchange(self._blobs, machine.blobs)
        message = {"protocol": 3, "method": method, "arguments": list(arguments)}
        if named_blobs(method, arguments):
            await _in_thread(exchange.offer, method, arguments)
        try:
            async with asyncio.timeout(_REPLY_SECONDS):
                reply = await _deliver(machine, message)
        except OSError as error:
            raise AgentUnreachableError(f"the agent {agent_id} does not answer {method}") from error
        finally:
            exchange.take_back(method, arguments)
        if "exception" in reply:
            raise AgentError(reply["exception"]["message"])
        if blob_id := delivered_blob(reply["value"]):
            await _in_thread(exchange.collect, blob_id)
        return reply["value"]

    async def prepare_for_vms(self) -> None:
        """Does nothing, unless a subclass has something to prepare."""

    def shell(self, vm_cid: str, command: str | None) -> list[str]:
        return self._cpi.running_machine(vm_cid).shell(command)

    def connect(self, vm_cid: str, address: str, port: int) -> socket.socket:
        return self._cpi.running_machine(vm_cid).connect(address, port)

    async def cpis_for(self, stemcell_formats: Sequence[str]) -> Sequence[str | None]:
        return [None]

    def new_agent_id(self) -> str:
        return str(uuid4())

    async def admit(self, agent_id: str) -> Mapping[str, Any]:
        """Returns no credentials, since only the director's user can reach the agent's socket."""
        return {}

    async def dismiss(self, agent_id: str) -> None:
        """Does nothing, since nothing is known of an agent outside its VM's folder."""

    async def close(self) -> None:
        """Waits for calls that have begun, even if their callers were cancelled. The VMs run on."""
        await asyncio.to_thread(self._threads.shutdown, cancel_futures=True)


async def _in_thread(transfer: Callable[..., None], *arguments: object) -> None:
    try:
        await asyncio.to_thread(transfer, *arguments)
    except OSError as error:
        raise AgentError(f"a blob cannot be passed between the director and the VM: {error}") from error


async def _deliver(machine: HostedMachine, message: object) -> Any:
    """Sends a message to a VM's agent and returns the reply.

    While a VM is on, an agent that takes no connection is being restarted, and is worth a short wait.
    """
    restarts = retry_if_exception(
        lambda e: isinstance(e, ConnectionRefusedError | FileNotFoundError) and machine.is_on()
    )
    retrying = AsyncRetrying(
        retry=restarts, stop=stop_after_delay(_RESTART_SECONDS), wait=wait_fixed(0.02), reraise=True
    )
    return await retrying(unix_transport.request, machine.folder, message)
