"""Carries out a resize, and keeps the consumers of the group's links in step with it, also if it fails."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

from director.pipeline.drafted_plan import DraftedPlan
from director.pipeline.observations import signalled
from director.pipeline.redrafting import redrafting
from director.pipeline.runner import Operation, Result
from director.updater.report import RunFailedError
from planners.codes import Code
from planners.deployments.history import Revision, RevisionStatus
from planners.deployments.sizes import count_members, lists_members, shares_a_link
from planners.domain.change import Action
from planners.domain.plan import Plan
from planners.domain.request import Request, Verb
from planners.domain.scaling import Resize
from planners.errors import DirectorError, Problem, errors_about
from planners.warning_codes import CodedWarning, WarningCode
from planners.wording import command

_LOCK_SECONDS = 300
"""How long a resize waits for the lock of a consumer, which may be waiting for this one's."""
_CUT_OFF = (Code.LockLost, Code.StateUnusable)


@dataclass(eq=False)
class Resizer:
    """Resizes a group by one plan for its tree of deployments, and one for each other deployment that consumes it."""

    operation: Operation
    request: Request

    def __post_init__(self) -> None:
        self._workspace = self.operation.workspace
        self._store = self._workspace.store
        self._outside: dict[str, Operation] = {}
        self._has_begun = False

    def carry_out(self, wanted: Callable[[], Resize]) -> Result:
        """`wanted` is asked anew for each plan."""
        resize = wanted()
        try:
            result = self._run(self.operation, wanted, is_first=True)
        except DirectorError as failure:
            if self._has_begun and not self._is_cut_off(failure):
                outcome = self._catch_up_after_failure(resize)
                if isinstance(failure, RunFailedError):
                    failure.summary += (outcome,)
            raise
        self._try_each(self._outside_updates(resize))
        return result

    def members(self, group: str) -> int:
        """How many instances have joined a group of the operation's deployment, and are still there."""
        deployments, name = self._store.deployments, self.operation.deployment
        root = deployments.root(name)
        tree = list(deployments.snapshot(root).tree.values())
        return count_members(tree, name, group, signalled(self._workspace, root))

    def _catch_up_after_failure(self, resize: Resize) -> str:
        """Tells the consumers of the instances that have joined, and returns a line that says how that went."""
        updates = self._outside_updates(resize)
        if self.operation.last_reserved:
            self.operation.task.note("The resize failed; bringing the consumers up to date")
            updates.insert(0, partial(self._run, self.operation, lambda: replace(resize, only_consumers=True)))
        outcome = "list only instances that run and are to stay"
        try:
            self._try_each(updates)
        except DirectorError as error:
            outcome = f"could not be brought up to date: {error.problems[0].cause.rstrip('.')}"
        again = command("-d", resize.deployment, "scale", resize.group, str(resize.size))
        return f"Its consumers {outcome}. To finish the resize, run '{again}'."

    def _before_any_change(self, plan: Plan) -> None:
        """Takes the instances that are to go out of other deployments. If that fails, they stay."""
        self._has_begun = True
        leaving = frozenset(change.instance.id for change in plan.changes if change.action is Action.DELETE)
        if leaving and (resize := plan.request.resize):
            for update in self._outside_updates(replace(resize, leaving=leaving)):
                update()

    def _try_each(self, updates: Sequence[Callable[[], object]]) -> None:
        """Raises the failures only at the end, so that one broken consumer does not keep the others out of date."""
        problems: list[Problem] = []
        for update in updates:
            try:
                update()
            except DirectorError as failure:
                if self._is_cut_off(failure):
                    raise
                problems += failure.problems
        if problems:
            raise DirectorError.of(problems)

    def _is_cut_off(self, failure: DirectorError) -> bool:
        return failure.code in _CUT_OFF or self.operation.task.is_cancelled()

    def _outside_updates(self, resize: Resize) -> list[Callable[[], object]]:
        names = (name for name in self._outside_consumers(resize) if self._may_change(name, resize))
        return [partial(self._update_outside, name, resize) for name in names]

    def _update_outside(self, name: str, resize: Resize) -> None:
        if name not in self._outside:
            self._outside[name] = self.operation.also_on(name, _LOCK_SECONDS)
        self.operation.task.note(f"Checking {name!r}, which consumes a link of {resize.group!r}")
        with errors_about(f"consumer {name!r}"):
            self._outside[name].lock()
            self._run(self._outside[name], lambda: replace(resize, only_consumers=True))
        self.operation.task.result = f"/deployments/{resize.deployment}"

    def _outside_consumers(self, resize: Resize) -> list[str]:
        """The roots of the other trees in which an instance runs with one of the group's links."""
        deployments = self._store.deployments
        if not shares_a_link(deployments.record(resize.deployment), resize.group):
            return []
        roots = deployments.roots()
        others = deployments.readable([name for name, root in roots.items() if root != roots[resize.deployment]])
        return sorted({roots[name] for name, stored in others.items() if lists_members(stored, resize)})

    def _may_change(self, consumer: str, resize: Resize) -> bool:
        """Whether a consumer has succeeded once, and everyone who may resize the group may also change it."""
        owners, its_owners = (self._store.teams.of_deployment(name) or () for name in (resize.deployment, consumer))
        return set(owners) <= set(its_owners) and self._store.deployments.record(consumer).succeeded

    def _warnings(self, resize: Resize) -> Iterator[CodedWarning]:
        for name in self._outside_consumers(resize):
            if self._may_change(name, resize):
                outlook = "is updated too, by a plan of its own"
            else:
                outlook = "is left as it is until its next deploy, since it has other owners or has never succeeded"
            text = f"deployment {name!r} consumes a link of {resize.group!r}, and {outlook}"
            yield CodedWarning(WarningCode.RESIZE_CONSUMER, text)

    def _run(self, operation: Operation, wanted: Callable[[], Resize], is_first: bool = False) -> Result:
        """Carries out one plan, from the revision in force of the tree that the operation's deployment is in."""
        root = self._store.deployments.root(operation.deployment)
        with redrafting(self._workspace, root, lambda: self._in_force(root)) as make_plan:

            def drafted() -> DraftedPlan:
                resize = wanted()
                made = make_plan(replace(self.request, resize=resize, signalled=signalled(self._workspace, root)))
                return replace(made, plan=made.plan.with_warnings(list(self._warnings(resize)))) if is_first else made

            if is_first:
                return operation.carry_out(drafted, preflight=self._before_any_change)
            return operation.carry_out(drafted, ask=False)

    def _in_force(self, root: str) -> Revision:
        revisions = self._store.revisions
        revision, last = revisions.in_force(root), revisions.of(root)[-1]
        if revision is None or revision.status is not RevisionStatus.SUCCEEDED:
            cause = f"no deploy of {root!r} has succeeded yet; nothing was resized"
            raise DirectorError(Code.OperationFailed, cause, "finish its deploy first")
        if last != revision and last.verb == Verb.ROTATE:
            cause = f"a rotation in {root!r} was cut short, so a new instance may not be trusted; nothing was resized"
            raise DirectorError(Code.RotationBlocked, cause, "run the same 'director rotate' again first")
        return revision
