"""The plans of all deployments: as a value, as text and as JSON-like data."""

from collections.abc import Iterator
from itertools import islice
from typing import Any

from planners.digests import digest
from planners.domain.plan import Plan
from planners.domain.variable_changes import VariableAction
from planners.errors import Problem
from planners.frozen import frozen
from planners.views.comparison import Difference
from planners.views.dangers import dangers
from planners.views.document import plan_document, sources_digest
from planners.views.text import Line, plan_lines, summary
from planners.wording import counted, listed

_TONES = {"added": "create", "removed": "delete", "changed": "update"}


@frozen
class ConfigDiff:
    """How a config differs from the one whose place it would take."""

    type: str
    name: str
    differences: tuple[Difference, ...]
    warnings: tuple[str, ...] = ()


@frozen
class FleetEntry:
    """The plan of one deployment and those nested in it, or why it has none."""

    deployment: str
    plan: Plan | None = None
    problems: tuple[Problem, ...] = ()
    """Why it cannot be planned, or the rules that its plan breaks."""
    is_due: bool = False
    """Whether it is to be deployed. A plan without changes is, if its revision is to have newer inputs."""
    left_out: str = ""
    """Why it has no manifest to deploy, if it has none."""
    digest: str = ""
    """A digest by which a later plan is known to do the same."""


@frozen
class FleetPlan:
    """An entry for each deployment, in the order of their rollout."""

    entries: tuple[FleetEntry, ...]
    configs: tuple[ConfigDiff, ...] = ()
    """The configs that were taken to be stored."""

    @property
    def digests(self) -> dict[str, str]:
        """What `deploy_all` takes as `agreed`."""
        return {entry.deployment: entry.digest for entry in self.entries}

    @property
    def is_empty(self) -> bool:
        """Whether every deployment can be planned, and none would change."""
        return not any(entry.problems or (entry.plan and not entry.plan.is_empty) for entry in self.entries)


def config_diff_lines(diff: ConfigDiff) -> list[Line]:
    what = f"{diff.type} config {diff.name!r}"
    return [
        Line(f"Changes to the {what}:" if diff.differences else f"No changes to the {what}", "heading"),
        *(Line(f"  {difference}", _TONES[difference.kind]) for difference in diff.differences),
        *(Line(f"Warning: {text}", "warning") for text in diff.warnings),
    ]


def problem_lines(entry: FleetEntry) -> list[Line]:
    errors = (Line(f"  {line}", "warning") for line in "\n".join(map(str, entry.problems)).splitlines())
    return [Line(f"Deployment {entry.deployment!r} CANNOT BE DEPLOYED:", "heading"), *errors]


def fleet_lines(fleet: FleetPlan, redact: bool = True, fold: bool = True) -> list[Line]:
    """Each plan that changes something, in the order of the rollout, and then a summary."""
    sections = list(map(config_diff_lines, fleet.configs))
    for entry in fleet.entries:
        if entry.problems:
            sections.append(problem_lines(entry))
        elif entry.plan and not entry.plan.is_empty:
            sections.append(plan_lines(entry.plan, redact, fold))
    sections.append(list(summary_lines(fleet, fold)))
    lines: list[Line] = []
    for section in sections:
        lines += [*section, Line()]
    return lines[:-1]


def summary_lines(fleet: FleetPlan, fold: bool) -> Iterator[Line]:
    def named(entries: list[FleetEntry]) -> str:
        names = [entry.deployment for entry in entries]
        return listed(names) if fold else ", ".join(names)

    yield Line(f"Plan for {counted(len(fleet.entries), 'deployment')}:", "heading")
    busy = [entry for entry in fleet.entries if entry.problems or (entry.plan and not entry.plan.is_empty)]
    width = max((len(entry.deployment) for entry in busy), default=0)
    for number, entry in enumerate(busy, 1):
        is_dangerous = entry.plan is None or bool(_dangers(entry.plan))
        yield Line(f"{number:>4}. {entry.deployment:<{width}}  {_work(entry.plan)}", "warning" * is_dangerous)
    idle = [entry for entry in fleet.entries if entry.plan and entry.plan.is_empty]
    for what, entries in (
        ("No changes but a new revision, with today's inputs", [entry for entry in idle if entry.is_due]),
        ("Up to date", [entry for entry in idle if not entry.is_due]),
    ):
        if entries:
            yield Line(f"  {what}: {named(entries)}")
    yield from (Line(f"  Left out: {entry.left_out}") for entry in fleet.entries if entry.left_out)
    if not fleet.entries:
        yield Line("  There is none to plan.")


def _work(plan: Plan | None) -> str:
    if plan is None:
        return "CANNOT BE DEPLOYED; a rollout stops here"
    return "; ".join([summary(plan), *_dangers(plan)])


def _dangers(plan: Plan) -> list[str]:
    return [f"{danger.subject}: {danger.effect}" for danger in islice(dangers(plan), 1)]


def deeds_digest(plan: Plan) -> str:
    """A digest of what a plan does to instances and to existing variables.

    It leaves out what differs each time that the plan is made, such as new ids and newly generated values.
    """
    changes = []
    for name, change in plan.walk_instances():
        orphans = [disk.cid for disk in change.orphaned_disks]
        changes.append((name, change.name, change.action, change.reasons, change.ips, orphans))
    replaced = [(each.deployment, each.name) for each in plan.variables if each.action is not VariableAction.GENERATE]
    return digest([changes, replaced, sources_digest(plan)])


def fleet_document(fleet: FleetPlan, redact: bool = True, fold: bool = True) -> list[dict[str, Any]]:
    """A plan's document for each deployment, with `error` as null, or an empty plan with its `error`."""
    documents = []
    for entry in fleet.entries:
        empty: dict[str, Any] = {"deployment": entry.deployment, "changes": False, "estimate_seconds": 0}
        empty |= {key: [] for key in ("compile", "warnings", "instances", "groups", "variables", "consumers")}
        error = None
        if entry.problems:
            code = entry.problems[0].code
            error = {"name": code.name, "code": code.value, "message": "\n".join(map(str, entry.problems))}
        elif entry.left_out:
            empty["warnings"] = [entry.left_out]
        documents.append({**(plan_document(entry.plan, redact, fold) if entry.plan else empty), "error": error})
    return documents
