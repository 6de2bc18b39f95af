"""What is stored of a deployment as a whole: when its plan is reserved, and when that has succeeded."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from planners.desired import Deployment, Group
from planners.digests import as_json
from planners.ordering.needs import needs_to_store, uses_graph_keys
from planners.plan import Change, Unit, VmChange
from planners.request import Request
from planners.state import ConditionStatus, DeploymentRecord, GroupRecord


def records(
    stored: DeploymentRecord,
    desired: Deployment,
    request: Request,
    units: Mapping[str, Unit],
    instances: Sequence[Change],
) -> tuple[DeploymentRecord, DeploymentRecord]:
    groups = {group.name: _group_record(group) for group in desired.groups}
    needs = {name: unit.needs for name, unit in units.items()} if uses_graph_keys(desired) else {}
    awaited = {name: unit.wait.condition for name, unit in units.items() if unit.wait}
    touches_any = any(change.stops or change.starts or change.vm is not VmChange.NONE for change in instances)
    reserved = replace(
        stored,
        groups={**stored.groups, **groups},
        needs=needs_to_store(needs, stored.needs),
        # A new condition takes signals from now on. A known one stays as it is until a step arms it.
        conditions={**awaited, **stored.conditions},
        unfinished=request.signature,
        owes_post_deploy=touches_any or stored.owes_post_deploy,
        deleting=False,
    )
    conditions = {c.name: stored.conditions[c.name] for c in desired.wait_conditions if c.name in stored.conditions}
    conditions |= {name: replace(condition, status=ConditionStatus.MET) for name, condition in awaited.items()}
    succeeded = replace(
        reserved,
        groups=groups,
        needs=needs,
        conditions=conditions,
        unfinished=None,
        owes_post_deploy=False,
        succeeded=True,
    )
    return reserved, succeeded


def _group_record(group: Group) -> GroupRecord:
    errands = tuple(job.name for job in group.jobs if job.spec.is_errand)
    return GroupRecord(group.update, as_json(group.tags), group.is_errand, errands)
