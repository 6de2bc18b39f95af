"""Refuses a plan that would start a nested deployment before its turn."""

from planners.codes import Code
from planners.domain.plan import Plan
from planners.domain.state import ConditionStatus
from planners.errors import DirectorError
from planners.ordering.dependencies import waiting_for


def refuse_start_out_of_turn(plan: Plan) -> None:
    """Refuses to apply a child's manifest alone if that starts what the order of its parents holds back."""
    root = plan.root
    if plan.request.deploys or not (root.source and root.record.parent and any(c.starts for c in plan.changes)):
        return
    record, unmet = root.record, []
    while record.parent:
        parent = plan.before.deployments[record.parent].record
        unmet += [
            f"wait condition {name!r} of {parent.name!r}"
            for name, condition in parent.conditions.items()
            if condition.status is not ConditionStatus.MET and record.unit in waiting_for(name, parent.needs)
        ]
        record = parent
    has_run = root.record.succeeded or any(c.instance.applied for _, c in plan.walk_instances())
    if unmet or not has_run:
        cause = f"stands behind {unmet[0]}, which is not met" if unmet else "has not had its turn in a deploy yet"
        alone = ", or add --no-converge to start instances as they last ran" if has_run else ""
        raise DirectorError(
            Code.NestedDeployment, f"nested deployment {root.deployment!r} {cause}", f"deploy {record.name!r}{alone}"
        )
