"""The queued task that a signal to a scaling policy makes."""

from dataclasses import dataclass

from director.operations import scaling
from director.server.task_types.base import ClaimedTask, QueuedTask
from director.signals.policies import policy_task


@dataclass(frozen=True, kw_only=True)
class ApplyPolicy(QueuedTask):
    """A task that resizes a group by one of its policies."""

    deployment: str
    group: str
    policy: str

    @property
    def description(self) -> str:
        return policy_task(self.group, self.policy)

    def run(self, claimed: ClaimedTask) -> None:
        scaling.apply_policy(claimed.workspace, claimed.showing_plans, self.deployment, self.group, self.policy)
