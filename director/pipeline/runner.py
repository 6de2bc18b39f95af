"""The one path from a request to a changed deployment: plan, confirm, lock, reserve, apply."""

import random
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from dataclasses import replace
from functools import cached_property

from director.clouds.drivers import traits_of
from director.clouds.interrupted import wait_for_calls
from director.clouds.session import Session, cloud_session
from director.options import Operator
from director.pipeline.damaged_packages import check_packages
from director.pipeline.disk_confirmation import confirm_disks, record_replaced_disks
from director.pipeline.drafted_plan import DraftedPlan, basis_of, stamp_name
from director.pipeline.rules import permit, record_overrides
from director.pipeline.scan import refuse_missing_disks, with_damage
from director.tasks.lease import Lease, leased
from director.tasks.running import RunningTask, running_task
from director.updater.context import Rollout
from director.updater.executor import PlanExecutor
from director.updater.group_commit import GroupCommit
from director.updater.report import RunFailedError
from director.workspace import Workspace
from models.database import ConflictError
from models.unit_of_work import UnitOfWork
from planners.checks.disks import refuse_unconfirmed_disks
from planners.codes import Code
from planners.deployments.prerequisites import needed_stemcells
from planners.domain.plan import Plan
from planners.domain.request import Request
from planners.domain.rules import Authority, Breach
from planners.errors import DirectorError
from planners.frozen import frozen
from planners.networks.ip_repository import AddressTakenError
from planners.repair.disks import DiskCheck
from planners.views.document import fingerprint

_MOST_PLANS = 100
_LONGEST_PAUSE_SECONDS = 0.1


@frozen
class Result:
    task: int
    plan: Plan
    """The plan that was carried out."""


class Operation:
    """One task under one deployment's lock, which carries out plans.

    Neither the task nor the lock exists until something is about to change, so a bad request leaves no trace.
    """

    def __init__(
        self, workspace: Workspace, operator: Operator, deployment: str, description: str, stack: ExitStack
    ) -> None:
        self.workspace = workspace
        self.operator = operator
        self.deployment = deployment
        self.authority = Authority(operator.overrides)
        self.last_reserved: Plan | None = None
        self._description = description
        self._stack = stack
        self._lock_name = workspace.store.deployments.root(deployment)

    @cached_property
    def task(self) -> RunningTask:
        return self._stack.enter_context(
            running_task(self.workspace, self.operator, self._description, self.deployment)
        )

    def also_on(self, deployment: str, lock_seconds: float) -> "Operation":
        """An operation on another deployment, in this task. It waits at most `lock_seconds` for that one's lock."""
        options = self.workspace.options
        workspace = self.workspace.with_options(replace(options, lock_timeout=min(options.lock_timeout, lock_seconds)))
        other = Operation(workspace, self.operator, deployment, self._description, self._stack)
        other.task, other.authority = self.task, self.authority
        return other

    def lock(self) -> Lease:
        """Takes the deployment's lock, unless it is held already. Nested deployments share the lock of their root."""
        lease, deployments = self._lease, self.workspace.store.deployments
        if deployments.find(self.deployment) and deployments.root(self.deployment) != self._lock_name:
            cause = f"another run has deployed {self.deployment!r} with another parent meanwhile; nothing was changed"
            raise DirectorError(Code.StateMoved, cause, "run the same command again")
        return lease

    @cached_property
    def session(self) -> Session:
        lease = self.lock()
        return self._stack.enter_context(cloud_session(self.workspace, self.task, lease.check))

    def wait_for_other_runs(self) -> None:
        """Waits for a run that holds the lock, and for the CPI calls that a killed run left running.

        A plan made in the middle of their work would be out of date at once.
        """
        if self.workspace.store.locks.holder(self._lock_name):
            self.lock()
        wait_for_calls(self.workspace, self._lock_name, lambda: self.session)

    def confirm_disks(self) -> dict[str, DiskCheck]:
        """After a restore, takes the lock and checks the disks. It returns the doubts that remain, by instance id."""
        deployments = self.workspace.store.deployments
        record_replaced_disks(self.workspace, self.deployment, lambda: self.lock().renew)
        if deployments.with_unconfirmed_disks().isdisjoint(deployments.tree(self.deployment)):
            return {}
        return confirm_disks(self.workspace, self.session, self.deployment, self.lock().renew)

    def with_damage(self, request: Request) -> Request:
        """Returns the request with the damage that `--fix` is to mend, as found under the lock."""
        if not self.workspace.store.deployments.stamps([self.deployment]):
            return request
        self.confirm_disks()
        return with_damage(self.workspace, self.session, self.deployment, request)

    def carry_out(
        self,
        make_plan: Callable[[], DraftedPlan],
        ask: bool = True,
        preflight: Callable[[Plan], None] = lambda plan: None,
    ) -> Result:
        """Plans, asks, takes the lock and applies the plan. It then raises the errors of what the plan had to leave.

        If another run gets in between the plan and its reservation, `make_plan` is called again, so it must itself read
        everything that the plan depends on. The operator is asked again only if the new plan differs. `preflight` may
        refuse a confirmed plan before anything changes.
        """
        self.wait_for_other_runs()
        doubts = self.confirm_disks()
        agreed: Plan | None = None
        for remaining in reversed(range(_MOST_PLANS)):
            version = self._version()
            drafted = make_plan()
            refuse_unconfirmed_disks(drafted.plan, doubts)
            plan, overridden = permit(self.workspace, drafted.plan, self.authority)
            self._refuse_vm_releases(drafted)
            if ask and (agreed is None or fingerprint(agreed) != fingerprint(plan)) and not self.operator.confirm(plan):
                raise DirectorError(Code.TaskCancelled, "stopped; nothing was changed")
            agreed = plan
            self.lock()
            self.wait_for_other_runs()
            try:
                if self._version() != version:
                    raise ConflictError.about(stamp_name(self.deployment))
                self._refuse_if_moved(drafted)
                self._refuse_if_links_moved(drafted)
                self._refuse_if_orphans_moved(plan)
                preflight(plan)
                check_packages(self.workspace, plan, self.task)
                self.session.run(refuse_missing_disks(self.session, plan))
                if drafted.complete:
                    drafted = drafted.complete(self.task)
                    plan = replace(drafted.plan, all_warnings=plan.all_warnings)
                self._apply(drafted, overridden)
            except (ConflictError, AddressTakenError) as conflict:
                if not remaining:
                    raise
                self.task.log("planning again", because=conflict.problems[0].cause)
                time.sleep(random.uniform(0, _LONGEST_PAUSE_SECONDS))
            except RunFailedError as failure:
                failure.problems += plan.errors
                raise
            else:
                break
        if plan.errors:
            raise DirectorError.of(plan.errors)
        return Result(self.task.id, plan)

    def carry_out_from_state(self, request: Request, ask: bool = False) -> Result:
        """Carries out a request that is planned from the stored records alone."""
        from director.pipeline.redrafting import drafting_state

        with drafting_state(self.workspace, self.deployment) as make_plan:
            return self.carry_out(lambda: make_plan(request), ask)

    @cached_property
    def _lease(self) -> Lease:
        task = self.task
        return self._stack.enter_context(leased(self.workspace.store, self._lock_name, task, self.workspace.options))

    def _version(self) -> tuple[str | None, int]:
        """A value that differs after any run on the deployment, even if it neither existed before nor exists now."""
        store = self.workspace.store
        return store.deployments.stamps([self.deployment]).get(self.deployment), max(
            (r.number for r in store.revisions.of(self.deployment)), default=0
        )

    def _refuse_vm_releases(self, drafted: DraftedPlan) -> None:
        if traits_of(self.workspace).shares_host_system:
            from director.pipeline.vm_releases import refuse_vm_releases

            refuse_vm_releases(self.workspace, drafted.plan, drafted.incoming)

    def _refuse_if_moved(self, drafted: DraftedPlan) -> None:
        store = self.workspace.store
        stamps = store.deployments.stamps(drafted.plan.deployment_names)
        for what, now in basis_of(self.workspace, drafted.plan, stamps, store.configs.current()).items():
            if now != drafted.basis[what]:
                raise ConflictError.about(what)

    def _refuse_if_links_moved(self, drafted: DraftedPlan) -> None:
        """Raises a conflict if another deployment no longer shares the links that the plan read from it."""
        plan, before = drafted.plan, drafted.before
        providers = {name for part in plan.root.walk() if part.source for name in part.source.links}
        for name in providers.intersection(before.deployments):
            record = self.workspace.store.deployments.find(name)
            if record is None or record.shared_links != before.deployments[name].record.shared_links:
                raise ConflictError.about(f"a link that {name!r} shares")

    def _refuse_if_orphans_moved(self, plan: Plan) -> None:
        """Raises a conflict if an orphaned disk that the plan gives to an instance has been deleted or taken."""
        taken = {disk.id for change in plan.changes for disk in change.instance.disks}
        left = {orphan.disk.id for orphan in self.workspace.store.deployments.orphaned_disks(with_doomed=False)}
        for disk in (orphan.disk for orphan in plan.before.orphaned_disks):
            if disk.id in taken and disk.id not in left:
                raise ConflictError.about(f"the orphaned disk {disk.cid}")

    def _apply(self, drafted: DraftedPlan, overridden: Sequence[Breach]) -> None:
        plan, session = drafted.plan, self.session
        self.task.raise_if_cancelled()
        if any(needed_stemcells(plan)):
            session.run(session.cloud.prepare_for_vms())
        with self._listening_for_signals(plan):
            group_commit = GroupCommit(self._reserve(drafted, overridden))
            self.last_reserved = plan
            session.run(
                PlanExecutor(Rollout(plan, self.workspace, session, self.task, group_commit, drafted.renderer)).run()
            )
        self.task.result = f"/deployments/{self.deployment}"

    def _reserve(self, drafted: DraftedPlan, overridden: Sequence[Breach]) -> UnitOfWork:
        """Stores the revision, its inputs, every address and the intent for every instance, in one transaction."""
        store, plan = self.workspace.store, drafted.plan
        stored = {part.deployment: drafted.before.deployments.get(part.deployment) for part in plan.root.walk()}
        unit_of_work = UnitOfWork(
            store.database, store.cipher, stored, drafted.renderer.files, self.lock().renew, drafted.conceal
        )
        store_inputs = drafted.copy_inputs()
        # The lock keeps out the deletion of a release or stemcell that this plan uses.
        unit_of_work.in_transaction(store.database.lock_writers)
        unit_of_work.in_transaction(lambda: self._refuse_if_moved(drafted))
        unit_of_work.in_transaction(lambda: store_inputs(self.task.id))
        about = {"task": self.task.id, "deployment": self.deployment}
        unit_of_work.in_transaction(lambda: record_overrides(store, self.operator, overridden, **about))
        if dns_ids := plan.dns_ids:
            unit_of_work.in_transaction(lambda: store.dns.claim_ids(plan.before.dns_ids, dns_ids))
        orphaned = {orphan.disk.id for orphan in plan.before.orphaned_disks}
        for part in plan.root.walk():
            unit_of_work.deployments[part.deployment].put_state(part.reserved)
            for disk in (disk for change in part.instances for disk in change.instance.disks):
                if disk.id in orphaned:
                    unit_of_work.claim_orphan(disk.id)
        unit_of_work.flush()
        return unit_of_work

    def _listening_for_signals(self, plan: Plan) -> AbstractContextManager[object]:
        if self.operator.task is not None or self.workspace.client:  # The server takes them, perhaps elsewhere.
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
