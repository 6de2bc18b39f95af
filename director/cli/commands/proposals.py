"""Commands that propose a change, and review it."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from director.cli.commands.deploying import change_flags, checked_proposal
from director.cli.commands.inspecting import show_differences
from director.cli.flags import FILE
from director.cli.terminal import Terminal, command, when

if TYPE_CHECKING:
    from planners.domain.proposals import Proposal

_proposal_id = click.argument("proposal", type=click.IntRange(1), metavar="ID")


@command()
@click.argument("manifest", type=FILE)
@click.option("-m", "--message", default="", help="Why the change is made, for its reviewers and the history.")
@change_flags
def propose(terminal: Terminal, manifest: Path, **flags: Any) -> None:
    """Store the plan for a manifest, for another admin to approve.

    It changes no deployment, and uses only releases that have been uploaded.

    \b
    Example:
      director propose manifest.yml -m "Add a web server"
    """
    details = terminal.director.propose(manifest, deployment=terminal.typed_deployment, **flags)
    proposal = details.proposal
    terminal.show_lines(details.lines)
    text = f"\nProposal {proposal.id} {proposal.outcome}. {_next_step(proposal)}"
    terminal.result({**vars(proposal), "plan": details.document}, text)


@command()
@click.argument("proposal", type=click.IntRange(1), metavar="[ID]", required=False)
@click.option("--open", "only_open", is_flag=True, help="Only those that wait to be approved or applied.")
@click.option("--diff", is_flag=True, help="Compare its manifest with the one in force, instead of showing its plan.")
@click.option("--no-redact", is_flag=True, help="Show the values that it changes.")
@click.option("--no-fold", is_flag=True, help="Give every instance a line, however many are alike.")
def proposals(
    terminal: Terminal, proposal: int | None, only_open: bool, diff: bool, no_redact: bool, no_fold: bool
) -> None:
    """List the proposals, or show one with its plan.

    \b
    Example:
      director proposals --open
      director proposals 7 --no-redact
    """
    if proposal is None and (diff or no_redact or no_fold):
        raise click.UsageError("name the proposal by its ID")
    if proposal is None:
        found = terminal.director.proposals(terminal.chosen_deployment, only_open=only_open)
        columns: dict[str, Any] = {"ID": "id", "Deployment": "deployment", "State": "state", "Author": "author"}
        columns["Time"] = lambda row: when(row["created_at"])
        columns["Approvals"] = lambda row: f"{len(row['approved_by'])}/{row['approvals_needed']}"
        return terminal.table(list(map(vars, found)), columns | {"Message": "message"})
    if diff:
        differences = terminal.director.diff_proposal(proposal, redact=not no_redact)
        return show_differences(terminal, differences, f"Proposal {proposal} has the manifest that is in force")
    details = terminal.director.proposal(proposal)
    document, lines = details.document, details.lines
    if no_redact or no_fold:
        from planners.views.document import plan_document
        from planners.views.text import plan_lines

        plan = terminal.director.plan_proposal(proposal)
        document, lines = plan_document(plan, not no_redact), tuple(plan_lines(plan, not no_redact, not no_fold))
    terminal.result({**vars(details.proposal), "plan": document}, _heading(details.proposal))
    return None if terminal.as_json else terminal.show_lines(lines)


@command()
@_proposal_id
def approve(terminal: Terminal, proposal: int) -> None:
    """Approve somebody else's proposal.

    \b
    Example:
      director approve 7
    """
    approved = terminal.director.approve(checked_proposal(terminal, proposal))
    about = f"Proposal {approved.id} for {approved.deployment!r} ({approved.summary})"
    terminal.result(vars(approved), f"{about} {approved.outcome}. {_next_step(approved)}")


@command()
@_proposal_id
@click.option("-m", "--message", default="", help="The reason, for its author.")
def reject(terminal: Terminal, proposal: int, message: str) -> None:
    """Reject a proposal, so that it can never be applied.

    \b
    Example:
      director reject 7 -m "Not before the audit"
    """
    rejected = terminal.director.reject(checked_proposal(terminal, proposal), reason=message)
    terminal.result(vars(rejected), f"Rejected proposal {rejected.id} for {rejected.deployment!r}")


def _heading(proposal: "Proposal") -> str:
    lines = [
        f"Proposal {proposal.id} {proposal.outcome}",
        f"  Proposed by  {proposal.author}, at {when(proposal.created_at)}",
        *([f"  Message      {proposal.message}"] if proposal.message else []),
        *([f"  Approved by  {', '.join(proposal.approved_by)}"] if proposal.approved_by else []),
    ]
    return "\n".join([*lines, ""])


def _next_step(proposal: "Proposal") -> str:
    if proposal.state == "approved":
        return f"To apply it, run: director apply --proposal {proposal.id}"
    return f"Another admin can run: director approve {proposal.id}"


COMMANDS = [propose, proposals, approve, reject]
