"""Checks a release that is not stored yet, copies its files and stores it."""

import re
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path

from director.artifacts.opened import OpenedRelease
from director.clouds.drivers import traits_of
from director.workspace import Workspace
from models.artifacts import JOB, PACKAGE, Artifacts
from models.blob import Blob
from models.database import ConflictError
from planners.bosh_errors import BoshError, BoshText
from planners.codes import Code
from planners.deployments.compilation import package_key
from planners.domain.catalog import Release
from planners.domain.specs import PackageRef
from planners.errors import DirectorError
from planners.frozen import frozen
from planners.manifests.versions import rebased

_DEV_VERSION = re.compile(r"0\+dev\.(\d+)")


@frozen
class Incoming:
    """A release that has been opened and checked, and is not stored yet."""

    release: Release
    opened: OpenedRelease

    @classmethod
    def of(cls, opened: OpenedRelease, artifacts: Artifacts, rebase: bool = False) -> "Incoming":
        release = replace(opened.release, version=opened.release.version or _dev_version(opened.release, artifacts))
        if rebase:
            stored = (found.version for found in artifacts.release_versions() if found.name == release.name)
            release = replace(release, version=rebased(release.version, stored))
        if difference := _difference_from_stored(release, opened, artifacts):
            raise DirectorError(
                Code.ReleaseAlreadyExists,
                f"release {release} has been uploaded before, {difference[0]}",
                "give this one a new version",
                in_bosh=difference[1],
            )
        sources = artifacts.archives(PACKAGE)
        known = {ref.key for ref in artifacts.compiled()}
        packages = {}
        for name, package in release.packages.items():
            has_source = name in opened.packages or (name, package.fingerprint) in sources
            compiled_for = tuple(file.platform for file in opened.compiled if file.name == name)
            if not (has_source or compiled_for or package_key(release, name) in known):
                raise DirectorError(
                    Code.ReleaseInvalidArchive,
                    f"release {release} lists package {name!r}, which is neither in it nor stored",
                    "upload the complete release",
                )
            packages[name] = replace(package, has_source=has_source, compiled_for=compiled_for)
        return cls(replace(release, packages=packages), opened)

    def copy_files(self, workspace: Workspace, again: Callable[[Blob], bool] = lambda stored: False) -> "Copied":
        """Put in the blob folder the files that it lacks, and `again` those whose stored blob is not to be kept."""
        artifacts, opened, release = workspace.store.artifacts, self.opened, self.release
        if opened.is_simulated and not traits_of(workspace).is_simulated:
            cause = f"release {release} was exported from the sim cloud, so its compiled packages are empty"
            raise DirectorError(Code.ReleaseInvalidArchive, cause, "export it from a cloud that compiles")
        listed: dict[str, str] = {}

        def add(path: Path) -> Blob:
            blob = workspace.blobs.add(path)
            if path in opened.listed_digests:
                listed[blob.id] = opened.listed_digests[path]
            return blob

        def copy(kind: str, files: Mapping[str, Path], fingerprints: Mapping[str, str]) -> dict[tuple[str, str], Blob]:
            stored = artifacts.archives(kind)
            keys = ((name, fingerprints[name]) for name in files)
            return {key: add(files[key[0]]) for key in keys if key not in stored or again(stored[key])}

        jobs, packages = _contents(release)
        compiled = {
            PackageRef(file.name, packages[file.name], package_key(release, file.name), file.platform): add(file.path)
            for file in opened.compiled
        }
        return Copied(self, copy(JOB, opened.jobs, jobs), copy(PACKAGE, opened.packages, packages), compiled, listed)


@frozen
class Copied:
    """An incoming release whose files are in the blob folder, and whose rows are not stored yet."""

    incoming: Incoming
    jobs: Mapping[tuple[str, str], Blob]
    packages: Mapping[tuple[str, str], Blob]
    compiled: Mapping[PackageRef, Blob]
    listed_digests: Mapping[str, str]

    def store(self, artifacts: Artifacts) -> None:
        """Stores the release and the rows of its blobs. Call it in a transaction that locks out other writers.

        It raises a conflict if a file that was not copied, since another release had it, has been deleted since.
        """
        release, opened = self.incoming.release, self.incoming.opened
        artifacts.lock_releases()
        if _difference_from_stored(release, opened, artifacts):
            raise ConflictError.about(f"release {release}")
        artifacts.add_release(release, opened.commit_hash, opened.uncommitted_changes)
        artifacts.add_archives(JOB, self.jobs)
        artifacts.add_archives(PACKAGE, self.packages)
        for package, blob in self.compiled.items():
            artifacts.add_compiled(package, blob)
        artifacts.add_listed_digests(self.listed_digests)
        if not _is_whole(release, artifacts):
            raise ConflictError.about(f"a job or package that release {release} shares with another")


def _is_whole(release: Release, artifacts: Artifacts) -> bool:
    """Whether each job is stored, and each package's source or, if it has none, a compiled form of it."""
    jobs, sources, compiled = (
        artifacts.archives(JOB),
        artifacts.archives(PACKAGE),
        {p.key for p in artifacts.compiled()},
    )
    return all((name, job.fingerprint) in jobs for name, job in release.jobs.items()) and all(
        (name, package.fingerprint) in sources if package.has_source else package_key(release, name) in compiled
        for name, package in release.packages.items()
    )


def _difference_from_stored(
    release: Release, opened: OpenedRelease, artifacts: Artifacts
) -> tuple[str, BoshText] | None:
    """Says why the release cannot be, or be a part of, the stored one of its version. It returns None if it can.

    `bosh export-release --job` makes such parts. They come from one commit, and agree on what they have in common.
    """
    stored = artifacts.release(release.name, release.version)
    if stored is None or _contents(stored) == _contents(release):
        return None
    for kind, old, new in zip((JOB, PACKAGE), _contents(stored), _contents(release), strict=True):
        for name in sorted(old.keys() & new.keys()):
            if old[name] != new[name]:
                return f"with another {kind} {name!r}", BoshError.OTHER_FINGERPRINT.of(
                    kind=kind, name=name, release=release
                )
    [first] = (v for v in artifacts.release_versions() if (v.name, v.version) == (release.name, release.version))
    if (first.commit_hash, first.uncommitted_changes) == (opened.commit_hash, opened.uncommitted_changes):
        return None
    uncommitted = str(first.uncommitted_changes).lower()
    in_bosh = BoshError.OTHER_COMMIT.of(release=release, commit=first.commit_hash, uncommitted=uncommitted)
    return "from another commit, with other jobs or packages", in_bosh


def _contents(release: Release) -> tuple[dict[str, str], dict[str, str]]:
    jobs = {name: job.fingerprint for name, job in release.jobs.items()}
    return jobs, {name: package.fingerprint for name, package in release.packages.items()}


def _dev_version(release: Release, artifacts: Artifacts) -> str:
    """Returns the `0+dev.N` version for a release folder: the newest if it is unchanged, or else the next."""
    versions = (stored.version for stored in artifacts.release_versions() if stored.name == release.name)
    newest = max((int(found[1]) for found in map(_DEV_VERSION.fullmatch, versions) if found), default=0)
    stored = artifacts.release(release.name, f"0+dev.{newest}")
    return f"0+dev.{newest if stored and _contents(stored) == _contents(release) else newest + 1}"
