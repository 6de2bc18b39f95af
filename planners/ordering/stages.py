"""Lays a plan out in stages, each of which ends before the next begins, whichever deployments its instances are in."""

from collections.abc import Collection, Sequence
from dataclasses import replace

from planners.domain.plan import DeploymentPlan, Unit
from planners.domain.task_graph import Build, Graph, Step, StepKind, Wait
from planners.ordering.graph import build_graph


def graph_in_stages(
    root: DeploymentPlan, stages: Sequence[Collection[str]], builds: Sequence[Build], slots: int
) -> Graph:
    """Builds a plan's graph. `stages` are instance ids, and within each the deployments keep their own order."""
    graphs = [
        build_graph(_only(root, (), cleans_up=True), builds, slots),
        *(build_graph(_only(root, ids), (), 0) for ids in stages if ids),
        build_graph(_only(root, (), is_last=True), (), 0),
    ]
    steps: list[Step] = []
    limits: list[int] = []
    for graph in graphs:
        first = len(steps)
        for step in graph.steps:
            # A graph's last step comes after all its others.
            needs = tuple(first + need for need in step.needs) or ((first - 1,) if first else ())
            kind = StepKind.GATE if step.kind is StepKind.FINISH and graph is not graphs[-1] else step.kind
            limit = None if step.limit is None else len(limits) + step.limit
            steps.append(replace(step, kind=kind, needs=needs, limit=limit))
        limits += graph.limits
    return Graph(tuple(steps), tuple(limits))


def _only(part: DeploymentPlan, ids: Collection[str], cleans_up: bool = False, is_last: bool = False) -> DeploymentPlan:
    """The plan with the changes and the signals of some instances alone."""

    def narrowed(unit: Unit) -> Unit:
        return replace(
            unit,
            changes=tuple(change for change in unit.changes if change.instance.id in ids),
            wait=_wait_for(unit.wait, ids) if unit.wait else None,
            children=tuple(_only(child, ids, cleans_up, is_last) for child in unit.children),
        )

    return replace(
        part,
        units=tuple(map(narrowed, part.units)),
        clean_up=part.clean_up if cleans_up else (),
        post_deploy=part.post_deploy and is_last,
    )


def _wait_for(wait: Wait, ids: Collection[str]) -> Wait | None:
    senders = {name: id for name, id in wait.condition.senders.items() if id in ids}
    return replace(wait, condition=replace(wait.condition, senders=senders, count=len(senders))) if senders else None
