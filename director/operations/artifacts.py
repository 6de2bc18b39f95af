"""Lists releases and stemcells, and says which of them are still needed."""

from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass

from director.clouds.stemcells import available_stemcells
from director.pipeline.configs import RUNTIME
from director.workspace import Workspace
from models.artifacts import UploadedStemcell
from planners.deployments.history import Artifact, Revision, still_needed
from planners.documents import interpolate, load
from planners.domain.catalog import Stemcell
from planners.errors import DirectorError
from planners.manifests.configs import releases_named_by
from planners.manifests.versions import version_key


@dataclass(frozen=True)
class ReleaseInfo(Artifact):
    commit_hash: str


@dataclass(frozen=True)
class StemcellInfo(Artifact):
    os: str
    cid: str
    cpi: str | None


class Usage:
    """Which deployments need each release and each stemcell.

    A deployment needs what its last success and every attempt since then named, and what its VMs were made from.
    What an errand last ran with does not count, since its next run takes what was deployed.

    With `for_rollback` it also needs what a rollback would go back to. A parent stands in for a child that is gone.
    A deployment that cannot be read is taken to need everything.
    """

    def __init__(self, workspace: Workspace, for_rollback: bool = False) -> None:
        self.releases: dict[tuple[str, str], set[str]] = defaultdict(set)
        self.stemcells: dict[Stemcell, set[str]] = defaultdict(set)
        self._workspace, self._for_rollback, store = workspace, for_rollback, workspace.store
        with store.database.reading():
            stamps, revisions = self._basis = self._stamps_and_revisions()
            states = store.deployments.readable()
            self.damaged = stamps.keys() - states.keys()
            needed = {name: still_needed(some, for_rollback) for name, some in revisions.items()}
            readable = store.revisions.readable_inputs(revision for some in needed.values() for revision in some)
        for name, state in states.items():
            if not all(revision in readable for revision in needed.get(name, ())):
                self.damaged.add(name)
                continue
            for inputs in (readable[revision] for revision in needed.get(name, ())):
                for member, pins in inputs.pins.items():
                    user = member if member in states else name
                    for release in pins.releases.items():
                        self.releases[release].add(user)
                    for stemcell in pins.stemcells.values():
                        self.stemcells[stemcell].add(user)
            for instance in state.instances:
                if instance.vm and not instance.applied:
                    self.stemcells[instance.vm.spec.stemcell].add(name)
            errands = {group for group, record in state.record.groups.items() if record.is_errand}
            for spec in filter(None, (i.applied for i in state.instances if i.vm or i.group not in errands)):
                self.stemcells[spec.vm.stemcell].add(name)
                for release in (job.context["release"] for job in spec.software.jobs):
                    self.releases[release["name"], release["version"]].add(name)

    def current(self) -> "Usage":
        """Returns the usage as it is now. Nothing is decrypted unless a deployment has changed since."""
        return self if self._basis == self._stamps_and_revisions() else Usage(self._workspace, self._for_rollback)

    def _stamps_and_revisions(self) -> tuple[dict[str, str], dict[str, list[Revision]]]:
        store = self._workspace.store
        revisions = store.revisions.of_each() if self._for_rollback else store.revisions.recent_of_each()
        return store.deployments.stamps(), revisions


def runtime_releases(workspace: Workspace) -> set[tuple[str, str]]:
    """The names and versions that current runtime configs list, which the next deploy may need."""
    store = workspace.store
    uploaded = [(release.name, release.version) for release in store.artifacts.release_versions()]
    named: set[tuple[str, str]] = set()
    for config in store.configs.current(RUNTIME):
        document = load(config.text, f"runtime config {config.name!r}")
        shared = workspace.variables.shared_values(document.get("releases"))
        with suppress(DirectorError):  # A deploy reports it; the versions that are written out still count.
            document = interpolate(document, shared, follow=shared).document
        named |= releases_named_by(document, uploaded)
    return named


def releases(workspace: Workspace, usage: Usage | None = None) -> list[ReleaseInfo]:
    """Lists the releases by name, the newest version first."""
    usage = usage or Usage(workspace)
    found = sorted(workspace.store.artifacts.release_versions(), key=lambda r: version_key(r.version), reverse=True)
    return [
        ReleaseInfo(r.name, r.version, tuple(sorted(usage.releases[r.name, r.version] | usage.damaged)), r.commit_hash)
        for r in sorted(found, key=lambda r: r.name)
    ]


def stemcells(workspace: Workspace, usage: Usage | None = None) -> list[StemcellInfo]:
    """Lists the stemcells by name, the newest version first."""
    usage = usage or Usage(workspace)
    available = available_stemcells(workspace)
    stand_ins = {stemcell for stemcell in usage.stemcells if stemcell.is_built_in} - {u.stemcell for u in available}
    available += [UploadedStemcell(stemcell, stemcell.name) for stemcell in sorted(stand_ins, key=lambda s: s.os)]
    found = sorted(available, key=lambda u: version_key(u.stemcell.version), reverse=True)
    return [
        StemcellInfo(
            s.name, s.version, tuple(sorted(usage.stemcells[s] | usage.damaged)), s.os, uploaded.cid, uploaded.cpi
        )
        for uploaded, s in ((u, u.stemcell) for u in sorted(found, key=lambda u: u.stemcell.name))
    ]
