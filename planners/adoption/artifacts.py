"""BOSH's releases, compiled packages and stemcells, as this director knows them."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from planners.adoption.rows import BoshRows, Row
from planners.deployments.compilation import package_key
from planners.digests import digest
from planners.domain.catalog import JobSpec, PackageSpec, Release, Stemcell
from planners.domain.specs import PackageRef

UNKNOWN = "unknown"
"""Stands for the OS or the name of a stemcell that BOSH no longer has a record of."""


def fingerprint_of(row: Row) -> str:
    """Returns the fingerprint of a job or a package. Old releases give only a version."""
    return str(row["fingerprint"] or row["version"])


def stemcell_of(row: Row) -> Stemcell:
    return Stemcell(row["name"], row["operating_system"] or row["name"], row["version"])


class Artifacts:
    """The releases and compiled packages of a BOSH director, and lookups for what an apply spec names."""

    def __init__(self, bosh: BoshRows, job_specs: Mapping[int, JobSpec]) -> None:
        """`job_specs` has what each job's archive says, by the id of its row in `templates`."""
        self._bosh, self._job_specs = bosh, job_specs
        self.releases = {row["id"]: self._release(row) for row in bosh["release_versions"]}
        """Each release, by the id of its row in `release_versions`."""
        builds = sorted(bosh["compiled_packages"], key=lambda row: row["build"])
        self._refs = {row["blobstore_id"]: self._ref(row) for row in builds}
        self.compiled = {self._refs[row["blobstore_id"]]: row for row in builds}
        """The newest build of each compiled package."""

    def stemcell(self, name: str, version: str) -> Stemcell:
        rows = (row for row in self._bosh.where("stemcells", "name", name) if row["version"] == version)
        return next(map(stemcell_of, rows), Stemcell(name, UNKNOWN, version))

    def job(self, listed: Mapping[str, Any], preferred: Sequence[Release]) -> tuple[JobSpec, Release] | None:
        """Returns a job of an apply spec and a release that has it, or None if BOSH has deleted it."""
        rows = [
            row for row in self._bosh.where("templates", "name", listed["name"]) if row["version"] == listed["version"]
        ]
        rows.sort(key=lambda row: row["blobstore_id"] != listed.get("blobstore_id"))
        for row in rows:
            job, owner = self._job_specs[row["id"]], self._bosh.get("releases", row["release_id"])["name"]
            for release in (*preferred, *self.releases.values()):
                if release.name == owner and release.jobs.get(job.name) == job:
                    return job, release
        return None

    def packages(self, spec: Row, releases: Sequence[Release], stemcell: Stemcell) -> tuple[PackageRef, ...]:
        """Returns the packages of an apply spec. One whose build BOSH has deleted is to be compiled again."""

        def ref(name: str, listed: Mapping[str, str]) -> PackageRef:
            if known := self._refs.get(listed["blobstore_id"]):
                return known
            fingerprint = listed["version"].rpartition(".")[0]
            having = (r for r in releases if name in r.packages and r.packages[name].fingerprint == fingerprint)
            key = next((package_key(release, name) for release in having), digest(listed))
            return PackageRef(name, fingerprint, key, stemcell.platform)

        return tuple(ref(*entry) for entry in sorted((spec.get("packages") or {}).items()))

    def _release(self, row: Row) -> Release:
        bosh = self._bosh
        templates = bosh.joined("release_versions_templates", "release_version_id", row["id"], "templates")
        packages = {
            each["name"]: PackageSpec(
                each["name"], fingerprint_of(each), tuple(each["dependency_set_json"] or ()), bool(each["blobstore_id"])
            )
            for each in bosh.joined("packages_release_versions", "release_version_id", row["id"], "packages")
        }
        jobs = {template["name"]: self._job_specs[template["id"]] for template in templates}
        return Release(bosh.get("releases", row["release_id"])["name"], row["version"], jobs, packages)

    def _ref(self, compiled: Row) -> PackageRef:
        package = self._bosh.get("packages", compiled["package_id"])

        def closure(dependencies: Sequence[Sequence[Any]]) -> Iterator[tuple[str, str]]:
            for name, version, *nested in dependencies:
                rows = self._bosh.where("packages", "name", name)
                same = (row for row in rows if (row["version"], row["release_id"]) == (version, package["release_id"]))
                yield name, next(map(fingerprint_of, same), version)
                yield from closure(nested[0] if nested else ())

        own = package["name"], fingerprint_of(package)
        key = digest(sorted({own, *closure(compiled["dependency_key"])}))
        return PackageRef(*own, key, f"{compiled['stemcell_os']}/{compiled['stemcell_version']}")
