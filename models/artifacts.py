"""Releases, stemcells and compiled packages. Their files are blobs, which rows name."""

import json
from collections.abc import Container, Iterable, Mapping
from dataclasses import replace

from models import tables
from models.blob import Blob
from models.codec import decode, to_text
from models.repository import Repository
from planners.domain.catalog import Release, Stemcell
from planners.domain.specs import PackageRef
from planners.frozen import frozen

JOB, PACKAGE = "job", "package"
EXPORT = "export"
"""The kind of archive that an exported release is. Its blob's id stands in place of a fingerprint."""
_TABLES_OF_BLOBS = tables.Archive, tables.CompiledPackage


@frozen
class ReleaseVersion:
    name: str
    version: str
    commit_hash: str
    uncommitted_changes: bool


@frozen
class UploadedStemcell:
    stemcell: Stemcell
    cid: str
    api_version: int | None = None
    cpi: str | None = None
    declined_by: tuple[str, ...] = ()
    """The CPIs that did not take the stemcell's formats at its last upload."""


class Artifacts(Repository):
    """The stored releases, stemcells and compiled packages."""

    def release_versions(self) -> list[ReleaseVersion]:
        table = tables.Release
        rows = self._database.rows(
            table.select(table.name, table.version, table.commit_hash, table.uncommitted_changes)
        )
        return [ReleaseVersion(name, version, commit, bool(dirty)) for name, version, commit, dirty in sorted(rows)]

    def release(self, name: str, version: str) -> Release | None:
        """An uploaded release, or None. A package counts as having its source if any release brought that."""
        table = tables.Release
        rows = self._database.rows(table.select(table.details).where(table.name == name, table.version == version))
        if not rows:
            return None
        release, sources = decode(json.loads(rows[0][0]), Release), self.archives(PACKAGE)
        packages = {
            package.name: replace(package, has_source=(package.name, package.fingerprint) in sources, compiled_for=())
            for package in release.packages.values()
        }
        return replace(release, packages=packages)

    def releases(self, but: Container[tuple[str, str]]) -> dict[tuple[str, str], Release]:
        """The releases as they were uploaded, by name and version, apart from some."""
        table = tables.Release
        rows = self._database.rows(table.select(table.name, table.version, table.details))
        return {(n, v): decode(json.loads(details), Release) for n, v, details in rows if (n, v) not in but}

    def add_release(self, release: Release, commit_hash: str, uncommitted_changes: bool) -> None:
        """Store a release's metadata. A version that is there already only gains the jobs and packages it lacks."""
        table = tables.Release
        if stored := self.release(release.name, release.version):
            whole = replace(
                stored, jobs={**release.jobs, **stored.jobs}, packages={**release.packages, **stored.packages}
            )
            if whole != stored:
                this_version = table.name == release.name, table.version == release.version
                self._database.change(table.update(details=to_text(whole)).where(*this_version))
        else:
            row = release.name, release.version, commit_hash, uncommitted_changes, to_text(release)
            self._database.add_new(table, [row])

    def lock_releases(self) -> None:
        """Inside a transaction: waits for the others that store or use a release."""
        self._database.lock_writers()

    def remove_releases(self, versions: Iterable[tuple[str, str]]) -> None:
        self._database.remove(tables.Release, list(versions))

    def archives(self, kind: str) -> dict[tuple[str, str], Blob]:
        """The source tarballs of all jobs or of all packages, by name and fingerprint."""
        rows = self._database.rows(tables.Archive.select().where(tables.Archive.kind == kind))
        return {(name, fingerprint): Blob(*blob) for _, name, fingerprint, *blob, _ in rows}

    def add_archives(self, kind: str, blobs: Mapping[tuple[str, str], Blob]) -> None:
        self._database.add_new(
            tables.Archive, [(kind, *key, blob.id, blob.digest, None) for key, blob in sorted(blobs.items())]
        )

    def remove_archives(self, kind: str, keys: Iterable[tuple[str, str]]) -> None:
        self._database.remove(tables.Archive, [(kind, *key) for key in keys])

    def compiled(self) -> dict[PackageRef, Blob]:
        rows = self._database.rows(tables.CompiledPackage.select())
        return {
            PackageRef(name, fingerprint, key, platform): Blob(*blob)
            for key, platform, name, fingerprint, *blob, _ in rows
        }

    def add_compiled(self, package: PackageRef, blob: Blob) -> None:
        """Store a compiled package. Of two runs that compile one package, the first to finish is remembered."""
        row = package.key, package.platform, package.name, package.fingerprint, blob.id, blob.digest, None
        self._database.add_new(tables.CompiledPackage, [row])

    def remove_compiled(self, packages: Iterable[PackageRef]) -> None:
        self._database.remove(tables.CompiledPackage, [(package.key, package.platform) for package in packages])

    def listed_digests(self) -> dict[str, str]:
        """The digests that the manifests of releases give for their files, by blob id."""
        queries = (table.select(table.blob_id, table.listed_digest) for table in _TABLES_OF_BLOBS)
        return {blob_id: digest for query in queries for blob_id, digest in self._database.rows(query) if digest}

    def add_listed_digests(self, digests: Mapping[str, str]) -> None:
        for blob_id, digest in digests.items():
            for table in _TABLES_OF_BLOBS:
                self._database.change(table.update(listed_digest=digest).where(table.blob_id == blob_id))

    def blobs(self) -> dict[Blob, str]:
        """Every blob that a row names, with what it holds in words, such as "job 'web'"."""
        found = {blob: f"compiled package {package.name!r}" for package, blob in self.compiled().items()}
        for kind in (JOB, PACKAGE):
            found |= {blob: f"{kind} {name!r}" for (name, _), blob in self.archives(kind).items()}
        return found

    def blob_ids(self) -> set[str]:
        queries = (table.select(table.blob_id) for table in _TABLES_OF_BLOBS)
        return {blob_id for query in queries for (blob_id,) in self._database.rows(query)}

    def stemcells(self) -> list[UploadedStemcell]:
        rows = self._database.rows(tables.Stemcell.select())
        return [
            UploadedStemcell(Stemcell(name, os, version), cid, api_version, cpi or None, tuple(json.loads(declined)))
            for name, version, cpi, os, cid, api_version, declined in sorted(rows)
        ]

    def add_stemcell(self, uploaded: UploadedStemcell) -> None:
        stemcell = uploaded.stemcell
        row = stemcell.name, stemcell.version, uploaded.cpi or "", stemcell.os, uploaded.cid, uploaded.api_version
        self._database.put(tables.Stemcell, [(*row, json.dumps(uploaded.declined_by))])

    def remove_stemcell(self, uploaded: UploadedStemcell) -> None:
        self._database.remove(
            tables.Stemcell, [(uploaded.stemcell.name, uploaded.stemcell.version, uploaded.cpi or "")]
        )
