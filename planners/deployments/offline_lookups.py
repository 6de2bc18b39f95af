"""Answers the planner from spec files on disk, in place of a director."""

import os
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

from planners.codes import Code
from planners.domain.catalog import BUILT_IN_STEMCELL_NAME, Release, Stemcell
from planners.domain.desired import SharedLink
from planners.domain.variable_changes import OfflineVariables
from planners.errors import DirectorError, Location, ProblemCollector
from planners.manifests.loading import Document, load_document
from planners.manifests.release_specs import checked_out_release, has_jobs, read_release_folder, release_folder
from planners.manifests.settings import read_settings
from planners.manifests.sources import ReleaseRef, StemcellRef
from planners.manifests.versions import is_floating
from planners.variables.definitions import VariableDefinition
from planners.variables.stand_ins import StandIns
from planners.warning_codes import WarningCode

_OS_IN_NAME = re.compile(r"\b(ubuntu-[a-z]+|(centos|rhel)-\d+|windows\d+(R2)?)\b")
"""The operating system in the name of a published stemcell, such as `bosh-aws-xen-hvm-ubuntu-jammy-go_agent`."""


class OfflineLookups:
    """Answers the planner's lookups from spec files on disk, in place of a director.

    A release folder that a URL names supplies its own specs. A relative URL starts from the first of `folders` in which
    it leads to one.
    """

    renderer = None

    def __init__(self, specs: Path | None, folders: Sequence[Path] = (), settings: Document | None = None) -> None:
        if specs and not specs.is_dir():
            fix = "name a folder that holds RELEASE/jobs/JOB/spec"
            raise DirectorError(Code.FileUnreadable, "there is no such folder", fix, Location(str(specs)))
        self._specs = specs
        self._has_read_specs = False
        self._folders = folders
        self.release_folders: dict[str, Path] = {}
        """The folder that each release's specs were read from."""
        self.earlier_release_folders: Mapping[str, Path] = {}
        """The same for the previous manifest."""
        self.problems = ProblemCollector()
        self.stand_ins = StandIns(OfflineVariables())
        self.settings = read_settings(load_document(settings or {}, "settings").document, self.problems)
        self.problems.raise_errors()

    def release(self, deployment: str, ref: ReleaseRef) -> Release | None:
        root = release_folder(self._specs, ref.name) if self._specs else None
        self._has_read_specs |= root is not None
        if root := root or self._folder_at(ref.url or ""):
            self.release_folders[ref.name] = root.resolve()
        is_compared = root and self.earlier_release_folders.get(ref.name, root.resolve()) != root.resolve()
        if not (is_compared and ref.version == "create"):
            self._warn_if_floating(f"release {ref.name!r}", ref)
        return read_release_folder(root, ref) if root else None

    def refuse_unused_checkout(self) -> None:
        """Raises an error if the specs are those of one release, and the manifest has not used that release."""
        if self._specs and not self._has_read_specs and (name := checked_out_release(self._specs)):
            cause = f"this folder holds the release {name!r}, which the manifest does not use"
            fix = "check the 'name' in its config/final.yml, or name a folder that holds RELEASE/jobs/JOB/spec"
            raise DirectorError(Code.FileUnreadable, cause, fix, Location(str(self._specs)))

    def stemcell(self, deployment: str, ref: StemcellRef) -> Stemcell:
        self._warn_if_floating(f"stemcell {ref.alias!r}", ref)
        return Stemcell(ref.name or ref.os or "", ref.os or self._os_of(ref.name or "", ref.at), ref.version)

    def look_up(self, deployment: str, names: Callable[[], Collection[str]]) -> Mapping[str, str]:
        return {}

    def revealed_links(self, links: Sequence[SharedLink]) -> Sequence[SharedLink]:
        return links

    def variables(
        self, deployment: str, definitions: Sequence[VariableDefinition], given: Mapping[str, Any]
    ) -> Mapping[str, Any]:
        return self.stand_ins.values(deployment, definitions, given)

    def policy_url(self, deployment: str, group: str, policy: str) -> str:
        return f"http://director.invalid/scaling/{deployment}/{group}/{policy}"

    def wait_handles(self, deployment: str, conditions: Sequence[str]) -> Mapping[str, Mapping[str, str]]:
        """Offline there are no wait handles.

        A handle never changes while it exists, so it is not among the inputs that make a job count as changed.
        """
        return {}

    def _folder_at(self, url: str) -> Path | None:
        path = os.path.expanduser(url.removeprefix("file://"))  # noqa: PTH111 (pathlib's may raise)
        folders = self._folders if url.startswith("file://") else ()
        return next((folder / path for folder in folders if has_jobs(folder / path)), None)

    def _os_of(self, name: str, at: Location | None) -> str:
        if found := _OS_IN_NAME.search(name):
            return found[0]
        if name == BUILT_IN_STEMCELL_NAME:
            return "host"
        text = f"the name of stemcell {name!r} does not tell its OS, so no addon rule for an OS matches it offline"
        self.problems.warn(WarningCode.ADDON_UNCHECKED, f"{text}; add its 'os'", at)
        return name

    def _warn_if_floating(self, what: str, ref: ReleaseRef | StemcellRef) -> None:
        if is_floating(ref.version) or ref.version == "create":
            self.problems.warn(
                WarningCode.FLOATING_VERSION,
                f"{what} has the version {ref.version!r}; a change in that is not seen offline",
                ref.at,
            )
