"""Lists proposals, and approves or rejects them. Nothing here plans."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from director.options import Operator
from director.pipeline.drafted_plan import director_basis, stamp_name
from director.tasks.running import record_event, user_of
from director.workspace import Workspace
from models.tasks import UNFINISHED, TaskState
from planners.deployments.history import RevisionStatus
from planners.domain.proposals import CLOSED_KEPT, Proposal, ProposalState, checked_message
from planners.frozen import frozen
from planners.views.dangers import Danger
from planners.views.text import Line


@frozen
class ProposalDetails:
    """A proposal with its plan as that was shown when it was proposed, redacted."""

    proposal: Proposal
    document: Mapping[str, Any]
    """The plan as JSON-like data."""
    lines: tuple[Line, ...]
    """The plan as text."""
    dangers: tuple[Danger, ...]


def list_proposals(workspace: Workspace, deployment: str | None = None, only_open: bool = False) -> list[Proposal]:
    """The proposals for a deployment, or for all, the newest first."""
    with workspace.store.database.reading():
        found = _as_they_stand(workspace, workspace.store.proposals.of(deployment, only_open))
    return [proposal for proposal in found if proposal.state.is_open or not only_open]


def get_proposal(workspace: Workspace, proposal_id: int) -> Proposal:
    with workspace.store.database.reading():
        return _as_they_stand(workspace, [workspace.store.proposals.get(proposal_id)])[0]


def show_proposal(workspace: Workspace, proposal_id: int) -> ProposalDetails:
    proposal = get_proposal(workspace, proposal_id)
    stored = workspace.store.proposals.plan(proposal_id)
    return ProposalDetails(proposal, stored.document, stored.lines, stored.dangers)


def owners_of_proposal(workspace: Workspace, proposal: Proposal) -> tuple[str, ...]:
    """The teams whose members may see a proposal, and whose admins may approve, reject and apply it.

    They are the teams that it was made for, less any that has lost the deployment since.
    """
    now = workspace.store.teams.of_deployment(proposal.deployment)
    return tuple(team for team in proposal.teams if now is None or team in now)


def approve(workspace: Workspace, operator: Operator, proposal_id: int) -> Proposal:
    """Adds the operator's approval. The front end must know that the operator is an admin of the deployment."""
    return _decide(workspace, operator, proposal_id, "approve", lambda found: found.approved(user_of(operator)))


def reject(workspace: Workspace, operator: Operator, proposal_id: int, reason: str = "") -> Proposal:
    """Closes a proposal for good. The front end must know that the operator is an admin of the deployment."""
    reason = checked_message(reason)
    return _decide(workspace, operator, proposal_id, "reject", lambda found: found.rejected(user_of(operator), reason))


def close_stale(workspace: Workspace) -> None:
    """Stores that proposals have gone stale, so that their secrets are not kept, and deletes the oldest closed ones."""
    store = workspace.store
    with store.database.writing():
        store.database.lock_writers()
        for proposal in _as_they_stand(workspace, store.proposals.of(None, only_open=True)):
            if proposal.state is ProposalState.STALE:
                store.proposals.put(proposal)
        store.proposals.prune(CLOSED_KEPT)


def _decide(
    workspace: Workspace, operator: Operator, proposal_id: int, action: str, change: Callable[[Proposal], Proposal]
) -> Proposal:
    """Changes a proposal in one transaction, so that of two who decide at once the second sees what the first did."""
    store = workspace.store
    with store.database.writing():
        store.database.lock_writers()
        before = get_proposal(workspace, proposal_id)
        if (after := change(before)) != before:
            store.proposals.put(after)
            about = {"deployment": after.deployment, "context": {"reason": after.reason} if after.reason else None}
            record_event(store, operator, action, "proposal", str(proposal_id), **about)
    return after


def _as_they_stand(workspace: Workspace, stored: Sequence[Proposal]) -> list[Proposal]:
    """Brings stored proposals up to date with the state that they were planned on, and with their tasks."""
    store = workspace.store
    bases = store.proposals.open_bases() if any(proposal.state.is_open for proposal in stored) else {}
    now = director_basis(workspace, store.configs.current()) if bases else {}
    now |= {stamp_name(name): stamp for name, stamp in store.deployments.stamps().items()} if bases else {}

    def current(proposal: Proposal) -> Proposal:
        if moved := [what for what, then in bases.get(proposal.id, {}).items() if now.get(what) != then]:
            return replace(proposal, state=ProposalState.STALE, reason=f"{moved[0]} has changed")
        if proposal.state is not ProposalState.APPLYING or proposal.task is None:
            return proposal
        if (state := store.tasks.get(proposal.task).state) in UNFINISHED:
            return proposal
        is_applied = state is TaskState.DONE or _has_succeeded(workspace, proposal)
        return replace(proposal, state=ProposalState.APPLIED if is_applied else ProposalState.FAILED)

    return list(map(current, stored))


def _has_succeeded(workspace: Workspace, proposal: Proposal) -> bool:
    """Whether a proposal's run recorded its success, even if it was killed before its task could end."""
    revisions = workspace.store.revisions.of(proposal.deployment)
    own = next((revision for revision in revisions if revision.task == proposal.task), None)  # Then comes a rollback.
    return own is not None and own.status is RevisionStatus.SUCCEEDED
