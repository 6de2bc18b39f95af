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
from planners.manifests.release_sources import job_sources, package_sources
from planners.manifests.scalars import name_flaw
from planners.manifests.sections import Section
from planners.manifests.sources import ReleaseRef

T = TypeVar("T")


def release_folder(specs: Path, name: str) -> Path | None:
    """The folder of a release, which is `specs` or `specs/NAME`, or None if it has no job specs there."""
    if checked_out_release(specs) == name:
        return specs
    return specs / name if not name_flaw(name) and has_jobs(specs / name) else None


def has_jobs(folder: Path) -> bool:
    return bool(_spec_files(folder, "jobs/*/spec"))


def checked_out_release(folder: Path) -> str | None:
    """The name of the release whose own folder this is, or None if it has no jobs of its own."""
    if not has_jobs(folder):
        return None
    path = folder / "config/final.yml"
    config = read(path, on_duplicates=allow_duplicates) if path.is_file() else None
    name = config.get("name") or config.get("final_name") if isinstance(config, dict) else None
    return str(name or folder.resolve().name)


def read_release_folder(root: Path, ref: ReleaseRef) -> Release:
    """The release in a folder. A spec is read when it is first looked up, which raises an error if it is faulty."""
    jobs = _spec_files(root, "jobs/*/spec")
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
        spec = read_job_spec(document, "", path.with_name(SCHEMA_FILE).is_file())
    except DirectorError as error:
        raise DirectorError.of(replace(p, at=p.at or Location(str(path))) for p in error.problems) from None
    fingerprint = digest([ref.name, ref.version, document, job_sources(path.parent, spec.templates)])
    return replace(spec, name=path.parent.name, fingerprint=fingerprint)


def _read_package(path: Path, ref: ReleaseRef) -> PackageSpec:
    """Read a package's spec.

    A vendored package's `spec.lock` has its true fingerprint, which releases that vendor it share.
    """
    document = read(path, on_duplicates=allow_duplicates)
    problems = ProblemCollector()
    spec = Section.of(document, f"the spec of package {ref.name}/{path.parent.name}", problems)
    dependencies = spec.texts("dependencies")
    locked = spec.text("fingerprint")
    patterns = spec.texts("files"), spec.texts("excluded_files")
    problems.raise_errors()
    fingerprint = locked or digest([ref.name, ref.version, document, package_sources(path.parent, *patterns)])
    return PackageSpec(path.parent.name, fingerprint, dependencies)
