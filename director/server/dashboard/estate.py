"""The first page: every deployment that the user may see, the worst first."""

from collections.abc import Callable

from starlette.responses import Response

from director.operations.estate.status import DeploymentStatus
from director.operations.task_steps import waiting_gates
from director.server.authorization import Access
from director.server.dashboard.pages import PageRequest, page

_FILTERS: dict[str, Callable[[DeploymentStatus], bool]] = {
    "": lambda status: True,
    "unwell": lambda status: status.is_unwell,
    "busy": lambda status: status.task is not None,
    "behind": lambda status: bool(status.reasons),
}


@page("/", Access.TEAM_READ)
def estate(request: PageRequest) -> Response:
    names = [*filter(request.visible_deployments(), request.store.deployments.parents())]
    checked = request.estate(names)
    words, only = request.query.get("q", "").casefold().split(), request.query.get("only", "")
    found = [status for status in checked.statuses if _matches(status, words)]
    gates = waiting_gates(request.workspace, request.store.tasks.unfinished(request.viewer))
    return request.show(
        "estate",
        estate=checked,
        counts={name: sum(map(test, found)) for name, test in _FILTERS.items()},
        portion=request.portion([*filter(_FILTERS.get(only, _FILTERS[""]), found)]),
        only=only,
        gates=[gate for gate in gates if gate.deployment in names],
    )


def _matches(status: DeploymentStatus, words: list[str]) -> bool:
    """Whether each word is in a deployment's name, in that of an instance that is down, or in why it is behind."""
    text = "\n".join([status.deployment, *status.failing, *status.silent, *status.behind]).casefold()
    return all(word in text for word in words)
