"""Routes for a deployment's instances: their state, their logs and their problems."""

from dataclasses import replace
from functools import partial
from typing import Any

import msgspec
from starlette.responses import FileResponse, Response

from director.operations import instances
from director.server.requests import Access, ApiRequest, Endpoint
from director.server.routes.forms import request_of, target_of
from director.server.task_types.deployments import ChangeState
from director.server.task_types.queries import FetchLogs, ListInstances, Scan
from director.server.task_types.repairs import Resolve
from planners.codes import Code
from planners.domain.request import Verb, select
from planners.errors import DirectorError
from planners.repair.problems import Finding
from planners.repair.resolutions import RESOLUTIONS, Resolution, automatic

_STATES = {
    "started": Verb.START,
    "stopped": Verb.STOP,
    "detached": Verb.STOP,
    "restart": Verb.RESTART,
    "recreate": Verb.RECREATE,
}
_ACTIONS = {verb.value: verb for verb in _STATES.values()}
_PLANS = {
    Resolution.IGNORE: "Skip for now",
    Resolution.RECREATE_VM: "Recreate the VM, and keep its disk",
    Resolution.RECREATE_VM_WITHOUT_WAIT: "Recreate the VM, keep its disk, and do not wait for its jobs",
    Resolution.REBOOT_VM: "Reboot the VM",
    Resolution.DELETE_VM: "Delete the VM, and keep its disk",
    Resolution.DELETE_VM_REFERENCE: "Forget the VM; if the cloud still has it, delete it there yourself",
    Resolution.REATTACH_DISK: "Attach the disk again",
    Resolution.ADOPT_DISK: "Make that disk the instance's store, and orphan the recorded one",
    Resolution.CONFIRM_DISK: "Go on with the recorded disk: the instance has had no other since the backup",
    Resolution.RESTART_JOBS: "Restart the jobs",
    Resolution.DELETE_DISK_REFERENCE: "Give up the disk and its data",
    Resolution.END_ERRAND: "Delete the errand's VM, and free its addresses",
}


def list_instances(vms_only: bool, api_request: ApiRequest) -> Response | list[dict[str, Any]]:
    """Lists a deployment's instances or VMs, through a task if the full format is asked for.

    The short format, which monitoring tools use, asks no agent and is answered at once.
    """
    queued_task = ListInstances(
        deployment=api_request.deployment, vms_only=vms_only, with_cloud_properties=api_request.is_admin
    )
    if api_request.query.get("format") == "full":
        return api_request.submit(queued_task)
    errands = {
        name
        for name, group in api_request.store.deployments.record(api_request.deployment).groups.items()
        if group.is_errand
    }
    return [
        {"cid": full["vm_cid"], "job": full["job_name"]}
        | {"expects_vm": full["state"] != "detached" and full["job_name"] not in errands}
        | {key: full[key] for key in ("agent_id", "index", "id", "az", "ips", "vm_created_at", "active")}
        for full in queued_task.documents(api_request.workspace, ask_agents=False)
    ]


def change_state(api_request: ApiRequest) -> Response:
    state = api_request.query.get("state", "")
    request = replace(request_of(api_request, _verb(state, _STATES)), hard=state == "detached")
    return api_request.submit(
        ChangeState(
            deployment=api_request.deployment,
            request=request,
            fix=api_request.flag("fix"),
            dry_run=api_request.flag("dry_run"),
        )
    )


def act_alone(api_request: ApiRequest) -> Response:
    request = replace(
        request_of(api_request, _verb(api_request.path["action"], _ACTIONS)),
        hard=api_request.flag("hard"),
        converge=False,
    )
    fix = api_request.flag("ignore_unresponsive_agent")
    return api_request.submit(ChangeState(deployment=api_request.deployment, request=request, fix=fix))


def _verb(word: str, verbs: dict[str, Verb]) -> Verb:
    if word not in verbs:
        raise DirectorError(
            Code.BadUsage, f"{word!r} is not something an instance can do", f"use one of ({', '.join(verbs)})"
        )
    return verbs[word]


class _Ignore(msgspec.Struct):
    ignore: bool


def set_ignored(api_request: ApiRequest) -> Response:
    """Ignores or unignores an instance.

    The CLI expects no task here, so it cannot be kept waiting for the lock.
    """
    ignored, deployment, target = (
        api_request.json(_Ignore).ignore,
        api_request.deployment,
        f"{api_request.path['group']}/{api_request.path['id']}",
    )
    impatient = api_request.workspace.with_options(replace(api_request.workspace.options, lock_timeout=2))
    instances.set_ignored(impatient, api_request.operator, deployment, target, ignored)
    return Response()


def logs(api_request: ApiRequest) -> Response:
    deployment, target = api_request.deployment, target_of(api_request)
    select(api_request.store.deployments.get(deployment).instances, target)
    filters = tuple(filter(None, api_request.query.get("filters", "").split(",")))
    kind = api_request.query.get("type") or "job"
    return api_request.submit(FetchLogs(deployment=deployment, target=target, kind=kind, filters=filters))


def resource(api_request: ApiRequest) -> Response:
    try:
        path = api_request.workspace.blobs.path(api_request.path["id"])
        return FileResponse(path, media_type="application/x-gzip", stat_result=path.stat())
    except (ValueError, FileNotFoundError):
        raise DirectorError(Code.ResourceNotFound, f"there is no blob {api_request.path['id']!r}") from None


def scan(api_request: ApiRequest) -> Response:
    return api_request.submit(Scan(deployment=api_request.deployment))


def problems(api_request: ApiRequest) -> list[dict[str, Any]]:
    return [
        {
            "id": number,
            "type": finding.fault,
            "data": {},
            "description": str(finding)
            if finding.deployment == api_request.deployment
            else f"{finding.deployment}: {finding}",
            "instance_group": finding.instance.partition("/")[0],
            "resolutions": [{"name": how, "plan": _PLANS[how]} for how in _offered(finding)],
        }
        for number, finding in api_request.store.problems.open(api_request.deployment, Finding).items()
    ]


def _offered(finding: Finding) -> list[Resolution]:
    """Lists the resolutions of a problem, with "ignore" first as in BOSH."""
    return sorted(RESOLUTIONS[finding.fault], key=lambda how: how is not Resolution.IGNORE)


class _Answers(msgspec.Struct):
    resolutions: dict[int, Resolution | None]
    """The resolution for each problem's id. None asks for the automatic one."""


def resolve(api_request: ApiRequest) -> Response:
    found, chosen = api_request.store.problems.open(api_request.deployment, Finding), []
    for number, how in api_request.json(_Answers).resolutions.items():
        if number not in found:
            raise DirectorError(Code.StateMoved, f"problem {number} is not open", "run 'bosh cloud-check' again")
        if how and how not in RESOLUTIONS[found[number].fault]:
            fix = f"use one of ({', '.join(_offered(found[number]))})"
            raise DirectorError(Code.BadUsage, f"problem {number} cannot be resolved by {how}", fix)
        chosen.append((found[number], how or automatic(found[number])))
    return api_request.submit(Resolve(deployment=api_request.deployment, resolutions=tuple(chosen)))


_D = "/deployments/{deployment}"

ENDPOINTS = (
    Endpoint("GET", _D + "/instances", Access.USER, partial(list_instances, False)),
    Endpoint("GET", _D + "/vms", Access.USER, partial(list_instances, True)),
    Endpoint("PUT", _D + "/jobs/{group}", Access.ADMIN, change_state),
    Endpoint("PUT", _D + "/jobs/{group}/{id}", Access.ADMIN, change_state),
    Endpoint("POST", _D + "/instance_groups/{group}/{id}/actions/{action}", Access.ADMIN, act_alone),
    Endpoint("PUT", _D + "/instance_groups/{group}/{id}/ignore", Access.ADMIN, set_ignored),
    Endpoint("GET", _D + "/jobs/{group}/{id}/logs", Access.ADMIN, logs),
    Endpoint("GET", "/resources/{id}", Access.ADMIN, resource),
    Endpoint("POST", _D + "/scans", Access.ADMIN, scan),
    Endpoint("GET", _D + "/problems", Access.USER, problems),
    Endpoint("PUT", _D + "/problems", Access.ADMIN, resolve),
)
