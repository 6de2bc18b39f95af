"""Builds a release from its folder, with the fingerprints that `bosh create-release` gives."""

import subprocess
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path

from director.artifacts.jobs import check_job, template_paths
from director.artifacts.metadata import Metadata
from director.artifacts.opened import OpenedRelease
from director.artifacts.package_folders import PackageFolders, PackageSource
from director.artifacts.source_files import fingerprint, pack_reproducibly
from director.artifacts.sources import Source, file_errors
from planners.codes import Code
from planners.domain.catalog import SCHEMA_FILE, JobSpec, Release
from planners.errors import DirectorError, Location
from planners.manifests.job_specs import load_job_spec, read_job_spec


def build_release(source: Source) -> OpenedRelease:
    root = source.path
    if not (root / "config/final.yml").is_file():
        cause = f"{source.name} is not a release folder: it has no config/final.yml"
        raise DirectorError(Code.ReleaseManifestNotFound, cause, "correct the path, or add that file with a 'name'")
    config = Metadata.read(root / "config/final.yml")
    name = config.identifier("final_name" if "final_name" in config.values and "name" not in config.values else "name")
    archives = {folder.name: source.workspace / f"job-{folder.name}.tgz" for folder in _folders(root / "jobs")}
    jobs = {job: build_job(root / "jobs" / job, archive) for job, archive in archives.items()}
    packages = {each.spec.name: each for each in map(PackageFolders(root, config).read, _folders(root / "packages"))}
    commit_hash, uncommitted_changes = _git_status(root)
    return OpenedRelease(
        release=Release(name, "", jobs, {package: each.spec for package, each in packages.items()}),
        commit_hash=commit_hash,
        uncommitted_changes=uncommitted_changes,
        jobs=archives,
        packages=_BuiltOnDemand(packages, source.workspace),
    )


class _BuiltOnDemand(Mapping[str, Path]):
    """The source tarballs of packages by name, each built when it is first looked up.

    Packing is the slow part of a build, and neither a plan nor an unchanged package needs it.
    """

    def __init__(self, packages: Mapping[str, PackageSource], workspace: Path) -> None:
        self._packages = packages
        self._workspace = workspace
        self._built: dict[str, Path] = {}

    def __getitem__(self, name: str) -> Path:
        if name not in self._built:
            with file_errors():
                self._built[name] = self._packages[name].build(self._workspace / f"package-{name}.tgz")
        return self._built[name]

    def __contains__(self, name: object) -> bool:
        return name in self._packages

    def __iter__(self) -> Iterator[str]:
        return iter(self._packages)

    def __len__(self) -> int:
        return len(self._packages)


def _folders(parent: Path) -> list[Path]:
    return sorted(path for path in parent.glob("[!.]*") if path.is_dir())


def build_job(folder: Path, archive: Path) -> JobSpec:
    spec_path = folder / "spec"
    if not spec_path.is_file():
        raise DirectorError(Code.JobMissingManifest, f"{folder} has no spec file", "add one, or remove the folder")
    spec = Metadata.read(spec_path, load=load_job_spec)
    spec.identifier("name")
    job = read_job_spec(spec.values, "", (folder / SCHEMA_FILE).is_file())
    check_job(job, folder.name, lambda path: (folder / path).is_file(), Location(spec.file))
    files = {"job.MF": spec_path} | {path: folder / path for path in template_paths(job).values()}
    if job.has_schema:
        files[SCHEMA_FILE] = folder / SCHEMA_FILE
    pack_reproducibly({name: path.resolve() for name, path in files.items()}, archive)
    return replace(job, fingerprint=fingerprint(files, follow_symlinks=True))


def _git_status(root: Path) -> tuple[str, bool]:
    """The short hash of the commit, and whether the folder differs from it."""
    command = ["git", "--no-optional-locks", "status", "--porcelain=v2", "--branch", "--no-ahead-behind", "--", "."]
    try:
        lines = subprocess.run(command, cwd=root, capture_output=True, check=True, timeout=60).stdout.splitlines()
    except (OSError, subprocess.SubprocessError):
        return "non-git", False
    commit = lines[0].decode().removeprefix("# branch.oid ")
    return "empty" if commit == "(initial)" else commit[:7], any(not line.startswith(b"#") for line in lines)
