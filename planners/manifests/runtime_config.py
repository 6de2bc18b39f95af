"""Runtime configs: addons and tags for every deployment."""

from collections.abc import Iterable

from planners.bosh_errors import BoshError
from planners.codes import Code
from planners.manifests.addons import Addon, read_addons
from planners.manifests.features import read_tags
from planners.manifests.releases import read_release_refs
from planners.manifests.sections import Section
from planners.manifests.versions import is_floating


def read_runtime_addons(config: Section) -> list[Addon]:
    config.allow(("releases", "addons", "tags", "variables"))
    releases = read_release_refs(config, required=False)
    for name, ref in releases.entries.items():
        if ref and is_floating(ref.version):
            cause = f"release {name!r} has the version {ref.version!r}, which only a manifest may use"
            in_bosh = BoshError.FLOATING_RUNTIME_RELEASE.of(name=name, version=ref.version)
            config.error(Code.RuntimeInvalidReleaseVersion, cause, "give an exact version", ref.at, in_bosh)
            releases.entries[name] = None
    return read_addons(config, releases, in_manifest=False)


def read_runtime_tags(configs: Iterable[Section]) -> dict[str, str]:
    tags: dict[str, str] = {}
    for config in configs:
        for name, value in read_tags(config).items():
            if tags.setdefault(name, value) != value:
                cause = f"another runtime config gives the tag {name!r} a different value"
                config.reject("tags", Code.ValidationInvalidValue, cause, "set the tag in one of them")
    return tags
