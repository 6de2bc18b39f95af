"""Compares the records that a plan relies on with what the agents report."""

from collections.abc import Mapping
from dataclasses import replace

from planners.codes import Code
from planners.domain.change import Action
from planners.domain.plan import Plan
from planners.domain.request import Damage, Request, names
from planners.domain.state import Instance, InstanceState, JobState
from planners.errors import DirectorError
from planners.warning_codes import CodedWarning, WarningCode
from planners.wording import listed

JobStates = Mapping[str, str | None]
"""The `job_state` that each agent reports, by instance id, or None if the agent does not answer."""

_MOST_NAMED = 10
_HOW_TO_REBUILD = "deploy with --fix, or run 'director cloud-check --auto'; either rebuilds the VM and keeps its disk"


def to_ask(plan: Plan) -> list[tuple[str, Instance]]:
    """The instances that the plan answers for and leaves on their VMs, each with its deployment."""
    staying = (Action.KEEP, Action.UPDATE)
    return [
        (name, instance)
        for name, change in plan.walk_instances()
        if change.action in staying and (instance := change.instance).vm and not instance.ignored
        if instance.state is not InstanceState.DETACHED and (plan.request.converge or _is_target(plan, name, instance))
    ]


def drift_of(plan: Plan, reported: JobStates) -> dict[str, frozenset[Damage]]:
    """The damage of each instance whose jobs are not as its record says, by id. As in BOSH, only `running` is up."""
    drift = {}
    for _, instance in to_ask(plan):
        if (job_state := reported[instance.id]) is None:
            continue
        if instance.jobs is JobState.RUNNING and job_state != "running":
            drift[instance.id] = frozenset({Damage.JOBS_DOWN})
        elif instance.jobs is JobState.STOPPED and job_state == "running" and instance.applied:
            drift[instance.id] = frozenset({Damage.JOBS_UP})
    return drift


def with_drift(request: Request, drift: Mapping[str, frozenset[Damage]]) -> Request:
    merged = {id: damage.union(request.damage.get(id, ())) for id, damage in drift.items()}
    return replace(request, damage={**request.damage, **merged})


def is_only_drift(request: Request) -> bool:
    """Whether all of a request's damage is of the kind that is mended without `--fix`."""
    return all(damage <= {Damage.JOBS_DOWN, Damage.JOBS_UP} for damage in request.damage.values())


def warn_of_silent(plan: Plan, reported: JobStates) -> Plan:
    """The plan with a warning if the agent of a started instance does not answer."""
    if silent := _silent(plan, reported):
        return plan.with_warnings(
            [CodedWarning(WarningCode.AGENT_SILENT, f"{_no_answer(plan, silent)}; {_HOW_TO_REBUILD}")]
        )
    return plan


def refuse_silent(plan: Plan, reported: JobStates) -> None:
    """Raises an error if a targeted instance is to run on a VM whose agent does not answer.

    A run that left a dead VM in place could not be said to have succeeded.
    """
    if silent := [pair for pair in _silent(plan, reported) if _is_target(plan, *pair)]:
        raise DirectorError(Code.RpcTimeout, f"{_no_answer(plan, silent)}; nothing was changed", _HOW_TO_REBUILD)


def refuse_drift(plan: Plan, reported: JobStates) -> None:
    """Raises an error if a saved plan would leave an instance whose jobs are not as its record says."""
    drift = drift_of(plan, reported)
    kept = [(name, c.instance) for name, c in plan.walk_instances() if c.instance.id in drift and not c.stops]
    if kept:
        raise DirectorError(
            Code.StateMoved,
            f"the jobs of {_named(plan, kept)} are not in the state that this plan assumes; nothing was changed",
            "make a new plan, with --refresh",
        )


def _is_target(plan: Plan, deployment: str, instance: Instance) -> bool:
    target = plan.request.target
    return target is None or (deployment == plan.deployment and names(target, instance))


def _silent(plan: Plan, reported: JobStates) -> list[tuple[str, Instance]]:
    if None not in reported.values():
        return []
    return [(name, i) for name, i in to_ask(plan) if reported[i.id] is None and i.state is InstanceState.STARTED]


def _no_answer(plan: Plan, silent: list[tuple[str, Instance]]) -> str:
    return f"the agent of {_named(plan, silent)} does not answer"


def _named(plan: Plan, instances: list[tuple[str, Instance]]) -> str:
    return listed([i.name if name == plan.deployment else f"{name}/{i.name}" for name, i in instances], _MOST_NAMED)
