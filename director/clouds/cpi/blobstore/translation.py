"""Turns messages that name blobs by id into ones that an agent on another machine can act on."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any
from uuid import uuid4

from director.clouds.base import AgentError
from director.clouds.cpi.blobstore.signing import BlobSigner
from director.clouds.cpi.blobstore.staging import BlobStaging
from director.clouds.cpi.certificate_authority import CertificateAuthority
from director.endpoints import Addresses
from director.workspace import Workspace

_SIGNED_URLS_FROM = 3
"""The API version of the first stemcells whose agents accept signed URLs."""


@dataclass(frozen=True)
class Message:
    method: str
    arguments: Sequence[Any]
    finish: Callable[[Any], Any] | None = None
    """Turns the agent's final result into the one that the sender expects."""


class BlobTranslator:
    """Adds signed URLs or dav access to the messages that name blobs, and collects what agents upload.

    The access that it grants to an agent ends with the run, at the latest.
    """

    def __init__(self, workspace: Workspace, authority: CertificateAuthority) -> None:
        self._workspace = workspace
        self._authority = authority
        self._address = Addresses.of(workspace.store.settings()).blobs
        self.signer = BlobSigner(authority, self._address)
        self._serving: ExitStack | None = None
        self._allowances: set[Path] = set()

    def translate(self, agent_id: str, stemcell_api_version: int | None, message: Message) -> Message:
        is_signed = (stemcell_api_version or 1) >= _SIGNED_URLS_FROM
        match message.method, message.arguments:
            case "prepare" | "apply", [{"packages": packages} as spec] if packages:
                readable = self._readable(agent_id, packages, "signed_url" if is_signed else None)
                return Message(message.method, [{**spec, "packages": readable}])
            case "compile_package", _:
                return self._compile(agent_id, is_signed, message.arguments)
            case "fetch_logs", _:
                return self._fetch_logs(agent_id, is_signed, *message.arguments)
            case "sync_dns", _:
                return self._sync_dns(agent_id, is_signed, *message.arguments)
        return message

    def hold(self, agent_id: str, upload: Mapping[str, str]) -> str:
        """Keeps a blob for an agent to download, in place of sending it with `upload_blob`.

        The agent will not find the blob on its disk, and so will ask dav for it.
        """
        self.serve()
        sealed = self._workspace.store.cipher.seal(upload["payload"])
        self._allowances.add(self._staging(agent_id).hold(upload["blob_id"], sealed))
        return upload["blob_id"]

    def serve(self) -> None:
        if self._serving is None and self._workspace.serves_blobs:
            from director.clouds.cpi.blobstore.server import serving_blobs

            stack = ExitStack()
            stack.enter_context(serving_blobs(self._workspace, self._authority, self._address))
            self._serving = stack

    def forget(self, agent_id: str) -> None:
        self._staging(agent_id).remove()

    def close(self) -> None:
        for path in self._allowances:
            path.unlink(missing_ok=True)
        if self._serving:
            self._serving.close()

    def _compile(self, agent_id: str, is_signed: bool, arguments: Sequence[Any]) -> Message:
        source, digest, name, version, needs = arguments
        upload_id, collect = self._expect(agent_id, is_signed)
        needs = self._readable(agent_id, needs, "package_get_signed_url" if is_signed else None)

        def finish(value: Any) -> dict[str, Any]:
            return {"result": collect(value.get("result") if isinstance(value, dict) else None)}

        if not is_signed:
            self._allowances.add(self._staging(agent_id).grant(source))
            return Message("compile_package", [source, digest, name, version, needs], finish)
        request = {
            "package_get_signed_url": self._url("GET", agent_id, source),
            "upload_signed_url": self._url("PUT", agent_id, upload_id),
            "digest": digest,
            "name": name,
            "version": version,
            "deps": needs,
        }
        return Message("compile_package_with_signed_url", [request], finish)

    def _fetch_logs(self, agent_id: str, is_signed: bool, kind: str, filters: Sequence[str] | None) -> Message:
        upload_id, collect = self._expect(agent_id, is_signed)
        if not is_signed:
            return Message("fetch_logs", [kind, filters], collect)
        request = {"signed_url": self._url("PUT", agent_id, upload_id), "log_type": kind, "filters": filters or []}
        return Message("fetch_logs_with_signed_url", [request], collect)

    def _sync_dns(self, agent_id: str, is_signed: bool, blob_id: str, digest: str, version: int) -> Message:
        self.serve()
        if not is_signed:
            self._allowances.add(self._staging(agent_id).grant(blob_id))
            return Message("sync_dns", [blob_id, digest, version])
        request = {"signed_url": self._url("GET", agent_id, blob_id), "multi_digest": digest, "version": version}
        return Message("sync_dns_with_signed_url", [request])

    def _readable(self, agent_id: str, packages: Mapping[str, Any], url_key: str | None) -> Mapping[str, Any]:
        self.serve()
        if url_key is None:
            self._allowances.update(self._staging(agent_id).grant(spec["blobstore_id"]) for spec in packages.values())
            return packages
        return {
            name: {**spec, url_key: self._url("GET", agent_id, spec["blobstore_id"])} for name, spec in packages.items()
        }

    def _expect(self, agent_id: str, is_signed: bool) -> tuple[str, Callable[[Any], dict[str, str]]]:
        self.serve()
        staging, upload_id = self._staging(agent_id), str(uuid4())
        self._allowances.add(staging.expect(upload_id))
        return upload_id, partial(_collect, staging, upload_id if is_signed else None)

    def _url(self, method: str, agent_id: str, blob_id: str) -> str:
        return self.signer.signed_url(
            method, agent_id, blob_id, self._workspace.options.agent_task_limit("compile_package")
        )

    def _staging(self, agent_id: str) -> BlobStaging:
        return BlobStaging(self._workspace.blobs, agent_id)


def _collect(staging: BlobStaging, upload_id: str | None, result: Any) -> dict[str, str]:
    """Moves an agent's upload into the blobstore, and returns its id and digest.

    With dav, the agent chooses the upload's name and gives it in its result.
    """
    blob_id = None
    if isinstance(result, dict) and isinstance(result.get("sha1"), str):
        blob_id = staging.collect(upload_id or str(result.get("blobstore_id")))
    if blob_id is None:
        raise AgentError("the agent says that it is done, but its upload has not arrived")
    return {"blobstore_id": blob_id, "sha1": result["sha1"]}
