"""The driver for a real cloud, which calls its CPIs and talks to the agents on its VMs."""

import asyncio
import json
import secrets
import time
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from director.clouds.base import Context, CpiError
from director.clouds.cpi.arguments import completed
from director.clouds.cpi.caller import Caller, NotCalledError
from director.clouds.cpi.calls import Calls, CpiCall
from director.clouds.cpi.protocol import NEWEST_VERSION, OLDEST_VERSION, Request
from director.clouds.cpi_configs import Cpi, CpiConfigs
from director.endpoints import Addresses
from director.redaction import Redactors
from director.system.host_port import is_loopback
from director.workspace import Workspace
from planners.bosh_errors import BoshError
from planners.codes import Code
from planners.errors import DirectorError

if TYPE_CHECKING:
    from director.clouds.cpi.agents import RemoteAgents
    from director.tasks.running import RunningTask


@dataclass(frozen=True)
class _CpiInfo:
    """A CPI that has answered `info`."""

    cpi: Cpi
    api_version: int
    stemcell_formats: Sequence[str]


class CpiCloud:
    """A `Cloud` that runs a CPI executable for each call, and reaches agents over NATS."""

    def __init__(self, workspace: Workspace, task: "RunningTask | None") -> None:
        self._workspace = workspace
        self._settings = workspace.settings()
        self._task = task
        self._calls = Calls.of(workspace)
        self._caller = Caller(self._calls, task.file("cpi") if task else None)
        self._known: dict[str | None, _CpiInfo] = {}
        self._asking: dict[str | None, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._settled: set[str | None] = set()
        self._settling = asyncio.Lock()
        self._redact = Redactors(workspace.store).redact
        self._agents: RemoteAgents | None = None
        self._has_checked_addresses = False

    async def call(self, method: str, arguments: Sequence[Any], context: Context) -> Any:
        deadline = time.time() + self._workspace.options.cloud_limit(method)
        await self._settle(context.deployment)
        if method == "find_vm":
            return self._calls.vm_of(arguments[0])
        try:
            known = await self._info_of(context.cpi, deadline)
        except DirectorError as error:
            problem = error.problems[0]
            cause = f"{problem.at}: {problem.cause}" if problem.at else problem.cause
            raise NotCalledError(cause, problem.fix) from None
        if method == "create_vm":
            self._warn_of_loopback(arguments[3])
        arguments = completed(method, arguments, known.api_version, self._workspace.store, self._settings)
        request = self._request(known.cpi, method, arguments, known.api_version, context.stemcell_api_version)
        call = CpiCall(method, context.deployment, arguments[0] if method == "create_vm" else None, deadline)
        if method == "update_disk" and context.request_id:
            call = replace(call, disk=(context.request_id, arguments[0]))
        return await self._caller.call(known.cpi, request, call, partial(self._redact, context.deployment))

    async def send(self, agent_id: str, method: str, arguments: Sequence[Any], context: Context) -> Any:
        return await self._remote().send(agent_id, method, arguments, context)

    async def cpis_for(self, stemcell_formats: Sequence[str]) -> Sequence[str | None]:
        """Lists the CPIs that accept a stemcell with these formats, and fails if none does.

        A stemcell or a CPI that names no formats goes with any.
        """
        seconds = self._workspace.options.cloud_limit("info")
        takers = []
        taken: set[str] = set()
        for name in self._configs.names():
            try:
                async with asyncio.timeout(seconds):
                    formats = (await self._info_of(name, time.time() + seconds)).stemcell_formats
            except TimeoutError:
                cause = f"{self._configs.find(name)} did not answer info within {seconds:g} s"
                raise DirectorError(Code.CloudFailed, cause, "raise --cloud-timeout if it is slow") from None
            if not (formats and stemcell_formats) or set(formats) & set(stemcell_formats):
                takers.append(name)
            taken.update(formats)
        if not takers:
            raise DirectorError(
                Code.StemcellNotSupported,
                f"no CPI takes the formats of this stemcell ({', '.join(stemcell_formats)})",
                f"upload one that was built for this cloud, in one of the formats ({', '.join(sorted(taken))})",
                in_bosh=BoshError.STEMCELL_FORMATS.of(
                    formats=json.dumps(stemcell_formats), taken=json.dumps(sorted(taken))
                ),
            )
        return takers

    async def prepare_for_vms(self) -> None:
        """Does nothing, since a CPI needs no preparation."""

    def new_agent_id(self) -> str:
        return self._remote().new_agent_id()

    async def admit(self, agent_id: str) -> Mapping[str, Any]:
        return await self._remote().admit(agent_id)

    async def dismiss(self, agent_id: str) -> None:
        self._calls.forget(agent_id)
        self._remote().dismiss(agent_id)

    async def close(self) -> None:
        if self._agents:
            await self._agents.close()

    @cached_property
    def _configs(self) -> CpiConfigs:
        return CpiConfigs(self._workspace.store, Path(self._workspace.cloud))

    def _remote(self) -> "RemoteAgents":
        if self._agents is None:
            from director.clouds.cpi.agents import RemoteAgents

            self._agents = RemoteAgents(self._workspace)
        return self._agents

    async def _settle(self, deployment: str | None) -> None:
        """Waits, once for each deployment, for the CPI calls that an interrupted run left behind.

        This is skipped without a task, since nothing is being changed then and nobody would be told.
        """
        if self._task and deployment not in self._settled:
            async with self._settling:
                if deployment not in self._settled:
                    await self._calls.settle(deployment, self._task.note)
                    self._settled.add(deployment)

    def _warn_of_loopback(self, networks: Mapping[str, Any]) -> None:
        """Warns once if a VM with an outside address is told to reach NATS or the blobstore on loopback.

        Otherwise the first sign of a forgotten flag would be a VM that is silent for ten minutes.
        """
        if self._has_checked_addresses or all(is_loopback(network.get("ip", "")) for network in networks.values()):
            return
        self._has_checked_addresses = True
        addresses = Addresses.of(self._workspace.store.settings())
        for flag, address in (("--nats-address", addresses.nats), ("--blob-address", addresses.blobs)):
            if self._task and is_loopback(address.host):
                self._task.note(f"Warning: a VM on another machine cannot reach {address}; if so, give {flag}")

    async def _info_of(self, name: str | None, deadline: float) -> _CpiInfo:
        async with self._asking[name]:
            if name not in self._known:
                self._known[name] = await self._ask_info(self._configs.find(name), deadline)
        return self._known[name]

    async def _ask_info(self, cpi: Cpi, deadline: float) -> _CpiInfo:
        try:
            info = await self._caller.call(
                cpi, self._request(cpi, "info", []), CpiCall("info", None, None, deadline), str
            )
        except CpiError as error:
            if error.type != "NotImplemented":
                cause = str(error) if error.fix else f"{cpi} failed to answer info ({error.type}): {error}"
                raise DirectorError(Code.CloudFailed, cause, error.fix or "correct its configuration") from None
            info = None
        info = info if isinstance(info, dict) else {}
        version, formats = info.get("api_version"), info.get("stemcell_formats")
        if not isinstance(version, int) or version < OLDEST_VERSION:
            cause = f"{cpi} speaks only version 1 of the CPI API, which needs a registry"
            fix = f"use a release of it that speaks version {OLDEST_VERSION} or later"
            raise DirectorError(Code.NotSupported, cause, fix)
        return _CpiInfo(cpi, min(version, NEWEST_VERSION), list(map(str, formats)) if isinstance(formats, list) else [])

    def _request(self, cpi: Cpi, method: str, arguments: Sequence[Any], *versions: int | None) -> Request:
        request_id = f"cpi-{secrets.randbelow(10**12):012}"
        return Request(method, arguments, request_id, self._workspace.setting("uuid"), cpi.properties, *versions)
