"""The pages of one deployment: its instances, its dependencies, its history and its networks."""

from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from starlette.responses import Response

from director.operations import topology
from director.operations.estate.status import DeploymentStatus
from director.operations.history import diff_revisions, history
from director.operations.task_steps import waiting_gates
from director.server.authorization import Access
from director.server.dashboard.drawings import graph_drawing
from director.server.dashboard.pages import PageRequest, page
from director.server.requests import RefusalError, not_one_of
from models.deployments import InstancePlace, not_found
from models.encryption import UndecryptableError
from planners.codes import Code
from planners.deployments.history import base_for_diff
from planners.ordering.dependencies import order_without_errands
from planners.views.layers import direct_needs

_Values = dict[str, Any]
_REVISIONS_ON_A_PAGE = 10


@page("/deployments/{deployment}", Access.READ)
def deployment(request: PageRequest) -> Response:
    name, view = request.path["deployment"], request.query.get("view") or "instances"
    if view not in _VIEWS:
        raise not_one_of(_VIEWS, f"a deployment has no view {view!r}")
    checked = request.estate([name])
    if not checked.statuses:
        raise not_found(name, [*filter(request.visible_deployments(), request.store.deployments.stamps())])
    status = checked.statuses[0]
    tasks = [request.store.tasks.get(status.task.id)] if status.task else []
    try:
        template, values = f"deployment_{view}", _VIEWS[view](request, status)
    except UndecryptableError:
        template, values = "deployment_damaged", {}
    gates = waiting_gates(request.workspace, tasks)
    return request.show(template, view=view, status=status, estate=checked, gates=gates, **values)


def _instances(request: PageRequest, status: DeploymentStatus) -> _Values:
    """Counts every instance by group and AZ, and reads in full only those that the page lists."""
    record, health = request.store.deployments.record(status.deployment), status.health_by_instance()
    order = {group: position for position, group in enumerate(record.groups)}
    placements = request.store.deployments.placements(status.deployment)
    placements.sort(key=lambda one: (order.get(one.group, len(order)), one.group, one.az or "", one.number))
    sizes: dict[str, Counter[str | None]] = defaultdict(Counter)
    for one in placements:
        sizes[one.group][one.az] += 1
    portion = request.portion(_selected(request, placements, health))
    listed = request.store.deployments.instances(status.deployment, [one.id for one in portion.items])
    return {
        "groups": request.portion(list(sizes.items()), "groups", 25),
        "azs": sorted({one.az for one in placements}, key=lambda az: az or ""),
        "down": Counter((one.group, one.az) for one in placements if one.name in health),
        "portion": portion,
        "instances": [listed[one.id] for one in portion.items if one.id in listed],
        "health": health,
        "errands": {name for name, group in record.groups.items() if group.is_errand},
    }


def _selected(
    request: PageRequest, placements: Sequence[InstancePlace], health: Mapping[str, str]
) -> Sequence[InstancePlace]:
    group, az, only = (request.query.get(name) for name in ("group", "az", "only"))
    placements = [one for one in placements if (not group or one.group == group) and (not az or one.az == az)]
    if text := request.query.get("q", "").strip().casefold():
        placements = [one for one in placements if text in one.name.casefold() or one.id.startswith(text)]
    return [one for one in placements if one.name in health] if only == "unwell" else placements


def _dependencies(request: PageRequest, status: DeploymentStatus) -> _Values:
    deployments, name = request.store.deployments, status.deployment
    record, is_visible = deployments.record(name), request.visible_deployments()
    needs = direct_needs(order_without_errands(record))
    sizes = Counter(one.group for one in deployments.placements(name))
    down = Counter(instance.rpartition("/")[0] for instance in status.health_by_instance())
    uses = topology.shared_uses(request.workspace, name)
    children = sorted(child for child, parent in deployments.parents().items() if parent == name)
    return {
        "record": record,
        "drawing": graph_drawing(needs),
        "units": request.portion(list(needs.items())),
        "sizes": sizes,
        "down": down,
        "links": request.portion([use for use in uses if is_visible(use.consumer)], "links"),
        "children": request.portion(children, "nested"),
        "is_visible": is_visible,
    }


def _history(request: PageRequest, status: DeploymentStatus) -> _Values:
    revisions = history(request.workspace, status.deployment)
    # What came before a deletion may have been another team's deployment of the same name.
    theirs = [one.number for one in revisions if one.is_deletion and not _sees_task(request, one.task)]
    visible = [one for one in revisions if one.number > max(theirs, default=0)]
    portion = request.portion(visible[::-1], size=_REVISIONS_ON_A_PAGE)
    wanted = request.number("revision")
    chosen = next((one for one in visible[::-1] if wanted in (None, one.number)), None)
    if wanted and chosen is None:
        raise RefusalError(404, Code.RevisionNotFound, f"deployment {status.deployment!r} has no revision {wanted}")
    base = base_for_diff(chosen, visible) if chosen else None
    differences = []
    if chosen and base:
        differences = diff_revisions(request.workspace, status.deployment, base.number, chosen.number, redact=True)
    return {
        "portion": portion,
        "chosen": chosen,
        "visible_tasks": {one.task for one in portion.items if one.user and _sees_task(request, one.task)},
        "base": base,
        "differences": request.portion(differences, "differences"),
    }


def _sees_task(request: PageRequest, task: int) -> bool:
    return request.caller.may(Access.READ, request.store.teams.of("task", task))


def _networks(request: PageRequest, status: DeploymentStatus) -> _Values:
    uses, elsewhere = topology.subnets(request.workspace, status.deployment, with_variables=request.is_admin)
    reads_config = request.caller.may(Access.DOCUMENT, request.owners)
    return {
        "portion": request.portion(uses if reads_config else [use for use in uses if use.own]),
        "elsewhere": elsewhere,
        "own_azs": {one.az for one in request.store.deployments.placements(status.deployment)},
        "reads_config": reads_config,
        "sees_others": reads_config and request.viewer is None,
    }


_VIEWS: dict[str, Callable[[PageRequest, DeploymentStatus], _Values]] = {
    "instances": _instances,
    "dependencies": _dependencies,
    "history": _history,
    "networks": _networks,
}
