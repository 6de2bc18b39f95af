"""The fingerprint and the tarball of a job's or a package's files."""

import hashlib
import os
import stat
import tarfile
from collections.abc import Collection, Mapping
from pathlib import Path

from director.artifacts.archives import write_tarball
from director.system.checksums import file_checksum

PACKAGING_SCRIPTS = ("packaging", "pre_packaging")
_FIXED_TIME = 946_684_800  # The year 2000: packaging scripts make zip files, which cannot date anything before 1980.


def fingerprint(files: Mapping[str, Path], dependencies: Collection[str] = (), *, follow_symlinks: bool = False) -> str:
    """BOSH's version 2 fingerprint: a hash over each file's name, content and git mode, then the dependencies."""
    records = [name + _record(name, files[name], follow_symlinks) for name in sorted(files, key=os.fsencode)]
    return _sha256("v2" + "".join(records) + ",".join(sorted(dependencies)))


def pack_reproducibly(files: Mapping[str, Path], archive: Path) -> None:
    """Write a tarball in which equal files give equal bytes, whatever their times, their owner and the umask."""

    def normalize(member: tarfile.TarInfo) -> None:
        member.mtime = _FIXED_TIME
        member.mode = 0o755 if member.mode & 0o111 else 0o644

    write_tarball(files, archive, normalize)


def _record(name: str, path: Path, follow_symlinks: bool) -> str:
    mode = path.lstat().st_mode
    if stat.S_ISLNK(mode) and not follow_symlinks:
        content, git_mode = _sha256(os.readlink(path)), "symlink"  # noqa: PTH115 (pathlib would tidy the target)
    else:
        content, git_mode = file_checksum(path, "sha256"), "100755" if mode & 0o111 else "100644"
    return f"sha256:{content}{'' if name in PACKAGING_SCRIPTS else git_mode}"


def _sha256(text: str) -> str:
    return hashlib.sha256(os.fsencode(text)).hexdigest()
