"""Routes for whole deployments."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import msgspec
from starlette.responses import Response

from director.operations import errands, inspection
from director.operations.config_server import pinned_versions
from director.pipeline.configs import CLOUD, configs_in_force
from director.server.deployment_diffs import deployment_diff
from director.server.requests import Access, ApiRequest, route
from director.server.routes.forms import name_and_version, request_of
from director.server.task_types.deployments import DeleteDeployment, Deploy, RunErrand, config_ids, submission_of
from models.configs import Config
from planners.codes import Code
from planners.digests import digest
from planners.domain.request import Verb
from planners.errors import DirectorError

_listing_of = lru_cache(1)(inspection.DeploymentListing)


@route("GET", "/deployments", Access.USER, reads_all=True)
def list_deployments(request: ApiRequest) -> list[dict[str, Any]]:
    locked = {holder.name for holder in request.store.locks.held()}
    latest = _texts(configs_in_force(request.workspace), CLOUD)
    documents = []
    for info in _listing_of(request.workspace).read():
        document = {
            "name": info.name,
            "teams": [],
            "stemcells": [*map(name_and_version, info.stemcells)],
            "releases": [*map(name_and_version, info.releases)],
            "locked": info.name in locked,
        }
        if not request.flag("exclude_configs"):
            used = _texts(info.configs, CLOUD)
            document["cloud_config"] = "none" if not used else "latest" if used == latest else "outdated"
        documents.append(document)
    return documents


@route("GET", "/deployments/{deployment}", Access.ADMIN)
def manifest(request: ApiRequest) -> dict[str, str]:
    return {"manifest": inspection.manifest(request.workspace, request.deployment)}


@route("POST", "/deployments/{deployment}/diff", Access.ADMIN)
def diff_deployment(request: ApiRequest) -> dict[str, Any]:
    """Shows what has changed in the configs since the deployment last used them, and then in the manifest."""
    workspace, store, name = request.workspace, request.store, request.path["deployment"]
    redact = request.query.get("redact") != "false"
    new = submission_of(request.text("manifest")).document
    with store.database.reading():
        revision = store.revisions.in_force(name) if name in store.deployments.stamps() else None
        inputs = store.revisions.inputs(revision) if revision else None
        configs, context = configs_in_force(workspace), config_ids(workspace)
    return {"context": context, "diff": deployment_diff(workspace, name, inputs, new, configs, redact)}


@route("POST", "/deployments", Access.ADMIN)
def deploy(request: ApiRequest) -> Response:
    text = request.text("manifest")
    try:
        context = msgspec.json.decode(request.query.get("context") or "{}", type=dict[str, list[int] | int | None])
    except msgspec.MsgspecError as error:
        raise DirectorError(Code.BadUsage, f"the context cannot be read: {error}", "send the diff's own") from None
    name, change = submission_of(text).deployment, request_of(request, Verb.DEPLOY)
    fix, dry_run = request.flag("fix"), request.flag("dry_run")
    task = Deploy(deployment=name, manifest=text, request=change, fix=fix, dry_run=dry_run, context=context)
    return request.submit(task)


@route("DELETE", "/deployments/{deployment}", Access.ADMIN)
def delete_deployment(request: ApiRequest) -> Response:
    return request.submit(DeleteDeployment(deployment=request.deployment, force=request.flag("force")))


@route("GET", "/deployments/{deployment}/variables", Access.ADMIN)
def variables(request: ApiRequest) -> list[dict[str, str]]:
    """Lists the names and ids of a deployment's variables.

    An id changes when its value does, and tells nothing of it. With a config server it is that server's, and every
    version that is still in use is listed.
    """
    if request.workspace.variables.is_outside:
        request.store.deployments.record(request.deployment)
        return [{"id": v.id, "name": v.name} for v in sorted(pinned_versions(request.store, request.deployment))]
    prefix = f"/{request.workspace.settings().name}/{request.deployment}/"
    key = request.store.cipher.digest_key.hex()
    return [
        {"id": digest([key, name, value])[:16], "name": name if name.startswith("/") else prefix + name}
        for name, value in inspection.variable_values(request.workspace, request.deployment).items()
    ]


@route("GET", "/deployments/{deployment}/errands", Access.USER)
def list_errands(request: ApiRequest) -> list[dict[str, str]]:
    return [{"name": name} for name in errands.errands(request.workspace, request.deployment)]


class _Instances(msgspec.Struct):
    group: str
    id: str = ""


class _Run(msgspec.Struct, rename="kebab"):
    instances: list[_Instances] | None = None
    keep_alive: bool = False
    when_changed: bool = False


@route("POST", "/deployments/{deployment}/errands/{errand}/runs", Access.ADMIN)
def run_errand(request: ApiRequest) -> Response:
    run = request.json(_Run)
    return request.submit(
        RunErrand(
            deployment=request.deployment,
            name=request.path["errand"],
            targets=tuple(f"{some.group}/{some.id}" if some.id else some.group for some in run.instances or ()),
            keep_alive=run.keep_alive,
            when_changed=run.when_changed,
        )
    )


def _texts(configs: Sequence[Config], type: str) -> dict[str, str]:
    return {config.name: config.text for config in configs if config.type == type}
