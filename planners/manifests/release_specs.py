"""Releases known only by their spec files, as an offline plan sees them."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import TypeVar

from planners.codes import Code
from planners.digests import digest
from planners.documents import read
from planners.documents.loader import allow_duplicates
from planners.documents.text import read_bytes
from planners.domain.catalog import SCHEMA_FILE, JobSpec, PackageSpec, Release
from planners.errors import DirectorError, Location, ProblemCollector
from planners.manifests.job_specs import load_job_spec, read_job_spec
from planners.manifests.scalars import name_flaw
from planners.manifests.sections import Section
from planners.manifests.sources import ReleaseRef

T = TypeVar("T")


def read_release_specs(folder: Path, ref: ReleaseRef) -> Release | None:
    """The release that is checked out in `folder` or in `folder/NAME`, or None if it has no job specs there.

    A spec is read when it is first looked up, which raises a `DirectorError` if it is faulty.
    """
    if checked_out_release(folder) == ref.name:
        return read_release_folder(folder, ref)
    return None if name_flaw(ref.name) else read_release_folder(folder / ref.name, ref)


def checked_out_release(folder: Path) -> str | None:
    """The name of the release whose own folder this is, or None if it has no jobs of its own."""
    if not _spec_files(folder, "jobs/*/spec"):
        return None
    path = folder / "config/final.yml"
    config = read(path, on_duplicates=allow_duplicates) if path.is_file() else None
    name = config.get("name") or config.get("final_name") if isinstance(config, dict) else None
    return str(name or folder.resolve().name)


def read_release_folder(root: Path, ref: ReleaseRef) -> Release | None:
    jobs = _spec_files(root, "jobs/*/spec")
    if not jobs:
        return None
    packages = _spec_files(root, "packages/*/spec") | _spec_files(root, "packages/*/spec.lock")
    return Release(ref.name, ref.version, _Specs(jobs, ref, _read_job), _Specs(packages, ref, _read_package))


class _Specs(Mapping[str, T]):
    """A release's job or package specs by name, each read from its file when it is first looked up."""

    def __init__(self, paths: Mapping[str, Path], ref: ReleaseRef, load: Callable[[Path, ReleaseRef], T]) -> None:
        self._paths = paths
        self._load = cache(lambda name: load(paths[name], ref))

    def __getitem__(self, name: str) -> T:
        return self._load(name)

    def __contains__(self, name: object) -> bool:
        return name in self._paths

    def __iter__(self) -> Iterator[str]:
        return iter(self._paths)

    def __len__(self) -> int:
        return len(self._paths)


def _spec_files(root: Path, pattern: str) -> dict[str, Path]:
    try:
        return {path.parent.name: path for path in sorted(root.glob(pattern))}
    except OSError as error:
        cause = f"the folder cannot be read: {error.strerror}"
        raise DirectorError(Code.FileUnreadable, cause, "check its permissions", Location(str(root))) from None


def _read_job(path: Path, ref: ReleaseRef) -> JobSpec:
    document = load_job_spec(read_bytes(path), str(path))
    try:
        spec = read_job_spec(document, digest([ref.name, ref.version, document]), path.with_name(SCHEMA_FILE).is_file())
    except DirectorError as error:
        raise DirectorError.of(replace(p, at=p.at or Location(str(path))) for p in error.problems) from None
    return replace(spec, name=path.parent.name)


def _read_package(path: Path, ref: ReleaseRef) -> PackageSpec:
    """Read a package's spec.

    A vendored package's `spec.lock` has its true fingerprint, which releases that vendor it share.
    """
    document = read(path, on_duplicates=allow_duplicates)
    problems = ProblemCollector()
    spec = Section.of(document, f"the spec of package {ref.name}/{path.parent.name}", problems)
    dependencies = spec.texts("dependencies")
    locked = spec.text("fingerprint")
    problems.raise_errors()
    return PackageSpec(path.parent.name, locked or digest([ref.name, ref.version, document]), dependencies)
