"""What `bosh deploy` shows before it asks: the changes of the configs that apply, and then those of the manifest."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from director.pipeline.configs import CLOUD, RUNTIME, configs_in_force
from director.pipeline.lookups import StoredLookups
from director.pipeline.variables import PendingVariables
from director.server.diffs import Line, diff
from director.workspace import Workspace
from models.configs import Config
from models.revisions import Pins
from planners.documents import load
from planners.documents.expansion import expand
from planners.errors import DirectorError, ProblemCollector
from planners.manifests.applicable import applicable
from planners.manifests.sections import Section
from planners.manifests.sources import ReleaseRef, StemcellRef
from planners.manifests.versions import is_floating

_MANIFEST = ("manifest", "")
_Documents = dict[tuple[str, str], Any]


def deployment_diff(
    workspace: Workspace, name: str, teams: Sequence[str], manifest: Any, redact: bool, redact_configs: bool
) -> list[Line]:
    """Compares the inputs of a deployment's revision in force with a new manifest and the present configs."""
    store = workspace.store
    revision = store.revisions.in_force(name) if name in store.deployments.stamps() else None
    last = store.revisions.inputs(revision) if revision else None
    documents = partial(_documents, workspace, name, teams)
    before = documents(load(last.manifest, "manifest"), last.configs, last.pins) if last else {}
    after = documents(manifest, configs_in_force(workspace, teams=teams), {})
    lines: list[Line] = []
    for key in sorted({*before, *after} - {_MANIFEST}):
        if changes := diff(before.get(key), after.get(key), redact_configs):
            lines += [(f"# {key[0]} config {key[1]!r}", None), *changes, ("", None)]
    return lines + diff(before.get(_MANIFEST), after[_MANIFEST], redact)


def _documents(
    workspace: Workspace,
    name: str,
    teams: Sequence[str],
    manifest: Any,
    configs: Sequence[Config],
    pins: Mapping[str, Pins],
) -> _Documents:
    """The configs by type and name, and the manifest, as they bear on the deployment."""

    def loaded(type: str) -> dict[str, Any]:
        return {config.name: load(config.text, f"{type} config") for config in configs if config.type == type}

    manifest = expand(manifest)
    lookups = StoredLookups(workspace, Path(), None, pins, PendingVariables({}))  # It is asked about no URL.
    _resolve_releases(name, manifest, lookups)
    runtime = applicable(loaded(RUNTIME), manifest, _resolve_stemcells(name, manifest, lookups), teams)
    return {
        **{(CLOUD, key): config for key, config in loaded(CLOUD).items()},
        **{(RUNTIME, key): config for key, config in runtime.items()},
        _MANIFEST: manifest,
    }


def _resolve_releases(deployment: str, manifest: Any, lookups: StoredLookups) -> None:
    """Replaces each version such as `latest` with the one that it stands for, if there is one."""
    for entry in _entries(manifest, "releases"):
        name, version = entry.text("name"), entry.text("version")
        if name and version and is_floating(version):
            with suppress(DirectorError):
                _set_version(entry, lookups.release(deployment, ReleaseRef(name, version)).version)


def _resolve_stemcells(deployment: str, manifest: Any, lookups: StoredLookups) -> dict[str, str]:
    """Does the same for stemcells, and returns the OS of each alias that is known."""
    systems = {}
    for entry in _entries(manifest, "stemcells"):
        alias, name, os, version = map(entry.text, ("alias", "name", "os", "version"))
        if alias and version:
            with suppress(DirectorError):
                stemcell = lookups.stemcell(deployment, StemcellRef(alias, name, os, version))
                systems[alias] = stemcell.os
                if is_floating(version):
                    _set_version(entry, stemcell.version)
    return systems


def _entries(manifest: Any, key: str) -> list[Section]:
    return list(Section.of(manifest, "the manifest", ProblemCollector()).sections(key, key))


def _set_version(entry: Section, version: str) -> None:
    assert isinstance(entry.values, dict)
    entry.values["version"] = version
