"""Queued tasks that make and remove the accounts of `bosh ssh`. They do not wait behind deploys."""

from director.operations.vm_access import ssh_accounts
from director.server.task_types.base import ClaimedTask, QueuedTask
from models.queue import Lane
from planners.frozen import frozen


@frozen(kw_only=True)
class SetUpSsh(QueuedTask):
    """A task that makes an account on some instances. Its result says how to log in to each."""

    lane = Lane.QUERIES

    deployment: str
    group: str | None
    ids: tuple[str, ...]
    user: str
    public_key: str

    @property
    def description(self) -> str:
        return f"ssh: setup:{_target(self.group, self.ids)}"

    def run(self, claimed: ClaimedTask) -> None:
        workspace, deployment = claimed.workspace, self.deployment
        with claimed.running(self) as task:
            instances = ssh_accounts.instances_with_vms(workspace, deployment, self.group, self.ids)
            replies = ssh_accounts.set_up(workspace, task, deployment, instances, self.user, self.public_key)
            claimed.write_result([replies])


@frozen(kw_only=True)
class CleanUpSsh(QueuedTask):
    """A task that removes accounts from some instances."""

    lane = Lane.QUERIES

    deployment: str
    group: str | None
    ids: tuple[str, ...]
    user_regex: str

    @property
    def description(self) -> str:
        return f"ssh: cleanup:{_target(self.group, self.ids)}"

    def run(self, claimed: ClaimedTask) -> None:
        workspace, deployment = claimed.workspace, self.deployment
        with claimed.running(self) as task:
            instances = ssh_accounts.instances_with_vms(workspace, deployment, self.group, self.ids)
            claimed.write_result([ssh_accounts.clean_up(workspace, task, deployment, instances, self.user_regex)])


def _target(group: str | None, ids: tuple[str, ...]) -> str:
    return f"{group or '*'}/{','.join(ids) or '*'}"
