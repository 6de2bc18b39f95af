"""Plans with no director: no database, tarballs or Ruby. What cannot be known that way is a warning."""

import os
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

from planners.codes import Code
from planners.deployments.from_manifest import plan_manifest
from planners.deployments.prerequisites import changes_every_stemcell
from planners.documents import apply_ops, parse_ops
from planners.documents.expansion import adopt, expand
from planners.documents.interpolation import interpolate_given
from planners.domain.catalog import BUILT_IN_STEMCELL_NAME, Release, Stemcell
from planners.domain.desired import SharedLink
from planners.domain.observations import Observations
from planners.domain.plan import DeploymentPlan, Plan
from planners.domain.request import Request
from planners.domain.specs import Software
from planners.domain.state import State
from planners.domain.variable_changes import OfflineVariables
from planners.errors import DirectorError, Location, ProblemCollector
from planners.manifests.loading import Document, anchor_releases, load_document, with_nested_inline
from planners.manifests.release_specs import checked_out_release, read_release_folder, read_release_specs
from planners.manifests.settings import read_settings
from planners.manifests.silencing import read_warning_codes
from planners.manifests.sources import Configs, ReleaseRef, StemcellRef
from planners.manifests.versions import is_floating
from planners.variables.definitions import VariableDefinition
from planners.variables.generation import credentials_among, placed_as_credentials
from planners.variables.stand_ins import StandIns
from planners.warning_codes import WarningCode

_OS_IN_NAME = re.compile(r"\b(ubuntu-[a-z]+|(centos|rhel)-\d+|windows\d+(R2)?)\b")
"""The operating system in the name of a published stemcell, such as `bosh-aws-xen-hvm-ubuntu-jammy-go_agent`."""


def plan_deploy(
    manifest: Document,
    *,
    cloud_config: Document | Sequence[Document],
    state: State | None = None,
    runtime_config: Document | Sequence[Document] = (),
    release_specs: str | Path | None = None,
    ops: str | Path | Sequence[str | Path | list[Any]] = (),
    variables: Mapping[str, Any] | None = None,
    settings: Document | None = None,
    recreate: bool = False,
    recreate_persistent_disks: bool = False,
    silence_warnings: str | Sequence[str] = (),
    rules: Document | Sequence[Document] = (),
) -> Plan:
    """What deploying `manifest` would do to `state`, by default an empty director. Raises `DirectorError`.

    Each document is a path, YAML text or a dict; each item of `ops` is a path, YAML text or a list of operations.
    `release_specs` is a folder that holds `RELEASE/jobs/JOB/spec`, or the folder of one release.
    `settings` are the director's, as `update-settings` takes them. A plan that breaks one of `rules` is an error.
    """
    loaded, variables = load_document(manifest, "manifest"), adopt(variables or {}, "mapping of variables")
    sources = [load_document(source, "ops") for source in ([ops] if isinstance(ops, str | Path) else ops)]
    operations = [operation for s in sources for operation in parse_ops(s.document, str(s.path or "ops"))]
    document = apply_ops(loaded.document, operations)
    filled = interpolate_given(document, variables)
    folder, silenced = loaded.folder or Path.cwd(), read_warning_codes(silence_warnings)
    plan = plan_offline(
        with_nested_inline(filled.document, folder, loaded.path),
        Configs(_documents(cloud_config, "cloud config"), _documents(runtime_config, "runtime config")),
        state or State(),
        OfflineLookups(Path(release_specs) if release_specs else None, folder, settings),
        Request(recreate=recreate, recreate_disks=recreate_persistent_disks, silenced_warnings=silenced),
        variables,
        credentials_among(variables, placed_as_credentials(document), filled.used),
    )
    return under_rule_files(plan, rules, {})


def under_rule_files(plan: Plan, rules: Document | Sequence[Document], overrides: Mapping[str, str]) -> Plan:
    """Refuses a plan that breaks a rule of these configs, or adds a warning of the approvals that it needs."""
    if not (rules or overrides):
        return plan
    from planners.checks.rules import review
    from planners.domain.rules import Authority
    from planners.manifests.rules import read_rules

    return review(plan, read_rules(_documents(rules, "rules config")), Authority(overrides))


def plan_offline(
    manifest: Any,
    configs: Configs,
    state: State,
    lookups: "OfflineLookups",
    request: Request,
    given: Mapping[str, Any],
    credentials: Collection[str],
) -> Plan:
    """Plan a manifest that is already loaded, with its ops files applied and its nested manifests inline.

    `credentials` are the names in `given` that hold credentials.
    """
    # An index may be used again after a deletion, and the instance that takes it must not have the old one's id.
    seed = " ".join(sorted(instance.id for stored in state.deployments.values() for instance in stored.instances))

    observations = Observations(seed, settings=lookups.settings)

    def planned(stemcells_changed: bool) -> Plan:
        lookups.stand_ins = StandIns(state.offline_variables, stemcells_changed)
        return plan_manifest(manifest, configs, state, lookups, request, observations, given)

    plan = planned(stemcells_changed=False)
    if lookups.stand_ins.awaits_stemcells and changes_every_stemcell(plan):
        plan = planned(stemcells_changed=True)
    lookups.refuse_unused_checkout()
    plan = lookups.stand_ins.completing(plan, credentials)
    if any(change.instance.applied and change.starts for change in plan.changes):
        lookups.problems.warn(
            WarningCode.NOT_RENDERED,
            "templates are not rendered offline, so a job counts as changed if any input of it has",
        )
    if any(_changes_conditions(part, state) for part in plan.root.walk()):
        lookups.problems.warn(
            WarningCode.NOT_RENDERED,
            "wait conditions come or go; a job that looks for their handles is not seen to change",
        )
    if any(_lacks_package_specs(change.spec.software) for change in plan.changes if change.spec):
        lookups.problems.warn(
            WarningCode.MISSING_PACKAGE_SPEC,
            "some packages have no RELEASE/packages/PACKAGE/spec, so their compilation is not shown",
        )
    return plan.with_warnings(lookups.problems.coded_warnings)


def _changes_conditions(part: DeploymentPlan, state: State) -> bool:
    stored = state.deployments.get(part.deployment)
    return bool(stored and part.outcome and stored.record.conditions.keys() != part.outcome.conditions.keys())


def _lacks_package_specs(software: Software) -> bool:
    known = {package.name for package in software.packages}
    return any(name not in known for job in software.jobs for name in job.spec.packages)


class OfflineLookups:
    """Answers the planner's lookups from spec files on disk, in place of a director.

    Relative release URLs start from `folder`, and a release folder that such a URL names supplies its own specs.
    """

    renderer = None

    def __init__(self, specs: Path | None, folder: Path | None, settings: Document | None = None) -> None:
        if specs and not specs.is_dir():
            fix = "name a folder that holds RELEASE/jobs/JOB/spec"
            raise DirectorError(Code.FileUnreadable, "there is no such folder", fix, Location(str(specs)))
        self._specs = specs
        self._has_read_specs = False
        self._folder = folder
        self.problems = ProblemCollector()
        self.stand_ins = StandIns(OfflineVariables())
        self.settings = read_settings(load_document(settings or {}, "settings").document, self.problems)
        self.problems.raise_errors()

    def release(self, deployment: str, ref: ReleaseRef) -> Release | None:
        self._warn_if_floating(f"release {ref.name!r}", ref)
        found = read_release_specs(self._specs, ref) if self._specs else None
        self._has_read_specs |= found is not None
        if found is None and self._folder and ref.url and ref.url.startswith("file://"):
            path = os.path.expanduser(ref.url.removeprefix("file://"))  # noqa: PTH111 (pathlib's may raise)
            return read_release_folder(self._folder / path, ref)
        return found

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

    def wait_handles(self, deployment: str, conditions: Sequence[str]) -> Mapping[str, Mapping[str, str]]:
        """Offline there are no wait handles.

        A handle never changes while it exists, so it is not among the inputs that make a job count as changed.
        """
        return {}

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


def _documents(sources: Document | Sequence[Document], what: str) -> tuple[Any, ...]:
    listed = [sources] if isinstance(sources, str | Path | Mapping) else sources
    documents = []
    for loaded in (load_document(source, what) for source in listed):
        documents.append(expand(loaded.document))
        anchor_releases(documents[-1], loaded.folder or Path.cwd())
    return tuple(documents)
