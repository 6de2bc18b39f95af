"""Makes plans that take the agents' word over the records for whether jobs are running."""

from contextlib import nullcontext
from dataclasses import replace

from director.clouds.session import Session, cloud_session, for_each
from director.pipeline.drafted_plan import DraftedPlan, MakePlan
from director.pipeline.runner import Operation
from director.pipeline.scan import agent_state
from director.workspace import Workspace
from planners.domain.plan import Plan
from planners.domain.request import Request
from planners.repair.drift import drift_of, refuse_drift, refuse_silent, to_ask, warn_of_silent, with_drift


class Refresh:
    """Asks the agents that a plan relies on, all at once, and remembers their answers for the checks that follow."""

    def __init__(self, workspace: Workspace, operation: Operation | None = None, unattended: bool = False) -> None:
        """An `operation` that is queued or `unattended` asks under its lock, since nobody is to confirm its plan."""
        self._workspace = workspace
        self._queued = operation if operation and (unattended or operation.operator.task is not None) else None
        self._reported: dict[str, str | None] = {}

    def make_plan(self, make_plan: MakePlan, request: Request) -> DraftedPlan:
        """Plans from the records, and plans again only if an agent contradicts them.

        So a bad manifest is refused before any agent is waited for, and no VM is asked that is to go anyway.
        """
        self._reported = {}
        drafted = make_plan(request)
        while drift := drift_of(drafted.plan, self._ask(drafted.plan)):
            request = with_drift(request, drift)
            drafted = make_plan(request)
        return replace(drafted, plan=warn_of_silent(drafted.plan, self._reported))

    def check(self, plan: Plan) -> None:
        """Refuses the plan that was last made if it needs an agent that did not answer."""
        refuse_silent(plan, self._reported)

    def check_saved(self, plan: Plan, session: Session) -> None:
        """Refuses a saved plan, which may not grow, if the agents' answers call for more than it does."""
        self._reported = {}
        refuse_silent(plan, self._ask(plan, session))
        refuse_drift(plan, self._reported)

    def _ask(self, plan: Plan, open_session: Session | None = None) -> dict[str, str | None]:
        if unasked := [(name, i) for name, i in to_ask(plan) if i.id not in self._reported]:
            open_session = self._queued.session if self._queued else open_session
            with nullcontext(open_session) if open_session else cloud_session(self._workspace) as session:
                states = session.run(for_each(unasked, lambda pair: agent_state(session, *pair)))
            for (_, instance), state in zip(unasked, states, strict=True):
                self._reported[instance.id] = None if state is None else str(state.get("job_state"))
        return self._reported
