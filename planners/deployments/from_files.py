"""Plans from files alone, against a given state or against the files that were deployed before."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import field
from itertools import chain
from pathlib import Path
from typing import Any

from planners.deployments.from_manifest import plan_manifest
from planners.deployments.offline_lookups import OfflineLookups
from planners.deployments.outcome import state_after
from planners.deployments.prerequisites import changes_every_stemcell
from planners.documents.tree import location_of
from planners.domain.observations import Observations
from planners.domain.plan import DeploymentPlan, Plan
from planners.domain.request import Request
from planners.domain.specs import Software
from planners.domain.state import State
from planners.errors import errors_about
from planners.frozen import frozen, replace
from planners.instances.changed_files import with_file_changes
from planners.manifests.binding import deployment_name
from planners.manifests.loading import Document
from planners.manifests.sources import Configs
from planners.variables.stand_ins import StandIns
from planners.warning_codes import CodedWarning, WarningCode
from planners.wording import listed

_FLAGS = {
    "manifest": "--previous",
    "ops files": "--previous-ops",
    "variables": "--previous-vars-file",
    "cloud config": "--previous-cloud-config",
    "runtime config": "--previous-runtime-config",
    "release specs": "--previous-release-specs",
    "settings": "--previous-settings",
}
"""The flag that gives the earlier form of each input."""


@frozen
class OfflineInputs:
    """All that one deploy is planned from."""

    manifest: Any = field(repr=False)
    """The manifest with its ops files and variables applied, and its nested manifests inline."""
    configs: Configs = field(repr=False)
    given: Mapping[str, Any] = field(repr=False)
    credentials: Collection[str]
    """The names in `given` that hold credentials."""
    folder: Path
    """The folder that relative release URLs start from."""
    release_specs: Path | None = None
    settings: Document | None = field(default=None, repr=False)
    has_ops: bool = False

    def lookups(self, *other_folders: Path) -> OfflineLookups:
        return OfflineLookups(self.release_specs, (self.folder, *other_folders), self.settings)


def plan_after(
    previous: OfflineInputs, inputs: OfflineInputs, state: State, request: Request, given: Collection[str]
) -> Plan:
    """Plans `inputs` against the state that a deploy of `previous` would leave.

    `given` names the inputs whose earlier form is known, such as "cloud config". The plan warns of the others.
    """
    lookups, earlier = inputs.lookups(), previous.lookups(inputs.folder)
    with errors_about("in the previous manifest"):
        first = plan_offline(previous, state, Request(), earlier)
    lookups.earlier_release_folders = earlier.release_folders
    lookups.problems.warn(
        WarningCode.ASSUMED_STATE,
        "the present instances and addresses are taken to be those of a first deploy of --previous",
    )
    if first.deployment != deployment_name(inputs.manifest):
        lookups.problems.warn(
            WarningCode.OTHER_DEPLOYMENT,
            f"the previous manifest is of another deployment, {first.deployment!r}, which stays",
        )
    plan = plan_offline(inputs, state_after(first), request, lookups)
    in_use = {
        "manifest": True,
        "ops files": inputs.has_ops,
        "variables": inputs.given,
        "cloud config": True,
        "runtime config": inputs.configs.runtime,
        "release specs": earlier.release_folders.items() & lookups.release_folders.items(),
        "settings": inputs.settings,
    }
    assumed = [what for what, is_used in in_use.items() if is_used and what not in given]
    shared = _nested_files(previous.manifest) & _nested_files(inputs.manifest) if "manifest" in given else ()
    plan = plan.with_warnings(_assumptions(assumed, sorted(shared)))
    unknown = [
        each for each in first.all_warnings if each.code is WarningCode.MISSING_JOB_SPEC and "release specs" in given
    ]
    return plan.with_warnings(replace(each, text=f"in the previous specs: {each.text}") for each in unknown)


def _assumptions(names: Sequence[str], nested_files: Sequence[Path]) -> Iterator[CodedWarning]:
    if names:
        text = f"taken to be the same as before: the {', '.join(names)}"
        fix = ", ".join(_FLAGS[name] for name in names)
        yield CodedWarning(WarningCode.ASSUMED_UNCHANGED, f"{text}; to see a change there, give {fix}")
    if nested_files:
        files = listed([file.name for file in nested_files])
        text = f"the previous manifest nests the same files, so a change in them is not seen: {files}"
        yield CodedWarning(WarningCode.ASSUMED_UNCHANGED, f"{text}; take --previous from a checkout of its own")


def _nested_files(manifest: Any) -> set[Path]:
    """The files that a manifest's nested manifests were read from, at any depth."""
    files: set[Path] = set()
    for entry in manifest.get("deployments") or ():
        child, own = entry["manifest"], location_of(manifest)
        if (at := location_of(child)) and at.file != (own and own.file):
            files.add(Path(at.file).resolve())
        files |= _nested_files(child)
    return files


def plan_offline(inputs: OfflineInputs, state: State, request: Request, lookups: OfflineLookups | None = None) -> Plan:
    """Plans a deploy of `inputs` onto `state`."""
    lookups = lookups or inputs.lookups()
    # An index may be used again after a deletion, and the instance that takes it must not have the old one's id.
    instances = chain.from_iterable(stored.instances for stored in state.deployments.values())
    seed = " ".join(sorted(instance.id for instance in instances))

    observations = Observations(seed, settings=lookups.settings)

    def planned(stemcells_changed: bool) -> Plan:
        lookups.stand_ins = StandIns(state.offline_variables, stemcells_changed)
        return plan_manifest(inputs.manifest, inputs.configs, state, lookups, request, observations, inputs.given)

    plan = planned(stemcells_changed=False)
    if lookups.stand_ins.awaits_stemcells and changes_every_stemcell(plan):
        plan = planned(stemcells_changed=True)
    lookups.refuse_unused_checkout()
    plan = with_file_changes(lookups.stand_ins.completing(plan, inputs.credentials))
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
    return not all(known.issuperset(job.spec.packages) for job in software.jobs)
