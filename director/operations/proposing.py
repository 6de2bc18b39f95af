"""Plans a manifest as a proposal, and applies a proposal that has been approved."""

import time
from contextlib import suppress
from dataclasses import replace

from director.operations.deploys import applying, roll_out_saved
from director.operations.proposals import ProposalDetails, close_stale, get_proposal
from director.options import Operator
from director.pipeline.drafted_plan import DraftedPlan
from director.pipeline.inputs import Submission
from director.pipeline.owners import as_seen_by, owners_of
from director.pipeline.restrictions import drafting_for, mentions_now_and_deployed
from director.pipeline.rules import approvals_needed, under_rules
from director.pipeline.runner import Operation, Result
from director.pipeline.saved_plans import SavedPlan, StalePlanError, saved_plan_of
from director.tasks.running import record_event, user_of
from director.workspace import Workspace
from models.codec import decode
from models.migrations import current_format, upgrade_plan
from models.proposals import ProposedPlan
from planners.checks.variable_places import new_uses
from planners.deployments.interpolation import FILLED_LATER
from planners.digests import as_json
from planners.documents import dump, load
from planners.domain.plan import Plan
from planners.domain.proposals import Proposal, ProposalState, Provenance, checked_message, refuse_too_many
from planners.domain.request import Request
from planners.domain.variable_changes import VariableAction
from planners.errors import DirectorError
from planners.views.comparison import Difference, compare
from planners.views.dangers import dangers
from planners.views.document import plan_document
from planners.views.text import plan_lines


def propose(
    workspace: Workspace, operator: Operator, submission: Submission, request: Request, message: str
) -> ProposalDetails:
    """Plans a manifest, and stores the plan for review.

    It uses only stored releases, since a file or a URL could be another by the time that the plan is applied. Its
    author cannot silence a warning for the reviewers.
    """
    message = checked_message(message)
    submission = replace(submission, text=_true_text(submission), folder=None, fetches_releases=False)
    with drafting_for(workspace, operator, submission) as draft:
        drafted = draft.make_plan(replace(request, silenced_warnings=()))
        plan = under_rules(workspace, operator, _with_new_uses(workspace, draft.submission, drafted.plan))
        teams = owners_of(workspace.store, plan.deployment, draft.submission.teams, of_revision=False)
        plan = as_seen_by(workspace.store, teams, plan)
        document, lines = plan_document(plan), tuple(plan_lines(plan))
        saved = saved_plan_of(draft, drafted, document)
    summary = lines[0].text.removeprefix(f"Plan for {plan.deployment!r}: ")
    author, needed = user_of(operator), max(approvals_needed(workspace, plan), 1)
    proposal = Proposal(0, plan.deployment, ProposalState.PENDING, author, time.time(), message, summary, teams, needed)
    sealed = ProposedPlan(current_format(), saved, document, lines, tuple(dangers(plan)))
    store = workspace.begin()
    submission.save_variables()
    close_stale(workspace)
    with store.database.writing():
        store.database.lock_writers()
        refuse_too_many(author, store.proposals.of(None, only_open=True))
        proposal = replace(proposal, id=store.proposals.add(proposal, drafted.basis, sealed))
        about = {"deployment": plan.deployment, "context": {"message": message} if message else None}
        record_event(store, operator, "propose", "proposal", str(proposal.id), **about)
    return ProposalDetails(proposal, document, lines, sealed.dangers)


def plan_of_proposal(workspace: Workspace, proposal_id: int) -> Plan:
    """Makes an open proposal's plan again, with the values that the stored copy hides."""
    proposal = get_proposal(workspace, proposal_id)
    proposal.refuse_unless_open()
    saved = _saved_plan(workspace, proposal_id)
    with saved.drafting(workspace, proposal.teams) as draft:
        return _with_new_uses(workspace, draft.submission, saved.make_again(draft).plan)


def diff_proposal(workspace: Workspace, proposal_id: int, redact: bool) -> list[Difference]:
    """Compares an open proposal's manifest with the one in force. That shows what restarts nothing, too."""
    proposal, revisions = get_proposal(workspace, proposal_id), workspace.store.revisions
    proposal.refuse_unless_open()
    revision = revisions.in_force(proposal.deployment)
    texts = revisions.inputs(revision).manifest if revision else "{}", _saved_plan(workspace, proposal_id).manifest
    before, after = (as_json(load(text, "manifest", is_stored=True)) for text in texts)
    return list(compare(before, after, redact))


def apply_proposal(workspace: Workspace, operator: Operator, proposal_id: int) -> Result:
    """Carries out an approved proposal, or what a run that failed has left of it."""
    first = get_proposal(workspace, proposal_id)
    saved = _saved_plan(workspace, proposal_id)

    def ready() -> Proposal:
        return _ready(workspace, operator, first, saved)

    ready()
    with applying(workspace, operator, saved, first.teams) as (operation, make_saved_plan):

        def make_plan() -> DraftedPlan:
            operation.authority = replace(operation.authority, approvals=len(ready().approved_by))
            return make_saved_plan().also_storing(take_up)

        def take_up(plan: Plan, task: int) -> None:
            _take_up(operation, ready(), plan, task)

        try:
            result = roll_out_saved(operation, make_plan)
        except StalePlanError as stale:
            raise _found_stale(workspace, proposal_id, stale) from None
    with suppress(DirectorError):  # Its task tells the same.
        workspace.store.proposals.put(get_proposal(workspace, proposal_id))
        close_stale(workspace)
    return result


def _true_text(submission: Submission) -> str:
    """The text of the very document that is planned. It is what will be applied, and a client sends both."""
    planned = dump(submission.document)
    return submission.text if dump(load(submission.text, "manifest", is_stored=True)) == planned else planned


def _with_new_uses(workspace: Workspace, submission: Submission, plan: Plan) -> Plan:
    """The plan with a warning for each stored variable that it sends somewhere new, which redaction would hide."""
    generated = {change.name for change in plan.variables if change.action is VariableAction.GENERATE}
    uses = new_uses(*mentions_now_and_deployed(workspace, submission), generated | FILLED_LATER)
    return plan.with_warnings(uses)


def _ready(workspace: Workspace, operator: Operator, first: Proposal, saved: SavedPlan) -> Proposal:
    """Returns a proposal as it stands now, if this run may apply it. `first` is how the run found it.

    A run takes up only the attempt that had failed when it began, so of two that begin together one applies it.
    """
    proposal = get_proposal(workspace, first.id)
    own_task = workspace.client.taken_over if workspace.client else operator.task
    is_taken_over = proposal.state is ProposalState.APPLYING and proposal.task == own_task
    has_failed = proposal.state is ProposalState.FAILED and proposal == first
    if not ((is_taken_over or has_failed) and saved.was_cut_short(workspace, proposal.deployment)):
        proposal.refuse_unless_open()
    proposal.refuse_unless_approved(bool(operator.overrides))
    return proposal


def _take_up(operation: Operation, proposal: Proposal, plan: Plan, task: int) -> None:
    """Records, in the transaction that reserves the plan, who applies a proposal."""
    store = operation.workspace.store
    store.proposals.put(replace(proposal, state=ProposalState.APPLYING, applied_by=operation.task.user, task=task))
    provenance = Provenance(proposal.message, proposal.id, proposal.author, proposal.approved_by)
    store.revisions.attribute(plan.deployment_names, task, provenance)
    context = {"proposed_by": proposal.author, "approved_by": proposal.approved_by, "message": proposal.message}
    about = {"deployment": proposal.deployment, "context": context}
    store.events.add([operation.task.event("apply", "proposal", str(proposal.id), **about)])


def _found_stale(workspace: Workspace, proposal_id: int, stale: StalePlanError) -> DirectorError:
    """Records what only planning again has shown, and returns the error that says so."""
    store = workspace.store
    with store.database.writing():
        store.database.lock_writers()
        proposal = get_proposal(workspace, proposal_id)
        if proposal.state.is_open:
            proposal = replace(proposal, state=ProposalState.STALE, reason=stale.what)
            store.proposals.put(proposal)
    return stale if proposal.state is ProposalState.FAILED else proposal.closed_error()


def _saved_plan(workspace: Workspace, proposal_id: int) -> SavedPlan:
    stored = workspace.store.proposals.plan(proposal_id)
    if stored.saved is None:
        raise get_proposal(workspace, proposal_id).closed_error()
    return decode(upgrade_plan(stored.saved, stored.format), SavedPlan)
