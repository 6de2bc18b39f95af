"""The blobs of a remote director: by signed URL where a message gave one, and otherwise through dav."""

import hashlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from uuid import uuid4

import httpx

from director.blobs import BlobFolder
from director.system import files
from director.system.checksums import file_checksum
from director.system.tls import trusting
from director.vm_agent.errors import RequestError
from models.blob import Blob

_STALL_SECONDS = 300
_CONNECT_RETRIES = 3


class HttpBlobs:
    """A `BlobSource` that downloads from and uploads to the director over HTTPS."""

    def __init__(self, options: Mapping[str, Any], downloads: Path) -> None:
        self.options = options
        """The options of the blobstore in the agent's settings."""
        self._downloads = BlobFolder(downloads)
        self._urls: Mapping[str, str | None] = {}
        self._upload_url: str | None = None

    @contextmanager
    def for_one_message(self, urls: Mapping[str, str | None], upload_url: str | None = None) -> Iterator[None]:
        """Uses a message's signed URLs, given by blob id, while the block runs. Then it deletes the downloads."""
        self._urls, self._upload_url = urls, upload_url
        try:
            yield
        finally:
            self._urls, self._upload_url = {}, None
            files.remove(self._downloads.root)

    def path(self, blob_id: str) -> Path:
        with self._request("GET", blob_id, self._urls.get(blob_id)) as response:
            with self._downloads.writing(blob_id) as file:
                file.writelines(response.iter_bytes())
            return self._downloads.path(blob_id)

    def add(self, source: Path) -> Blob:
        blob_id = str(uuid4())
        with source.open("rb") as file, self._request("PUT", blob_id, self._upload_url, content=file):
            return Blob(blob_id, f"sha256:{file_checksum(source, 'sha256')}")

    @contextmanager
    def _request(self, method: str, blob_id: str, signed_url: str | None, **body: Any) -> Iterator[httpx.Response]:
        options = self.options
        prefix = hashlib.sha1(blob_id.encode(), usedforsecurity=False).hexdigest()[:2]
        url = signed_url or f"{options['endpoint']}/{prefix}/{blob_id}"
        auth = None if signed_url else (options["user"], options["password"])
        transport = httpx.HTTPTransport(verify=trusting(options["tls"]["cert"]["ca"]), retries=_CONNECT_RETRIES)
        try:
            with (
                httpx.Client(transport=transport, timeout=_STALL_SECONDS, trust_env=False) as client,
                client.stream(method, url, auth=auth, **body) as response,
            ):
                if not response.is_success:
                    raise RequestError(f"the director answered {response.status_code} to {method} of blob {blob_id}")
                yield response
        except httpx.HTTPError as error:
            raise RequestError(
                f"{method} of blob {blob_id} at {httpx.URL(url).netloc.decode()} failed: {error}"
            ) from None
