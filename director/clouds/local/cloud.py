"""The `local` cloud's two edges: CPI calls run in threads, and messages go to each agent's socket."""

import asyncio
import inspect
import subprocess
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

from director.blobs import BlobFolder
from director.clouds.base import AgentError, AgentSilentError, Context, CpiError
from director.clouds.local.cpi import METHODS, LocalCpi
from director.clouds.local.machine import Machine
from director.vm_agent import unix_transport

_MOST_CALLS_AT_ONCE = 16
_REPLY_SECONDS = 45
_RESTART_SECONDS = 3


class LocalCloud:
    def __init__(self, root: Path, blobs: BlobFolder) -> None:
        self._cpi = LocalCpi(root.resolve(), blobs.root.resolve())
        self._threads = ThreadPoolExecutor(_MOST_CALLS_AT_ONCE, "local-cloud")

    async def call(self, method: str, arguments: Sequence[Any], context: Context) -> Any:
        if method not in METHODS:
            raise CpiError("NotImplemented", f"the local cloud has no method {method!r}")
        function = getattr(self._cpi, method)
        if method == "create_disk":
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
        message = {"protocol": 3, "method": method, "arguments": list(arguments)}
        try:
            async with asyncio.timeout(_REPLY_SECONDS):
                reply = await _deliver(self._cpi.machine_of(agent_id), message)
        except OSError as error:
            raise AgentSilentError(f"the agent {agent_id} does not answer {method}") from error
        if "exception" in reply:
            raise AgentError(reply["exception"]["message"])
        return reply["value"]

    async def cpis_for(self, stemcell_formats: Sequence[str]) -> Sequence[str | None]:
        return [None]

    async def admit(self, agent_id: str) -> Mapping[str, Any]:
        """A local agent needs no credentials: only its own user can reach its socket."""
        return {}

    async def dismiss(self, agent_id: str) -> None:
        """Nothing is known of an agent outside its VM's folder."""

    async def close(self) -> None:
        """Waits for calls that have begun, even if their callers were cancelled. The VMs run on."""
        await asyncio.to_thread(self._threads.shutdown, cancel_futures=True)


async def _deliver(machine: Machine, message: object) -> Any:
    """While a VM is on, an agent that takes no connection is being restarted, and is worth a short wait."""
    loop = asyncio.get_running_loop()
    deadline = loop.time() + _RESTART_SECONDS
    while True:
        try:
            return await unix_transport.request(machine.folder, message)
        except (ConnectionRefusedError, FileNotFoundError):
            if not machine.is_on() or loop.time() > deadline:
                raise
        await asyncio.sleep(0.02)
