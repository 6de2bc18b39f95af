"""Routes for whole deployments."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache, lru_cache
from typing import Any

import msgspec
from starlette.responses import Response

from director.operations import errands, inspection
from director.pipeline.configs import CLOUD, configs_in_force
from director.server.authorization import Access
from director.server.deployment_diffs import deployment_diff
from director.server.requests import ApiRequest, route
from director.server.routes.forms import name_and_version, request_of
from director.server.task_types.deployments import DeleteDeployment, Deploy, RunErrand, config_ids, submission_of
from models.configs import Config
from planners.codes import Code
from planners.domain.request import Verb
from planners.errors import DirectorError

_listing_of = lru_cache(1)(inspection.DeploymentListing)


@route("GET", "/deployments", Access.LIST, reads_all=True)
def list_deployments(request: ApiRequest) -> list[dict[str, Any]]:
    locked = {holder.name for holder in request.store.locks.held()}
    latest = cache(lambda teams: _texts(configs_in_force(request.workspace, teams=teams), CLOUD))
    owners, documents = request.store.teams.of_deployments(), []
    for info in _listing_of(request.workspace).read():
        teams = owners.get(info.name, ())
        if not request.caller.may(Access.READ, teams):
            continue
        document = {
            "name": info.name,
            "teams": teams,
            "stemcells": [*map(name_and_version, info.stemcells)],
            "releases": [*map(name_and_version, info.releases)],
            "locked": info.name in locked,
        }
        if not request.flag("exclude_configs"):
            used = _texts(info.configs, CLOUD)
            document["cloud_config"] = "none" if not used else "latest" if used == latest(teams) else "outdated"
        documents.append(document)
    return documents


@route("GET", "/deployments/{deployment}", Access.DOCUMENT)
def manifest(request: ApiRequest) -> dict[str, str]:
    return {"manifest": request.shown(inspection.manifest(request.workspace, request.deployment), request.owners)}


@route("POST", "/deployments/{deployment}/diff", Access.TEAM_ADMIN)
def diff_deployment(request: ApiRequest) -> dict[str, Any]:
    """Shows what has changed in the configs since the deployment last used them, and then in the manifest."""
    workspace, name = request.workspace, request.path["deployment"]
    redact = request.query.get("redact") != "false"
    new = submission_of(request.text("manifest")).document
    with request.store.database.reading():
        teams = _teams_to_deploy(request, name)
        lines = deployment_diff(workspace, name, teams, new, redact, redact or not request.caller.may(Access.ADMIN))
        return {"context": config_ids(workspace, teams), "diff": lines}


def _teams_to_deploy(request: ApiRequest, name: str) -> Sequence[str]:
    """Returns the teams that own a deployment or would, and refuses a caller who may not deploy it."""
    owners = request.store.teams.of_deployment(name)
    teams = request.caller.administered_teams if owners is None else owners
    request.require(Access.ADMIN, teams)
    return teams


@route("POST", "/deployments", Access.TEAM_ADMIN)
def deploy(request: ApiRequest) -> Response:
    text = request.text("manifest")
    try:
        context = msgspec.json.decode(request.query.get("context") or "{}", type=dict[str, list[int] | int | None])
    except msgspec.MsgspecError as error:
        raise DirectorError(Code.BadUsage, f"the context cannot be read: {error}", "send the diff's own") from None
    name, change = submission_of(text).deployment, request_of(request, Verb.DEPLOY)
    teams = _teams_to_deploy(request, name)
    fix, dry_run = request.flag("fix"), request.flag("dry_run")
    task = Deploy(deployment=name, manifest=text, request=change, fix=fix, dry_run=dry_run, context=context)
    return request.submit(replace(task, fetches_releases=request.caller.may(Access.UPLOAD_RELEASE)), teams)


@route("DELETE", "/deployments/{deployment}", Access.ADMIN)
def delete_deployment(request: ApiRequest) -> Response:
    return request.submit(DeleteDeployment(deployment=request.deployment, force=request.flag("force")))


@route("GET", "/deployments/{deployment}/errands", Access.READ)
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
