"""Plans from what is stored: from the records alone, or from a revision that is chosen anew for each plan."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cache, partial
from typing import TYPE_CHECKING

from director.clouds.stemcells import refuse_missing_stemcells
from director.pipeline.drafted_plan import DraftedPlan, MakePlan, basis_of
from director.pipeline.lookups import stored_job_archive
from director.pipeline.observations import observe
from director.pipeline.planning import drafting_revision, pinning_of
from director.templates.renderer import TemplateRenderer
from director.workspace import Workspace
from models.deployments import not_found
from models.variables import RETIRED_SCOPE, ROTATIONS_SCOPE
from planners.deployments.deletion import plan_deletion
from planners.deployments.from_state import plan_in_place
from planners.deployments.history import Revision
from planners.domain.request import Request, Verb

if TYPE_CHECKING:
    from director.pipeline.planned_rotations import Advance


@contextmanager
def drafting_state(workspace: Workspace, deployment: str) -> Iterator[MakePlan]:
    """Yields a function that plans from the stored records alone."""

    def make_plan(request: Request) -> DraftedPlan:
        snapshot = workspace.store.deployments.snapshot(deployment)
        if deployment not in snapshot.state.deployments:
            raise not_found(deployment, snapshot.state.deployments)
        planner = plan_deletion if request.verb is Verb.DELETE else plan_in_place
        observations = observe(workspace, snapshot)
        state = snapshot.state
        plan = planner(deployment, state, request, observations)
        pinning = pinning_of(workspace)
        if pinning and pinning.is_needed_by(plan):  # So deleting and stopping work while the config server is down.
            state = pinning.state(state, workspace.store.deployments.tree(deployment))
            plan = planner(deployment, state, request, observations)
        else:
            pinning = None
        if workspace.store.variables.has_any(ROTATIONS_SCOPE, RETIRED_SCOPE):
            from director.pipeline.stale_starts import without_stale_starts

            plan = without_stale_starts(workspace.store, plan, lambda r: planner(deployment, state, r, observations))
        refuse_missing_stemcells(workspace, plan)
        basis = basis_of(workspace, plan, snapshot.stamps, workspace.store.configs.current())
        drafted = DraftedPlan(plan, basis, renderer)
        return pinning.with_pins(drafted, snapshot.state) if pinning else drafted

    with TemplateRenderer(partial(stored_job_archive, workspace)) as renderer:
        yield make_plan


@contextmanager
def redrafting(
    workspace: Workspace, deployment: str, choose: Callable[[], Revision | None], advance: "Advance | None" = None
) -> Iterator[MakePlan]:
    """Yields a function that plans the revision which `choose` returns, or the stored records if it returns None.

    A revision that is chosen again keeps its draft, so that new instances keep their ids and nobody is asked twice.
    """
    with ExitStack() as stack:

        @cache
        def draft_of(revision: Revision | None) -> MakePlan:
            if revision is None:
                return stack.enter_context(drafting_state(workspace, deployment))
            draft = stack.enter_context(drafting_revision(workspace, revision))
            draft.advance = advance
            return draft.make_plan

        yield lambda request: draft_of(choose())(request)
