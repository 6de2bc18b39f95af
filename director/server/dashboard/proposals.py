"""The list of proposals, the page of one, and its approval or rejection."""

from collections.abc import Sequence

from starlette.responses import Response

from director.operations import proposals as operations
from director.operations.proposing import diff_proposal
from director.operations.task_steps import waiting_gates
from director.server.authorization import Access
from director.server.dashboard.pages import LINES_ON_A_PAGE, PageRequest, page
from director.server.requests import whole_number
from planners.domain.proposals import Proposal
from planners.views.text import Line

_WARNINGS_ON_A_PAGE = 10


@page("/proposals", Access.TEAM_READ)
def proposals(request: PageRequest) -> Response:
    found = operations.list_proposals(request.workspace, request.query.get("deployment") or None)
    if request.viewer:
        found = [one for one in found if request.caller.may(Access.READ, _owners(request, one))]
    is_visible = request.visible_deployments()
    gates = waiting_gates(request.workspace, request.store.tasks.unfinished(request.viewer))
    return request.show(
        "proposals",
        portion=request.portion(sorted(found, key=lambda one: not one.state.is_open)),
        gates=[gate for gate in gates if is_visible(gate.deployment)],
    )


@page("/proposals/{id}", Access.TEAM_READ)
def proposal(request: PageRequest) -> Response:
    details = operations.show_proposal(request.workspace, _proposal(request, Access.READ).id)
    found = details.proposal
    tasks = [request.store.tasks.get(found.task)] if found.task else []
    groups = [group for group in details.document["groups"] if group["batches"]]
    may_decide = request.caller.may(Access.ADMIN, _owners(request, found))
    is_deployed = bool(request.store.deployments.stamps([found.deployment]))
    has_diff = may_decide and is_deployed and found.state.is_open
    differences = diff_proposal(request.workspace, found.id, redact=True) if has_diff else []
    return request.show(
        "proposal",
        proposal=found,
        document=details.document,
        may_decide=may_decide,
        is_deployed=is_deployed,
        differences=request.portion(differences, "differences"),
        dangers=request.portion(details.dangers, "dangers"),
        warnings=request.portion(details.document["warnings"], "warnings", _WARNINGS_ON_A_PAGE),
        groups=request.portion(groups, "groups"),
        lines=request.portion(_without_warnings(details.lines), "lines", LINES_ON_A_PAGE),
        gates=waiting_gates(request.workspace, tasks),
    )


@page("/proposals/{id}/approve", Access.TEAM_ADMIN, "POST")
def approve(request: PageRequest) -> Response:
    approved = operations.approve(request.workspace, request.operator, _proposal(request, Access.ADMIN).id)
    return request.go_to("proposals", approved.id)


@page("/proposals/{id}/reject", Access.TEAM_ADMIN, "POST")
def reject(request: PageRequest) -> Response:
    number, reason = _proposal(request, Access.ADMIN).id, request.form.get("reason", "")
    return request.go_to("proposals", operations.reject(request.workspace, request.operator, number, reason).id)


def _without_warnings(lines: Sequence[Line]) -> list[Line]:
    """A plan's text without the warnings at its end, which the page has at its top."""
    kept = [line for line in lines if not (line.tone == "warning" and line.text.startswith("Warning: "))]
    return kept if kept[-1].text else kept[:-1]


def _proposal(request: PageRequest, access: Access) -> Proposal:
    found = operations.get_proposal(request.workspace, whole_number(request.path["id"], "the proposal's number"))
    request.require(access, _owners(request, found))
    return found


def _owners(request: PageRequest, proposal: Proposal) -> tuple[str, ...]:
    return operations.owners_of_proposal(request.workspace, proposal)
