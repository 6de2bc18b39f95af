"""Decides which instances count as failing or silent, from their records and what their agents say."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from planners.domain.state import DeploymentState, Instance, InstanceState, JobState
from planners.domain.vms import VmStatus
from planners.frozen import frozen


class Expected(NamedTuple):
    """What the records say of an instance that is meant to have a VM."""

    name: str
    agent_id: str | None
    """None if it has no VM that is ready."""
    is_started: bool
    is_unsettled: bool
    """Whether it is between two states, which is no fault while a task is at work."""


@frozen
class Health:
    """The `GROUP/INDEX` names of the instances of one deployment that are not well."""

    failing: tuple[str, ...] = ()
    silent: tuple[str, ...] = ()


def expected_in(state: DeploymentState) -> Iterator[tuple[Expected, Instance]]:
    """Yields the instances whose health counts. Errands and those stopped with `--hard` are left out."""
    for instance in () if state.record.deleting else state.instances:
        group, vm = state.record.groups.get(instance.group), instance.vm
        if instance.state is InstanceState.DETACHED or instance.errand_only or not group or group.is_errand:
            continue
        agent_id = vm.agent_id if vm and vm.status is VmStatus.READY else None
        if agent_id or instance.applied:
            is_started = instance.state is InstanceState.STARTED
            is_unsettled = instance.jobs is not (JobState.RUNNING if is_started else JobState.STOPPED)
            yield Expected(instance.name, agent_id, is_started, is_unsettled), instance


def judge_health(expected: Sequence[Expected], job_states: Mapping[str, str | None], is_changing: bool) -> Health:
    """Judges a deployment's instances. `job_states` has the answer of each agent that gave one, by its id."""
    failing, silent = [], []
    for name, agent_id, is_started, is_unsettled in expected:
        if is_changing and (is_unsettled or agent_id is None):
            continue
        job_state = job_states.get(agent_id or "")
        if job_state is None:
            silent.append(name)
        elif is_started and job_state != "running":
            failing.append(name)
    return Health(tuple(failing), tuple(silent))
