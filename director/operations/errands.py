"""Runs errands, on VMs made for the purpose or on the instances that they are colocated with."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from director.clouds.agent_logs import fetch_logs
from director.clouds.session import for_each
from director.operations.instances import drafting_in_force, rewrite
from director.options import Operator
from director.pipeline.runner import Operation, operating
from director.progress import BoshStep
from director.redaction import Redactor
from director.system.checksums import file_checksum
from director.tasks import bosh_steps
from director.updater.errands import run_errand_job
from director.workspace import Workspace
from planners.deployments.errands import ErrandRun, configuration_of, errand_names, plan_errand
from planners.deployments.outcome import state_after
from planners.domain.request import Request, Verb
from planners.domain.state import Instance
from planners.errors import errors_about

SKIPPED = "skipped - no changes detected"


@dataclass(frozen=True)
class ErrandResult:
    group: str
    index: int
    instance_id: str
    errand: str
    exit_code: int
    stdout: str
    stderr: str
    logs: Path | None
    """The errand's logs, as a gzipped tar in the blob folder."""


def errands(workspace: Workspace, deployment: str) -> list[str]:
    return errand_names(workspace.store.deployments.record(deployment))


def run_errand(
    workspace: Workspace,
    operator: Operator,
    deployment: str,
    name: str,
    targets: Sequence[str],
    keep_alive: bool,
    when_changed: bool,
) -> list[ErrandResult]:
    """Runs an errand and returns a result for each instance.

    An errand that exits with an error is a result, not a failure. The task keeps the results too.
    """
    with operating(workspace, operator, deployment, f"run errand {name} from deployment {deployment}") as operation:
        operation.wait_for_other_runs()
        allows_stopped = workspace.settings().allow_errands_on_stopped_instances
        plan_errand(workspace.store.deployments.get(deployment), name, targets, allows_stopped)
        operation.lock()
        runs = plan_errand(workspace.store.deployments.get(deployment), name, targets, allows_stopped)
        _end_interrupted(operation)
        if when_changed and _is_unchanged(operation, runs):
            operation.task.note(f"Errand {name} is skipped: nothing has changed since its last run, which succeeded")
            operation.task.result = SKIPPED
            return []
        if sum(len(run.ids) for run in runs) > 1:
            operation.task.note(f"Warning: {bosh_steps.ERRAND_ON_SEVERAL}")
        _remember(operation, runs[0].job, None)
        # Errand groups go first, so that nothing has run on a service's instances if their VMs cannot be made.
        by_run = {
            run: _run_in_group(operation, name, run, keep_alive) for run in sorted(runs, key=lambda r: not r.needs_vms)
        }
        results = [result for run in runs for result in by_run[run]]
        if not any(result.exit_code for result in results):
            _remember(operation, runs[0].job, {result.instance_id for result in results})
        operation.task.result = ", ".join(f"{r.group}/{r.index} exited with {r.exit_code}" for r in results)
        operation.task.write_result(map(_document_of, results))
        return results


def _document_of(result: ErrandResult) -> dict[str, object]:
    """A line of the task's result file, in the form that the `bosh` CLI reads."""
    logs = result.logs
    return {
        "instance": {"group": result.group, "id": result.instance_id},
        "errand_name": result.errand,
        "exit_code": result.exit_code,
        "stdout": result.stdout,
        "stderr": result.stderr,
        "logs": {"blobstore_id": logs and logs.name, "sha1": logs and file_checksum(logs, "sha1")},
    }


def _end_interrupted(operation: Operation) -> None:
    """Deletes the VMs that an interrupted errand left behind.

    Any plan would do that, but a colocated or skipped errand has no plan of its own.
    """
    workspace, deployment = operation.workspace, operation.deployment
    if any(instance.has_errand_resources for instance in workspace.store.deployments.get(deployment).instances):
        operation.carry_out_from_state(Request(Verb.REPAIR, converge=False))


def _is_unchanged(operation: Operation, runs: Sequence[ErrandRun]) -> bool:
    workspace, deployment = operation.workspace, operation.deployment
    stored = workspace.store.deployments.get(deployment)

    def would_run_on(run: ErrandRun) -> list[Instance]:
        if not run.needs_vms:
            return run.instances_among(stored.instances)
        request = Request(Verb.BEGIN_ERRAND, run.group)
        with drafting_in_force(workspace, deployment) as make_plan:
            return run.instances_among(state_after(make_plan(request).plan).deployments[deployment].instances)

    last = stored.record.errand_successes.get(runs[0].job)
    return last is not None and last == configuration_of(i for run in runs for i in would_run_on(run))


def _remember(operation: Operation, job: str, succeeded_on: set[str] | None) -> None:
    """Records the configuration with which an errand succeeded, for --when-changed, or with None forgets it.

    It is forgotten before each run, so that a run that is cut short counts as failed.
    """
    stored = operation.workspace.store.deployments.get(operation.deployment)
    successes = {other: ran for other, ran in stored.record.errand_successes.items() if other != job}
    if succeeded_on:
        successes[job] = configuration_of(i for i in stored.instances if i.id in succeeded_on)
    if successes != stored.record.errand_successes:
        rewrite(operation, stored, replace(stored, record=replace(stored.record, errand_successes=successes)))


def _run_in_group(operation: Operation, name: str, run: ErrandRun, keep_alive: bool) -> list[ErrandResult]:
    workspace, deployment = operation.workspace, operation.deployment
    try:
        if run.needs_vms:
            request = Request(Verb.BEGIN_ERRAND, run.group, keep_alive=keep_alive)
            with drafting_in_force(workspace, deployment) as make_plan:
                operation.carry_out(lambda: make_plan(request), ask=False)
        instances = run.instances_among(workspace.store.deployments.get(deployment).instances)
        redact = Redactor(workspace.store, workspace.store.deployments.root(deployment), only_credentials=True)
        return operation.session.run(for_each(instances, lambda each: _run_on(operation, each, name, run.job, redact)))
    finally:
        if run.needs_vms and not keep_alive:
            with operation.task.uncancellable():
                operation.carry_out_from_state(Request(Verb.END_ERRAND, run.group, converge=False))


async def _run_on(operation: Operation, instance: Instance, name: str, job: str, redact: Redactor) -> ErrandResult:
    assert instance.vm is not None
    agent = operation.session.agent(operation.deployment, instance.name, instance.vm)
    task, in_bosh = operation.task, BoshStep("Running errand", bosh_steps.label_of(instance))
    with task.step("Running errand", f"{job} on {instance.name}", in_bosh=in_bosh), errors_about(instance.name):
        outcome = await run_errand_job(operation.session, task, operation.deployment, instance, name, job)
        with task.bosh_steps(bosh_steps.fetching_logs(instance)):
            logs = await fetch_logs(agent, operation.workspace.blobs)
    output = outcome["exit_code"], redact(outcome.get("stdout") or ""), redact(outcome.get("stderr") or "")
    return ErrandResult(instance.group, instance.index, instance.id, job, *output, logs)
