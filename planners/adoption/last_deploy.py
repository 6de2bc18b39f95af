"""What a deployment's last successful deploy in BOSH was made from."""

from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Any

from planners.adoption.artifacts import Artifacts, stemcell_of
from planners.adoption.rows import BoshRows, Row
from planners.adoption.variables import variable_sets
from planners.digests import as_json
from planners.documents import load
from planners.domain.catalog import Release, Stemcell
from planners.manifests.scalars import to_text


class LastDeploy:
    """The manifest, configs, releases and stemcells of a deployment's last success. All are empty if it had none."""

    def __init__(self, bosh: BoshRows, deployment: Row, artifacts: Artifacts) -> None:
        self._bosh, self._deployment, self._artifacts = bosh, deployment, artifacts
        self.text: str | None = deployment["manifest_text"] or deployment["manifest"]
        """The manifest as it was sent."""
        self.configs = bosh.joined("deployments_configs", "deployment_id", deployment["id"], "configs")
        self.variable_set, self._newest_set = variable_sets(bosh, deployment["id"])
        instances = (
            row for row in bosh.where("instances", "deployment_id", deployment["id"]) if not row["compilation"]
        )
        self.reached_set = max([self.variable_set or 0, *(row["variable_set_id"] for row in instances)])
        """The variable set of the last deploy that succeeded or reached an instance."""
        self._resolved = load(deployment["manifest"] or "", f"the manifest of {deployment['name']!r}") or {}

    @property
    def is_overtaken(self) -> bool:
        """Whether a later deploy has failed, or was a dry run."""
        return self.variable_set != self._newest_set

    @cached_property
    def releases(self) -> list[Release]:
        """The releases that the deployment uses: those of the success first, then those of later attempts."""
        bosh, documents = self._bosh, (*self._documents("runtime"), self._resolved)
        named = {
            (entry.get("name"), to_text(entry.get("version"))) for d in documents for entry in _entries(d, "releases")
        }
        rows = bosh.joined("deployments_release_versions", "deployment_id", self._deployment["id"], "release_versions")
        used = [self._artifacts.releases[row["id"]] for row in rows]
        return sorted(used, key=lambda release: (release.name, release.version) not in named)

    def release_versions(self) -> dict[str, str]:
        return {release.name: release.version for release in reversed(self.releases)}

    def stemcells(self) -> dict[str, Stemcell]:
        """Returns the stemcell that each alias stood for."""
        used = self._bosh.joined("deployments_stemcells", "deployment_id", self._deployment["id"], "stemcells")
        found = {}
        for entry in _entries(self._resolved, "stemcells"):
            for stemcell in map(stemcell_of, used):
                is_named = entry.get("name") == stemcell.name if entry.get("name") else entry.get("os") == stemcell.os
                if is_named and to_text(entry.get("version")) == stemcell.version:
                    found[str(entry.get("alias"))] = stemcell
        return found

    def zone_properties(self, az: str | None) -> dict[str, Any]:
        return self._cloud_properties("azs", az)

    def zone_cpi(self, az: str | None) -> str | None:
        return to_text(self._cloud_config.get(("azs", az), {}).get("cpi"))

    def extension_properties(self, group: str) -> dict[str, Any] | None:
        """Returns the merged cloud properties of a group's VM extensions, or None if the manifest lacks the group."""
        if (entry := self._groups.get(group)) is None:
            return None
        extensions = (self._cloud_properties("vm_extensions", name) for name in entry.get("vm_extensions") or ())
        return {key: value for properties in extensions for key, value in properties.items()}

    @cached_property
    def _groups(self) -> dict[object, Mapping[str, Any]]:
        return {entry.get("name"): entry for entry in _entries(self._resolved, "instance_groups")}

    def _cloud_properties(self, key: str, name: object) -> dict[str, Any]:
        return dict(self._cloud_config.get((key, name), {}).get("cloud_properties") or {})

    @cached_property
    def _cloud_config(self) -> dict[tuple[str, object], dict[str, Any]]:
        return {
            (key, entry.get("name")): as_json(entry)
            for document in self._documents("cloud")
            for key in ("azs", "vm_extensions")
            for entry in _entries(document, key)
        }

    def _documents(self, kind: str) -> list[Any]:
        return [load(row["content"], f"{kind} config {row['name']!r}") for row in self.configs if row["type"] == kind]


def _entries(document: Any, key: str) -> Iterator[Mapping[str, Any]]:
    entries = document.get(key) if isinstance(document, Mapping) else None
    return (entry for entry in (entries if isinstance(entries, list) else ()) if isinstance(entry, Mapping))
