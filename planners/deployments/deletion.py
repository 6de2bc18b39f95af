"""Plans what goes: removed groups, dropped nested deployments, and whole deployments."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace

from planners.checks import check
from planners.codes import Code
from planners.deployments.nesting import refuse_behind_parent
from planners.deployments.outlook import with_outlook
from planners.domain.change import Change
from planners.domain.observations import Observations
from planners.domain.plan import DeploymentPlan, Plan, Unit
from planners.domain.request import Request, Verb
from planners.domain.state import DeploymentRecord, DeploymentState, Instance, State
from planners.errors import DirectorError, ProblemCollector
from planners.instances.actions import deletion
from planners.ordering.dependencies import removal_needs
from planners.ordering.graph import build_graph
from planners.placement.existing import refuse_to_delete_ignored
from planners.repair.recovery import settle_tree, with_clean_up
from planners.wording import command

Tree = Mapping[str, DeploymentState]


def plan_deletion(name: str, state: State, request: Request, observations: Observations) -> Plan:
    refuse_behind_parent(state.deployments[name].record)
    problems = ProblemCollector()
    tree = settle_tree(name, state, request, observations, problems)
    root = _removal(tree[name], tree, "its deployment is deleted", request)
    plan = Plan(
        request, root, state, build_graph(root, (), 0), silenced_by_settings=observations.settings.silenced_warnings
    )
    return check(with_outlook(plan, observations).with_warnings(problems.coded_warnings))


def refuse_half_deleted(record: DeploymentRecord, state: State) -> None:
    """Refuse to work on a deployment whose deletion has begun.

    Only the root of a tree can be told to finish a deletion or to undo it.
    """
    if not record.deleting:
        return
    root = record
    while root.parent:
        root = state.deployments[root.parent].record
    delete, rollback = (command("-d", root.name, verb) for verb in ("delete-deployment", "rollback"))
    if not root.deleting:
        fix = f"run the last command on {root.name!r} again to finish that, or '{rollback} --to N' to bring it back"
    elif root.succeeded:
        fix = f"run '{delete}' again to finish that, or '{rollback}' to bring it back with its disks"
    else:
        fix = f"run '{delete}' again to finish that"
    raise DirectorError(Code.DeploymentNotFound, f"deployment {record.name!r} is being deleted", fix)


def gone_units(
    record: DeploymentRecord,
    obsolete: Sequence[Instance],
    staying: Mapping[str, Unit],
    tree: Tree,
    reason: str,
    request: Request,
    for_good: bool = False,
) -> list[Unit]:
    """The removal of `obsolete` instances, and of the nested deployments that no unit of `staying` has."""
    if not request.force:
        refuse_to_delete_ignored(record.name, obsolete, with_deployment=for_good)
    changes: dict[str, list[Change]] = defaultdict(list)
    for instance in obsolete:
        changes[instance.group].append(deletion(instance, reason, for_good))

    kept = {child.deployment for unit in staying.values() for child in unit.children}
    children: dict[str, list[DeploymentPlan]] = defaultdict(list)
    for stored in tree.values():
        if stored.record.parent == record.name and stored.name not in kept:
            why = reason if for_good else "its deployment is no longer in the parent's manifest"
            children[stored.record.unit or stored.name].append(_removal(stored, tree, why, request))

    return [
        Unit(name, needs, gone=True, changes=tuple(changes[name]), children=tuple(children[name]))
        for name, needs in removal_needs({*changes, *children}, record.needs, staying).items()
    ]


def _removal(stored: DeploymentState, tree: Tree, reason: str, request: Request) -> DeploymentPlan:
    units = gone_units(stored.record, stored.instances, {}, tree, reason, request, for_good=True)
    changes = sorted((change for unit in units for change in unit.changes), key=lambda c: (c.group, c.index))
    record = replace(stored.record, deleting=True, unfinished=Request(Verb.DELETE).signature)
    return with_clean_up(DeploymentPlan(record, None, tuple(changes), tuple(units), stored.unassigned_vms), now=0)
