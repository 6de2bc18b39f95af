"""Fetches an instance's logs, and picks from them what explains a failed start."""

import tarfile
from collections.abc import Sequence
from pathlib import Path, PurePosixPath

from director.agents.client import Agent
from director.blobs import BlobFolder

_MOST_FILES, _MOST_LINES, _MOST_BYTES = 4, 12, 4096


async def fetch_logs(agent: Agent, blobs: BlobFolder, kind: str = "job", filters: Sequence[str] = ()) -> Path | None:
    """The gzipped tar of the logs, in the blob folder; None if the VM has none to give."""
    blob_id = (await agent.ask("fetch_logs", kind, list(filters) or None)).get("blobstore_id")
    return blobs.path(blob_id) if blob_id and blobs.path(blob_id).exists() else None


async def log_tails(agent: Agent, blobs: BlobFolder, processes: Sequence[str]) -> str:
    """The ends of the newest logs, those of the named processes and standard error first."""
    archive = await fetch_logs(agent, blobs)
    if archive is None:
        return ""
    try:
        with tarfile.open(archive) as tar:
            members = [member for member in tar if member.isfile() and member.size]
            related = [member for member in members if any(name in member.name for name in processes)] or members
            related.sort(key=lambda member: ("err" not in member.name, -member.mtime))
            return "".join(_tail(tar, member) for member in related[:_MOST_FILES])
    except (tarfile.TarError, EOFError):
        return ""


def _tail(tar: tarfile.TarFile, member: tarfile.TarInfo) -> str:
    file = tar.extractfile(member)
    assert file is not None
    file.seek(max(member.size - _MOST_BYTES, 0))
    lines = file.read().decode(errors="replace").splitlines()[-_MOST_LINES:]
    printable = ("".join(char for char in line.expandtabs() if char.isprintable()) for line in lines)
    return f"\n  the end of {PurePosixPath(member.name)}:" + "".join(f"\n    {line}" for line in printable)
