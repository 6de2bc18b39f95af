"""Nested deployments: their names, their inputs and their outputs."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from planners.codes import Code
from planners.deployments.interpolation import NESTED, fill_late, outputs_read
from planners.deployments.signal_data import refuse_placeholders
from planners.documents import apply_ops, parse_ops
from planners.documents.tree import sorted_plain
from planners.domain.desired import Deployment, Nested
from planners.domain.plan import DeploymentPlan
from planners.domain.state import DeploymentRecord, State
from planners.errors import DirectorError
from planners.frozen import frozen
from planners.limits import MAX_NESTED_DEPTH
from planners.manifests.loading import too_deep
from planners.ordering.dependencies import sort_or_refuse, unit_needs


@frozen
class Child:
    """A nested deployment to plan, with the variables that its parent gives it."""

    record: DeploymentRecord
    manifest: Mapping[str, Any]
    given: Mapping[str, Any]


def refuse_behind_parent(record: DeploymentRecord) -> None:
    if record.parent:
        raise DirectorError(
            Code.NestedDeployment,
            f"deployment {record.name!r} is nested in {record.parent!r}, and is deployed and deleted only through it",
            f"change the entry {record.unit!r} under 'deployments' in its parent's manifest, and deploy that",
        )


def entry_of(member: str, entries: Sequence[Nested]) -> str:
    """The entry of `deployments` that a nested deployment belongs to: for `db-0` that is `db`."""
    return member if any(entry.name == member for entry in entries) else member.rpartition("-")[0]


def plan_children(
    desired: Deployment,
    depth: int,
    state: State,
    planned: dict[str, Any],
    plan_child: Callable[[Child], DeploymentPlan],
) -> dict[str, tuple[DeploymentPlan, ...]]:
    """Plan each entry, and add its outputs to `planned`.

    It comes after those whose outputs it reads, and if it can after those it depends on, whose links it may consume.
    """
    entries = desired.nested
    if entries and depth >= MAX_NESTED_DEPTH:
        raise too_deep(entries[0].name, entries[0].at)
    by_name = {entry.name: entry for entry in entries}
    reads = {entry.name: [entry_of(name, entries) for name in outputs_read(entry.vars)] for entry in entries}
    locations = {(name, other): by_name[name].at for name, others in reads.items() for other in others}
    outputs = planned.setdefault(NESTED, {})
    plans = {}
    sort_or_refuse(reads, "reading outputs", locations)
    pending = [name for name in unit_needs(desired, (), {}) if name in by_name] if entries else []
    while pending:
        name = pending[0]
        while source := next((other for other in reads[name] if other in pending), None):
            name = source
        pending.remove(name)
        entry = by_name[name]
        given = fill_late(entry.vars, planned, entry.at)
        refuse_placeholders(given, f"the 'vars' of nested deployment {name!r}", entry.at)
        plans[name] = tuple(map(plan_child, _members(desired.name, entry, given, state)))
        outputs.update(_outputs(entry, [sorted_plain(plan.outcome.outputs) for plan in plans[name] if plan.outcome]))
    return plans


def _members(parent: str, entry: Nested, given: Mapping[str, Any], state: State) -> Iterator[Child]:
    for index in [None] if entry.count is None else range(entry.count):
        name = f"{parent}-{entry.name}" if index is None else f"{parent}-{entry.name}-{index}"
        stored = state.deployments.get(name)
        if stored and stored.record.parent != parent:
            raise DirectorError(
                Code.NestedDeployment,
                f"there is already a deployment named {name!r}, which is not nested in {parent!r}",
                "rename this entry, or delete that deployment",
                entry.at,
            )
        renaming = parse_ops([{"type": "replace", "path": "/name?", "value": name}], name)
        variables = given if index is None else {**given, "index": index}
        yield Child(DeploymentRecord(name, parent, entry.name), apply_ops(entry.manifest, renaming), variables)


def _outputs(entry: Nested, members: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    """What `((deployments))` holds for one entry.

    With `count`, each output is a list with an item for each member, and `NAME-INDEX` has one member's own.
    """
    if entry.count is None:
        return {entry.name: members[0]}
    lists = {key: [member[key] for member in members] for key in entry.manifest.get("outputs") or {}}
    return {entry.name: lists} | {f"{entry.name}-{index}": member for index, member in enumerate(members)}
