"""What a queued task can be asked to do. The names of these classes and their fields are part of the state's format."""

from director.server.orders.artifacts import CleanUp, DeleteArtifact, DeleteDisk, Upload
from director.server.orders.base import Job, Order
from director.server.orders.deployments import ChangeState, DeleteDeployment, Deploy, RunErrand
from director.server.orders.queries import FetchLogs, ListInstances, Scan
from director.server.orders.repairs import AttachDisk, DeleteVm, OrphanDisk, Resolve, Resurrect

ORDERS: dict[str, type[Order]] = {
    kind.__name__: kind
    for kinds in (
        (CleanUp, DeleteArtifact, DeleteDisk, Upload),
        (ChangeState, DeleteDeployment, Deploy, RunErrand),
        (FetchLogs, ListInstances, Scan),
        (AttachDisk, DeleteVm, OrphanDisk, Resolve, Resurrect),
    )
    for kind in kinds
}

__all__ = ["ORDERS", "Job", "Order"]
