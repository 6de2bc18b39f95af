"""The one path from a request to a changed deployment: plan, confirm, lock, reserve, apply."""

import random
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from dataclasses import dataclass
from functools import cached_property

from director.clouds.interrupted import wait_for_calls
from director.clouds.session import Session, cloud_session
from director.operations.drafts import Draft, Proposal, basis_of
from director.options import Operator
from director.redaction import Redactor
from director.tasks.lease import Lease, leased
from director.tasks.running import RunningTask, running_task
from director.updater.journal import Journal
from director.updater.rollout import Rollout
from director.updater.steps import GraphRun
from director.workspace import Workspace
from models.database import ConflictError
from models.deployments import lineage
from models.ledger import Ledger
from planners.addresses.repository import AddressTakenError
from planners.codes import Code
from planners.errors import DirectorError
from planners.plan import Plan
from planners.request import Request
from planners.views.document import fingerprint

_MOST_PLANS = 100
_LONGEST_PAUSE_SECONDS = 0.1


@dataclass(frozen=True)
class Result:
    task: int
    plan: Plan
    """What was done."""


class Operation:
    """One task under one lock. Neither exists until something is about to change, so a bad request leaves no trace."""

    def __init__(
        self, workspace: Workspace, operator: Operator, deployment: str, description: str, stack: ExitStack
    ) -> None:
        self.workspace = workspace
        self.operator = operator
        self.deployment = deployment
        self.last_reserved: Plan | None = None
        self._description = description
        self._stack = stack
        self._lock_name = lineage(deployment, workspace.store.deployments.records())[-1]

    @cached_property
    def task(self) -> RunningTask:
        return self._stack.enter_context(
            running_task(self.workspace, self.operator, self._description, self.deployment)
        )

    def lock(self) -> Lease:
        """Nested deployments share the lock of their root."""
        return self._lease

    @cached_property
    def session(self) -> Session:
        lease = self.lock()
        session = self._stack.enter_context(cloud_session(self.workspace, self.task, lease.check))
        session.wire.redact = Redactor(self.workspace.store, self._lock_name)
        return session

    def wait_for_other_runs(self) -> None:
        """What is read in the middle of another run's work would be worth nothing. A killed run's calls may go on."""
        if self.workspace.store.locks.holder(self._lock_name):
            self.lock()
        wait_for_calls(self.workspace, self._lock_name, lambda: self.session)

    def carry_out(
        self,
        draft: Draft,
        request: Request,
        ask: bool = True,
        vet: Callable[[Proposal], None] = lambda proposal: None,
        preflight: Callable[[Plan], None] = lambda plan: None,
    ) -> Result:
        """If another run gets in between the plan and its reservation, plan again; ask again only if that differs.

        `vet` may refuse a proposal before it is shown, and `preflight` a confirmed plan before anything changes.
        """
        self.wait_for_other_runs()
        agreed: Plan | None = None
        for remaining in reversed(range(_MOST_PLANS)):
            proposal = draft.propose(request)
            vet(proposal)
            plan = proposal.plan
            if ask and (agreed is None or fingerprint(agreed) != fingerprint(plan)) and not self.operator.confirm(plan):
                raise DirectorError(Code.TaskCancelled, "stopped; nothing was changed")
            agreed = plan
            self.lock()
            try:
                self._refuse_if_moved(proposal)
                preflight(plan)
                self._apply(proposal)
            except (ConflictError, AddressTakenError) as conflict:
                if not remaining:
                    raise
                self.task.log.info("planning again", because=conflict.problems[0].cause)
                time.sleep(random.uniform(0, _LONGEST_PAUSE_SECONDS))
            else:
                break
        return Result(self.task.id, plan)

    @cached_property
    def _lease(self) -> Lease:
        task = self.task
        return self._stack.enter_context(leased(self.workspace.store, self._lock_name, task, self.workspace.options))

    def _refuse_if_moved(self, proposal: Proposal) -> None:
        store = self.workspace.store
        for what, now in basis_of(
            self.workspace, proposal.plan, store.deployments.stamps(), store.configs.current()
        ).items():
            if now != proposal.basis[what]:
                raise ConflictError.about(what)

    def _apply(self, proposal: Proposal) -> None:
        plan, session = proposal.plan, self.session
        self.task.raise_if_cancelled()
        with self._listening_for_signals(plan):
            journal = Journal(self._reserve(proposal))
            self.last_reserved = plan
            session.run(GraphRun(Rollout(plan, self.workspace, session, self.task, journal, proposal.renderer)).run())
        self.task.result = f"/deployments/{self.deployment}"

    def _reserve(self, proposal: Proposal) -> Ledger:
        """In one transaction: the revision, its inputs, every address, and the intent for every instance."""
        store, plan = self.workspace.store, proposal.plan
        stored = {part.deployment: plan.before.deployments.get(part.deployment) for part in plan.root.walk()}
        ledger = Ledger(store.database, store.sealer, stored, proposal.renderer.files, self.lock().renew)
        store_inputs = proposal.copy_inputs()
        ledger.also(store.database.take_turns)  # With the deletion of a release or stemcell that this plan uses.
        ledger.also(lambda: self._refuse_if_moved(proposal))
        ledger.also(lambda: store_inputs(self.task.id))
        orphaned = {orphan.disk.id for orphan in plan.before.orphaned_disks}
        for part in plan.root.walk():
            ledger.deployments[part.deployment].put_state(part.reserved)
            for disk in (change.instance.disk for change in part.instances):
                if disk and disk.id in orphaned:
                    ledger.claim_orphan(disk.id)
        ledger.flush()
        return ledger

    def _listening_for_signals(self, plan: Plan) -> AbstractContextManager[object]:
        if self.operator.task is not None:  # The server that queued it takes them, perhaps on another machine.
            return nullcontext()
        parts = list(plan.root.walk())
        if any(part.waits or (part.record.conditions and any(c.starts for c in part.instances)) for part in parts):
            from director.signals.endpoint import listening

            return listening(self.workspace)
        return nullcontext()


@contextmanager
def operating(workspace: Workspace, operator: Operator, deployment: str, description: str) -> Iterator[Operation]:
    with ExitStack() as stack:
        operation = Operation(workspace, operator, deployment, description, stack)
        if operator.task is not None:
            operation.task.raise_if_cancelled()
        yield operation
