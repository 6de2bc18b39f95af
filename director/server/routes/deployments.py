"""Routes for whole deployments."""

from collections.abc import Sequence
from typing import Any

import msgspec
from starlette.responses import Response

from director.operations import errands, inspection
from director.pipeline.configs import CLOUD, RUNTIME, configs_in_force
from director.server.diffs import Line, diff
from director.server.requests import Access, ApiRequest, Endpoint
from director.server.routes.forms import name_and_version, request_of
from director.server.task_types.deployments import DeleteDeployment, Deploy, RunErrand, config_ids, submission_of
from models.configs import Config
from planners.codes import Code
from planners.digests import digest
from planners.documents import load
from planners.domain.request import Verb
from planners.errors import DirectorError


def list_deployments(api_request: ApiRequest) -> list[dict[str, Any]]:
    locked = {holder.name for holder in api_request.store.locks.held()}
    latest = _texts(configs_in_force(api_request.workspace), CLOUD)
    documents = []
    for info in inspection.deployments(api_request.workspace):
        document = {
            "name": info.name,
            "teams": [],
            "stemcells": [*map(name_and_version, info.stemcells)],
            "releases": [*map(name_and_version, info.releases)],
            "locked": info.name in locked,
        }
        if not api_request.flag("exclude_configs"):
            used = _texts(info.configs, CLOUD)
            document["cloud_config"] = "none" if not used else "latest" if used == latest else "outdated"
        documents.append(document)
    return documents


def manifest(api_request: ApiRequest) -> dict[str, str]:
    return {"manifest": inspection.manifest(api_request.workspace, api_request.deployment)}


def diff_deployment(api_request: ApiRequest) -> dict[str, Any]:
    """Shows what has changed in the configs since the deployment last used them, and then in the manifest."""
    workspace, name, redact = (
        api_request.workspace,
        api_request.path["deployment"],
        api_request.query.get("redact") != "false",
    )
    new = submission_of(api_request.text("manifest")).document
    with api_request.store.database.reading():
        revision = (
            api_request.store.revisions.in_force(name) if name in api_request.store.deployments.stamps() else None
        )
        inputs = revision and api_request.store.revisions.inputs(revision)
        configs, context = configs_in_force(workspace), config_ids(workspace)
    lines: list[Line] = []
    for type in (CLOUD, RUNTIME):
        before, after = _texts(inputs.configs if inputs else (), type), _texts(configs, type)
        for key in {**before, **after}:
            if before.get(key) != after.get(key):
                old_config, new_config = (load(texts.get(key, "{}"), f"{type} config") for texts in (before, after))
                if changes := diff(old_config, new_config, redact):
                    lines += [(f"# {type} config {key!r}", None), *changes, ("", None)]
    return {"context": context, "diff": lines + diff(inputs and load(inputs.manifest, "manifest"), new, redact)}


def deploy(api_request: ApiRequest) -> Response:
    text = api_request.text("manifest")
    try:
        context = msgspec.json.decode(api_request.query.get("context") or "{}", type=dict[str, list[int] | int | None])
    except msgspec.MsgspecError as error:
        raise DirectorError(Code.BadUsage, f"the context cannot be read: {error}", "send the diff's own") from None
    return api_request.submit(
        Deploy(
            deployment=submission_of(text).deployment,
            manifest=text,
            request=request_of(api_request, Verb.DEPLOY),
            fix=api_request.flag("fix"),
            dry_run=api_request.flag("dry_run"),
            context=context,
        )
    )


def delete_deployment(api_request: ApiRequest) -> Response:
    return api_request.submit(DeleteDeployment(deployment=api_request.deployment, force=api_request.flag("force")))


def variables(api_request: ApiRequest) -> list[dict[str, str]]:
    """Lists the names and ids of a deployment's variables.

    An id changes when its value does, and tells nothing of it.
    """
    prefix, key = (
        f"/{api_request.workspace.setting('name')}/{api_request.deployment}/",
        api_request.store.cipher.key.hex(),
    )
    return [
        {"id": digest([key, name, value])[:16], "name": name if name.startswith("/") else prefix + name}
        for name, value in inspection.variable_values(api_request.workspace, api_request.deployment).items()
    ]


def list_errands(api_request: ApiRequest) -> list[dict[str, str]]:
    return [{"name": name} for name in errands.errands(api_request.workspace, api_request.deployment)]


class _Instances(msgspec.Struct):
    group: str
    id: str = ""


class _Run(msgspec.Struct, rename="kebab"):
    instances: list[_Instances] | None = None
    keep_alive: bool = False
    when_changed: bool = False


def run_errand(api_request: ApiRequest) -> Response:
    run = api_request.json(_Run)
    return api_request.submit(
        RunErrand(
            deployment=api_request.deployment,
            name=api_request.path["errand"],
            targets=tuple(f"{some.group}/{some.id}" if some.id else some.group for some in run.instances or ()),
            keep_alive=run.keep_alive,
            when_changed=run.when_changed,
        )
    )


def _texts(configs: Sequence[Config], type: str) -> dict[str, str]:
    return {config.name: config.text for config in configs if config.type == type}


ENDPOINTS = (
    Endpoint("GET", "/deployments", Access.USER, list_deployments),
    Endpoint("POST", "/deployments", Access.ADMIN, deploy),
    Endpoint("GET", "/deployments/{deployment}", Access.ADMIN, manifest),
    Endpoint("DELETE", "/deployments/{deployment}", Access.ADMIN, delete_deployment),
    Endpoint("POST", "/deployments/{deployment}/diff", Access.ADMIN, diff_deployment),
    Endpoint("GET", "/deployments/{deployment}/variables", Access.ADMIN, variables),
    Endpoint("GET", "/deployments/{deployment}/errands", Access.USER, list_errands),
    Endpoint("POST", "/deployments/{deployment}/errands/{errand}/runs", Access.ADMIN, run_errand),
)
