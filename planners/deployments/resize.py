"""Plans a resize: of the manifest in force at a new size, only the instances that come or go and their consumers.

A consumer is an instance whose files list the group's members, through a link or a property. Whatever else differs
from the manifest is left for the next deploy.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from planners.codes import Code
from planners.deployments.context import PlanningContext
from planners.deployments.deletion import refuse_half_deleted
from planners.deployments.deployment_planner import DeploymentPlanner
from planners.deployments.from_manifest import with_compilation
from planners.deployments.from_state import in_place
from planners.deployments.interpolation import GROUPS, late_inputs
from planners.deployments.lookups import Lookups
from planners.deployments.sizes import awaited_signals, with_members, without_members, yet_to_join
from planners.documents import references
from planners.domain.change import Action, Change, VmChange
from planners.domain.desired import SharedLink
from planners.domain.observations import Observations
from planners.domain.plan import DeploymentPlan, Plan
from planners.domain.request import Damage, Request
from planners.domain.scaling import GroupSize, Resize, UnfinishedResize
from planners.domain.specs import Software, provider_of
from planners.domain.state import (
    DeploymentState,
    Instance,
    InstanceSpec,
    InstanceState,
    JobState,
    State,
)
from planners.errors import DirectorError
from planners.manifests.binding import deployment_name
from planners.manifests.sources import Configs
from planners.ordering.stages import graph_in_stages
from planners.wording import command


def plan_resize(
    manifest: Mapping[str, Any],
    configs: Configs,
    state: State,
    lookups: Lookups,
    request: Request,
    observations: Observations,
    given: Mapping[str, Any],
) -> Plan:
    """Plans `request.resize` in the tree of the manifest's deployment, which has the group or consumes its links."""
    name, resize = deployment_name(manifest), request.resize
    assert resize is not None
    refuse_half_deleted(state.deployments[name].record, state)
    if observations.has_failed_deploy and state.children(name):
        raise _half_deployed(name, "its nested deployments may be on either manifest")
    tree = state.tree(name)
    request = replace(request, signalled=awaited_signals(tree, request.signalled))
    if not resize.only_consumers:
        if observations.has_failed_deploy:
            _refuse_other_size(state.deployments[resize.deployment], resize.group)
        # One that runs and has never signalled is started again, so that it does.
        silent = [i.id for i in yet_to_join(tree, request.signalled) if i.jobs is JobState.RUNNING]
        request = replace(request, damage=dict.fromkeys(silent, frozenset({Damage.JOBS_DOWN})))

    def plan_whole(
        present: Mapping[str, Sequence[SharedLink]],
    ) -> tuple[PlanningContext, DeploymentPlanner, DeploymentPlan]:
        context = PlanningContext(name, configs, state, lookups, observations, request)
        context.present_links.update(present)
        context.yet_to_join = {each.id for each in yet_to_join(list(context.settled.values()), request.signalled)}
        planner = DeploymentPlanner(context, manifest, given, request, state.deployments[name].record)
        return context, planner, planner.plan()

    context, planner, whole = plan_whole({})
    if (links := context.planned_links.get(resize.deployment)) and _has_read_other_members(whole, resize, links):
        context, planner, whole = plan_whole({resize.deployment: links})
    chooser = _Chooser(context, resize, whole)
    plan = with_compilation(chooser.part_of(whole), context, planner.desired.compilation)
    slots = min(planner.desired.compilation.workers, len(plan.compilation_slots))
    stages = chooser.coming, chooser.consumers, chooser.going
    return replace(plan, graph=graph_in_stages(plan.root, stages, plan.builds, slots))


def _refuse_other_size(stored: DeploymentState, group: str) -> None:
    """Refuses to go on if a failed deploy has resized or renamed the group. A signal to grow could then shrink it."""
    known = stored.record.sizes[group]
    deployed = sum(instance.group == group and instance.applied is not None for instance in stored.instances)
    if deployed != known.size and not known.unfinished:
        raise _half_deployed(stored.name, f"it has changed the size of {group!r} from {known.size} to {deployed}")


def _has_read_other_members(whole: DeploymentPlan, resize: Resize, links: Sequence[SharedLink]) -> bool:
    """Whether a deployment has read the group's links before the group was planned, as a parent does."""
    read = (part.source.links.get(resize.deployment, ()) for part in whole.walk() if part.source)
    return any(list(each) != with_members(each, links, [resize.group]) for each in read)


class _Chooser:
    """Picks the changes of a resize from the plan of the whole manifest, and sorts their ids into its three stages."""

    def __init__(self, context: PlanningContext, resize: Resize, whole: DeploymentPlan) -> None:
        self._context, self._resize = context, resize
        own = context.settled.get(resize.deployment)
        self._stored: GroupSize | None = own.record.sizes[resize.group] if own else None
        self._earlier = (self._stored and self._stored.unfinished) or UnfinishedResize()
        self._contexts_differ: dict[tuple[str, str], bool] = {}
        self.coming: set[str] = set()
        self.consumers: set[str] = set()
        self.going: set[str] = set()
        self._changes = {part.deployment: self._choose(part) for part in whole.walk()}

    def part_of(self, planned: DeploymentPlan) -> DeploymentPlan:
        """One deployment's plan. Of its record only the size, the shared links and the outputs change."""
        context, name = self._context, planned.deployment
        children = [self.part_of(child) for child in planned.children]
        part = in_place(
            context.settled[name], self._changes[name], context.request, context.observations, children, is_awaited=True
        )
        assert part.outcome is not None
        assert planned.outcome is not None
        sizes = {**part.record.sizes, **self._new_size(name)}
        record = replace(part.record, sizes=sizes, shared_links=without_members(part.record.shared_links, self.going))
        if self._stored:  # The unfinished resize says who is owed post-deploy, so its rerun leaves no debt to a deploy.
            record = replace(record, owes_post_deploy=part.outcome.owes_post_deploy)
        post_deploy = part.post_deploy or any(change.instance.id in self._earlier.started for change in part.instances)
        outcome = replace(
            part.outcome, sizes=sizes, shared_links=planned.outcome.shared_links, outputs=planned.outcome.outputs
        )
        # A VM that the cloud cannot delete must not hold up the consumers, unless one of them needs its address.
        cleans_up = not self._resize.only_consumers or any(c.vm is not VmChange.NONE for c in self._changes[name])
        clean_up = part.clean_up if cleans_up else ()
        return replace(
            part, record=record, outcome=outcome, source=planned.source, clean_up=clean_up, post_deploy=post_deploy
        )

    def _new_size(self, deployment: str) -> dict[str, GroupSize]:
        resize, stored = self._resize, self._stored
        if stored is None or deployment != resize.deployment:
            return {}
        earlier, absent = self._earlier, self._context.yet_to_join
        joining = (earlier.joining & absent).union(self.coming - earlier.leaving)
        leaving = (earlier.leaving & absent).union(self.going)
        is_busy = stored.unfinished or stored.size != resize.size or self.coming or self.going or self.consumers
        unfinished = (
            UnfinishedResize(joining, leaving, earlier.started | self.coming | self.consumers) if is_busy else None
        )
        return {resize.group: replace(stored, size=resize.size, task=resize.task, unfinished=unfinished)}

    def _choose(self, part: DeploymentPlan) -> list[Change]:
        resize, context = self._resize, self._context
        before = {instance.id: instance for instance in context.settled[part.deployment].instances}
        chosen = []
        for change in part.instances:
            id, old = change.instance.id, before.get(change.instance.id)
            is_member = (part.deployment, change.group) == (resize.deployment, resize.group)
            if change.action is Action.DELETE:
                self._refuse_unplanned_consumer(part, change.instance, is_member)
                stage = self.going if is_member and not resize.only_consumers else None
            elif old is None or (is_member and (old.applied is None or id in context.yet_to_join)):
                stage = self.coming if is_member else None
            else:
                self._refuse_moved(part, old, change)
                stage = self.consumers if self._is_consumer(part, old, change) else None
                if stage is None and is_member and old.bootstrap != change.instance.bootstrap:
                    chosen.append(Change(replace(old, bootstrap=change.instance.bootstrap)))
            if stage is not None:
                chosen.append(change)
                if change.action is not Action.KEEP:
                    stage.add(id)
        return chosen

    def _is_consumer(self, part: DeploymentPlan, old: Instance, change: Change) -> bool:
        """Whether an instance's files are to follow the resize, or its restart for an earlier one did not finish."""
        had, wanted = old.applied, change.spec or change.instance.applied
        if had is None or wanted is None or old.state is not InstanceState.STARTED or old.ignored:
            return False
        is_linked = wanted.software.consumes_from(self._resize.deployment, self._resize.group)
        is_affected = had.slot != wanted.slot or self._have_other_contexts(had.software, wanted.software)
        if self._context.observations.has_failed_deploy:
            if not (is_linked or had.slot != wanted.slot or self._mentions_group(part, old.group)):
                return False
            if change.disks or change.vm not in (VmChange.NONE, VmChange.CREATE) or not self._runs_alike(had, wanted):
                raise _half_deployed(part.deployment, f"{old.name}, which would be updated, may have a part of it")
        if old.jobs is not JobState.RUNNING and (is_linked or old.id in self._earlier.started):
            return True
        is_changed = had.rendered != wanted.rendered or had.vm.key != wanted.vm.key
        return (is_affected or had.vm.env != wanted.vm.env) and (is_changed or change.action is Action.KEEP)

    def _have_other_contexts(self, had: Software, wanted: Software) -> bool:
        key = had.key, wanted.key
        if key not in self._contexts_differ:
            self._contexts_differ[key] = had.key != wanted.key and _inputs_of(had) != _inputs_of(wanted)
        return self._contexts_differ[key]

    def _mentions_group(self, part: DeploymentPlan, group: str) -> bool:
        assert part.source is not None
        inputs = [late_inputs(each) for each in part.source.groups if each.name == group]
        return any(name.split(".")[:2] == [GROUPS, self._resize.group] for name in references(inputs))

    def _runs_alike(self, had: InstanceSpec, wanted: InstanceSpec) -> bool:
        """Whether two specs differ in nothing but the members of the group in their links."""
        provider = self._resize.deployment, self._resize.group

        def apart_from_members(spec: InstanceSpec) -> list[Any]:
            parts: list[Any] = [spec.vm.key, spec.software.packages]
            for job in spec.software.jobs_by_name:
                links = job.context["links"].items()
                bare = {name: link["properties"] if provider_of(link) == provider else link for name, link in links}
                parts += [job.spec.fingerprint, job.context["properties"], bare]
            return parts

        return apart_from_members(had) == apart_from_members(wanted)

    def _refuse_unplanned_consumer(self, part: DeploymentPlan, instance: Instance, is_member: bool) -> None:
        """Refuses to go on if a failed deploy has added a consumer, which the manifest in force cannot update."""
        is_unplanned = self._context.observations.has_failed_deploy and not is_member
        had = instance.applied
        if is_unplanned and had and had.software.consumes_from(self._resize.deployment, self._resize.group):
            raise _half_deployed(part.deployment, f"it has added {instance.name}, which consumes the group's link")

    def _refuse_moved(self, part: DeploymentPlan, old: Instance, change: Change) -> None:
        """Refuses to go on if links would list an instance where it is not."""
        new = change.instance
        if self._context.observations.has_failed_deploy and (old.name, old.reserved) != (new.name, new.reserved):
            raise _half_deployed(part.deployment, f"it has moved {old.name}")


def _inputs_of(software: Software) -> list[tuple[Any, Any]]:
    return [(job.context["links"], job.context["properties"]) for job in software.jobs_by_name]


def _half_deployed(deployment: str, detail: str) -> DirectorError:
    return DirectorError(
        Code.OperationFailed,
        f"the last deploy of {deployment!r} did not succeed, and {detail}; nothing of it was changed",
        f"finish that deploy, or undo it with '{command('-d', deployment, 'rollback')}'",
    )
