"""What a queued task can be asked to do. The names of these classes and their fields are part of the state's format."""

from director.server.task_types import artifacts, calls, deployments, exports, queries, repairs, scaling, snapshots, ssh
from director.server.task_types.base import ClaimedTask, QueuedTask

TASK_TYPES = {kind.__name__: kind for kind in QueuedTask.__subclasses__()}

__all__ = [
    "TASK_TYPES",
    "ClaimedTask",
    "QueuedTask",
    "artifacts",
    "calls",
    "deployments",
    "exports",
    "queries",
    "repairs",
    "scaling",
    "snapshots",
    "ssh",
]
