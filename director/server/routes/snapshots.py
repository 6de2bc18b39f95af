"""The routes for the snapshots of persistent disks. A cloud id may have slashes in it."""

from typing import Any

from starlette.responses import Response

from director.operations import snapshots
from director.server.authorization import Access
from director.server.requests import ApiRequest, route
from director.server.routes.forms import time_text
from director.server.task_types.snapshots import DeleteSnapshots, TakeSnapshots
from planners.domain.request import select
from planners.domain.snapshots import SnapshotCause


def _scope(request: ApiRequest) -> tuple[str, str | None]:
    """Returns the deployment that a path names, and its instance if it names one. Both must exist."""
    stored = request.store.deployments.get(request.path["deployment"])
    target = f"{request.path['group']}/{request.path['instance']}" if "group" in request.path else None
    select(stored.instances, target)
    return stored.name, target


@route("GET", "/deployments/{deployment}/snapshots", Access.READ)
@route("GET", "/deployments/{deployment}/jobs/{group}/{instance}/snapshots", Access.READ)
def list_snapshots(request: ApiRequest) -> list[dict[str, Any]]:
    return [
        {
            "job": info.group,
            "index": info.index,
            "uuid": info.instance_id,
            "snapshot_cid": info.cid,
            "created_at": time_text(info.created_at),
            "clean": info.clean,
        }
        for info in snapshots.snapshots(request.workspace, *_scope(request))
        if not info.orphaned
    ]


@route("POST", "/deployments/{deployment}/snapshots", Access.ADMIN)
@route("POST", "/deployments/{deployment}/jobs/{group}/{instance}/snapshots", Access.ADMIN)
def take_snapshots(request: ApiRequest) -> Response:
    deployment, target = _scope(request)
    return request.submit(TakeSnapshots(deployment=deployment, target=target, cause=SnapshotCause.REQUEST))


@route("DELETE", "/deployments/{deployment}/snapshots", Access.ADMIN)
@route("DELETE", "/deployments/{deployment}/snapshots/{cid:path}", Access.ADMIN)
def delete_snapshots(request: ApiRequest) -> Response:
    deployment, cid = _scope(request)[0], request.path.get("cid")
    if cid is not None:
        snapshots.find_snapshot(request.workspace, deployment, cid, with_orphans=request.caller.may(Access.ADMIN))
    return request.submit(DeleteSnapshots(deployment=deployment, cid=cid))
