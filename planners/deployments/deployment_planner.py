"""Plans one deployment: its instances, its links, its nested deployments, and the order of them all."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from graphlib import TopologicalSorter
from typing import Any

from planners.deployments.context import DeploymentCatalog, PlanningContext
from planners.deployments.deletion import gone_units
from planners.deployments.disk_restore import restore_disks
from planners.deployments.interpolation import (
    GROUPS,
    bind_filled,
    check_env,
    fill_late,
    late_inputs,
    outputs_read,
    with_late_values,
)
from planners.deployments.nested_size import least_size
from planners.deployments.nesting import Child, entry_of, plan_children
from planners.deployments.records import dns_until_success, records, retags, stored_changes
from planners.deployments.signal_data import with_placeholders
from planners.deployments.sizes import with_sizes
from planners.deployments.verification import VerificationPlanner
from planners.digests import as_json
from planners.dns.naming import Naming
from planners.documents.tree import location_of
from planners.domain.change import Action, Change
from planners.domain.desired import Group
from planners.domain.dns import DeploymentDns
from planners.domain.plan import DeploymentPlan, Source, Unit
from planners.domain.request import Request, Verb
from planners.domain.specs import Software
from planners.domain.state import DeploymentRecord, DeploymentState
from planners.instances.instance_planner import InstancePlanner
from planners.instances.instance_specs import software_of
from planners.instances.links import Links, refuse_links_without_addresses
from planners.instances.network_planner import ReservedInstance
from planners.instances.unresolved_names import RenderedNames, check_wishes
from planners.manifests.binding import deployment_name
from planners.ordering.dependencies import unit_needs, uses_graph_keys
from planners.ordering.waits import WaitPlanner
from planners.repair.recovery import with_clean_up
from planners.warning_codes import WarningCode


class DeploymentPlanner:
    """Turns one manifest into a `DeploymentPlan`. It leaves each instance to `InstancePlanner`."""

    def __init__(
        self,
        context: PlanningContext,
        manifest: Mapping[str, Any],
        given: Mapping[str, Any],
        request: Request,
        identity: DeploymentRecord | None,
        depth: int = 0,
    ) -> None:
        """Fill in the manifest's variables and bind it. `identity` says which parent the deployment has, if any."""
        self._context, self._request, self._depth = context, request, depth
        self._name = name = deployment_name(manifest)
        self._stored = context.settled.get(name) or DeploymentState(identity or DeploymentRecord(name))

        catalog = DeploymentCatalog(context, name)
        bound = bind_filled(context, name, manifest, given, catalog)
        self.desired, self._sizes = with_sizes(bound, self._stored, request, context.problems)
        context.admit(name, sum(group.count for group in self.desired.groups), *least_size(self.desired.nested))
        desired = self.desired
        self._source = Source(
            manifest,
            given,
            desired.releases,
            desired.stemcells,
            catalog.links_read,
            desired.rollback_on_failure,
            variables=frozenset(catalog.variables_read),
            trusted_certs=context.observations.settings.trusted_certs_digest,
        )
        self._instances = InstancePlanner(
            self._stored,
            desired.groups,
            request,
            context.provider,
            context.observations,
            context.problems,
            context.observations.settings.trusted_certs_digest,
        )

    def plan(self) -> DeploymentPlan:
        context, desired = self._context, self.desired
        for group in desired.groups:
            check_env(context, group)
        members = self._instances.reserve(
            partial(context.new_id, self._name), partial(restore_disks, self._name, context=context), context.is_rerun
        )

        if self._request.resize:
            self._instances.keep_only(self._is_in_resize)
        naming = context.naming(desired)
        if naming.dns:
            self._instances.number(context.dns_ids.number_instance)
        links = Links(naming, desired.groups, members, self._stored.record.adopted)
        context.planned_links[self._name] = links.shared()
        planned: dict[str, Any] = {GROUPS: {group.name: self._summary(group, links) for group in desired.groups}}
        children = self._children(planned)
        groups = [with_late_values(group, planned) for group in desired.groups]
        links = Links(naming, groups, members, self._stored.record.adopted)
        context.planned_links[self._name] = links.shared()
        is_strict, record = self._request.verb is Verb.DEPLOY, self._stored.record
        runs_without_dns = record.succeeded and not record.dns
        needs_records = is_strict and not context.observations.settings.allows_unresolved_names
        check_wishes(naming, groups, needs_records and not (context.offline or runs_without_dns), context.problems)
        if is_strict:  # What is deployed already must stay open to repair.
            refuse_links_without_addresses(groups, self._instances.idle, context.problems)

        software = self._software(naming, groups, links)
        names = RenderedNames(naming, needs_records, context.problems)
        changes = self._instances.plan(groups, software, context.lookups.renderer, names)

        def give_vms(name: str) -> list[Change]:
            """Plans an errand group's VMs. Only its own jobs can read the addresses that it gets for them."""
            if name not in self._instances.idle:
                return []
            group = next(group for group in desired.groups if group.name == name)
            reserved = self._instances.reserve_errand(group)
            own = Links(naming, groups, {**members, name: reserved}, record.adopted)
            group = with_late_values(group, planned | {GROUPS: planned[GROUPS] | {name: own.summary(group)}})
            runs = self._software(naming, [group], own)[name]
            return self._instances.plan_errand(group, reserved, runs, context.lookups.renderer)

        units = self._units(software, changes, children, give_vms)
        outputs = fill_late(desired.outputs, planned, location_of(self._source.manifest, "outputs"))
        part = self._assemble(software, units, changes, as_json(with_placeholders(outputs, self._name)), naming.dns)
        return replace(part, properties=self._instances.property_changes)

    def _is_in_resize(self, group: Group, member: ReservedInstance) -> bool:
        """Whether a resize plans an instance and lists it in links: it has been deployed, or this plan adds it."""
        resize, before = self._request.resize, member.before
        assert resize is not None
        if group.is_errand or (
            (self._name, group.name) == (resize.deployment, resize.group) and not resize.only_consumers
        ):
            return True
        return (
            before is not None
            and (before.ignored or bool(before.applied))
            and before.id not in self._context.yet_to_join
        )

    def _summary(self, group: Group, links: Links) -> dict[str, Any]:
        """What `((instance_groups.NAME))` stands for."""
        summary, url_of = links.summary(group), partial(self._context.lookups.policy_url, self._name, group.name)
        policies = (
            {policy.name: {"url": url_of(policy.name)} for policy in group.scaling.policies} if group.scaling else {}
        )
        return summary | {"instances": len(summary["ids"])} | ({"policies": policies} if policies else {})

    def _children(self, planned: dict[str, Any]) -> dict[str, tuple[DeploymentPlan, ...]]:
        request = self._request
        if request.target:
            request = replace(request, verb=Verb.REPAIR, target=None)

        def plan_child(child: Child) -> DeploymentPlan:
            return DeploymentPlanner(
                self._context, child.manifest, child.given, request, child.record, self._depth + 1
            ).plan()

        return plan_children(self.desired, self._depth, self._context.state, planned, plan_child)

    def _software(self, naming: Naming, groups: Sequence[Group], links: Links) -> dict[str, Software]:
        conditions = [condition.name for condition in self.desired.wait_conditions]
        handles = self._context.lookups.wait_handles(self._name, conditions)
        software = {}
        for group in groups:
            with self._context.problems.collecting():
                packages = self._context.builds.packages_of(self._with_packages_kept(group))
                software[group.name] = software_of(naming, group, packages, links, handles)
        self._context.problems.raise_errors()
        return software

    def _with_packages_kept(self, group: Group) -> Group:
        """The group without any `exported_from` that would take its packages from VMs which were made without it."""
        vms = (vm for vm in self._stored.vms() if vm.is_from_format_1 and vm.spec.stemcell == group.stemcell)
        if not (any(job.exported_from for job in group.jobs) and any(vms)):
            return group
        jobs = []
        for job in group.jobs:
            is_kept = job.exported_from and self._context.builds.would_be_repinned(job, group.stemcell)
            jobs.append(replace(job, exported_from=()) if is_kept else job)
            if is_kept:
                self._context.problems.warn(
                    WarningCode.AWAITS_NEW_VMS,
                    f"release {job.release} keeps the packages that it has, whatever its 'exported_from' says, until "
                    f"{self._name!r} has no more VMs that an earlier version made",
                )
        return replace(group, jobs=tuple(jobs))

    def _units(
        self,
        software: Mapping[str, Software],
        changes: dict[str, list[Change]],
        children: Mapping[str, tuple[DeploymentPlan, ...]],
        give_vms: Callable[[str], Sequence[Change]],
    ) -> dict[str, Unit]:
        """Puts the deployment's units in order. It also adds what verification needs to `changes`."""
        desired, request = self.desired, self._request
        groups = {group.name: group for group in desired.groups}
        conditions = {condition.name for condition in desired.wait_conditions}
        mentions = {group.name: late_inputs(group) for group in desired.groups if desired.nested}
        mentions |= {nested.name: [nested.vars] for nested in desired.nested}
        reads = {name: [entry_of(n, desired.nested) for n in outputs_read(value)] for name, value in mentions.items()}
        units: dict[str, Unit] = {}
        order = unit_needs(desired, self._instances.idle, reads)
        problems, watched = self._context.problems, dict(changes)
        verifier = VerificationPlanner(self._stored, desired.groups, changes, order, request, problems, give_vms)
        if verifications := verifier.plan():
            order = {name: order[name] for name in TopologicalSorter(order).static_order()}
        waits = WaitPlanner(desired.wait_conditions, order, watched, children, request, problems)
        for name, needs in order.items():
            if name in groups:
                work = tuple(change for change in changes[name] if change.action is not Action.KEEP)
                policy = request.policy_for(desired.name, groups[name])
                first = frozenset(change.instance.id for change in work if request.goes_first(change.instance))
                unit = Unit(name, needs, changes=work, policy=policy, packages=software[name].packages)
                units[name] = replace(unit, verification=verifications.get(name), first=first)
            elif name in conditions and not request.resize:
                units[name] = Unit(name, needs, wait=waits.plan(name, self._stored.record.conditions.get(name)))
            else:
                units[name] = Unit(name, needs, children=children.get(name, ()))
        return units

    def _assemble(
        self,
        software: Mapping[str, Software],
        units: Mapping[str, Unit],
        changes: Mapping[str, Sequence[Change]],
        outputs: Mapping[str, Any],
        dns: DeploymentDns | None,
    ) -> DeploymentPlan:
        desired, stored, context = self.desired, self._stored.record, self._context
        instances = [change for of_group in changes.values() for change in of_group]
        placed = {change.instance.id for change in instances}
        obsolete = [instance for instance in self._stored.instances if instance.id not in placed]
        gone = gone_units(
            stored, obsolete, units, context.settled, "its group is no longer in the manifest", self._request
        )
        instances += [change for unit in gone for change in unit.changes]
        instances.sort(key=lambda change: (change.group, change.index))

        record, outcome = records(stored, desired, self._request, software, units, instances)
        outcome = replace(outcome, shared_links=tuple(context.planned_links[self._name]), outputs=outputs, dns=dns)
        outcome = replace(outcome, sizes=self._sizes)
        record = replace(record, dns=dns_until_success(stored.dns, dns))
        part = DeploymentPlan(
            record,
            outcome,
            tuple(instances),
            (*units.values(), *gone),
            self._stored.unassigned_vms,
            overlaps=uses_graph_keys(desired),
            post_deploy=record.owes_post_deploy,
            source=replace(self._source, groups=desired.groups, software=software),
            stores=stored_changes(stored, outcome) if stored.succeeded and self._request.deploys else (),
            retags=retags(record, instances),
        )
        return with_clean_up(part, context.observations.now)
