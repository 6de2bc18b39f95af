"""Routes for a deployment's instances: their state, their logs and their problems."""

import json
from dataclasses import replace
from typing import Any

import msgspec
from starlette.responses import FileResponse, Response

from director.operations import instances
from director.server.authorization import Access
from director.server.requests import ApiRequest, not_one_of, route
from director.server.routes.forms import request_of, target_of
from director.server.task_types.deployments import ChangeState
from director.server.task_types.queries import FetchLogs, ListInstances, Scan
from director.server.task_types.repairs import Resolve
from director.tasks import bosh_steps
from director.tasks.running import task_file
from models.tasks import Viewer
from planners.codes import Code
from planners.domain.request import Verb, select
from planners.domain.state import Instance
from planners.errors import DirectorError, errors_about
from planners.manifests.updates import read_pace
from planners.repair.problems import Finding
from planners.repair.resolutions import RESOLUTIONS, Resolution, automatic

_D = "/deployments/{deployment}"
_RECENT_TASKS = 100
_STATES = {
    "started": Verb.START,
    "stopped": Verb.STOP,
    "detached": Verb.STOP,
    "restart": Verb.RESTART,
    "recreate": Verb.RECREATE,
}
_ACTIONS = {verb.value: verb for verb in _STATES.values()}


@route("GET", _D + "/instances", Access.READ, vms_only=False)
@route("GET", _D + "/vms", Access.READ, vms_only=True)
def list_instances(request: ApiRequest, vms_only: bool) -> Response | list[dict[str, Any]]:
    """Lists a deployment's instances or VMs, through a task if the full format is asked for.

    The short format, which monitoring tools use, asks no agent and is answered at once.
    """
    queued_task = ListInstances(
        deployment=request.deployment, vms_only=vms_only, with_cloud_properties=request.is_admin
    )
    if request.query.get("format") == "full":
        return request.submit(queued_task)
    groups = request.store.deployments.record(request.deployment).groups
    errands = {name for name, group in groups.items() if group.is_errand}
    return [
        {"cid": full["vm_cid"], "job": full["job_name"]}
        | {"expects_vm": full["state"] != "detached" and full["job_name"] not in errands and not _compiles(full)}
        | {key: full[key] for key in ("agent_id", "index", "id", "az", "ips", "vm_created_at", "active")}
        for full in queued_task.documents(request.workspace, ask_agents=False)
    ]


def _compiles(listed: dict[str, Any]) -> bool:
    """Whether an entry is that of a compilation VM, which goes by its agent's id."""
    return bool(listed["id"] == listed["agent_id"])


@route("PUT", _D + "/jobs/{group}/{id}", Access.ADMIN)
@route("PUT", _D + "/jobs/{group}", Access.ADMIN)
def change_state(request: ApiRequest) -> Response:
    state = request.query.get("state", "")
    change = replace(request_of(request, _verb(state, _STATES)), hard=state == "detached")
    fix, dry_run = request.flag("fix"), request.flag("dry_run")
    return request.submit(ChangeState(deployment=request.deployment, request=change, fix=fix, dry_run=dry_run))


@route("POST", _D + "/instance_groups/{group}/{id}/actions/{action}", Access.ADMIN)
def act_alone(request: ApiRequest) -> Response:
    verb = _verb(request.path["action"], _ACTIONS)
    change = replace(request_of(request, verb), hard=request.flag("hard"), converge=False)
    fix = request.flag("ignore_unresponsive_agent")
    return request.submit(ChangeState(deployment=request.deployment, request=change, fix=fix))


def _verb(word: str, verbs: dict[str, Verb]) -> Verb:
    if word not in verbs:
        raise not_one_of(verbs, f"{word!r} is not something an instance can do")
    return verbs[word]


class _Ignore(msgspec.Struct):
    ignore: bool


@route("PUT", _D + "/instance_groups/{group}/{id}/ignore", Access.ADMIN)
def set_ignored(request: ApiRequest) -> Response:
    """Ignores or unignores an instance.

    The CLI expects no task here, so it cannot be kept waiting for the lock.
    """
    ignored, target = request.json(_Ignore).ignore, f"{request.path['group']}/{request.path['id']}"
    impatient = request.workspace.with_options(replace(request.workspace.options, lock_timeout=2))
    instances.set_ignored(impatient, request.operator, request.deployment, target, ignored)
    return Response()


@route("GET", _D + "/jobs/{group}/{id}/logs", Access.ADMIN)
def logs(request: ApiRequest) -> Response:
    deployment, target = request.deployment, target_of(request)
    select(request.store.deployments.get(deployment).instances, target)
    filters = tuple(filter(None, request.query.get("filters", "").split(",")))
    kind = request.query.get("type") or "job"
    return request.submit(FetchLogs(deployment=deployment, target=target, kind=kind, filters=filters))


@route("GET", "/resources/{id}", Access.TEAM_ADMIN)
def resource(request: ApiRequest) -> Response:
    if not (request.is_admin or _came_from_a_task(request, request.path["id"])):
        request.require(Access.ADMIN)
    try:
        path = request.workspace.blobs.path(request.path["id"])
        return FileResponse(path, media_type="application/x-gzip", stat_result=path.stat())
    except (ValueError, FileNotFoundError):
        raise DirectorError(Code.ResourceNotFound, f"there is no blob {request.path['id']!r}") from None


def _came_from_a_task(request: ApiRequest, blob: str) -> bool:
    """Whether a recent task of the caller's teams gave this blob as its result, such as a bundle of logs."""
    viewer = Viewer("", request.caller.administered_teams)
    for task in request.store.tasks.recent(_RECENT_TASKS, viewer=viewer):
        file = task_file(request.workspace, task.id, "result")
        lines = file.read_text().splitlines() if file.exists() else []
        results = [result for result in map(json.loads, lines) if isinstance(result, dict)]  # That of ssh is a list.
        ids = [part.get("blobstore_id") for result in results for part in (result, result.get("logs") or {})]
        if blob in (task.result, *ids):
            return True
    return False


@route("POST", _D + "/scans", Access.ADMIN)
def scan(request: ApiRequest) -> Response:
    return request.submit(Scan(deployment=request.deployment))


@route("GET", _D + "/problems", Access.READ)
def problems(request: ApiRequest) -> list[dict[str, Any]]:
    states = request.store.deployments.of_tree(request.deployment).values()
    instances: dict[str | None, Instance] = {instance.id: instance for state in states for instance in state.instances}
    return [
        {
            "id": number,
            "type": finding.fault,
            "data": {},
            "description": (f"{finding.deployment}: " if finding.deployment != request.deployment else "")
            + bosh_steps.problem_description(finding, instances),
            "instance_group": finding.instance.partition("/")[0],
            "resolutions": [{"name": how, "plan": bosh_steps.RESOLUTIONS[how]} for how in _offered(finding)],
        }
        for number, finding in request.store.problems.open(request.deployment, Finding).items()
    ]


def _offered(finding: Finding) -> list[Resolution]:
    return sorted(RESOLUTIONS[finding.fault], key=list(bosh_steps.RESOLUTIONS).index)


class _Answers(msgspec.Struct):
    resolutions: dict[int, Resolution | None]
    """The resolution for each problem's id. None asks for the automatic one."""
    max_in_flight_overrides: dict[str, Any] | None = None


@route("PUT", _D + "/problems", Access.ADMIN)
def resolve(request: ApiRequest) -> Response:
    found, chosen = request.store.problems.open(request.deployment, Finding), []
    answers = request.json(_Answers)
    overrides = {}
    for group, value in (answers.max_in_flight_overrides or {}).items():
        with errors_about(f"the max_in_flight_override of {group!r}"):
            if most := read_pace(None, value)[1]:
                overrides[group] = most
    for number, how in answers.resolutions.items():
        if number not in found:
            raise DirectorError(Code.StateMoved, f"problem {number} is not open", "run 'bosh cloud-check' again")
        if how and how not in RESOLUTIONS[found[number].fault]:
            raise not_one_of(_offered(found[number]), f"problem {number} cannot be resolved by {how}")
        chosen.append((found[number], how or automatic(found[number])))
    return request.submit(
        Resolve(deployment=request.deployment, resolutions=tuple(chosen), max_in_flight_overrides=overrides)
    )
