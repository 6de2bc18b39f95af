"""Fetches an instance's logs, and picks from them what explains a failed start or hook."""

import re
import tarfile
from collections.abc import Callable, Sequence
from pathlib import Path, PurePosixPath

from director.blobs import BlobFolder
from director.clouds.agent_client import AgentClient
from director.system.files import last_lines
from director.system.log_lines import without_repeats

_MOST_FILES, _MOST_LINES, _MOST_CHARACTERS = 4, 12, 4096
_MOST_BYTES_READ = 2**20
_HOOK_LOG = re.compile(r"(drain|run|(pre|post)-(start|stop|deploy))\.std(out|err)\.log")
_Logs = list[tarfile.TarInfo]


async def fetch_logs(
    agent: AgentClient, blobs: BlobFolder, kind: str = "job", filters: Sequence[str] = ()
) -> Path | None:
    """The gzipped tar of the logs, in the blob folder; None if the VM has none to give."""
    blob_id = (await agent.ask("fetch_logs", kind, list(filters) or None)).get("blobstore_id")
    return blobs.path(blob_id) if blob_id and blobs.path(blob_id).exists() else None


async def process_tails(agent: AgentClient, blobs: BlobFolder, processes: Sequence[str]) -> str:
    """Returns the ends of the logs that may explain why some processes failed.

    They come from the jobs that have a log named after one of the processes, or else from all jobs. The logs of hooks
    are a last resort.
    """

    def related(logs: _Logs) -> _Logs:
        logs = [log for log in logs if not _HOOK_LOG.fullmatch(PurePosixPath(log.name).name)] or logs
        jobs = {_job_of(log) for log in logs if any(process in log.name for process in processes)}
        return [log for log in logs if _job_of(log) in jobs] or logs

    return _tails(agent, await fetch_logs(agent, blobs), related)


async def hook_tails(agent: AgentClient, blobs: BlobFolder, names: Sequence[str], jobs: Sequence[str]) -> str:
    """Returns the ends of the logs with the given names, from the given jobs, or from all if none is given."""
    archive = await fetch_logs(agent, blobs, filters=[f"*/{name}" for name in names])
    return _tails(agent, archive, lambda logs: [log for log in logs if _job_of(log) in jobs or not jobs])


def _tails(agent: AgentClient, archive: Path | None, choose: Callable[[_Logs], _Logs]) -> str:
    """The ends of the newest of the chosen logs, standard error first."""
    if archive is None:
        return ""
    try:
        with tarfile.open(archive) as tar:
            logs = choose([member for member in tar if member.isfile() and member.size])
            logs.sort(key=lambda log: ("err" not in PurePosixPath(log.name).name, -log.mtime))
            seen: set[str] = set()
            return "".join(_tail(agent, tar, log, seen) for log in logs[:_MOST_FILES])
    except (tarfile.TarError, EOFError):
        return ""


def _job_of(log: tarfile.TarInfo) -> str:
    return PurePosixPath(log.name).parts[0]


def _tail(agent: AgentClient, tar: tarfile.TarFile, member: tarfile.TarInfo, seen: set[str]) -> str:
    """The end of one log. Its secrets are taken out before it is cut, which could leave half of one."""
    file = tar.extractfile(member)
    assert file is not None
    end = "\n".join(without_repeats(last_lines(file, _MOST_BYTES_READ).split("\n")[-_MOST_LINES - 1 :], seen))
    if not end:
        return ""
    lines = agent.redact(end)[-_MOST_CHARACTERS:].expandtabs().splitlines()[-_MOST_LINES:]
    return agent.redact(f"\n  the end of {PurePosixPath(member.name)}:") + "".join(f"\n    {line}" for line in lines)
