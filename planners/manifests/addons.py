"""Addons: jobs that a manifest or a runtime config puts on every group that its rules select."""

from collections.abc import Iterable, Mapping, Sequence

from planners.bosh_errors import BoshError
from planners.codes import Code
from planners.frozen import frozen
from planners.manifests.groups import DraftGroup
from planners.manifests.jobs import JobBinder, JobEntry, JobList, list_jobs
from planners.manifests.names import Table
from planners.manifests.sections import Section
from planners.manifests.sources import ReleaseRef
from planners.warning_codes import WarningCode

_LISTS_OF_NAMES = ("deployments", "instance_groups", "networks", "azs", "teams")

Rules = Mapping[str, frozenset[object]]
"""The accepted values for each criterion. A group matches if it has one of them for every criterion."""


@frozen
class Addon:
    """An entry of `addons`: its jobs, and the rules that select the groups which get them."""

    section: Section
    jobs: list[JobEntry]
    include: Rules
    exclude: Rules
    has_valid_rules: bool

    def matches(self, traits: Mapping[str, Iterable[object]]) -> bool:
        """Whether the rules select a group that has these values for their criteria."""
        return _matches(self.include, traits) and not (self.exclude and _matches(self.exclude, traits))


def read_addons(document: Section, releases: Table[ReleaseRef], in_manifest: bool) -> list[Addon]:
    addons = []
    for section in document.sections("addons", "addon"):
        section.allow(("name", "jobs", "properties", "include", "exclude"))
        section.text("name", required=True)
        jobs = list(list_jobs(section, releases, Code.AddonReleaseNotListedInReleases, required=False))
        include, exclude = _rules(section, "include", in_manifest), _rules(section, "exclude", in_manifest)
        is_valid = not section.is_faulty("include") and not section.is_faulty("exclude")
        addons.append(Addon(section, jobs, include, exclude, is_valid))
    return addons


def apply_addons(
    addons: Iterable[Addon], deployment: str, teams: Sequence[str] | None, drafts: list[DraftGroup], binder: JobBinder
) -> None:
    """Add each addon's jobs to the groups that it selects.

    Addons are applied in order, so that a later one's `jobs` rule sees the jobs of an earlier one.
    """
    for addon in addons:
        if teams is None and "teams" in {*addon.include, *addon.exclude}:
            addon.section.warn(
                WarningCode.ADDON_UNCHECKED,
                "name",
                "it has a rule for 'teams'; offline, the deployment is taken to belong to none",
            )
        chosen = []
        for draft in drafts:
            if not addon.has_valid_rules or not draft.can_be_filtered:
                draft.jobs.is_complete = False
            elif addon.matches(_traits(deployment, teams or (), draft)):
                chosen.append(draft)
        if chosen:
            jobs = binder.bind_all(addon.section, addon.jobs, None, Code.DeploymentUnknownTemplate)
            for draft in chosen:
                _add(addon, jobs, draft)


def _add(addon: Addon, jobs: JobList, draft: DraftGroup) -> None:
    draft.jobs.is_complete &= jobs.is_complete
    for new in jobs.drafts:
        if any(new.job.name == present.job.name for present in draft.jobs.drafts):
            cause = f"job {new.job.name!r} is already in {draft.section.label}"
            in_bosh = BoshError.JOB_LISTED_TWICE.of(job=new.job.name, group=draft.group.name)
            addon.section.error(
                Code.DirectorError, cause, "remove it there, or exclude that group here", new.job.at, in_bosh
            )
        else:
            draft.jobs.drafts.append(new)


def _matches(rules: Rules, traits: Mapping[str, Iterable[object]]) -> bool:
    return all(not accepted.isdisjoint(traits[criterion]) for criterion, accepted in rules.items())


def _traits(deployment: str, teams: Sequence[str], draft: DraftGroup) -> dict[str, Iterable[object]]:
    group = draft.group
    return {
        "deployments": [deployment],
        "instance_groups": [group.name],
        "networks": [network.name for network in group.networks],
        "azs": [zone.name for zone in group.zones],
        "teams": teams,
        "lifecycle": ["errand" if group.is_errand else "service"],
        "stemcell": [group.stemcell.os],
        "jobs": [(job.job.name, job.job.release.name) for job in draft.jobs.drafts],
    }


def _rules(addon: Section, key: str, in_manifest: bool) -> Rules:
    section = addon.settings(key)
    section.allow((*_LISTS_OF_NAMES, "lifecycle", "stemcell", "jobs"))
    rules: dict[str, Iterable[object]] = {criterion: section.texts(criterion) for criterion in _LISTS_OF_NAMES}
    if in_manifest and rules["deployments"]:
        cause = "only a runtime config can select by 'deployments'"
        section.reject("deployments", Code.AddonDeploymentFilterNotAllowed, cause, "remove this rule")
    if rules["teams"] and in_manifest:
        section.warn(
            WarningCode.NO_EFFECT, "teams", "only a runtime config can select by 'teams', so this rule is ignored"
        )
        del rules["teams"]
    lifecycle = section.choice("lifecycle", ("service", "errand"))
    rules["lifecycle"] = [lifecycle] if lifecycle else []
    jobs = _required_texts(section, "jobs", "job", ("name", "release"), Code.AddonIncompleteFilterJobSection)
    stemcells = _required_texts(section, "stemcell", "stemcell", ("os",), Code.AddonIncompleteFilterStemcellSection)
    rules.update(jobs=jobs, stemcell=[os for (os,) in stemcells])
    if section.has_errors:
        addon.mark_invalid(key)
    return {criterion: frozenset(accepted) for criterion, accepted in rules.items() if accepted}


def _required_texts(
    rules: Section, key: str, noun: str, fields: tuple[str, ...], code: Code
) -> list[tuple[str | None, ...]]:
    rows = []
    for entry in rules.sections(key, noun):
        entry.shape_code = code
        entry.allow(fields)
        rows.append(tuple(entry.text(field, required=True) for field in fields))
    return rows
