"""Runs the graph of a plan, giving each kind of step to the part that does it.

Those parts are imported by their first step, since an unchanged deploy needs none.
"""

from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, partial
from typing import TYPE_CHECKING

from director.clouds.session import for_each
from director.tasks import bosh_steps
from director.updater.context import InstanceInFlight, Rollout
from director.updater.link_listing import list_links
from director.updater.report import failure_of, write_timeline
from director.updater.scheduler import Node, Scheduler
from director.updater.step_progress import StepProgress
from director.updater.waits import Waits
from planners.deployments.history import RevisionStatus
from planners.deployments.records import owed_post_deploy
from planners.domain.change import Change, VmChange
from planners.domain.dns import DnsIds
from planners.domain.request import Verb
from planners.domain.state import Instance, JobState
from planners.domain.task_graph import Build, Step, StepKind, Wait
from planners.domain.timings import Activity
from planners.domain.verification import ErrandCheck
from planners.domain.versions import releases_in, stemcells_in
from planners.domain.vms import UnassignedVm
from planners.errors import DirectorError, errors_about
from planners.repair.failures import after_failure

if TYPE_CHECKING:
    from director.updater.compilation_pool import CompilationVmPool
    from director.updater.dns import DnsUpdater


class PlanExecutor:
    """Carries out a plan's steps through the scheduler, and records whether each deployment succeeded."""

    def __init__(self, rollout: Rollout) -> None:
        self._rollout = rollout
        graph = rollout.plan.graph
        self._steps = graph.steps
        self._parts = {part.deployment: part for part in rollout.plan.root.walk()}
        self._unfinished = set(self._parts)
        limited = zip(graph.steps, graph.step_limits(), strict=True)
        self._nodes = [Node(step.needs, limit, step.requires) for step, limit in limited]
        limits = [*graph.limits, rollout.session.connection.options.max_cloud_calls]
        self._scheduler = Scheduler(self._nodes, limits, self._perform, self._must_halt, graph.continues_on_failure)
        self._waits = Waits(rollout, lambda: self._scheduler.is_halting)
        self._progress = StepProgress(rollout.plan, rollout.task)
        self._dns: DnsUpdater | None = None

    async def run(self) -> None:
        rollout = self._rollout
        for deployment in self._parts:
            rollout.record_beginning(self._action_on(deployment), "deployment", deployment, deployment)
        self._dns = _dns_updater(rollout)
        await self._scheduler.run()
        if self._dns:
            await self._dns.close(has_failed=bool(self._unfinished))
        if self._unfinished:
            with suppress(DirectorError):
                self._give_up_waits()
        if not rollout.task.is_lost():
            with suppress(OSError):
                write_timeline(rollout.task.file("timeline"), rollout.plan, self._nodes)
        if self._unfinished:
            with suppress(DirectorError):  # What cannot be tidied now stays recorded, and the next run does it.
                await self._pool.close()
            if any(step.kind is StepKind.END_ERRAND for step in self._steps):
                from director.updater.errands import end_errands

                await end_errands(rollout)
            with suppress(DirectorError):
                await self._record_failure()
            raise failure_of(rollout.plan, self._nodes, rollout.task.id)

    @cached_property
    def _pool(self) -> "CompilationVmPool":
        from director.updater.compilation_pool import CompilationVmPool

        return CompilationVmPool(self._rollout)

    def _must_halt(self) -> bool:
        return self._rollout.task.is_cancelled() or self._waits.has_failure()

    def _give_up_waits(self) -> None:
        """Marks each wait that was sent a FAILURE as failed, even if the run did not get that far."""
        failures = self._waits.give_up()
        for step, node in zip(self._steps, self._nodes, strict=True):
            if step.kind is StepKind.WAIT:
                node.error = failures.get((step.deployment, step.label), node.error)

    async def _perform(self, position: int) -> None:
        step = self._steps[position]
        if step.kind is StepKind.UPDATE and isinstance(change := step.subject, Change) and change.vm is VmChange.SWAP:
            from director.updater.jobs import download_packages

            with self._rollout.task.bosh_steps(bosh_steps.downloading_packages(change.instance)):
                instance = InstanceInFlight(self._rollout, step.deployment, change.instance.id)
                with instance.timing(Activity.PREPARE):
                    await download_packages(instance, change)
        if self._dns:
            await self._dns.before(step)
        with self._progress.of(step) as saying, self._rollout.stopwatch.timing(step.deployment, *step.activity):
            await (self._finish(step.deployment) if step.kind is StepKind.FINISH else self._do(step, saying))
        if self._dns:
            self._dns.after(step)

    async def _do(self, step: Step, saying: Callable[[str], None]) -> None:
        rollout, deployment = self._rollout, step.deployment
        from director.updater.instance_updater import InstanceUpdater, create_vm, set_tags
        from director.updater.vms import delete_unassigned_vm

        match step.kind, step.subject:
            case StepKind.UPDATE, Change() as change:
                instance = InstanceInFlight(rollout, deployment, change.instance.id)
                await InstanceUpdater(instance, change, step.watch_ms, self._dns).run(saying)
            case StepKind.CREATE_VM, Change() as change:
                await create_vm(InstanceInFlight(rollout, deployment, change.instance.id), change)
            case StepKind.VERIFY, ErrandCheck() as check:
                from director.updater.errands import verify

                await verify(rollout, deployment, check)
            case StepKind.END_ERRAND, Change() as change:
                from director.updater.errands import end_errand

                await end_errand(rollout, deployment, change)
            case StepKind.CLEAN_UP, UnassignedVm() as unassigned:
                await delete_unassigned_vm(rollout, deployment, unassigned)
            case StepKind.COMPILE, Build() as build:
                await self._pool.compile(build)
            case StepKind.END_COMPILATION, _:
                await self._pool.close()
            case StepKind.ARM, Wait() as wait:
                await self._waits.arm(deployment, wait)
            case StepKind.WAIT, Wait() as wait:
                await self._waits.wait(deployment, wait, saying)
            case StepKind.TAG, _:
                await for_each(self._parts[deployment].retags, partial(set_tags, rollout, deployment))
            case StepKind.POST_DEPLOY, _:
                await self._post_deploy(deployment)

    async def _post_deploy(self, deployment: str) -> None:
        """Runs post-deploy wherever jobs are running. A repair or a resize runs it only where it has started them."""
        from director.updater.jobs import run_hook

        async def run_on(instance: Instance) -> None:
            with errors_about(instance.name):
                await run_hook(InstanceInFlight(self._rollout, deployment, instance.id), "post-deploy")

        instances = list(self._rollout.working_copy(deployment).instances.values())
        if self._rollout.plan.request.spares_the_rest:
            started = owed_post_deploy(self._rollout.plan, self._parts[deployment])
            instances = [instance for instance in instances if instance.id in started]
        await for_each([i for i in instances if i.vm and i.jobs is JobState.RUNNING and not i.ignored], run_on)

    async def _finish(self, deployment: str) -> None:
        rollout, outcome = self._rollout, self._parts[deployment].outcome
        working_copy, store = rollout.working_copy(deployment), rollout.store
        outcome = outcome and rollout.stopwatch.recorded_in(outcome)
        working_copy.put_state(replace(working_copy.state, record=outcome) if outcome else None)

        def end_revisions() -> None:
            store.signals.keep_only(deployment, outcome.conditions if outcome else ())
            store.revisions.end(deployment, RevisionStatus.SUCCEEDED, rollout.task.id)
            if outcome is None:
                store.revisions.record_deletion(deployment, rollout.task.id)
                store.link_listings.remove(deployment)
            elif rollout.plan.request.deploys and (source := self._parts[deployment].source):
                list_links(store, deployment, source)

        rollout.group_commit.unit_of_work.in_transaction(end_revisions)
        self._record_event(deployment)
        await rollout.group_commit.commit()
        self._unfinished.remove(deployment)

    async def _record_failure(self) -> None:
        rollout = self._rollout

        def end_revisions() -> None:
            for deployment in self._unfinished:
                rollout.store.revisions.end(deployment, RevisionStatus.FAILED, rollout.task.id)

        working_copies = [rollout.working_copy(deployment) for deployment in reversed(self._parts)]
        for working_copy in (working_copy for working_copy in working_copies if working_copy.name in self._unfinished):
            has_children = any(other.exists and other.record.parent == working_copy.name for other in working_copies)
            working_copy.put_record(rollout.stopwatch.recorded_in(working_copy.record))
            working_copy.put_state(after_failure(working_copy.state, rollout.plan.request, has_children))
            self._record_event(working_copy.name, "did not finish")
        rollout.group_commit.unit_of_work.in_transaction(end_revisions)
        await rollout.group_commit.commit()

    def _record_event(self, deployment: str, error: str | None = None) -> None:
        action = self._action_on(deployment)
        context = None
        if action != "delete":
            before = self._rollout.plan.before.deployments.get(deployment)
            after = self._rollout.working_copy(deployment).instances.values()
            context = {"before": _versions(before.instances if before else ()), "after": _versions(after)}
        self._rollout.record_event(
            action, "deployment", deployment, deployment=deployment, error=error, context=context
        )

    def _action_on(self, deployment: str) -> str:
        if self._rollout.plan.request.verb is Verb.EXPORT:
            return "compile"
        existed = deployment in self._rollout.plan.before.deployments
        return "delete" if self._parts[deployment].outcome is None else "update" if existed else "create"


def _versions(instances: Iterable[Instance]) -> dict[str, list[str]]:
    """Lists the releases and stemcells that instances run."""
    specs = [instance.applied for instance in instances if instance.applied]
    found = {"releases": releases_in(specs), "stemcells": stemcells_in(specs)}
    return {kind: sorted(map("/".join, pairs)) for kind, pairs in found.items()} if specs else {}


def _dns_updater(rollout: Rollout) -> "DnsUpdater | None":
    """Returns what sends the DNS records, unless this director has never had any."""
    if (rollout.plan.dns_ids or rollout.plan.before.dns_ids) == DnsIds():
        return None
    from director.updater.dns import DnsUpdater

    return DnsUpdater(rollout)
