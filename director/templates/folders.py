"""Writes an instance's rendered files into a folder, where they replace only what an earlier `render` left.

All the files of a job get one modification time. So a file with another time has been edited or added since.
"""

import os
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping
from itertools import chain
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory

from director.templates.archive import LINKS_FILE, is_executable
from planners.codes import Code
from planners.errors import DirectorError, Location
from planners.wording import listed

_BACKDATED_SECONDS = 2
"""So that an edit in the same moment still gives a file another time, on any file system."""


def write_jobs(files: Mapping[str, str], out: Path) -> None:
    """Writes each `JOB/PATH` below `out`, for the owner alone. If a job's folder is in the way, none is written."""
    jobs: dict[str, dict[str, bytes]] = defaultdict(dict)
    for name, text in files.items():
        path = PurePosixPath(name)
        if path.is_absolute() or ".." in path.parts or len(path.parts) < 2:
            raise DirectorError(Code.JobInvalidArchive, f"{name!r} is not the path of a file inside a job's folder")
        jobs[path.parts[0]]["/".join(path.parts[1:])] = text.encode(errors="surrogateescape")
    try:
        in_the_way = chain.from_iterable(_foreign_files(out / job, contents) for job, contents in jobs.items())
        if foreign := list(map(str, in_the_way)):
            cause = f"these files are not as 'render' wrote them, and would be lost: {listed(foreign)}"
            raise DirectorError(Code.FileUnreadable, cause, "move them away, or name another folder")
        out.mkdir(mode=0o700, parents=True, exist_ok=True)
        with TemporaryDirectory(prefix=".partial-", dir=out) as scratch:
            for job, contents in jobs.items():
                _write_job(Path(scratch, f"new-{job}"), contents)
            for job in jobs:
                if (out / job).exists():
                    (out / job).rename(Path(scratch, f"old-{job}"))
                Path(scratch, f"new-{job}").rename(out / job)
    except OSError as error:
        cause = f"the rendered files cannot be written: {error.strerror}"
        raise DirectorError(
            Code.FileUnreadable, cause, "name a folder that you may write", Location(str(out))
        ) from None


def _foreign_files(folder: Path, new: Mapping[str, bytes]) -> Iterator[Path]:
    """Yields whatever replacing a job's folder would lose."""
    if folder.is_symlink() or (folder.exists() and not folder.is_dir()):
        yield folder
        return
    written_at = (folder / LINKS_FILE).stat().st_mtime_ns if (folder / LINKS_FILE).is_file() else None
    for path in sorted(folder.rglob("*")):
        if path.is_symlink() or not (path.is_dir() or path.is_file()):
            yield path
        elif path.is_file():
            is_ours = path.stat().st_mtime_ns == written_at and written_at % 10**9 == 0
            if not is_ours and path.read_bytes() != new.get(path.relative_to(folder).as_posix()):
                yield path


def _write_job(folder: Path, contents: Mapping[str, bytes]) -> None:
    written_at = int(time.time()) - _BACKDATED_SECONDS
    for name, content in contents.items():
        for parent in reversed(Path(name).parents):
            (folder / parent).mkdir(mode=0o700, exist_ok=True)
        (folder / name).write_bytes(content)
        (folder / name).chmod(0o700 if is_executable(name) else 0o600)
        os.utime(folder / name, (written_at, written_at))
