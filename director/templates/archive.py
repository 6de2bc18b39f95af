"""The tarball of rendered templates that an agent is sent."""

import struct
import tarfile
import zlib
from collections.abc import Mapping
from functools import lru_cache

LINKS_FILE = ".bosh/links.json"
"""The file in which a job lists the links that it provides, with their groups in DNS."""
_GZIP_HEADER = b"\x1f\x8b\x08" + bytes(7)
_END_OF_TAR = bytes(2 * tarfile.BLOCKSIZE)
_LAST_BLOCK = zlib.compress(_END_OF_TAR, wbits=-zlib.MAX_WBITS)
_WINDOW_BITS, _MEMORY_LEVEL = 12, 4
"""zlib's defaults make it clear 256 kB for each file, which takes longer than compressing most."""


def with_links_file(files: Mapping[str, str]) -> dict[str, str]:
    """A job's files as its VM gets them. A job that lists no links has an empty list."""
    return {LINKS_FILE: "[]\n", **files}


def is_executable(path: str) -> bool:
    return path.startswith("bin/")


def job_archive_bytes(jobs: Mapping[str, Mapping[str, str]]) -> bytes:
    """A gzipped tar of `JOB/PATH` for each job's files. Equal files give equal bytes.

    One is built for each instance, and most files are the same for a whole group, so each is compressed by itself.
    """
    members = [
        _member(job, path, text) for job in sorted(jobs) for path, text in sorted(with_links_file(jobs[job]).items())
    ]
    plain, compressed = zip(*members, (_END_OF_TAR, _LAST_BLOCK), strict=True)
    tar = b"".join(plain)
    return b"".join([_GZIP_HEADER, *compressed, struct.pack("<II", zlib.crc32(tar), len(tar) % 2**32)])


@lru_cache(maxsize=64)
def _member(job: str, path: str, text: str) -> tuple[bytes, bytes]:
    """Returns a file's blocks in a tar, and those as deflate blocks that others may follow."""
    content = text.encode(errors="surrogateescape")
    blocks = _header(job, path, len(content)) + content + bytes(-len(content) % tarfile.BLOCKSIZE)
    deflate = zlib.compressobj(1, wbits=-_WINDOW_BITS, memLevel=_MEMORY_LEVEL)
    return blocks, deflate.compress(blocks) + deflate.flush(zlib.Z_SYNC_FLUSH)


@lru_cache(maxsize=4096)
def _header(job: str, path: str, size: int) -> bytes:
    member = tarfile.TarInfo(f"{job}/{path}")
    member.size = size
    member.mode = 0o755 if is_executable(path) else 0o644
    return member.tobuf(tarfile.GNU_FORMAT, "utf-8")
