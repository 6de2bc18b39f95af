"""Decides what follows a failed step, such as a canary whose jobs do not come up.

1. The run halts. Steps in flight finish and no other begins, so the instances after a canary keep what they run. Only
   a repair goes on (`continuing_on_failure`).
2. The failed instance stays as it is, for inspection. Its record says that its update did not finish, so the next run
   takes it up again. The revision is marked as failed, and instances that were never begun are dropped
   (`after_failure`).
3. A deployment whose manifest has `on_failure: rollback` goes back to its last success (`to_roll_back` and
   `rollback_request`). The deploy has failed either way.
"""

from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import replace

from planners.domain.change import Change
from planners.domain.plan import DeploymentPlan, Plan
from planners.domain.request import Request, Verb
from planners.domain.state import DeploymentState
from planners.domain.task_graph import Graph, StepKind, Wait
from planners.domain.vms import UnassignedVm


def continuing_on_failure(graph: Graph, root: DeploymentPlan) -> Graph:
    """Returns a repair's graph, in which a failure skips only the steps that require the failed one.

    A repair brings back what has run before, so one failure is no reason to leave the rest down. An instance's steps
    require its earlier ones, a wait its senders, and a deployment's end all of its steps.
    """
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


def after_failure(stored: DeploymentState, request: Request, has_children: bool) -> DeploymentState | None:
    """The records to keep after a failed run, or None if the deployment is not worth keeping.

    Instances that were never begun are dropped, and so is a deployment that has only those.
    """
    record = stored.record
    begun = tuple(i for i in stored.instances if i.vm or i.disks or i.next_disk or i.applied or i.ignored)
    if not (begun or has_children or record.succeeded or record.conditions or stored.unassigned_vms):
        return None
    errands = tuple(i for i in stored.instances if record.groups[i.group].is_errand and i not in begun)
    # Whoever asks again for one instance to be recreated wants another VM, not the rest of the last attempt.
    unfinished = None if request.names_one_instance else record.unfinished
    return replace(stored, record=replace(record, unfinished=unfinished), instances=(*begun, *errands))


def to_roll_back(part: DeploymentPlan, cut_short: Collection[str]) -> Iterator[str]:
    """The outermost deployments that ask for a rollback, of those that a run failed in or left half updated."""
    if part.deployment not in cut_short:
        return
    if part.source and part.source.rollback_on_failure:
        yield part.deployment
    else:
        for child in part.children:
            yield from to_roll_back(child, cut_short)


def rollback_request(failed: Plan, deployment: str) -> Request:
    """Returns the request that rolls a deployment back.

    It skips the drains that the failed plan skipped, and takes no more instances down at once than that plan said.
    """
    undrained = failed.request.undrained if deployment == failed.deployment else ()
    most_down: dict[str, dict[str, int]] = defaultdict(dict)
    for group in failed.groups:
        most_down[group.deployment] |= dict.fromkeys((group.name, *group.former_names), group.most_down)
    return Request(Verb.ROLLBACK, skip_drain=failed.request.skip_drain, undrained=undrained, most_down=dict(most_down))
