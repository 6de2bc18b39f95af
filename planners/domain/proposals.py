"""A proposal, which is a plan that waits for its review, and who may take it from one state to the next."""

from collections.abc import Iterable
from dataclasses import replace
from enum import StrEnum

from planners.codes import Code
from planners.errors import DirectorError
from planners.frozen import frozen
from planners.wording import counted

CLOSED_KEPT = 1000
"""How many of the proposals that are no longer open a director keeps."""
MOST_OPEN = 200
"""How many open proposals one author may have."""
_LONGEST_MESSAGE = 2000
_PROPOSE_AGAIN = "run 'director propose MANIFEST' for a new one"


class ProposalState(StrEnum):
    """How far a proposal has come."""

    PENDING = "pending"
    APPROVED = "approved"
    REJECTED = "rejected"
    STALE = "stale"
    APPLYING = "applying"
    APPLIED = "applied"
    FAILED = "failed"

    @property
    def is_open(self) -> bool:
        """Whether a proposal in this state still waits to be approved, rejected or applied."""
        return self in (ProposalState.PENDING, ProposalState.APPROVED)


@frozen
class Proposal:
    """A change to a deployment that somebody has proposed, and what has become of it."""

    id: int
    deployment: str
    state: ProposalState
    author: str
    created_at: float
    message: str
    summary: str
    """What its plan does, in a few words."""
    teams: tuple[str, ...]
    """The teams that owned the deployment when it was proposed, or are to own a new one."""
    approvals_needed: int
    approved_by: tuple[str, ...] = ()
    rejected_by: str | None = None
    reason: str = ""
    """Why it was rejected, is stale or has failed."""
    applied_by: str | None = None
    task: int | None = None
    """The task that last began to apply it."""

    def may_be_approved_by(self, admin: str) -> bool:
        return self.state.is_open and not _is_among(admin, self.author, *self.approved_by)

    def approved(self, admin: str) -> "Proposal":
        """This proposal with an admin's approval. A second one from the same admin changes nothing."""
        self.refuse_unless_open()
        if _is_among(admin, self.author):
            cause = f"{admin!r} made proposal {self.id}, and so cannot approve it"
            raise DirectorError(Code.ProposalNotApproved, cause, "ask another admin")
        admins = self.approved_by if _is_among(admin, *self.approved_by) else (*self.approved_by, admin)
        state = ProposalState.APPROVED if len(admins) >= self.approvals_needed else ProposalState.PENDING
        return replace(self, state=state, approved_by=admins)

    def rejected(self, admin: str, reason: str) -> "Proposal":
        """This proposal, rejected. That also keeps one which has failed from being taken up again."""
        if self.state not in (ProposalState.FAILED, ProposalState.STALE):
            self.refuse_unless_open()
        return replace(self, state=ProposalState.REJECTED, rejected_by=admin, reason=reason)

    def refuse_unless_approved(self, has_override: bool) -> None:
        """Raises an error if approvals are lacking. With an override of a rule, the rules decide on all but one."""
        if len(self.approved_by) < (1 if has_override else self.approvals_needed):
            cause = (
                f"proposal {self.id} needs {counted(self.approvals_needed, 'approval')}, "
                f"and has {len(self.approved_by)}"
            )
            fix = f"have an admin other than {self.author!r} run 'director approve {self.id}'"
            raise DirectorError(Code.ProposalNotApproved, cause, fix)

    def refuse_unless_open(self) -> None:
        if not self.state.is_open:
            raise self.closed_error()

    def closed_error(self) -> DirectorError:
        """The error that says why nothing more can be done with this proposal."""
        code = Code.StateMoved if self.state is ProposalState.STALE else Code.ProposalClosed
        fix = f"run 'director task {self.task}' to follow it" if self.state is ProposalState.APPLYING else None
        return DirectorError(code, f"proposal {self.id} {self.outcome}", fix or _PROPOSE_AGAIN)

    @property
    def outcome(self) -> str:
        """Its state in words, such as "was rejected by 'ann': not today"."""
        words = {
            ProposalState.PENDING: f"has {len(self.approved_by)} of {counted(self.approvals_needed, 'approval')}",
            ProposalState.APPROVED: "is approved",
            ProposalState.REJECTED: f"was rejected by {self.rejected_by!r}",
            ProposalState.STALE: "is stale",
            ProposalState.APPLYING: f"is being applied by {self.applied_by!r}, in task {self.task}",
            ProposalState.APPLIED: f"was applied by {self.applied_by!r}, in task {self.task}",
            ProposalState.FAILED: f"was applied by {self.applied_by!r}, and failed in task {self.task}",
        }[self.state]
        return f"{words}: {self.reason}" if self.reason else words


@frozen
class Provenance:
    """Who was behind an attempt to deploy, and why."""

    message: str = ""
    proposal: int | None = None
    proposed_by: str | None = None
    approved_by: tuple[str, ...] = ()


def refuse_too_many(author: str, open_proposals: Iterable[Proposal]) -> None:
    """Raises an error if an author may not add another proposal, so that nobody can fill the database with them."""
    if sum(_is_among(author, proposal.author) for proposal in open_proposals) >= MOST_OPEN:
        cause = f"{author!r} has {MOST_OPEN} open proposals, which is the limit"
        raise DirectorError(Code.LimitExceeded, cause, "have an admin apply or reject some")


def checked_message(text: str) -> str:
    """Returns a message as it is stored: on one line. One that could disturb a terminal is refused."""
    if len(text) > _LONGEST_MESSAGE:
        cause = f"the message has {len(text):,} characters, and the limit is {_LONGEST_MESSAGE:,}"
        raise DirectorError(Code.LimitExceeded, cause, "shorten it")
    line = " ".join(text.split())
    if odd := [character for character in line if not character.isprintable() and character != "\u200d"]:
        raise DirectorError(Code.BadUsage, f"the message holds the control character {odd[0]!a}", "take it out")
    return line


def _is_among(name: str, *names: str) -> bool:
    """Whether a user is one of some others. A UAA takes a name in any case."""
    return name.casefold() in map(str.casefold, names)
