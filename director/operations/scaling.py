"""Resizes a group that has `scaling`, for an operator or by a policy, and lists the policies."""

import time
from dataclasses import replace

from director.operations.instances import rewrite
from director.options import Operator
from director.pipeline.resizing import Resizer
from director.pipeline.runner import Operation, Result, operating
from director.signals.handles import policy_url
from director.signals.policies import ApplyPolicy, policy_of, stored_size
from director.workspace import Workspace
from planners.codes import Code
from planners.domain.request import Request, Verb
from planners.domain.scaling import Dropped, Resize, after_resize, judge_signal
from planners.errors import DirectorError
from planners.frozen import frozen

_STALE_SECONDS = 3600
"""How long a signal may wait in the queue. An alarm that still fires after that is sent again."""


@frozen
class PolicyUrl:
    """A scaling policy, with the signed URL that applies it."""

    deployment: str
    group: str
    name: str
    url: str


def scaling_policies(workspace: Workspace, deployment: str | None) -> list[PolicyUrl]:
    """Lists the policies of a deployment and of those nested in it, or of all deployments."""
    deployments = workspace.store.deployments
    names = deployments.tree(deployments.record(deployment).name) if deployment else None
    policies = []
    for name, record in deployments.readable_records(names).items():
        for group, stored in record.sizes.items():
            for policy in stored.scaling.policies:
                policies.append(PolicyUrl(name, group, policy.name, policy_url(workspace, name, group, policy.name)))
    return policies


def scale(workspace: Workspace, operator: Operator, deployment: str, group: str, size: int, request: Request) -> Result:
    """Gives a group a size within its bounds, whatever its cooldown."""

    def wanted() -> Resize:
        bounds = stored_size(workspace.store, deployment, group).scaling
        if bounds.clamp(size) != size:
            cause = f"instance group {group!r} may have from {bounds.min} to {bounds.max} instances, not {size}"
            raise DirectorError(Code.ValidationInvalidValue, cause, "move 'scaling.min' or 'scaling.max', and deploy")
        return Resize(deployment, group, size)

    resize = wanted()
    with operating(workspace, operator, deployment, f"scale {group} to {size}") as operation:
        result = Resizer(operation, request).carry_out(wanted)
        _finish(operation, resize)
        return result


def apply_policy(workspace: Workspace, operator: Operator, deployment: str, group: str, name: str) -> None:
    """Resizes a group by a policy, unless the signal is to be dropped by the time that the lock is had."""
    store = workspace.store
    description = ApplyPolicy(deployment=deployment, group=group, policy=name).description
    with operating(workspace, operator, deployment, description) as operation:
        operation.authority = replace(operation.authority, is_automatic=True)
        operation.lock()
        stored, task, now = stored_size(store, deployment, group), operation.task, time.time()
        policy, resizer = policy_of(stored, name), Resizer(operation, Request(Verb.SCALE))
        members = resizer.members(group) if stored.unfinished else None
        is_rerun = stored.task == task.id
        size = stored.size if is_rerun else judge_signal(stored, policy, now, members=members)
        if isinstance(size, Dropped):
            task.note(f"The signal is dropped, since {size}")
        elif not is_rerun and now - store.tasks.get(task.id).created_at > _STALE_SECONDS:
            task.note("The signal is dropped, since it has waited for more than an hour")
        else:
            resize = Resize(deployment, group, size, policy, task.id)
            resizer.carry_out(lambda: resize)
            _finish(operation, resize)


def _finish(operation: Operation, resize: Resize) -> None:
    """Notes that a resize has succeeded, which starts the group's cooldown."""
    stored = operation.workspace.store.deployments.get(resize.deployment)
    before = stored.record.sizes[resize.group]
    if (after := after_resize(before, resize.policy, time.time())) != before:
        record = replace(stored.record, sizes={**stored.record.sizes, resize.group: after})
        rewrite(operation, stored, replace(stored, record=record), ("scale", "instance_group", resize.group))
