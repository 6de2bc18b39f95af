"""Keeps the DNS records that the director sends, where bosh-dns and the system's resolver read them."""

import json
import threading
from contextlib import suppress

from director.system import files
from director.vm_agent.blob_access import BlobAccess
from director.vm_agent.errors import RequestError
from director.vm_agent.platform import Platform
from models.blob import Blob


class DnsRecords:
    """The newest version of the records that a VM has been sent."""

    def __init__(self, platform: Platform, agent_id: str) -> None:
        self._platform = platform
        self._agent_id = agent_id
        self._file = platform.layout.root / "instance/dns/records.json"
        self._lock = threading.Lock()

    def sync(self, blobs: BlobAccess, blob: Blob, version: int) -> None:
        """Takes the records from a blob, unless the VM has that version or a later one."""
        with self._lock:
            if version <= self._version():
                return
            text = blobs.fetch(blob).read_text()
            document = json.loads(text)
            if document["version"] != version:
                raise RequestError(f"the blob has version {document['version']} of the records, not {version}")
            self._platform.set_hosts(self._agent_id, document["records"])
            files.install(self._file, text)  # It comes last, since it says which version the VM has.

    def _version(self) -> int:
        with suppress(FileNotFoundError, ValueError, KeyError, TypeError):
            return int(json.loads(self._file.read_bytes())["version"])
        return 0
