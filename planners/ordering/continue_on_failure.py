"""Loosens a repair's graph: it brings back what has run before, so one failure is no reason to leave the rest down."""

from collections import defaultdict
from dataclasses import replace

from planners.domain.change import Change
from planners.domain.plan import DeploymentPlan, Graph, StepKind, Wait
from planners.domain.state import UnassignedVm


def going_on(graph: Graph, root: DeploymentPlan) -> Graph:
    """An instance's steps require its earlier ones, a wait its senders, and a deployment's end all of its steps."""
    parents = {child.deployment: part.deployment for part in root.walk() for child in part.children}
    ids = {(part.deployment, change.name): change.instance.id for part in root.walk() for change in part.changes}
    of_instance: dict[str | None, list[int]] = defaultdict(list)
    of_deployment: dict[str | None, list[int]] = defaultdict(list)
    steps = []
    for position, step in enumerate(graph.steps):
        requires: tuple[int, ...] = ()
        match step.kind, step.subject:
            case _, UnassignedVm() as unassigned if unassigned.blocks_work and unassigned.instance:
                of_instance[ids.get((step.deployment, unassigned.instance))].append(position)
            case _, Change() as change:
                requires = tuple(of_instance[change.instance.id])
                of_instance[change.instance.id].append(position)
            case StepKind.WAIT, Wait() as wait:
                requires = tuple(earlier for id in wait.condition.senders.values() for earlier in of_instance[id])
            case StepKind.FINISH, _:
                requires = tuple(of_deployment[step.deployment])
                of_deployment[parents.get(step.deployment)].append(position)
        of_deployment[step.deployment].append(position)
        steps.append(replace(step, requires=requires))
    return Graph(tuple(steps), graph.limits, continues_on_failure=True)
