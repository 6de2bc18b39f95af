"""Decides where an errand runs, and whether it has anything new to do."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from planners.bosh_errors import BoshError
from planners.codes import Code
from planners.digests import digest
from planners.domain.change import Change, VmChange
from planners.domain.request import Request, select
from planners.domain.state import DeploymentRecord, DeploymentState, Instance, InstanceState
from planners.errors import DirectorError, suggest
from planners.frozen import frozen


@frozen
class ErrandRun:
    """A run of one errand job on some instances of one group."""

    group: str
    job: str
    needs_vms: bool
    """Whether the group is an errand itself, whose VMs are made for the run."""
    ids: frozenset[str]
    """The ids of the instances to run it on."""

    def instances_among(self, instances: Sequence[Instance]) -> list[Instance]:
        found = [instance for instance in instances if instance.id in self.ids and instance.vm]
        if not found:
            raise _no_instance(self.job)
        return found


def errand_names(record: DeploymentRecord) -> list[str]:
    """The errands that can be run: each job that has `bin/run`, and each errand group, for its first such job."""
    groups = [name for name, group in record.groups.items() if group.errand_inputs]
    return sorted({*groups, *(job for group in record.groups.values() for job in group.errands)})


def plan_errand(
    stored: DeploymentState, name: str, targets: Sequence[str], allows_stopped: bool = False
) -> list[ErrandRun]:
    groups = stored.record.groups
    jobs = {group_name: name for group_name, group in groups.items() if name in group.errands}
    if not jobs and name in groups and groups[name].is_errand and groups[name].errands:
        jobs = {name: groups[name].errands[0]}
    if not jobs:
        fix = suggest(name, set(errand_names(stored.record)) - {name}, "add a job that has a bin/run template")
        if name in groups and groups[name].is_errand and not groups[name].errand_inputs:
            fix = "finish the deploy that adds it"
        cause = f"deployment {stored.name!r} has no errand {name!r} that can be run"
        raise DirectorError(Code.JobNotFound, cause, fix, in_bosh=BoshError.NOT_FOUND.of(noun="Errand", name=name))

    chosen = [i for target in targets for i in _select(stored.instances, target)] if targets else stored.instances
    runs = []
    for group, job in jobs.items():
        members = [instance for instance in chosen if instance.group == group]
        needs_vms = groups[group].is_errand
        hosts = (
            _errand_group_hosts(job, members, bool(targets))
            if needs_vms
            else _service_group_hosts(job, members, allows_stopped)
        )
        if hosts:
            runs.append(ErrandRun(group, job, needs_vms, frozenset(instance.id for instance in hosts)))
    if not runs:
        raise _no_instance(name)
    return runs


def _errand_group_hosts(job: str, members: Sequence[Instance], are_named: bool) -> Sequence[Instance]:
    """The instances of an errand group to run its errand on: those that are named, or else the first.

    As in BOSH, an errand group's errand runs once, however many instances get a VM for it.
    """
    hosts = members if are_named else sorted(members, key=lambda instance: instance.index)[:1]
    _refuse(job, [i for i in hosts if i.ignored and not i.vm], "is ignored, and so gets no VM", "unignore")
    return hosts


def _service_group_hosts(job: str, members: Sequence[Instance], allows_stopped: bool) -> Sequence[Instance]:
    """The instances of a service group to run an errand on.

    One without a VM is passed over. A stopped one is refused unless the settings allow it, since an operator has
    stopped it for a reason.
    """
    if allows_stopped:
        return [instance for instance in members if instance.vm]
    _refuse(job, [i for i in members if i.state is InstanceState.STOPPED], "is stopped", "start")
    return [instance for instance in members if instance.vm and instance.state is InstanceState.STARTED]


def _refuse(job: str, unfit: Sequence[Instance], why: str, remedy: str) -> None:
    if unfit:
        cause = f"errand {job!r} cannot run on {unfit[0].name}, which {why}"
        raise DirectorError(Code.RunErrandError, cause, f"{remedy} it, or name another with --instance")


def _no_instance(errand: str) -> DirectorError:
    cause = f"errand {errand!r} has no instance to run on"
    return DirectorError(Code.RunErrandError, cause, "start one, or name another with --instance")


def mark_errand_only(change: Change, request: Request) -> Change:
    """The change with a newly created VM marked as being for this run of the errand only.

    A VM that is to be kept alive is not marked, nor is one that was there before the run.
    """
    is_errand_only = change.vm is VmChange.CREATE and not request.keep_alive
    return replace(change, instance=replace(change.instance, errand_only=True)) if is_errand_only else change


def configuration_of(instances: Iterable[Instance]) -> str:
    """A digest of what an errand runs with, which tells whether it has anything new to do.

    As in BOSH, what counts is which instances they are, and the rendered files and packages of all their jobs.
    """
    specs = ((instance.id, instance.applied) for instance in instances)
    return digest({id: spec and [spec.rendered_by_name, [p.key for p in spec.software.packages]] for id, spec in specs})


def _select(instances: Sequence[Instance], target: str) -> list[Instance]:
    """The instances that `target` names. An errand also accepts `GROUP/first`."""
    if target.endswith("/first"):
        return select(instances, target.removesuffix("/first"))[:1]
    return select(instances, target)
