"""The queued task that a signal to a scaling policy makes."""

from dataclasses import dataclass

from director.operations import scaling
from director.server.task_types.base import ClaimedTask, QueuedTask
from director.signals import policies


@dataclass(frozen=True, kw_only=True)
class ApplyPolicy(policies.ApplyPolicy, QueuedTask):
    """A task that resizes a group by one of its policies."""

    def run(self, claimed: ClaimedTask) -> None:
        scaling.apply_policy(claimed.workspace, claimed.showing_plans, self.deployment, self.group, self.policy)
