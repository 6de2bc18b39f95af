"""Packs an opened release into a tarball again, to send it to a server."""

from collections.abc import Container
from pathlib import Path
from typing import Any

from director.artifacts.compiled_releases import COMPILED_PACKAGES, JOBS, SIMULATED, writing_release
from director.artifacts.opened import OpenedRelease
from director.system.checksums import file_checksum

_PACKAGES = "packages"


def pack_release(opened: OpenedRelease, tarball: Path, without: Container[tuple[str, str]] = ()) -> None:
    """Writes the tarball. The sources of the packages in `without`, by name and fingerprint, are only listed."""
    release = opened.release
    archives: list[tuple[str, str, Path]] = []

    def entry(folder: str, name: str, fingerprint: str, archive: Path | None, **more: Any) -> dict[str, Any]:
        if archive:
            archives.append((folder, name, archive))
            more["sha1"] = opened.listed_digests.get(archive) or file_checksum(archive, "sha1")
        return {"name": name, "version": fingerprint, "fingerprint": fingerprint, **more}

    def package(folder: str, name: str, archive: Path | None, **more: Any) -> dict[str, Any]:
        spec = release.packages[name]
        return entry(folder, name, spec.fingerprint, archive, dependencies=list(spec.dependencies), **more)

    def source(name: str) -> Path | None:
        return None if (name, release.packages[name].fingerprint) in without else opened.packages.get(name)

    compiled = {file.name: file for file in opened.compiled}
    manifest = {
        "name": release.name,
        "version": release.version or "0",
        "commit_hash": opened.commit_hash,
        "uncommitted_changes": opened.uncommitted_changes,
        SIMULATED: opened.is_simulated,
        JOBS: [entry(JOBS, name, job.fingerprint, opened.jobs[name]) for name, job in release.jobs.items()],
        _PACKAGES: [package(_PACKAGES, name, source(name)) for name, p in release.packages.items() if p.has_source],
        COMPILED_PACKAGES: [
            package(COMPILED_PACKAGES, name, compiled[name].path, stemcell=compiled[name].platform)
            if name in compiled
            else package(COMPILED_PACKAGES, name, None)
            for name, spec in release.packages.items()
            if name in compiled or not spec.has_source
        ],
    }
    with tarball.open("wb") as file, writing_release(file, manifest) as writer:
        for folder, name, archive in archives:
            writer.add(folder, name, archive)
