"""The agent of a VM that a CPI has made, which shares no file with its director."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any
from uuid import uuid4

from director.system import files
from director.vm_agent.agent import Agent
from director.vm_agent.blob_access import BlobAccess
from director.vm_agent.http_blobs import HttpBlobs
from director.vm_agent.layout import Layout, Settings
from director.vm_agent.nats_transport import NatsTransport
from director.vm_agent.specs import Spec
from director.vm_agent.waiting import in_thread
from models.blob import Blob
from models.files import write_private

_ACCESS = ("mbus", "blobstores")
_SOURCE, _RECORDS = "package-source", "dns-records"
"""They stand in for the ids of blobs that only a URL names."""


async def serve_over_nats(settings: Settings, *, after_boot: bool) -> None:
    agent = RemoteAgent(settings)
    await agent.recover(after_boot=after_boot)
    await NatsTransport(settings.agent_id, agent.mbus, agent.dispatcher().answer, agent.heartbeat).serve()


class RemoteAgent(Agent):
    """An `Agent` that takes its credentials from its settings, transfers blobs over HTTPS and sends heartbeats."""

    immediate = (*Agent.immediate, "sync_dns_with_signed_url")
    queued = (*Agent.queued, "compile_package_with_signed_url", "fetch_logs_with_signed_url")

    def __init__(self, settings: Settings) -> None:
        folder = Layout(Path(settings.root)).bosh
        self._access_file = folder / "access.json"
        self._access = files.read_json(self._access_file) or {key: settings.env["bosh"][key] for key in _ACCESS}
        self._http = HttpBlobs(self._access["blobstores"][0]["options"], folder / "downloads")
        super().__init__(settings, self._http)

    def mbus(self) -> Mapping[str, Any]:
        mbus: Mapping[str, Any] = self._access["mbus"]
        return mbus

    async def heartbeat(self) -> dict[str, Any]:
        state = await self.get_state("full")
        about = {key: state[key] for key in ("deployment", "index", "job_state", "vitals")}
        return {**about, "job": state["job"]["name"], "node_id": state["id"]}

    async def update_settings(self, settings: Mapping[str, Any]) -> str:
        """Stores new settings. New credentials are in use before the reply is sent, and survive a restart."""
        if replaced := {key: settings[key] for key in _ACCESS if settings.get(key)}:
            write_private(self._access_file, json.dumps(self._access | replaced))
            self._access |= replaced
            self._http.options = self._access["blobstores"][0]["options"]
        return await super().update_settings({key: value for key, value in settings.items() if key not in _ACCESS})

    async def prepare(self, spec: Spec) -> str:
        with self._http.for_one_message(_urls(spec.get("packages"), "signed_url")):
            return await super().prepare(spec)

    async def apply(self, spec: Spec) -> str:
        with self._http.for_one_message(_urls(spec.get("packages"), "signed_url")):
            return await super().apply(spec)

    async def compile_package(
        self, blob_id: str, digest: str, name: str, version: str, dependencies: Mapping[str, Any] | None
    ) -> dict[str, Any]:
        with self._http.for_one_message({}):
            return await super().compile_package(blob_id, digest, name, version, dependencies)

    async def compile_package_with_signed_url(self, request: Mapping[str, Any]) -> dict[str, Any]:
        urls = {**_urls(request["deps"], "package_get_signed_url"), _SOURCE: request["package_get_signed_url"]}
        with self._http.for_one_message(urls, request["upload_signed_url"]):
            package = (request[key] for key in ("digest", "name", "version", "deps"))
            return {"result": {"sha1": (await super().compile_package(_SOURCE, *package))["result"]["sha1"]}}

    async def fetch_logs_with_signed_url(self, request: Mapping[str, Any]) -> dict[str, str]:
        filters: Sequence[str] | None = request.get("filters")
        with self._http.for_one_message({}, request["signed_url"]):
            return {"sha1": (await self.fetch_logs(request["log_type"], filters))["sha1"]}

    async def sync_dns(self, blob_id: str, digest: str, version: int) -> str:
        return await self._sync_dns(Blob(blob_id, digest), None, version)

    async def sync_dns_with_signed_url(self, request: Mapping[str, Any]) -> str:
        return await self._sync_dns(Blob(_RECORDS, request["multi_digest"]), request["signed_url"], request["version"])

    async def _sync_dns(self, blob: Blob, signed_url: str | None, version: int) -> str:
        """Downloads the records to a folder of their own, since a task may be downloading packages meanwhile."""
        downloads = self._layout.scratch / f"dns-{uuid4()}"
        http = HttpBlobs(self._http.options, downloads)
        with http.for_one_message({blob.id: signed_url}):
            await in_thread(self._dns.sync, BlobAccess(http, downloads), blob, version)
        return "synced"


def _urls(packages: Mapping[str, Any] | None, key: str) -> dict[str, str | None]:
    return {package["blobstore_id"]: package.get(key) for package in (packages or {}).values()}
