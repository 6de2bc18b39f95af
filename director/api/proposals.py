"""The methods of `Director` that propose a change, review it and apply it."""

from __future__ import annotations

from typing import TYPE_CHECKING, Unpack

from director.api.base import DeployFlags, MethodGroup, deploy_request
from director.credentials.sources import Sources
from director.pipeline.inputs import read_manifest
from planners.codes import Code
from planners.errors import DirectorError

if TYPE_CHECKING:
    from director.operations.proposals import ProposalDetails
    from director.pipeline.runner import Result
    from planners.domain.plan import Plan
    from planners.domain.proposals import Proposal
    from planners.manifests.loading import Document
    from planners.views.comparison import Difference


class ProposalMethods(MethodGroup):
    def propose(
        self,
        manifest: Document,
        *,
        message: str = "",
        deployment: str | None = None,
        sources: Sources | None = None,
        **flags: Unpack[DeployFlags],
    ) -> ProposalDetails:
        """Plans a manifest with the stored releases, and stores the plan for another admin to approve.

        With `deployment`, the manifest of any other is refused.
        """
        from director.operations import proposing

        submission = read_manifest(manifest, sources or Sources(), None, self._operator.reads_files)
        if deployment not in (None, submission.deployment):
            cause = f"the deployment is {deployment!r}, but the manifest is that of {submission.deployment!r}"
            raise DirectorError(Code.BadUsage, cause, "leave out -d, or give the right manifest")
        request = deploy_request(flags)
        return proposing.propose(self._workspace, self._operator, submission, request, message)

    def proposals(self, deployment: str | None = None, *, only_open: bool = False) -> list[Proposal]:
        """Lists the proposals, the newest first."""
        from director.operations import proposals

        return proposals.list_proposals(self._workspace, deployment, only_open)

    def proposal(self, proposal: int) -> ProposalDetails:
        """Returns a proposal with its redacted plan, which is not made again."""
        from director.operations import proposals

        return proposals.show_proposal(self._workspace, proposal)

    def plan_proposal(self, proposal: int) -> Plan:
        """Makes the plan of an open proposal again, so that a reviewer can see its values."""
        from director.operations import proposing

        return proposing.plan_of_proposal(self._workspace, proposal)

    def diff_proposal(self, proposal: int, *, redact: bool = True) -> list[Difference]:
        """Says how the manifest of an open proposal differs from the one in force."""
        from director.operations import proposing

        return proposing.diff_proposal(self._workspace, proposal, redact)

    def approve(self, proposal: int) -> Proposal:
        from director.operations import proposals

        return proposals.approve(self._workspace, self._operator, proposal)

    def reject(self, proposal: int, *, reason: str = "") -> Proposal:
        from director.operations import proposals

        return proposals.reject(self._workspace, self._operator, proposal, reason)

    def apply_proposal(self, proposal: int) -> Result:
        """Does exactly what an approved proposal says, or refuses because the state has moved."""
        from director.operations import proposing

        return proposing.apply_proposal(self._workspace, self._operator, proposal)
