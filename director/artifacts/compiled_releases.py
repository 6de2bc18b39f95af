"""Writes the tarball of a compiled release, in the form that `bosh export-release` gives it."""

import gzip
import io
import tarfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from planners.documents import dump

SIMULATED = "simulated"
"""The key of `release.MF` that marks packages which a simulated cloud only pretended to compile."""
JOBS, COMPILED_PACKAGES = "jobs", "compiled_packages"


class CompiledReleaseWriter:
    """Adds the archives of jobs and compiled packages to a release's tarball."""

    def __init__(self, tar: tarfile.TarFile) -> None:
        self._tar = tar

    def add(self, folder: str, name: str, archive: Path) -> None:
        with archive.open("rb") as file:
            self._tar.addfile(_member(f"{folder}/{name}.tgz", archive.stat().st_size), file)


@contextmanager
def writing_release(file: IO[bytes], manifest: Mapping[str, Any]) -> Iterator[CompiledReleaseWriter]:
    """Begins a tarball with its `release.MF`, which readers want first. The same contents give the same bytes."""
    text = dump(manifest).encode()
    with (
        gzip.GzipFile("", "wb", compresslevel=1, fileobj=file, mtime=0) as compressed,
        tarfile.open(fileobj=compressed, mode="w", format=tarfile.GNU_FORMAT) as tar,
    ):
        tar.addfile(_member("release.MF", len(text)), io.BytesIO(text))
        for name in (JOBS, COMPILED_PACKAGES):
            folder = _member(name, 0)
            folder.type, folder.mode = tarfile.DIRTYPE, 0o755
            tar.addfile(folder)
        yield CompiledReleaseWriter(tar)


def _member(name: str, size: int) -> tarfile.TarInfo:
    member = tarfile.TarInfo(name)
    member.size = size
    return member
