"""Finds the instance that `render` names in a plan, with the jobs that a deploy would give it."""

from collections.abc import Callable

from planners.codes import Code
from planners.domain.change import Action, Change
from planners.domain.plan import DeploymentPlan, Plan
from planners.domain.request import Request, Verb, select
from planners.domain.state import InstanceState
from planners.errors import DirectorError, suggest
from planners.frozen import frozen
from planners.instances.changed_files import RenderedJob, rendered_jobs
from planners.wording import listed


@frozen
class PlannedInstance:
    """An instance of a plan, with the jobs that it is to run."""

    deployment: str
    name: str
    jobs: tuple[RenderedJob, ...]
    warnings: tuple[str, ...]


def planned_instance(make_plan: Callable[[Request], Plan], target: str, deployment: str | None) -> PlannedInstance:
    """Plans a deploy, and finds in it the instance `target` of the manifest's deployment, or of a nested one.

    A deploy gives no files to an errand's instance or to a stopped one, so for those it plans their start.
    """
    if "/" not in target:
        raise DirectorError(Code.BadUsage, f"{target!r} is not an instance", f"write GROUP/INDEX, such as {target}/0")
    plan = make_plan(Request())
    part = _part_named(plan, deployment or plan.deployment)
    change, warnings = _change_of(part, target), list(plan.warnings)
    instance, name = change.instance, change.name
    is_idle_errand = instance.vm is None and part.outcome is not None and part.outcome.groups[change.group].is_errand
    if (is_idle_errand or instance.state is not InstanceState.STARTED) and not instance.ignored and part is plan.root:
        start = Request(Verb.BEGIN_ERRAND, change.group) if is_idle_errand else Request(Verb.START, name)
        change = _change_of(make_plan(start).root, name)
    elif instance.ignored or instance.state is not InstanceState.STARTED:
        warnings.append(f"a deploy leaves {name} as it is, so these are the files that it has now")
    spec = change.spec or change.instance.applied
    if spec is None:
        cause = f"{name} gets no VM from this manifest, and so no files"
        raise DirectorError(Code.InstanceNotFound, cause, "name an instance that a deploy starts")
    if names := [v.name for v in plan.variables if v.deployment == part.deployment and v.action != "change"]:
        warnings.append(f"a deploy generates these variables, and will give them other values: {listed(names)}")
    jobs = rendered_jobs(change.instance, spec).values()
    return PlannedInstance(part.deployment, name, tuple(jobs), tuple(warnings))


def _part_named(plan: Plan, deployment: str) -> DeploymentPlan:
    parts = {part.deployment: part for part in plan.root.walk() if part.outcome}
    if deployment not in parts:
        cause = f"the manifest has no deployment {deployment!r}"
        raise DirectorError(Code.DeploymentNotFound, cause, suggest(deployment, parts, "leave out its name"))
    return parts[deployment]


def _change_of(part: DeploymentPlan, target: str) -> Change:
    staying = {change.instance.id: change for change in part.instances if change.action is not Action.DELETE}
    try:
        found = select([change.instance for change in staying.values()], target)
    except DirectorError:
        names = [change.name for change in staying.values()]
        fix = suggest(target, names, "run 'director --json plan' to see its instances")
        raise DirectorError(Code.InstanceNotFound, f"the manifest has no instance {target!r}", fix) from None
    return staying[found[0].id]
