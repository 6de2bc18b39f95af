"""The `releases` and `stemcells` of a manifest, looked up in the catalog."""

from collections.abc import Iterator

from planners.codes import Code
from planners.domain.catalog import Release, Stemcell
from planners.errors import ProblemCollector
from planners.manifests.error_order import Stages
from planners.manifests.names import Table
from planners.manifests.sections import Section
from planners.manifests.sources import Catalog, ReleaseRef, StemcellRef
from planners.manifests.versions import choose_version, is_floating
from planners.warning_codes import WarningCode

_RELEASE_KEYS = ("name", "version", "url", "sha1", "stemcell", "exported_from")


def read_stemcells(manifest: Section, catalog: Catalog, stages: Stages) -> Table[Stemcell]:
    def read(section: Section, alias: str) -> Stemcell | None:
        name, os = section.name("name", required=False), section.name("os", required=False)
        version = section.name("version")
        if "name" not in section and "os" not in section:
            section.reject("os", Code.ValidationMissingField, "it has neither 'os' nor 'name'", "add one of them")
        if version is None or section.has_errors:
            return None
        problems = stages.preliminary if is_floating(version) else stages.uploads
        with problems.collecting(section.start):
            stemcell = catalog.stemcell(StemcellRef(alias, name, os, version, section.start))
            if stemcell.is_built_in and stemcell.os != "host":
                asked = f"{name or os}/{version}"
                section.warn(
                    WarningCode.STEMCELL_SUBSTITUTED,
                    "version",
                    f"{asked} is not uploaded, so the image {stemcell.version} stands in for it",
                )
            return stemcell
        return None

    table = Table[Stemcell]("stemcell", "'stemcells'", Code.StemcellAliasAlreadyExists)
    return table.read([manifest], "stemcells", ("alias", "name", "os", "version"), read, named_by="alias")


def read_release_refs(document: Section, required: bool) -> Table[ReleaseRef]:
    table = Table[ReleaseRef]("release", "'releases'", Code.DeploymentDuplicateReleaseName)
    if single := document.section("release"):
        single.allow(_RELEASE_KEYS)
        name = single.name() or ""
        table.entries[name] = _read_release_ref(single, name)
    if single and "releases" in document:
        cause = "it has both 'release' and 'releases'"
        document.reject("release", Code.DeploymentAmbiguousReleaseSpec, cause, "list them all under 'releases'")
    table.is_complete = not document.is_faulty("release") and "" not in table.entries
    return table.read([document], "releases", _RELEASE_KEYS, _read_release_ref, required and "release" not in document)


def _read_release_ref(section: Section, name: str) -> ReleaseRef | None:
    version, url, sha1 = section.name("version"), section.text("url"), section.text("sha1")
    exported_from = tuple(_platforms(section.for_new_rule())) if section.values.get("exported_from") else ()
    if version is None or section.has_errors:
        return None
    return ReleaseRef(name, version, url, sha1, section.start, exported_from)


def _platforms(release: Section) -> Iterator[str]:
    for entry in release.sections("exported_from", "stemcell", named_by="os"):
        entry.allow(("os", "version"))
        os, version = entry.name("os"), entry.name("version")
        if os and version:
            yield f"{os}/{version}"


class Releases:
    """The releases of a deployment. Each is looked up once, when BOSH would look it up."""

    def __init__(self, listed: Table[ReleaseRef], catalog: Catalog, stages: Stages) -> None:
        self.offline = catalog.offline
        self._catalog = catalog
        self._stages = stages
        self._refs = {name: ref for name, ref in listed.entries.items() if ref}
        self._found: dict[str, Release | None] = {}
        self._unknown: set[str] = set()
        for ref in self._refs.values():
            if is_floating(ref.version):
                self._look_up(ref, stages.preliminary)

    def use(self, ref: ReleaseRef) -> Release | None:
        """The release that a job names. A release from a runtime config joins the deployment's."""
        first = self._refs.setdefault(ref.name, ref)
        release = self._look_up(first, self._stages.parsing)
        if release and first is not ref and not self._agrees(release, ref):
            cause = f"release {ref.name!r} is wanted at {ref.version!r}, but the deployment has {release.version!r}"
            fix = f"use one version here and in {first.at or 'the manifest'}"
            self._stages.parsing.error(Code.RuntimeInvalidDeploymentRelease, cause, fix, ref.at)
        return release

    def exported_from(self, release: Release) -> tuple[str, ...]:
        """The platforms that a release in use must be compiled for. The manifest's entry wins over a config's."""
        return self._refs[release.name].exported_from

    def is_stand_in(self, release: Release) -> bool:
        return release.name in self._unknown

    def all(self) -> tuple[Release, ...]:
        found = (self._look_up(ref, self._stages.uploads) for ref in self._refs.values())
        return tuple(release for release in found if release)

    def _agrees(self, release: Release, ref: ReleaseRef) -> bool:
        is_same = self._refs[ref.name].version == ref.version
        return is_same or is_floating(release.version) or bool(choose_version(ref.version, [release.version]))

    def _look_up(self, ref: ReleaseRef, problems: ProblemCollector) -> Release | None:
        if ref.name not in self._found:
            self._found[ref.name] = None
            with problems.collecting(ref.at):
                self._found[ref.name] = self._catalog.release(ref) or self._stand_in(ref, problems)
        return self._found[ref.name]

    def _stand_in(self, ref: ReleaseRef, problems: ProblemCollector) -> Release:
        self._unknown.add(ref.name)
        problems.warn(
            WarningCode.MISSING_JOB_SPEC,
            f"release {ref.name!r} has no specs, so its jobs, properties and links are unchecked",
            ref.at,
        )
        return Release(ref.name, ref.version)
