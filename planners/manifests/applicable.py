"""Cuts a runtime config down to what applies to a manifest that is not bound, and may not even be valid."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from planners.errors import ProblemCollector
from planners.manifests.addons import Addon, read_addons
from planners.manifests.cloud_config import open_configs
from planners.manifests.releases import read_release_refs
from planners.manifests.runtime_config import read_runtime_addons
from planners.manifests.sections import Section

_Traits = dict[str, list[object]]


def applicable(
    configs: Mapping[str, Any], manifest: object, systems: Mapping[str, str], teams: Sequence[str]
) -> dict[str, Any]:
    """The runtime configs by name, without the addons that select no group and the releases that only those use.

    `systems` has the OS of each stemcell alias. Whatever cannot be told, as through a variable, counts as applying.
    """
    section = Section.of(manifest, "the manifest", ProblemCollector())
    listed = section.sections("instance_groups", "instance group")
    groups = [_traits(section, group, systems, teams) for group in listed]
    for addon in read_addons(section, read_release_refs(section, required=False), in_manifest=True):
        _applies(addon, groups)
    if section.has_errors or "deployments" in section:
        return dict(configs)
    return {name: _cut(config, groups) for name, config in configs.items()}


def _cut(config: Any, groups: Sequence[_Traits]) -> Any:
    addons = [a for s in open_configs([config], "", ProblemCollector()) for a in read_runtime_addons(s)]
    kept = [addon for addon in addons if _applies(addon, groups)]
    if len(kept) == len(addons):
        return config
    used = {release for addon in kept for _, release in _jobs(addon.section)}
    listed = config.get("releases") if isinstance(config.get("releases"), list) else ()
    releases = [entry for entry in listed if isinstance(entry, dict) and str(entry.get("name")) in used]
    cut = {**config, "addons": [addon.section.values for addon in kept], "releases": releases}
    return {key: value for key, value in cut.items() if value}


def _applies(addon: Addon, groups: Sequence[_Traits]) -> bool:
    """Whether the addon selects a group. Its jobs then join that group's, where later addons see them."""
    chosen = [traits for traits in groups if addon.matches(traits)]
    for traits in chosen:
        traits["jobs"] += _jobs(addon.section)
    return bool(chosen) or not addon.has_valid_rules


def _traits(manifest: Section, group: Section, systems: Mapping[str, str], teams: Sequence[str]) -> _Traits:
    alias = group.text("stemcell") or ""
    if alias not in systems:
        group.mark_incomplete()
    return {
        "deployments": [manifest.text("name")],
        "instance_groups": [group.text("name")],
        "networks": [network.text("name") for network in group.sections("networks", "network")],
        "azs": [*group.texts("azs")],
        "teams": [*teams],
        "lifecycle": [group.text("lifecycle") or "service"],
        "stemcell": [systems.get(alias)],
        "jobs": [*_jobs(group)],
    }


def _jobs(owner: Section) -> Iterable[tuple[str | None, str | None]]:
    return [(job.text("name"), job.text("release")) for job in owner.sections("jobs", "job")]
