"""Bundles logs for the director."""

import shutil
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from director.artifacts.archives import pack
from director.system import files
from director.vm_agent.blob_access import BlobAccess
from director.vm_agent.errors import RequestError
from director.vm_agent.layout import Layout
from planners.globs import Glob


def deliver_logs(layout: Layout, blobs: BlobAccess, kinds: str, filters: Sequence[str] | None) -> dict[str, str]:
    """Packs the logs that match the filters, and delivers the archive as a blob.

    `kinds` is `job`, `agent` or `job,agent`. The files are copied first, since jobs go on writing.
    """
    folders = {"job": layout.logs, "agent": layout.agent_logs}
    work = files.fresh_folder(layout.scratch / "logs")
    copies = files.fresh_folder(work / "copies")
    try:
        for kind in kinds.split(","):
            if kind not in folders:
                raise RequestError(f"Invalid log type {kind!r}: use job or agent")
            for pattern in filters or ["*"]:
                _copy_matches(folders[kind], pattern, copies)
        pack(copies, work / "logs.tgz")
        return blobs.deliver(work / "logs.tgz")
    finally:
        files.remove(work)


def _copy_matches(folder: Path, pattern: str, copies: Path) -> None:
    """Copies the files that match a pattern. A pattern that names a folder matches all that is in it."""
    for name, path in (Glob(pattern).find(folder) | Glob(f"{pattern}/**").find(folder)).items():
        if path.is_file():
            (copies / name).parent.mkdir(parents=True, exist_ok=True)
            with suppress(FileNotFoundError):  # Rotated away meanwhile.
                shutil.copyfile(path, copies / name)
