"""Takes a signal to a scaling policy, and queues the resize that it calls for. That needs no deployment's lock."""

import time
from dataclasses import dataclass

from director.workspace import Workspace
from models.database import ConflictError
from models.queue import TaskArguments
from models.store import Store
from planners.codes import Code
from planners.domain.scaling import Dropped, GroupSize, ScalingPolicy, judge_signal
from planners.errors import DirectorError, suggest

AUTOSCALER = "autoscaler"
"""The user under whose name a policy's tasks and events are recorded."""


@dataclass(frozen=True, kw_only=True)
class ApplyPolicy(TaskArguments):
    """The task that a signal makes. Any process that listens may queue one, and a server's subclass runs it."""

    deployment: str
    group: str
    policy: str

    @property
    def description(self) -> str:
        return f"scale {self.group} by policy {self.policy}"


def stored_size(store: Store, deployment: str, group: str) -> GroupSize:
    record = store.deployments.record(deployment)
    if group not in record.groups and group not in record.sizes:
        fix = suggest(group, record.groups, "run 'director instances' to see them")
        raise DirectorError(Code.InstanceNotFound, f"there is no instance group {group!r}", fix)
    if group not in record.sizes:
        cause = f"instance group {group!r} of {deployment!r} has not been deployed with 'scaling'"
        raise DirectorError(Code.ResourceNotFound, cause, "give it 'scaling', or change its 'instances', and deploy")
    return record.sizes[group]


def policy_of(stored: GroupSize, name: str) -> ScalingPolicy:
    if policy := stored.scaling.policy(name):
        return policy
    fix = "run 'director scaling-policies' to see them"
    raise DirectorError(Code.ResourceNotFound, f"the group has no scaling policy {name!r}", fix)


def signal_policy(workspace: Workspace, deployment: str, group: str, name: str, fires: bool) -> int | Dropped:
    """Returns the task that is queued for a signal, or why it is dropped.

    A group has one place in the queue, so however many signals arrive, in however many processes, there is one task.
    """
    store, slot = workspace.store, f"scale {deployment} {group}"

    def judge() -> int | Dropped:
        is_queued = store.work.holds_unfinished(slot)
        stored = stored_size(store, deployment, group)
        policy = policy_of(stored, name)
        is_running = bool(stored.unfinished and store.locks.holder(store.deployments.root(deployment)))
        return judge_signal(stored, policy, time.time(), is_queued or is_running) if fires else Dropped.NOT_FIRING

    if isinstance(verdict := judge(), Dropped):
        return verdict
    store.cipher.catch_up()
    try:
        with store.database.writing():
            store.database.lock_writers()
            if isinstance(verdict := judge(), Dropped):
                return verdict
            store.work.vacate(slot)
            queued = ApplyPolicy(deployment=deployment, group=group, policy=name)
            task = store.tasks.add(queued.description, deployment, AUTOSCALER)
            store.work.add(task, queued.lane, queued.as_payload(), slot)
    except ConflictError:
        return Dropped.RESIZING
    return task
