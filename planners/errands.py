"""Decides where an errand runs, and whether it has anything new to do."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from planners.codes import Code
from planners.digests import digest
from planners.errors import DirectorError, suggest
from planners.plan import Change, VmChange
from planners.request import Request, select
from planners.state import DeploymentRecord, DeploymentState, Instance, InstanceState


@dataclass(frozen=True)
class ErrandRun:
    group: str
    job: str
    needs_vms: bool
    """Whether the group is an errand itself, whose VMs are made for the run."""
    only: frozenset[str] | None
    """The ids of the instances that were asked for."""

    def instances_among(self, instances: Sequence[Instance]) -> list[Instance]:
        return [i for i in instances if i.group == self.group and i.vm and (self.only is None or i.id in self.only)]


def errand_names(record: DeploymentRecord) -> list[str]:
    """Each job that has `bin/run`, and each errand group, whose name stands for its first such job."""
    groups = [name for name, group in record.groups.items() if group.is_errand]
    return sorted({*groups, *(job for group in record.groups.values() for job in group.errands)})


def plan_errand(stored: DeploymentState, name: str, targets: Sequence[str]) -> list[ErrandRun]:
    groups = stored.record.groups
    jobs = {group_name: name for group_name, group in groups.items() if name in group.errands}
    if not jobs and name in groups and groups[name].is_errand and groups[name].errands:
        jobs = {name: groups[name].errands[0]}
    if not jobs:
        fix = suggest(name, errand_names(stored.record), "add a job that has a bin/run template")
        raise DirectorError(Code.JobNotFound, f"deployment {stored.name!r} has no errand {name!r} that can be run", fix)

    chosen = [i for target in targets for i in _select(stored.instances, target)] if targets else stored.instances
    only = frozenset(instance.id for instance in chosen) if targets else None
    usable = {
        instance.group
        for instance in chosen
        if groups[instance.group].is_errand or (instance.vm and instance.state is not InstanceState.DETACHED)
    }
    runs = [ErrandRun(group, job, groups[group].is_errand, only) for group, job in jobs.items() if group in usable]
    if not runs:
        raise DirectorError(
            Code.RunErrandError,
            f"errand {name!r} has no instance to run on",
            "start one, or name another with --instance",
        )
    return runs


def with_loan(change: Change, request: Request) -> Change:
    """A VM that was there before the run, kept alive or from the group's time as a service, is not on loan."""
    is_lent = change.vm is VmChange.CREATE and not request.keep_alive
    return replace(change, instance=replace(change.instance, on_loan=True)) if is_lent else change


def configuration_of(instances: Iterable[Instance]) -> str:
    """As in BOSH, what counts is which instances they are, and the rendered files and packages of all their jobs."""
    setups = ((instance.id, instance.applied) for instance in instances)
    return digest({id: setup and [setup.rendered, [p.key for p in setup.software.packages]] for id, setup in setups})


def _select(instances: Sequence[Instance], target: str) -> list[Instance]:
    """As everywhere else, and also `GROUP/first`."""
    if target.endswith("/first"):
        return select(instances, target.removesuffix("/first"))[:1]
    return select(instances, target)
