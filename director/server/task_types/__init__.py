"""What a queued task can be asked to do. The names of these classes and their fields are part of the state's format."""

from director.server.task_types.artifacts import CleanUp, DeleteArtifact, DeleteDisk, Upload
from director.server.task_types.base import ClaimedTask, QueuedTask
from director.server.task_types.deployments import ChangeState, DeleteDeployment, Deploy, RunErrand
from director.server.task_types.queries import FetchLogs, ListInstances, Scan
from director.server.task_types.repairs import AttachDisk, DeleteVm, OrphanDisk, Resolve, Resurrect

TASK_TYPES: dict[str, type[QueuedTask]] = {
    kind.__name__: kind
    for kinds in (
        (CleanUp, DeleteArtifact, DeleteDisk, Upload),
        (ChangeState, DeleteDeployment, Deploy, RunErrand),
        (FetchLogs, ListInstances, Scan),
        (AttachDisk, DeleteVm, OrphanDisk, Resolve, Resurrect),
    )
    for kind in kinds
}

__all__ = ["TASK_TYPES", "ClaimedTask", "QueuedTask"]
