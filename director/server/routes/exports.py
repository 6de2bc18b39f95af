"""The route of `bosh export-release`."""

import msgspec
from starlette.responses import Response

from director.operations.exports import ExportRequest
from director.server.authorization import Access
from director.server.requests import ApiRequest, route
from director.server.task_types.exports import ExportRelease


class _Job(msgspec.Struct):
    name: str


class _Export(msgspec.Struct):
    deployment_name: str
    release_name: str
    release_version: str
    stemcell_os: str
    stemcell_version: str
    sha2: bool | str | None = None
    jobs: list[_Job] | None = None


@route("POST", "/releases/export", Access.ADMIN)
def export_release(request: ApiRequest) -> Response:
    body = request.json(_Export)
    deployment = request.store.deployments.record(body.deployment_name).name
    jobs = tuple(job.name for job in body.jobs or ())
    export = ExportRequest(body.release_name, body.release_version, body.stemcell_os, body.stemcell_version, jobs)
    return request.submit(ExportRelease(deployment=deployment, export=export, sha2=body.sha2 in (True, "true")))
