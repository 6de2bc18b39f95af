"""Plans work on some instances alone, from exactly what was last applied to each. No manifest is read."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace

from planners.checks import check
from planners.codes import Code
from planners.deployments.deletion import refuse_half_deleted
from planners.deployments.outlook import with_outlook
from planners.domain.change import Action, Change
from planners.domain.desired import WaitCondition
from planners.domain.observations import Observations
from planners.domain.plan import DeploymentPlan, Plan, Unit
from planners.domain.request import Request, Verb, targeted_ids
from planners.domain.state import DeploymentRecord, DeploymentState, Instance, InstanceState, State
from planners.domain.task_graph import Wait
from planners.domain.vms import UnassignedReason
from planners.errors import DirectorError, Problem, ProblemCollector
from planners.instances.actions import ActionChooser, detachment, with_intent
from planners.ordering.dependencies import Needs, stored_order, waiting_for
from planners.ordering.graph import build_graph
from planners.ordering.waits import WaitPlanner
from planners.repair.attached_disks import with_attached
from planners.repair.failures import continuing_on_failure
from planners.repair.recovery import how_to_clear, leftover_addresses, settle_tree, with_clean_up
from planners.warning_codes import WarningCode

_REACH_CHILDREN = (Verb.START, Verb.STOP, Verb.RESTART, Verb.RECREATE)
"""The commands that also act on nested deployments when they have no target."""


def plan_in_place(name: str, state: State, request: Request, observations: Observations) -> Plan:
    """Plan from the stored state alone: for `--no-converge`, repair, attaching a disk, and the end of an errand."""
    problems = ProblemCollector()
    tree = settle_tree(name, state, request, observations, problems)
    refuse_half_deleted(tree[name].record, state)
    is_rerun = tree[name].record.unfinished == request.signature
    damaged = _damaged_units(tree, request) if request.repairs else {}

    by_instance: dict[str, Sequence[Problem]] = {}

    def is_reached(child: DeploymentState) -> bool:
        return child.name in damaged if request.repairs else request.verb in _REACH_CHILDREN and not request.target

    def part_of(stored: DeploymentState, is_awaited: bool = False) -> DeploymentPlan:
        """Plan one deployment. `is_awaited` says that a repair has work that waits for the whole of it."""
        targeted = targeted_ids(stored.name, stored.instances, request, list(stored.record.groups))
        if request.verb is Verb.REPAIR:
            targeted &= {*request.damage, *request.attach}
        planner = _InPlace(stored, state, request, observations, is_rerun)
        changes = []
        for instance in stored.instances:
            if instance.id in targeted and not instance.ignored:
                try:
                    changes.append(planner.change(instance))
                except DirectorError as error:
                    by_instance[instance.id] = error.problems
        children = []
        for child in filter(is_reached, state.children(stored.name)):
            if child.record.deleting:
                problems.warn(
                    WarningCode.DEPLOYMENT_BEING_DELETED,
                    f"nested deployment {child.name!r} is being deleted, and is left as it is",
                )
            else:
                unit, to_mend = str(child.record.unit), damaged.get(stored.name, set())
                holds_back = bool(to_mend and to_mend & waiting_for(unit, stored.record.needs) - {unit})
                children.append(part_of(tree[child.name], is_awaited or holds_back))
        if request.repairs and not targeted:  # It only gives its children their order.
            unsettled = state.deployments[stored.name]
            return replace(in_place(unsettled, (), request, observations, children, is_awaited), clean_up=())
        return in_place(stored, changes, request, observations, children, is_awaited)

    root = part_of(tree[name])
    if errors := tuple(problem for of_instance in by_instance.values() for problem in of_instance):
        if not request.repairs:
            raise DirectorError.of(errors)
        # An instance that cannot be rebuilt keeps its VM, which a plan with its damage would delete as a leftover.
        mendable = {
            instance_id: damage for instance_id, damage in request.damage.items() if instance_id not in by_instance
        }
        return replace(plan_in_place(name, state, replace(request, damage=mendable), observations), errors=errors)
    graph = build_graph(root, (), 0, request.max_in_flight_overrides)
    graph = continuing_on_failure(graph, root) if request.repairs else graph
    plan = Plan(request, root, state, graph, silenced_by_settings=observations.settings.silenced_warnings)
    return check(with_outlook(plan, observations).with_warnings(problems.coded_warnings))


def in_place(
    stored: DeploymentState,
    changes: Sequence[Change],
    request: Request,
    observations: Observations,
    children: Sequence[DeploymentPlan] = (),
    is_awaited: bool = False,
) -> DeploymentPlan:
    """A plan that makes `changes` and leaves every other instance, and whatever the deployment owes, as it is.

    A repair ends with post-deploy. If that fails or is never reached, the next deploy runs it.
    """
    by_id = {instance.id: Change(instance) for instance in stored.instances}
    by_id |= {change.instance.id: change for change in changes}
    work: dict[str, list[Change]] = defaultdict(list)
    for change in changes:
        if change.action is not Action.KEEP:
            work[change.group].append(change)
    policies = {name: request.overriding(group.update) for name, group in stored.record.groups.items() if name in work}
    order = stored_order(stored.record.needs, {name: policy.serial for name, policy in policies.items()})
    members: dict[str, list[DeploymentPlan]] = defaultdict(list)
    for child in children:
        members[child.record.unit or child.deployment].append(child)
    waits = _waits(stored.record, order, work, members, request, is_awaited) if request.spares_the_rest else {}
    units = tuple(
        Unit(
            name,
            needs,
            changes=tuple(work[name]),
            policy=policies.get(name),
            wait=waits.get(name),
            children=tuple(members.get(name, ())),
        )
        for name, needs in (order | {name: () for name in members if name not in order}).items()
    )
    record = outcome = stored.record
    if request.pending_actions:
        record, outcome = replace(record, unfinished=request.signature), replace(record, unfinished=None)
    post_deploy = request.spares_the_rest and any(c.starts and c.instance.id not in request.unwatched for c in changes)
    if post_deploy:
        record = replace(record, owes_post_deploy=True)
    instances = tuple(sorted(by_id.values(), key=lambda change: (change.group, change.index)))
    part = DeploymentPlan(record, outcome, instances, units, stored.unassigned_vms, post_deploy=post_deploy)
    return with_clean_up(part, observations.now)


def _damaged_units(tree: Mapping[str, DeploymentState], request: Request) -> dict[str, set[str]]:
    """By deployment, the groups and nested deployments that have damage. `tree` has each child after its parent."""
    damaged: dict[str, set[str]] = {}
    for name, stored in reversed(list(tree.items())):
        if groups := {instance.group for instance in stored.instances if instance.id in request.damage}:
            damaged.setdefault(name, set()).update(groups)
        if name in damaged and stored.record.parent:
            damaged.setdefault(stored.record.parent, set()).add(str(stored.record.unit))
    return damaged


def _waits(
    record: DeploymentRecord,
    order: Needs,
    work: Mapping[str, Sequence[Change]],
    members: Mapping[str, Sequence[DeploymentPlan]],
    request: Request,
    is_awaited: bool,
) -> dict[str, Wait | None]:
    stored = [condition for condition in record.conditions.values() if condition.name in order]
    planner = WaitPlanner(
        [WaitCondition(c.name, c.timeout) for c in stored], order, work, members, request, ProblemCollector()
    )
    signalled = request.signalled.get(record.name, {})
    return {c.name: planner.plan_listening(c, signalled.get(c.name, ()), is_awaited) for c in stored}


class _InPlace:
    """Chooses the change for each targeted instance of one deployment, from the spec that was last applied to it."""

    def __init__(
        self, stored: DeploymentState, state: State, request: Request, observations: Observations, is_rerun: bool
    ) -> None:
        """Prepare for one deployment. `is_rerun` is about the whole tree, in which this one may have finished."""
        self._record = stored.record
        self._resuming = is_rerun or stored.record.unfinished == request.signature
        self._orphans = state.orphaned_disks
        self._compiled = state.compiled
        self._request = request
        self._chooser = ActionChooser(request, observations)
        # An instance whose VM is to be deleted first may have that VM's addresses again.
        self._left_over = leftover_addresses(stored)
        self._suspects = [
            unassigned.vm for unassigned in stored.unassigned_vms if unassigned.why is UnassignedReason.SUSPECT
        ]

    def change(self, before: Instance) -> Change:
        request = self._request
        if request.verb is Verb.END_ERRAND:
            idle = replace(before, reserved={})
            return detachment(idle, "its errand has run") if before.vm else Change(idle)
        if self._record.groups[before.group].is_errand and not (before.reserved and (before.vm or before.applied)):
            return Change(before)
        instance = before
        if request.verb is not Verb.REPAIR:
            instance = with_intent(before, request, True, self._resuming)
        if before.id in request.attach:
            instance = with_attached(instance, request, self._orphans)
        needs_spec = instance.state is InstanceState.STARTED or (
            instance.state is InstanceState.STOPPED and instance.vm is None and instance.applied
        )
        if not needs_spec:
            return self._chooser.choose(instance, before, None)

        held = {ip for _, ip in instance.held()}
        spec = instance.applied
        if spec is None or not all(ip in held or (instance.name, ip) in self._left_over for ip in spec.ips.values()):
            raise self._cannot_be_built(instance)
        for package in spec.software.packages:
            if (package.key, package.platform) not in self._compiled:
                cause = f"instance {instance.name} needs package {package.name!r}, which must be compiled again"
                raise DirectorError(Code.InstanceVmMissing, cause, "deploy the manifest, with --fix if its VM is lost")
        spec = replace(spec, disk=instance.disk.spec) if instance.disk else spec
        if instance.named_disks:
            spec = replace(spec, named_disks={**spec.named_disks, **{d.name: d.spec for d in instance.named_disks}})
        return self._chooser.choose(replace(instance, reserved=spec.ips), before, spec)

    def _cannot_be_built(self, instance: Instance) -> DirectorError:
        cause = "it no longer holds the addresses it had" if instance.applied else "it has never been deployed"
        fix = "leave out --no-converge, or deploy the manifest, with --fix if its VM is lost"
        had = instance.applied.ips.values() if instance.applied else ()
        for suspect in self._suspects:
            if ips := [ip for ip in had if ip in suspect.ips.values()]:
                cause = f"a VM with agent id {suspect.agent_id} may exist, so {', '.join(ips)} is held back"
                fix = f"{how_to_clear(suspect)}, and then this again"
        where = f" of {self._record.name!r}" if self._record.parent else ""
        what = f"instance {instance.name}{where} cannot be built from what was last applied to it"
        return DirectorError(Code.InstanceVmMissing, f"{what}: {cause}", fix)
