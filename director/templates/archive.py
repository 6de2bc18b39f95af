"""The tarball of rendered templates that an agent is sent."""

import tarfile
import zlib
from collections.abc import Mapping
from functools import lru_cache

_GZIP_FRAMING = 16
_WINDOW_BITS, _MEMORY_LEVEL = 12, 4
"""zlib's defaults make it clear 256 kB for each archive, which takes longer than compressing most."""


def job_archive_bytes(jobs: Mapping[str, Mapping[str, str]]) -> bytes:
    """A gzipped tar of `JOB/PATH` for each job's files. Equal files give equal bytes."""
    # One is built for each instance, and a `TarFile` takes several times as long as joining the blocks.
    blocks = []
    for job in sorted(jobs):
        for path, text in sorted({".bosh/links.json": "[]", **jobs[job]}.items()):
            content = text.encode(errors="surrogateescape")
            blocks += [_header(job, path, len(content)), content, bytes(-len(content) % tarfile.BLOCKSIZE)]
    blocks.append(bytes(2 * tarfile.BLOCKSIZE))
    gzip = zlib.compressobj(1, wbits=_GZIP_FRAMING + _WINDOW_BITS, memLevel=_MEMORY_LEVEL)
    return gzip.compress(b"".join(blocks)) + gzip.flush()


@lru_cache(maxsize=4096)
def _header(job: str, path: str, size: int) -> bytes:
    member = tarfile.TarInfo(f"{job}/{path}")
    member.size = size
    member.mode = 0o755 if path.startswith("bin/") else 0o644
    return member.tobuf(tarfile.GNU_FORMAT, "utf-8")
