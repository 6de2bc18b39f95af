"""A group's `scaling`: its bounds, its policies, and the rules by which a policy changes its size."""

from dataclasses import replace
from enum import StrEnum

from planners.frozen import frozen


class Adjustment(StrEnum):
    """What a policy's amount means."""

    ADD = "add"
    ADD_PERCENT = "add-percent"
    SET = "set"


@frozen
class ScalingPolicy:
    """An entry of a group's `scaling.policies`."""

    name: str
    adjustment: Adjustment
    amount: int
    min_step: int = 0
    """The fewest instances that a percentage adds or removes."""
    cooldown: float = 0
    """The seconds for which the group drops signals after this policy has resized it."""
    may_orphan_disks: bool = False

    def applied_to(self, size: int) -> int:
        """The size that the policy asks for, before the group's bounds.

        As in Heat, a percentage that comes to less than one instance is rounded up to one, and any other is rounded
        down.
        """
        if self.adjustment is Adjustment.SET:
            return self.amount
        if self.adjustment is Adjustment.ADD or not self.amount:
            return size + self.amount
        step = max(size * abs(self.amount) // 100, min(size, 1), self.min_step)
        return size + step if self.amount > 0 else size - step


@frozen
class Scaling:
    """The `scaling` block of an instance group."""

    min: int
    max: int
    cooldown: float = 0
    """The seconds for which the group drops signals after `director scale`, and after a policy without its own."""
    policies: tuple[ScalingPolicy, ...] = ()

    def clamp(self, size: int) -> int:
        return max(self.min, min(size, self.max))

    def policy(self, name: str) -> ScalingPolicy | None:
        return next((policy for policy in self.policies if policy.name == name), None)

    def size_after(self, policy: ScalingPolicy, size: int) -> int:
        """The size that a policy gives a group which has `size` instances."""
        return self.clamp(policy.applied_to(size))


@frozen
class UnfinishedResize:
    """What is noted of a resize until it has succeeded, so that the next one finishes its work."""

    joining: frozenset[str] = frozenset()
    """The ids of the new instances, which no consumer is told of until they run."""
    leaving: frozenset[str] = frozenset()
    """The ids of the instances that it removes. One that is stopped and then stays must be started again."""
    started: frozenset[str] = frozenset()
    """The ids of all the instances that its attempts were to start. They are owed their post-deploy scripts."""


@frozen
class GroupSize:
    """The stored size of a group that has `scaling`, with all that a signal needs to be judged."""

    size: int
    scaling: Scaling
    starts_at: int | None = None
    """The manifest's `instances`, if it has any."""
    cooldown_ends: float = 0
    task: int | None = None
    """The task that chose the size by a policy. If it is taken up again, it does not apply the policy twice."""
    unfinished: UnfinishedResize | None = None


@frozen
class Resize:
    """A request to give one group another size."""

    deployment: str
    group: str
    size: int
    policy: ScalingPolicy | None = None
    task: int | None = None
    """The task that acts on the policy."""
    only_consumers: bool = False
    """Whether no instance comes or goes, and the consumers are only told of those that have joined."""
    leaving: frozenset[str] = frozenset()
    """The ids of the instances that are about to go, for consumers outside the group's tree of deployments."""


class Dropped(StrEnum):
    """Why a signal to a policy changes nothing."""

    NOT_FIRING = "the alarm is not firing"
    RESIZING = "the group is being resized"
    COOLDOWN = "the group is in its cooldown"
    SAME_SIZE = "the group has that size already, or is at its bound"


def judge_signal(
    group: GroupSize, policy: ScalingPolicy, now: float, is_resizing: bool = False, members: int | None = None
) -> int | Dropped:
    """The size that a firing signal gives a group, or why it is dropped. These are Heat's rules.

    After a resize that failed, the stored size is one that the group never had. A policy then counts from its
    `members`, and finishes that resize's work.
    """
    if is_resizing:
        return Dropped.RESIZING
    if now < group.cooldown_ends:
        return Dropped.COOLDOWN
    size = group.scaling.size_after(policy, group.size if members is None else members)
    return size if group.unfinished or size != group.size else Dropped.SAME_SIZE


def after_resize(group: GroupSize, policy: ScalingPolicy | None, now: float) -> GroupSize:
    """The record once a resize has succeeded. Its cooldown starts now, unless it had nothing to do."""
    if group.unfinished is None:
        return group
    cooldown = policy.cooldown if policy else group.scaling.cooldown
    return replace(group, cooldown_ends=max(group.cooldown_ends, now + cooldown), unfinished=None)
