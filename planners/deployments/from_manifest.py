"""Plans a manifest against the stored state, with all that is nested in it."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from planners.codes import Code
from planners.deployments.compilation import reserve_slots
from planners.deployments.context import PlanningContext
from planners.deployments.deployment_planner import DeploymentPlanner
from planners.deployments.errands import with_loan
from planners.deployments.from_state import in_place
from planners.deployments.lookups import Lookups
from planners.deployments.nesting import refuse_behind_parent, refuse_start_out_of_turn
from planners.domain.change import Action, Change, DiskChange
from planners.domain.observations import Observations
from planners.domain.plan import DeploymentPlan, Plan
from planners.domain.request import Request, Verb, names
from planners.domain.state import State, UnassignedReason
from planners.errors import DirectorError
from planners.instances.disks import refuse_held_disks, warn_of_orphans
from planners.manifests import Configs, deployment_name
from planners.ordering.graph import build_graph
from planners.wording import command, listed

_MOST_NAMED = 5


def plan_manifest(
    manifest: Mapping[str, Any],
    configs: Configs,
    state: State,
    lookups: Lookups,
    request: Request,
    observations: Observations,
    given: Mapping[str, Any] | None = None,
) -> Plan:
    """The plan that brings a deployment in line with its manifest, and does what `request` asks on top.

    `given` are variables that need no definition: those from flags, or a nested deployment's from its parent.
    """
    name = deployment_name(manifest)
    stored = state.deployments.get(name)
    if stored and request.verb is Verb.DEPLOY:
        refuse_behind_parent(stored.record)
    context = PlanningContext(name, configs, state, lookups, observations, request)
    planner = DeploymentPlanner(context, manifest, given or {}, request, stored.record if stored else None)
    root = planner.plan()
    if request.verb is Verb.BEGIN_ERRAND:
        changes = [with_loan(change, request) for change in root.instances if change.group == request.target]
        root = in_place(context.settled[name], changes, request, observations)
    elif not request.deploys:
        refuse_start_out_of_turn(root, state)
    if not request.deploys:
        _refuse_to_take_disks(root, request)

    builds = tuple(context.builds.needed.values())
    config = planner.desired.compilation
    leftovers = [unassigned for unassigned in root.clean_up if unassigned.why is UnassignedReason.COMPILATION]
    slots = reserve_slots(builds, config, context.provider, leftovers)
    compilation_ips = tuple(ip for slot in slots for ip in slot.ips.values())
    root = replace(root, record=replace(root.record, compilation_ips=compilation_ips))
    refuse_held_disks(root, state)
    warn_of_orphans(root, context.problems)
    for target in request.undrained:  # No error: the rerun of a deploy that removes a group must still work.
        if not any(names(target, change.instance) for change in root.instances):
            context.problems.warn(f"--skip-drain={target} names no instance")
    graph = build_graph(root, builds, len(slots))
    return Plan(request, root, state, graph, builds, slots, config.reuse_vms, context.problems.warnings)


def _refuse_to_take_disks(root: DeploymentPlan, request: Request) -> None:
    """Refuses a command that is not a deploy if it deletes an instance with a disk, or takes a disk outside its target.

    Such a command plans the manifest in force, which would undo whatever a failed deploy has done since.
    """

    def loses_disk(part: DeploymentPlan, change: Change) -> bool:
        is_targeted = request.target is None or (part is root and names(request.target, change.instance))
        gives_up = change.disk in (DiskChange.ORPHAN, DiskChange.MIGRATE)
        return gives_up and (change.action is Action.DELETE or not is_targeted)

    losers = [
        change.name if part is root else f"{part.deployment}/{change.name}"
        for part in root.walk()
        for change in part.instances
        if loses_disk(part, change)
    ]
    if not losers:
        return
    is_errand = request.verb is Verb.BEGIN_ERRAND
    what = "running this errand" if is_errand else f"{request.verb} {request.target or 'of the deployment'}"
    alone = "" if is_errand else "add --no-converge to leave them as they are, "
    raise DirectorError(
        Code.DeletingPersistentDiskError,
        f"{what} would apply the manifest in force, and so orphan the disk of {listed(losers, _MOST_NAMED)}; "
        "nothing was changed",
        f"{alone}finish the deploy, or undo it with '{command('-d', root.deployment, 'rollback')}'",
    )
