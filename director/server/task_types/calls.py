"""The queued task of a call from `director -e`."""

from dataclasses import dataclass

from director.server.task_types.base import ClaimedTask, QueuedTask


@dataclass(frozen=True, kw_only=True)
class Call(QueuedTask):
    """A task of a client's call. If its server has died or has no workers, a worker makes the call anew."""

    conversation: str
    title: str
    is_first_try: bool
    """Whether the server has left it to a worker before anything was done."""

    @property
    def description(self) -> str:
        return self.title

    def run(self, claimed: ClaimedTask) -> None:
        assert claimed.take_over_call is not None
        claimed.take_over_call(claimed, self.conversation, self.is_first_try)
