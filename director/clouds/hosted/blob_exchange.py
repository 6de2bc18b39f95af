"""Passes blobs between the director and a VM through a folder of that VM, which never sees the director's own."""

import os
import shutil
import stat
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from director.blobs import BlobFolder
from director.clouds.base import AgentError


class BlobExchange:
    """The director's side of one VM's blob folder. The VM may have put anything there, so no link is followed."""

    def __init__(self, director: BlobFolder, folder: Path) -> None:
        self._director = director
        self._vm = BlobFolder(folder)

    def offer(self, method: str, arguments: Sequence[Any]) -> None:
        """Copies in the blobs that a message names. They stay until a message shows that they are no longer used."""
        needed = set(filter(BlobFolder.is_id, named_blobs(method, arguments)))
        present = set(self._vm.ids())
        if method not in ("prepare", "sync_dns"):
            for blob_id in filter(BlobFolder.is_id, present - needed):
                self._vm.delete(blob_id)
        for blob_id in needed - present:
            # The agent reports a missing blob itself, unless it has received that one in a message.
            with suppress(FileNotFoundError), TemporaryDirectory(dir=self._vm.root.parent) as scratch:
                copy = Path(shutil.copyfile(self._director.path(blob_id), Path(scratch, blob_id)))
                copy.chmod(0o644)  # A container's root is another user. The VM's folder keeps everyone else out.
                copy.replace(self._vm.path(blob_id))

    def take_back(self, method: str, arguments: Sequence[Any]) -> None:
        """Removes a version of the DNS records once the agent has answered, since each is read only once."""
        if method == "sync_dns":
            with suppress(OSError):
                self._vm.delete(arguments[0])

    def collect(self, blob_id: str) -> None:
        """Moves a blob that the agent has delivered to the director's folder."""
        try:
            descriptor = os.open(self._vm.path(blob_id), os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
        except FileNotFoundError:
            return  # The reply is a repeated one.
        try:
            is_file = stat.S_ISREG(os.fstat(descriptor).st_mode)
            if not is_file or self._director.add(Path(f"/dev/fd/{descriptor}")).id != blob_id:
                raise AgentError(f"the blob {blob_id} is not what its agent says")
        finally:
            os.close(descriptor)
        self._vm.delete(blob_id)


def named_blobs(method: str, arguments: Sequence[Any]) -> list[str]:
    """The ids of the blobs that the agent reads for a message."""
    match method, arguments:
        case "prepare" | "apply", [Mapping() as spec]:
            references = [*(spec.get("packages") or {}).values(), spec.get("rendered_templates_archive")]
            return [reference["blobstore_id"] for reference in references if reference]
        case "compile_package", [str(source), _, _, _, dependencies]:
            return [source, *(package["blobstore_id"] for package in (dependencies or {}).values())]
        case "sync_dns", [str(records), _, _]:
            return [records]
    return []


def delivered_blob(value: Any) -> str | None:
    """The id of the compiled package or the log archive that a reply names."""
    match value:
        case {"blobstore_id": str(blob_id)} | {"result": {"blobstore_id": str(blob_id)}} if BlobFolder.is_id(blob_id):
            return blob_id
    return None
