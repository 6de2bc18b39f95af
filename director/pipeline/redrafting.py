"""Plans a stored revision, which is chosen anew each time that the plan is made."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cache

from director.pipeline.planning import Draft, Proposal, drafting_revision, drafting_state
from director.workspace import Workspace
from planners.deployments.history import Revision
from planners.domain.request import Request

Propose = Callable[[Request], Proposal]


@contextmanager
def redrafting(workspace: Workspace, deployment: str, choose: Callable[[], Revision | None]) -> Iterator[Propose]:
    """Yields a function that plans the revision which `choose` returns, or the stored records if it returns None.

    A revision that is chosen again keeps its draft, so that new instances keep their ids and nobody is asked twice.
    """
    with ExitStack() as stack:

        @cache
        def draft_of(revision: Revision | None) -> Draft:
            if revision is None:
                return stack.enter_context(drafting_state(workspace, deployment))
            return stack.enter_context(drafting_revision(workspace, revision))

        yield lambda request: draft_of(choose()).propose(request)
