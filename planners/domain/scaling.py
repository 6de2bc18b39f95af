"""A group's `scaling`: its bounds, its policies, and the rules by which a policy changes its size."""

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
