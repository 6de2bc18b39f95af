"""What binding needs besides the manifest, and BOSH's rules for choosing among uploads."""

from collections.abc import Iterable, Sequence
from typing import Any, Protocol

from planners.bosh_errors import BoshError
from planners.codes import Code
from planners.domain.catalog import Release, Stemcell
from planners.domain.desired import SharedLink
from planners.errors import DirectorError, Location, suggest
from planners.frozen import frozen
from planners.manifests.versions import choose_version, version_key

_MOST_VERSIONS_SHOWN = 8


@frozen
class Configs:
    """The interpolated cloud, runtime and CPI configs. There may be any number of each type."""

    cloud: tuple[Any, ...] = ()
    runtime: tuple[Any, ...] = ()
    cpi: tuple[Any, ...] = ()
    teams: tuple[str, ...] | None = None
    """The teams whose deployment the configs were chosen for, or None if that is not known."""
    default_vm_strategy: str = "delete-create"
    """The strategy of a manifest that names none, from the director's settings."""


@frozen
class ReleaseRef:
    """An entry of `releases`."""

    name: str
    version: str
    """The version as it was typed, which may be `latest`, `N.latest` or `create`."""
    url: str | None = None
    sha1: str | None = None
    at: Location | None = None
    exported_from: tuple[str, ...] = ()
    """The `OS/VERSION` of each stemcell that it is to have been compiled on."""


@frozen
class StemcellRef:
    """An entry of `stemcells`. It has a `name` or an `os`; with both, the name decides."""

    alias: str
    name: str | None
    os: str | None
    version: str
    at: Location | None = None


class Catalog(Protocol):
    """Looks up the releases, stemcells and shared links that a manifest names.

    Each method raises a `DirectorError` for what does not exist, and gives None for what it cannot know offline.
    """

    @property
    def offline(self) -> bool: ...

    def release(self, ref: ReleaseRef) -> Release | None: ...

    def stemcell(self, ref: StemcellRef) -> Stemcell: ...

    def shared_links(self, deployment: str) -> Sequence[SharedLink] | None: ...


def choose_release(ref: ReleaseRef, available: Iterable[Release]) -> Release:
    releases = list(available)
    by_version = {release.version: release for release in releases if release.name == ref.name}
    if not by_version:
        fix = suggest(ref.name, {release.name for release in releases}, "upload it, or give its 'url'")
        in_bosh = BoshError.NOT_FOUND.of(noun="Release", name=ref.name)
        raise DirectorError(Code.ReleaseNotFound, f"release {ref.name!r} has not been uploaded", fix, ref.at, in_bosh)
    version = choose_version(ref.version, by_version)
    if version is None:
        cause = f"release {ref.name!r} has no version {ref.version!r}"
        in_bosh = BoshError.NOT_FOUND.of(noun="Release version", name=f"{ref.name}/{ref.version}")
        raise DirectorError(Code.ReleaseVersionNotFound, cause, _version_fix(by_version), ref.at, in_bosh)
    return by_version[version]


def choose_stemcell(ref: StemcellRef, available: Iterable[Stemcell]) -> Stemcell:
    families: dict[str, dict[str, Stemcell]] = {}
    for stemcell in sorted(available, key=lambda stemcell: stemcell.name):
        families.setdefault(stemcell.name if ref.name else stemcell.os, {}).setdefault(stemcell.version, stemcell)
    family = ref.name or ref.os or ""
    subject = f"stemcell named {family!r}" if ref.name else f"stemcell for the OS {family!r}"
    error = BoshError.NO_SUCH_STEMCELL if ref.name else BoshError.NO_STEMCELL_FOR_OS
    in_bosh = error.of(family=family, version=ref.version)
    if family not in families:
        fix = suggest(family, families, "upload one")
        raise DirectorError(Code.StemcellNotFound, f"no {subject} has been uploaded", fix, ref.at, in_bosh)
    version = choose_version(ref.version, families[family])
    if version is None:
        cause = f"no {subject} has the version {ref.version!r}"
        raise DirectorError(Code.StemcellNotFound, cause, _version_fix(families[family]), ref.at, in_bosh)
    return families[family][version]


def _version_fix(versions: Iterable[str]) -> str:
    newest = sorted(versions, key=version_key)[-_MOST_VERSIONS_SHOWN:]
    return f"upload that version, or use one that is there ({', '.join(newest)})"
