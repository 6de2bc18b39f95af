"""Finds what the cloud has lost, and mends it through the ordinary plans."""

import asyncio
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import replace
from uuid import uuid4

from director.clouds.drivers import traits_of
from director.clouds.interrupted import awaiting_calls, late_answers
from director.clouds.session import Session, cloud_session, for_each
from director.operations.instances import rewrite
from director.operations.repair.blob_check import damaged_blobs
from director.operations.repair.vms import give_up_vm
from director.options import Operator
from director.pipeline.observations import signalled
from director.pipeline.runner import Operation, operating
from director.pipeline.scan import agent_state, examine
from director.tasks import bosh_steps
from director.workspace import Workspace
from planners.codes import Code
from planners.domain.desired import CountOrPercent
from planners.domain.observations import Observations
from planners.domain.state import DeploymentState, Instance, InstanceState, State, group_of
from planners.errors import DirectorError, ProblemCollector, errors_about
from planners.repair.disks import refuse_to_share
from planners.repair.problems import Fault, Finding, unacknowledged_vms, unowned_vm
from planners.repair.resolutions import (
    ADOPTING,
    DELETING,
    Choose,
    Resolution,
    automatic,
    paces,
    repair_request,
    resolve,
    with_disks_of,
)
from planners.wording import command

_TREES_AT_ONCE = 16
_LEFT_BY_A_REBOOT = (Fault.UNMOUNTED_DISK, Fault.JOBS_DOWN)


def scan(workspace: Workspace, deployment: str) -> list[Finding]:
    """The faults of a deployment and of those nested in it. It takes no lock and changes nothing."""
    workspace.store.deployments.record(deployment)
    findings = _scan(workspace, {deployment: workspace.store.deployments.of_tree(deployment)}, named=False)
    return [*findings, *damaged_blobs(workspace, deployment)]


def scan_all(workspace: Workspace) -> list[Finding]:
    """The faults of every deployment, with one read of the state. An error names each that could not be scanned."""
    deployments = workspace.store.deployments
    trees: dict[str, dict[str, DeploymentState]] = defaultdict(dict)
    damaged = ProblemCollector()
    with workspace.store.database.reading():
        states = deployments.readable()
        for name, root in sorted(deployments.roots().items()):
            with damaged.collecting(), errors_about(root):
                trees[root][name] = states.get(name) or deployments.get(name)
    damaged.raise_errors()
    findings = _scan(workspace, trees, named=True) if trees else []
    if damaged_blobs(workspace, None):  # Only then is it worth finding out who uses which.
        findings += (finding for name in trees for finding in damaged_blobs(workspace, name))
    return findings


def worth_repairing(workspace: Workspace) -> list[str]:
    """The outermost deployments in which `repair` may have something to do, from one scan of all that takes no lock.

    Besides those with a fault, they are those with disks to confirm, and those that are still being changed.
    """
    deployments = workspace.store.deployments
    unsettled = {holder.name for holder in workspace.store.locks.held()} | awaiting_calls(workspace)
    try:
        faulty = {finding.deployment for finding in scan_all(workspace)}
    except DirectorError:  # Each repair reports its own failure, and holds up no other.
        faulty = set(deployments.stamps())
    names = faulty | unsettled | deployments.with_unconfirmed_disks()
    return sorted({root for name, root in deployments.roots().items() if name in names})


def _scan(workspace: Workspace, trees: Mapping[str, Mapping[str, DeploymentState]], named: bool) -> list[Finding]:
    """Scans trees of deployments, each under the name of its top. Several go at once, so that waits overlap.

    With `named`, each error says which tree it is about.
    """
    failures, turns = ProblemCollector(), asyncio.Semaphore(_TREES_AT_ONCE)

    async def look_at(name: str) -> list[Finding]:
        async with turns:
            with failures.collecting(), errors_about(name) if named else nullcontext():
                return await examine(session, _lasting(trees[name].values()), goes_on=True)
        return []

    with cloud_session(workspace) as session:
        found = session.run(for_each(trees, look_at))
    failures.raise_errors()
    observations, findings = _observations(workspace), []
    for (name, tree), some in zip(trees.items(), found, strict=True):
        for finding in some:
            is_errand = finding.fault is Fault.INTERRUPTED_ERRAND  # Under a lock it may be running still.
            if not (is_errand and workspace.store.locks.holder(workspace.store.deployments.root(name))):
                findings.append(finding)
        findings += unacknowledged_vms(name, State(tree), observations)
    return findings


def strays(workspace: Workspace) -> list[Finding]:
    """The VMs that deleted deployments have left, or may have."""
    return [unowned_vm(stray.deployment, stray.instance, stray.vm) for stray in workspace.store.deployments.stray_vms()]


def repair(
    workspace: Workspace,
    operator: Operator,
    deployment: str,
    choose: Choose,
    max_in_flight_overrides: Mapping[str, CountOrPercent] | None = None,
) -> dict[Finding, Resolution]:
    """Scans a deployment, applies the resolution that `choose` gives for each problem, and returns the choices.

    It scans under the lock, so that nothing comes back which an operator has stopped or deleted meanwhile.
    """
    _tree(workspace, deployment)
    with operating(workspace, operator, deployment, "scan and fix") as operation:
        session = operation.session
        operation.wait_for_other_runs()
        with operation.task.step("Scanning", deployment):
            operation.confirm_disks()
            findings = session.run(examine(session, _tree(workspace, deployment), goes_on=True))
        for finding in (finding for finding in findings if finding.fault is Fault.UNCHECKED):
            operation.task.note(f"Warning: {finding}")
        chosen = resolve([*findings, *_unacknowledged(workspace, deployment)], choose)
        with operation.task.bosh_steps(*bosh_steps.resolving(chosen, _tree(workspace, deployment))):
            _apply(operation, chosen, max_in_flight_overrides or {})
        operation.task.result = (
            f"{len(chosen)} found, {sum(how is not Resolution.IGNORE for how in chosen.values())} resolved"
        )
    return chosen


def _apply(operation: Operation, chosen: dict[Finding, Resolution], overrides: Mapping[str, CountOrPercent]) -> None:
    """Applies the resolutions, and adds to `chosen` those for what a reboot has left to do."""
    workspace, deployment = operation.workspace, operation.deployment
    _adopt_disks(operation, [finding for finding, how in chosen.items() if how in ADOPTING])
    failures = ProblemCollector()
    chosen |= _reboot(operation, [f for f, how in chosen.items() if how is Resolution.REBOOT_VM], overrides, failures)
    for finding in (finding for finding, how in chosen.items() if how in DELETING):
        give_up_vm(operation, finding, chosen[finding])
    if (request := repair_request(chosen)).damage:
        records = {state.name: state.record for state in _tree(workspace, deployment)}
        limits = {**paces(chosen, records), **overrides}
        request = replace(request, signalled=signalled(workspace, deployment), max_in_flight_overrides=limits)
        try:
            operation.carry_out_from_state(request)
        except DirectorError as error:
            error.problems += failures.errors
            raise
    failures.raise_errors()


def _adopt_disks(operation: Operation, findings: Sequence[Finding]) -> None:
    """Records each finding's disk as its instance's persistent disk.

    The plan that follows, or any later one, detaches and orphans the disks that they replace.
    """
    if not findings:
        return
    deployments = operation.workspace.store.deployments
    refuse_to_share({str(finding.cid): finding.instance_id for finding in findings}, deployments.all().values())
    orphans = deployments.orphaned_disks()
    for name in dict.fromkeys(finding.deployment for finding in findings):
        stored, found = deployments.get(name), [f for f in findings if f.deployment == name]
        own: dict[str | None, list[Finding]] = defaultdict(list)
        for finding in found:
            own[finding.instance_id].append(finding)
        instances = tuple(with_disks_of(own[i.id], i, orphans, uuid4) for i in stored.instances)
        events = (("adopt", "disk", str(finding.cid)) for finding in found)
        rewrite(operation, stored, replace(stored, instances=instances), *events)


def _tree(workspace: Workspace, deployment: str) -> list[DeploymentState]:
    """Returns the states of a deployment and of those nested in it, except any that is being deleted."""
    workspace.store.deployments.record(deployment)
    return _lasting(workspace.store.deployments.of_tree(deployment).values())


def _lasting(states: Iterable[DeploymentState]) -> list[DeploymentState]:
    return [state for state in states if not state.record.deleting]


def _unacknowledged(workspace: Workspace, deployment: str) -> Iterable[Finding]:
    state = State(workspace.store.deployments.of_tree(deployment))
    return unacknowledged_vms(deployment, state, _observations(workspace))


def _observations(workspace: Workspace) -> Observations:
    return Observations(can_find_vms=traits_of(workspace).finds_unacknowledged, late_answers=late_answers(workspace))


def _reboot(
    operation: Operation,
    findings: Sequence[Finding],
    overrides: Mapping[str, CountOrPercent],
    failures: ProblemCollector,
) -> dict[Finding, Resolution]:
    """Reboots the VMs, and returns what is still to be done to have their disks mounted and their jobs running.

    A silent VM may still be serving, so no more of a group go down at once than its `max_in_flight` allows.
    A VM that does not come back, or that comes back with another fault, is added to `failures` and holds up no other.
    """
    session = operation.session
    states = {name: operation.workspace.store.deployments.get(name) for name in {f.deployment for f in findings}}
    left: list[Finding] = []
    turns = {}
    for (name, group), count in Counter((f.deployment, group_of(f.instance)) for f in findings).items():
        most = overrides.get(group) or states[name].record.groups[group].update.max_in_flight
        turns[name, group] = asyncio.Semaphore(max(most.of(count), 1))

    async def reboot(finding: Finding) -> None:
        stored = states[finding.deployment]
        [instance] = (i for i in stored.instances if i.id == finding.instance_id)
        async with turns[stored.name, instance.group]:
            operation.task.raise_if_cancelled()
            with failures.collecting(), operation.task.step("Rebooting VM", instance.name), errors_about(instance.name):
                left.extend(await _faults_after_reboot(session, stored, instance))

    session.run(for_each(findings, reboot))
    return {finding: automatic(finding) for finding in left}


async def _faults_after_reboot(session: Session, stored: DeploymentState, instance: Instance) -> list[Finding]:
    vm = instance.vm
    assert vm is not None
    await session.cloud.reboot_vm(str(vm.cid), session.context(stored.name, instance.name, vm))
    await session.agent(stored.name, instance.name, vm).wait_until_it_answers(session.boot_seconds)
    found = await examine(session, [replace(stored, instances=(instance,))])
    if other := next((finding for finding in found if finding.fault not in _LEFT_BY_A_REBOOT), None):
        fix = f"run '{command('-d', stored.name, 'cloud-check')}' again, and choose what to do about that"
        raise DirectorError(Code.OperationFailed, f"the reboot did not mend it: {other.description}", fix)
    if not found and instance.applied and instance.state is InstanceState.STARTED:
        # A scan passes over jobs that are still starting, but these may never come up.
        state = await agent_state(session, stored.name, instance) or {}
        if state.get("job_state") != "running":
            return [Finding(stored.name, Fault.JOBS_DOWN, instance.name, instance.id, vm.cid)]
    return found
