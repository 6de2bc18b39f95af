"""Runs an errand on an instance, for `run-errand` and for the verification of an update."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from director.clouds.session import Session, for_each
from director.redaction import Redactor
from director.tasks import bosh_steps
from director.tasks.running import RunningTask
from director.updater.context import InstanceInFlight, Rollout
from director.updater.disk_queries import absent_disks
from director.updater.instance_updater import InstanceUpdater
from planners.codes import Code
from planners.domain.change import Change
from planners.domain.state import Instance
from planners.domain.task_graph import StepKind
from planners.domain.verification import ErrandCheck
from planners.domain.vms import VmStatus
from planners.errors import DirectorError, errors_about
from planners.wording import command

_MOST_LINES, _MOST_CHARACTERS = 20, 4096


async def run_errand_job(
    session: Session, task: RunningTask, deployment: str, instance: Instance, name: str, job: str
) -> Mapping[str, Any]:
    """Runs the job of the errand `name`, and returns the agent's answer, which may hold secrets."""
    assert instance.vm is not None
    if absent := await absent_disks(session, deployment, instance):
        cause = f"its disk {absent[0].cid} is not {absent[0].in_use().attachment}, so the errand would not see its data"
        fix = f"run '{command('-d', deployment, 'cloud-check')}', and then this again"
        raise DirectorError(Code.AgentDiskOutOfSync, cause, fix)
    with task.audited("run", "errand", name, deployment=deployment, instance=bosh_steps.label_of(instance)) as context:
        outcome: Mapping[str, Any] = await session.agent(deployment, instance.name, instance.vm).ask("run_errand", job)
        context["exit_code"] = outcome["exit_code"]
    return outcome


async def verify(rollout: Rollout, deployment: str, check: ErrandCheck) -> None:
    """Runs a group's verifying errand, and records the instances as verified if it passes on every host."""
    errand, job = check.verification.errand, check.verification.job
    records = rollout.working_copy(deployment).instances

    async def run_on(host: Instance) -> None:
        with errors_about(f"errand {errand!r} on {host.name}"):
            outcome = await run_errand_job(rollout.session, rollout.task, deployment, host, errand, job)
        if outcome["exit_code"]:
            redact = Redactor(rollout.store, rollout.store.deployments.root(deployment), only_credentials=True)
            output = "".join(_end_of(stream, redact(outcome.get(stream) or "")) for stream in ("stdout", "stderr"))
            cause = f"errand {errand!r} exited with {outcome['exit_code']} on {host.name}"
            cause += output or ", and printed nothing"
            raise DirectorError(Code.RunErrandError, cause, "correct the fault, or the errand, and run this again")

    await for_each([records[host] for host in check.hosts], run_on)
    for instance_id in check.instances:
        instance = InstanceInFlight(rollout, deployment, instance_id)
        instance.put(instance.record.marked(unverified=False))
    await rollout.group_commit.commit()


def _end_of(stream: str, text: str) -> str:
    lines = text.strip()[-_MOST_CHARACTERS:].expandtabs().splitlines()
    shown = "".join(f"\n    {line}" for line in lines[-_MOST_LINES:])
    is_cut = len(lines) > _MOST_LINES or len(text.strip()) > _MOST_CHARACTERS
    return shown and f"\n  {'the end of ' * is_cut}its {stream}:{shown}"


async def end_errand(rollout: Rollout, deployment: str, change: Change) -> None:
    """Deletes a VM that was made for verification, and frees its addresses. One that is half made is left on record."""
    instance = InstanceInFlight(rollout, deployment, change.instance.id)
    if instance.record.vm and instance.vm.status is VmStatus.READY:
        await InstanceUpdater(instance, change, (0, 0), None).run(lambda state: None)
    if instance.record.vm is None:
        await instance.commit(reserved={}, errand_only=False)


async def end_errands(rollout: Rollout) -> None:
    """Deletes the VMs that a failed run has made for verification. What cannot go now, the next run deletes."""
    with rollout.task.uncancellable():
        for step in rollout.plan.graph.steps:
            if step.kind is StepKind.END_ERRAND and isinstance(step.subject, Change):
                with suppress(DirectorError):
                    await end_errand(rollout, step.deployment, step.subject)
