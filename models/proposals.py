"""The stored proposals, each with its encrypted plan."""

import json
from collections.abc import Mapping
from dataclasses import field, replace
from typing import Any

from models import tables
from models.codec import decode, from_text, to_text
from models.repository import SealedRepository
from planners.codes import Code
from planners.domain.proposals import Proposal, ProposalState
from planners.errors import DirectorError
from planners.frozen import frozen
from planners.views.dangers import Danger
from planners.views.text import Line

_IN_COLUMNS = ("id", "deployment", "state")
_OPEN = [state.value for state in ProposalState if state.is_open]
_FINAL = (ProposalState.REJECTED, ProposalState.STALE, ProposalState.APPLIED)


@frozen
class ProposedPlan:
    """The encrypted part of a proposal: a saved plan, and how that was shown, redacted."""

    format: int
    """The format that `saved` was written in."""
    saved: Any = field(repr=False)
    """The `SavedPlan` as plain JSON, or None once the proposal can no longer be applied."""
    document: Mapping[str, Any]
    lines: tuple[Line, ...]
    dangers: tuple[Danger, ...]


class Proposals(SealedRepository):
    """The stored proposals. Change one only in a transaction that has locked out other writers before it read it."""

    def add(self, proposal: Proposal, basis: Mapping[str, object], plan: ProposedPlan) -> int:
        """Stores a proposal under the next id, and returns that. `basis` is what must not change before it is used."""
        query = tables.Proposal.insert(
            deployment=proposal.deployment,
            state=proposal.state.value,
            basis=to_text(basis),
            details=_details(proposal),
            sealed=self._cipher.seal(plan),
        )
        return self._database.insert(query)

    def put(self, proposal: Proposal) -> None:
        """Stores what has become of a proposal. One that can never be applied again loses its inputs and secrets."""
        columns: dict[str, object] = {"state": proposal.state.value, "details": _details(proposal)}
        if proposal.state in _FINAL:
            columns["sealed"] = self._cipher.seal(replace(self.plan(proposal.id), saved=None))
        self._database.change(tables.Proposal.update(**columns).where(tables.Proposal.id == proposal.id))

    def prune(self, kept: int) -> None:
        """Deletes all but the newest of the proposals that are neither open nor being applied."""
        table = tables.Proposal
        is_closed = table.state.not_in([*_OPEN, ProposalState.APPLYING.value])
        newest = table.select(table.id).where(is_closed).order_by(table.id.desc()).limit(kept)
        self._database.change(table.delete().where(is_closed, table.id.not_in(newest)))

    def get(self, proposal_id: int) -> Proposal:
        found = self._select(tables.Proposal.id == proposal_id) if 0 < proposal_id < 2**31 else []
        if not found:
            fix = "run 'director proposals' to see them"
            raise DirectorError(Code.ProposalNotFound, f"there is no proposal {proposal_id}", fix)
        return found[0]

    def of(self, deployment: str | None, only_open: bool = False) -> list[Proposal]:
        """The proposals for a deployment, or for all, the newest first."""
        table = tables.Proposal
        conditions = [table.deployment == deployment] if deployment else []
        return self._select(*conditions, *([table.state.in_(_OPEN)] if only_open else []))

    def open_bases(self) -> dict[int, dict[str, object]]:
        """The basis of each open proposal, by its id."""
        table = tables.Proposal
        rows = self._database.rows(table.select(table.id, table.basis).where(table.state.in_(_OPEN)))
        return {proposal_id: json.loads(basis) for proposal_id, basis in rows}

    def plan(self, proposal_id: int) -> ProposedPlan:
        table = tables.Proposal
        [(sealed,)] = self._database.rows(table.select(table.sealed).where(table.id == proposal_id))
        return self._cipher.open(sealed, ProposedPlan)

    def _select(self, *conditions: Any) -> list[Proposal]:
        table = tables.Proposal
        query = table.select(table.details, table.id, table.deployment, table.state).order_by(table.id.desc())
        rows = self._database.rows(query.where(*conditions) if conditions else query)
        return [
            decode(from_text(details) | dict(zip(_IN_COLUMNS, columns, strict=True)), Proposal)
            for details, *columns in rows
        ]


def _details(proposal: Proposal) -> str:
    return to_text({name: value for name, value in vars(proposal).items() if name not in _IN_COLUMNS})
