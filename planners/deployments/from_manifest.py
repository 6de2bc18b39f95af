"""Plans a manifest against the stored state, with all that is nested in it."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from planners.checks import check
from planners.deployments.compilation import reserve_slots
from planners.deployments.context import PlanningContext
from planners.deployments.deployment_planner import DeploymentPlanner
from planners.deployments.errands import mark_errand_only
from planners.deployments.from_state import in_place
from planners.deployments.lookups import Lookups
from planners.deployments.nesting import refuse_behind_parent
from planners.deployments.outlook import with_outlook
from planners.domain.desired import Compilation
from planners.domain.observations import Observations
from planners.domain.plan import DeploymentPlan, Plan
from planners.domain.request import Request, Verb
from planners.domain.state import State
from planners.domain.vms import UnassignedReason
from planners.manifests.binding import deployment_name
from planners.manifests.sources import Configs
from planners.ordering.graph import build_graph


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
    if request.verb is Verb.BEGIN_ERRAND and stored:  # `render` also plans an errand that is not deployed yet.
        changes = [mark_errand_only(change, request) for change in root.instances if change.group == request.target]
        root = in_place(context.settled[name], changes, request, observations)
    return with_compilation(root, context, planner.desired.compilation)


def with_compilation(root: DeploymentPlan, context: PlanningContext, config: Compilation) -> Plan:
    """Completes a plan with the packages that it has to compile, their VMs, and the graph."""
    builds = tuple(context.builds.needed.values())
    leftovers = [unassigned for unassigned in root.clean_up if unassigned.why is UnassignedReason.COMPILATION]
    slots = reserve_slots(builds, config, context.provider, leftovers)
    compilation_ips = tuple(ip for slot in slots for ip in slot.ips.values())
    root = replace(root, record=replace(root.record, compilation_ips=compilation_ips))
    graph = build_graph(root, builds, min(config.workers, len(slots)))
    warnings = context.problems.coded_warnings
    plan = Plan(context.request, root, context.state, graph, builds, slots, config.reuse_vms, warnings)
    plan = replace(plan, silenced_by_settings=context.observations.settings.silenced_warnings)
    plan = with_outlook(plan, context.observations)
    return check(plan if context.dns_ids.ids == context.state.dns_ids else replace(plan, dns_ids=context.dns_ids.ids))
