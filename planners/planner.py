"""Plans a manifest against the stored state, with all that is nested in it."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from planners.codes import Code
from planners.compilation import reserve_workers
from planners.deployment import DeploymentPlanner
from planners.disks import refuse_held_disks, warn_of_orphans
from planners.errands import with_loan
from planners.errors import DirectorError
from planners.in_place import in_place
from planners.library import Circumstances, Library
from planners.manifests import Configs, deployment_name
from planners.nesting import refuse_behind_parent, refuse_start_out_of_turn
from planners.ordering.graph import build_graph
from planners.plan import Action, Change, DeploymentPlan, DiskChange, Plan
from planners.request import Request, Verb, names
from planners.run import Run
from planners.state import Looseness, State
from planners.wording import command, listed

_MOST_NAMED = 5


def plan_manifest(
    manifest: Mapping[str, Any],
    configs: Configs,
    state: State,
    library: Library,
    request: Request,
    circumstances: Circumstances,
    given: Mapping[str, Any] | None = None,
) -> Plan:
    """The plan that brings a deployment in line with its manifest, and does what `request` asks on top.

    `given` are variables that need no definition: those from flags, or a nested deployment's from its parent.
    """
    name = deployment_name(manifest)
    stored = state.deployments.get(name)
    if stored and request.verb is Verb.DEPLOY:
        refuse_behind_parent(stored.record)
    run = Run(name, configs, state, library, circumstances, request)
    planner = DeploymentPlanner(run, manifest, given or {}, request, stored.record if stored else None)
    root = planner.plan()
    if request.verb is Verb.BEGIN_ERRAND:
        changes = [with_loan(change, request) for change in root.instances if change.group == request.target]
        root = in_place(run.settled[name], changes, request, circumstances)
    elif not request.deploys:
        refuse_start_out_of_turn(root, state)
    if not request.deploys:
        _refuse_to_take_disks(root, request)

    builds = tuple(run.builds.needed.values())
    config = planner.desired.compilation
    leftovers = [loose for loose in root.clean_up if loose.why is Looseness.COMPILATION]
    workers = reserve_workers(builds, config, run.provider, leftovers)
    worker_ips = tuple(ip for worker in workers for ip in worker.ips.values())
    root = replace(root, record=replace(root.record, compilation_ips=worker_ips))
    refuse_held_disks(root, state)
    warn_of_orphans(root, run.findings)
    for target in request.undrained:  # No error: the rerun of a deploy that removes a group must still work.
        if not any(names(target, change.instance) for change in root.instances):
            run.findings.warn(f"--skip-drain={target} names no instance")
    graph = build_graph(root, builds, len(workers))
    return Plan(request, root, state, graph, builds, workers, config.reuse_vms, run.findings.warnings)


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
