"""Answers the planner from what is stored and from the manifest's URLs, and stores nothing."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from director.artifacts.opened import OpenedRelease
from director.clouds.stemcells import available_stemcells, stand_in
from director.pipeline.variables import PendingVariables
from director.signals.handles import policy_url, wait_handle
from director.templates.renderer import TemplateRenderer
from director.workspace import Workspace
from models.artifacts import JOB
from models.revisions import Pins
from models.variables import CONFIGS_SCOPE
from planners.codes import Code
from planners.documents import load
from planners.domain.catalog import JobSpec, Release, Stemcell
from planners.domain.desired import SharedLink
from planners.errors import DirectorError
from planners.manifests.sources import ReleaseRef, StemcellRef, choose_release, choose_stemcell
from planners.manifests.versions import is_floating
from planners.variables.definitions import UpdateMode, VariableDefinition

if TYPE_CHECKING:
    from director.pipeline.pinning import Pinning
    from director.pipeline.releases import Incoming

_CREATE = "create"
_ONCE = {UpdateMode.OVERWRITE: UpdateMode.CONVERGE}


@dataclass(eq=False, repr=False)
class StoredLookups:
    """Finds the releases, stemcells, variables and wait handles that the planner asks for.

    `pins` make the names in an earlier revision mean what they meant then. Without a `folder`, no file is read.
    """

    workspace: Workspace
    scratch: Path
    folder: str | None
    pins: Mapping[str, Pins]
    pending_variables: PendingVariables
    pinning: "Pinning | None" = None
    """With a config server, what fills in the pins of stored records."""

    def __post_init__(self) -> None:
        self.renderer = TemplateRenderer(self._job_archive, self.secrets)
        self.incoming: dict[str, Incoming] = {}
        """The releases that the manifest's URLs bring, by URL."""
        self.fetches_releases = True
        self.warnings: set[str] = set()
        self.in_force: Mapping[str, Pins] = {}
        """If a manifest in force is planned again with today's `latest`, the pins of its revision."""
        self.fresh_urls: Collection[str] = ()
        """The URLs that are read although `in_force` has their release."""
        self._values: dict[str, Mapping[str, Any]] = {}
        self.opened: dict[str, OpenedRelease] = {}
        self._unread: set[str] = set()
        """The stored releases whose URLs were passed over, as `NAME/VERSION`."""
        self._insufficient: set[str] = set()
        """Those of them that have turned out to lack a package, and are read from their URLs after all."""

    def start_over(self) -> None:
        """Forgets what another run may have changed, before planning again. Downloads and generated values are kept."""
        self.incoming.clear()
        self.pending_variables.drop_overtaken(self.workspace.store.variables)

    def release(self, deployment: str, ref: ReleaseRef) -> Release:
        artifacts = self.workspace.store.artifacts
        if deployment in self.pins:
            ref = replace(ref, version=self.pins[deployment].releases.get(ref.name, ref.version), url=None)
        ref = self._as_in_force(deployment, ref)
        stored = [Release(found.name, found.version) for found in artifacts.release_versions()]
        is_stored = any((found.name, found.version) == (ref.name, ref.version) for found in stored)
        may_open = self.fetches_releases and ref.url and (self.folder or is_on_the_web(ref.url))
        if ref.url and may_open:
            if is_stored and f"{ref.name}/{ref.version}" not in self._insufficient:
                self._unread.add(f"{ref.name}/{ref.version}")
            else:
                return self._as_deployed(deployment, ref, ref.url) or self._from_url(ref, ref.url)
        if ref.version == _CREATE:
            raise DirectorError(
                Code.ReleaseVersionNotFound,
                f"release {ref.name!r} has 'version: create', but no folder that the director may build it from",
                "give it 'url: file://FOLDER'; for the bosh CLI, upload the release and name its version"
                if self.fetches_releases
                else "upload the release, and name its version or 'latest'",
                ref.at,
            )
        chosen = choose_release(ref, stored)
        return artifacts.release(chosen.name, chosen.version) or chosen

    def fetch_lacking(self, error: DirectorError) -> bool:
        """Has the stored releases that lack a package in `error` read from their URLs. False if there are none."""
        lacking = (self._unread - self._insufficient) & {problem.lacking_release for problem in error.problems}
        self._insufficient |= lacking
        return bool(lacking)

    def stemcell(self, deployment: str, ref: StemcellRef) -> Stemcell:
        if deployment in self.pins and (pinned := self.pins[deployment].stemcells.get(ref.alias)):
            if pinned.is_built_in:
                return pinned
            return choose_stemcell(replace(ref, name=pinned.name, version=pinned.version), self._stemcells())
        try:
            return choose_stemcell(ref, self._stemcells())
        except DirectorError:
            if image := stand_in(self.workspace, ref):
                return image
            raise

    def look_up(self, deployment: str, names: Callable[[], Collection[str]]) -> Mapping[str, str]:
        return self.pinning.variables.look_up(deployment, names()) if self.pinning else {}

    def revealed_links(self, links: Sequence[SharedLink]) -> Sequence[SharedLink]:
        return self.pinning.links(links) if self.pinning else links

    def variables(
        self, deployment: str, definitions: Sequence[VariableDefinition], given: Mapping[str, Any]
    ) -> Mapping[str, Any]:
        if self.in_force:  # Or else such a deployment would never be up to date.
            definitions = [
                replace(each, update_mode=_ONCE.get(each.update_mode, each.update_mode)) for each in definitions
            ]
        values = self.pending_variables.values(self.workspace.store.variables, deployment, definitions, given)
        values |= self.pending_variables.rotated(deployment, definitions, given)
        self._values[deployment] = values
        return values

    def policy_url(self, deployment: str, group: str, policy: str) -> str:
        return policy_url(self.workspace, deployment, group, policy)

    def wait_handles(self, deployment: str, conditions: Sequence[str]) -> Mapping[str, Mapping[str, str]]:
        return {condition: wait_handle(self.workspace, deployment, condition) for condition in conditions}

    def secrets(self) -> list[object]:
        in_configs = self.workspace.store.variables.of(CONFIGS_SCOPE)
        linked = self.pinning.secrets() if self.pinning else []
        return [*self._values.values(), *linked, *(variable.value for variable in in_configs.values())]

    def _stemcells(self) -> set[Stemcell]:
        return {uploaded.stemcell for uploaded in available_stemcells(self.workspace)}

    def _as_in_force(self, deployment: str, ref: ReleaseRef) -> ReleaseRef:
        """Makes a release that came from a folder or a URL the one that it was.

        That folder may be anywhere by now, and the URL may be from somebody who cannot bring a release.
        """
        if not (self.in_force and ref.url) or ref.url in self.fresh_urls:
            return ref
        pins = self.in_force.get(deployment)
        if ref.version == _CREATE or is_floating(ref.version):
            return replace(ref, version=(pins and pins.releases.get(ref.name)) or "latest", url=None)
        return replace(ref, url=None)

    def _as_deployed(self, deployment: str, ref: ReleaseRef, url: str) -> Release | None:
        """The release that the deployment got from the same relative URL, if that leads nowhere from this folder.

        This is what the output of `manifest` means, wherever it is saved.
        """
        path, store = url.removeprefix("git+").removeprefix("file://"), self.workspace.store
        is_relative = "://" not in path and not path.startswith(("/", "~", "git@"))
        if not is_relative or not (ref.version == _CREATE or is_floating(ref.version)):
            return None
        client = self.workspace.client
        if client.exists(path, self.folder) if client else Path(self.folder or "", path).exists():
            return None
        if not (revision := store.revisions.in_force(deployment)):
            return None
        inputs = store.revisions.inputs(revision)
        listed = load(inputs.manifest, "manifest").get("releases") or ()
        if not any(isinstance(entry, dict) and entry.get("url") == url for entry in listed):
            return None
        release = store.artifacts.release(ref.name, inputs.pins[deployment].releases.get(ref.name, ""))
        if release:
            self.warnings.add(f"{url} leads nowhere from this folder, so the deployed release {release} is used")
        return release

    def _from_url(self, ref: ReleaseRef, url: str) -> Release:
        from director.artifacts.git_repositories import is_git
        from director.artifacts.releases import open_release
        from director.pipeline.releases import Incoming

        if is_on_the_web(url) and not ref.sha1:
            cause = f"release {ref.name!r} comes from the network, so it needs a digest"
            raise DirectorError(Code.ValidationMissingField, cause, "add 'sha1: sha256:HEX' beside its 'url'", ref.at)
        key = f"{url} {ref.name}/{ref.version}" if is_git(url) else url  # A repository holds many releases.
        if key not in self.opened and self.workspace.client and (is_git(url) or not is_on_the_web(url)):
            self.opened[key] = self.workspace.client.release(url, self.scratch, ref.sha1, self.folder, ref)
        if key not in self.opened:
            base = Path(self.folder) if self.folder else None
            self.opened[key] = open_release(url, self.scratch, digest=ref.sha1, base=base, wanted=ref)
        if key not in self.incoming:
            self.incoming[key] = Incoming.of(self.opened[key], self.workspace.store.artifacts)
        release = self.incoming[key].release
        if release.name != ref.name or not (ref.version in (_CREATE, release.version) or is_floating(ref.version)):
            raise DirectorError(
                Code.ReleaseNotMatchingManifest,
                f"the manifest names release {ref.name}/{ref.version}, but its url has {release}",
                "make them agree; a release folder takes 'version: create'",
                ref.at,
            )
        return release

    def _job_archive(self, job: JobSpec) -> Path:
        for opened in self.opened.values():
            if job.name in opened.jobs and opened.release.jobs[job.name].fingerprint == job.fingerprint:
                return opened.jobs[job.name]
        return stored_job_archive(self.workspace, job)


def stored_job_archive(workspace: Workspace, job: JobSpec) -> Path:
    return workspace.blobs.path(workspace.store.artifacts.archives(JOB)[job.name, job.fingerprint].id)


def is_on_the_web(url: str) -> bool:
    return url.lower().startswith(("http://", "https://"))
