"""Unpacks and checks release tarballs, both source and compiled."""

import re
from codecs import BOM_UTF8
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from director.artifacts.archives import Tarball
from director.artifacts.compiled_releases import SIMULATED
from director.artifacts.jobs import check_job, read_job_files
from director.artifacts.metadata import Metadata
from director.artifacts.opened import CompiledFile, OpenedRelease
from director.artifacts.sources import Source
from director.system.checksums import ExpectedDigest
from planners.codes import Code
from planners.domain.catalog import SCHEMA_FILE, JobSpec, PackageSpec, Release
from planners.errors import DirectorError, Location
from planners.manifests.job_specs import load_job_spec, read_job_spec

_FIRST_BYTES = 2**20
_YAML_FILES = {
    rb"instance_groups": "a deployment's manifest",
    rb"builds": "the index of a release's versions",
    rb"commit_hash|packages|jobs": "the list of what one version of a release contains, without its files",
}
"""What a YAML file is, by a key at its top level."""


def unpack_release(source: Source) -> OpenedRelease:
    _refuse_yaml(source)
    files = Tarball(source.path, source.name, Code.ReleaseInvalidArchive).extract(source.workspace / "release")
    if "release.MF" not in files:
        fix = "give a tarball made by `bosh create-release --tarball`, or the release's folder"
        raise DirectorError(Code.ReleaseManifestNotFound, f"{source.name} has no release.MF", fix)
    manifest = Metadata.read(files["release.MF"], f"{source.name}/release.MF")
    jobs, sources, compiled = (
        _ArchiveFolder.of(kind, manifest, files, source.name) for kind in ("jobs", "packages", "compiled_packages")
    )
    packages = {name: _package(name, entry, has_source=False) for name, entry in compiled.entries.items()}
    packages |= {name: _package(name, entry, has_source=True) for name, entry in sources.entries.items()}
    for folder in (sources, compiled):
        for name, path in folder.archives.items():
            Tarball(path, folder.describe(name), Code.PackageInvalidArchive).check()
    specs = {name: _job(name, jobs) for name in jobs.entries}
    return OpenedRelease(
        release=Release(manifest.identifier("name"), manifest.identifier("version"), specs, packages),
        commit_hash=manifest.text("commit_hash", "unknown"),
        uncommitted_changes=manifest.values.get("uncommitted_changes") is True,
        jobs=jobs.archives,
        packages=sources.archives,
        compiled=tuple(
            CompiledFile(name, _platform(compiled.entries[name]), path) for name, path in compiled.archives.items()
        ),
        is_simulated=manifest.values.get(SIMULATED) is True,
        listed_digests={
            path: folder.entries[name].text("sha1")
            for folder in (jobs, sources, compiled)
            for name, path in folder.archives.items()
        },
    )


@dataclass(frozen=True)
class _ArchiveFolder:
    """One list of release.MF, with those of its archives that are in the folder of the same name."""

    folder: str
    entries: dict[str, Metadata]
    archives: dict[str, Path]

    @staticmethod
    def of(kind: str, manifest: Metadata, files: Mapping[str, Path], source_name: str) -> "_ArchiveFolder":
        folder = _ArchiveFolder(f"{source_name}/{kind}", {}, {})
        for entry in manifest.sections(kind):
            name = entry.identifier("name")
            if name in folder.entries:
                raise DirectorError(Code.ReleaseInvalidArchive, f"{kind!r} lists {name!r} twice", at=entry.at("name"))
            folder.entries[name] = entry
            if path := files.get(f"{kind}/{name}.tgz"):
                digest = ExpectedDigest.parse(entry.text("sha1"), folder.describe(name), Code.ReleaseSha1DoesNotMatch)
                digest.verify(path)
                folder.archives[name] = path
        return folder

    def describe(self, name: str) -> str:
        return f"{self.folder}/{name}.tgz"


def _job(name: str, jobs: _ArchiveFolder) -> JobSpec:
    archive_name = jobs.describe(name)
    if name not in jobs.archives:
        raise DirectorError(Code.ReleaseInvalidArchive, f"{archive_name} is missing", "build the release again")
    files = read_job_files(jobs.archives[name], archive_name)
    if "job.MF" not in files:
        raise DirectorError(Code.JobMissingManifest, f"{archive_name} has no job.MF", "build the release again")
    spec_name = f"{archive_name}/job.MF"
    document = load_job_spec(files["job.MF"], spec_name)
    job = read_job_spec(document, _fingerprint(jobs.entries[name]), SCHEMA_FILE in files)
    check_job(job, name, files.__contains__, Location(spec_name))
    return job


def _package(name: str, entry: Metadata, *, has_source: bool) -> PackageSpec:
    return PackageSpec(name, _fingerprint(entry), entry.texts("dependencies"), has_source)


def _fingerprint(entry: Metadata) -> str:
    return entry.identifier("fingerprint" if entry.values.get("fingerprint") else "version")


def _platform(entry: Metadata) -> str:
    platform = entry.text("stemcell")
    if not re.fullmatch(r"[-\w+.]+/[-\w+.]+", platform):
        raise entry.invalid("stemcell", "OS/VERSION")
    return platform


def _refuse_yaml(source: Source) -> None:
    """Says what a YAML file is that was taken for a release, such as `releases/NAME/NAME-1.yml`."""
    with source.path.open("rb") as file:
        text = file.read(_FIRST_BYTES).removeprefix(BOM_UTF8)
    for keys, what in _YAML_FILES.items():
        if b"\0" not in text and re.search(rb"^(%b):" % keys, text, re.MULTILINE):
            fix = (
                "give the release's folder, to build what is checked out there, or a tarball; "
                "`bosh create-release releases/NAME/NAME-VERSION.yml --tarball FILE` makes that of a final version"
            )
            raise DirectorError(Code.ReleaseInvalidArchive, f"{source.name} is not a release, but {what}", fix)
