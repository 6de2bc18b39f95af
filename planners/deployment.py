"""Plans one deployment: places its groups, reserves addresses, renders, and compares."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from planners.changes import Decider, deletion, with_intent
from planners.desired import Deployment, Group
from planners.digests import as_json
from planners.disks import restore_disks
from planners.documents.tree import location_of
from planners.links import Links, warn_of_dns_names
from planners.machines import Addressed, GroupAddresses
from planners.manifests import deployment_name
from planners.nesting import Child, entry_of, plan_children
from planners.ordering.needs import unit_needs, uses_graph_keys
from planners.ordering.waits import WaitPlanner
from planners.placement import Placement, place, warn_of_imbalance
from planners.placement.existing import by_group, refuse_to_delete_ignored, warn_of_ignored
from planners.plan import Action, Change, DeploymentPlan, Source, Unit
from planners.records import records, stored_changes, warn_of_new_tags
from planners.recovery import with_clean_up
from planners.removal import gone_units
from planners.request import Request, Verb, targeted_ids
from planners.run import DeploymentCatalog, Run
from planners.setups import Setups, software_of
from planners.specs import Software
from planners.state import DeploymentRecord, DeploymentState, InstanceState
from planners.values import GROUPS, bind_filled, check_env, fill_late, late_inputs, outputs_read, with_late_values


class DeploymentPlanner:
    def __init__(
        self,
        run: Run,
        manifest: Mapping[str, Any],
        given: Mapping[str, Any],
        request: Request,
        identity: DeploymentRecord | None,
        depth: int = 0,
    ) -> None:
        """`identity` says which parent the deployment has, if any."""
        self._run, self._request, self._depth = run, request, depth
        self._name = name = deployment_name(manifest)
        self._stored = run.settled.get(name) or DeploymentState(identity or DeploymentRecord(name))

        catalog = DeploymentCatalog(run, name)
        self.desired: Deployment = bind_filled(run, name, manifest, given, catalog)
        run.admit(name, sum(group.count for group in self.desired.groups))
        desired = self.desired
        self._source = Source(
            manifest,
            given,
            desired.releases,
            desired.stemcells,
            catalog.links_read,
            desired.rollback_on_failure,
            variables=frozenset(catalog.variables_read),
        )
        self._by_group = by_group(self._stored.instances, desired.groups, request.verb is not Verb.DEPLOY)
        self._idle: set[str] = set()

    def plan(self) -> DeploymentPlan:
        run, desired = self._run, self.desired
        placements = self._place()
        self._idle = {placement.group.name for placement in placements if self._is_idle(placement)}
        members = self._reserve(placements)
        run.findings.raise_errors()

        frozen = run.circumstances.frozen_rosters.get(self._name, {})
        links = Links(self._name, desired.groups, members, frozen)
        run.planned_links[self._name] = links.shared()
        planned: dict[str, Any] = {GROUPS: {group.name: links.summary(group) for group in desired.groups}}
        children = self._children(planned)
        groups = [with_late_values(group, planned) for group in desired.groups]
        links = Links(self._name, groups, members, frozen)
        run.planned_links[self._name] = links.shared()
        warn_of_dns_names(groups, run.findings)

        software = self._software(groups, links)
        links.warn_of_outdated(run.findings)
        self._source = replace(self._source, rosters=links.rosters)
        decider = Decider(self._request, run.circumstances.cpi_names)
        changes = self._decide(groups, software, members, placements, decider)
        warn_of_new_tags(self._stored.record, groups, changes, run.findings)
        units = self._units(software, changes, children)
        outputs = as_json(fill_late(desired.outputs, planned, location_of(self._source.manifest, "outputs")))
        return replace(self._assemble(software, units, changes, outputs), properties=tuple(decider.software.properties))

    def _is_idle(self, placement: Placement) -> bool:
        """An errand has no addresses or VMs, unless it is being run, was kept alive, or used to be a service."""
        group = placement.group
        if self._request.verb is Verb.BEGIN_ERRAND and group.name == self._request.target:
            return False
        kept = (member.instance for member in placement.members)
        return group.is_errand and not any(i.vm or i.state is InstanceState.DETACHED for i in kept)

    def _place(self) -> list[Placement]:
        placements = []
        for group in self.desired.groups:
            check_env(self._run, group)
            with self._run.findings.collecting():
                placements.append(place(self._name, group, self._by_group, partial(self._run.new_id, self._name)))
                warn_of_imbalance(placements[-1], self._run.findings)
        self._run.findings.raise_errors()
        placed = {member.instance.id for placement in placements for member in placement.members}
        refuse_to_delete_ignored(self._name, [i for i in self._stored.instances if i.id not in placed])
        warn_of_ignored(self._name, self._stored.instances, self._run.findings)
        return placements

    def _reserve(self, placements: Sequence[Placement]) -> dict[str, list[Addressed]]:
        request = self._request
        existing = [member.instance for placement in placements for member in placement.members if member.before]
        existing += [instance for placement in placements for instance in placement.surplus]
        targeted = targeted_ids(self._name, existing, request, [group.name for group in self.desired.groups])
        resuming = self._run.is_rerun or self._stored.record.unfinished == request.signature
        members = {}
        active = [placement for placement in placements if placement.group.name not in self._idle]
        restored = restore_disks(self._name, active, self._run)
        for placement in placements:
            group = placement.group
            if group.name in self._idle:
                members[group.name] = [Addressed(replace(m.instance, reserved={}), m.before) for m in placement.members]
                continue
            intended = [
                replace(m, instance=with_intent(instance, request, instance.id in targeted, resuming))
                for m in placement.members
                for instance in [restored.get(m.instance.id, m.instance)]
            ]
            with self._run.findings.collecting():
                cpi_names = self._run.circumstances.cpi_names
                addresses = GroupAddresses(self._name, group, self._run.provider, request.recreate, cpi_names)
                members[group.name] = addresses.reserve(intended)
        return members

    def _children(self, planned: dict[str, Any]) -> dict[str, tuple[DeploymentPlan, ...]]:
        request = self._request
        if request.target:
            request = replace(request, verb=Verb.REPAIR, target=None)

        def plan_child(child: Child) -> DeploymentPlan:
            return DeploymentPlanner(
                self._run, child.manifest, child.given, request, child.record, self._depth + 1
            ).plan()

        return plan_children(self.desired, self._depth, self._run.state, planned, plan_child)

    def _software(self, groups: Sequence[Group], links: Links) -> dict[str, Software]:
        conditions = [condition.name for condition in self.desired.wait_conditions]
        handles = self._run.library.wait_handles(self._name, conditions)
        software = {}
        for group in groups:
            with self._run.findings.collecting():
                software[group.name] = software_of(
                    self._name, group, self._run.builds.packages_of(group), links, handles
                )
        self._run.findings.raise_errors()
        return software

    def _decide(
        self,
        groups: Sequence[Group],
        software: Mapping[str, Software],
        members: Mapping[str, Sequence[Addressed]],
        placements: Sequence[Placement],
        decider: Decider,
    ) -> dict[str, list[Change]]:
        """The changes that each group makes, the deletion of its surplus included."""
        batch = Setups(self._name)
        for group in groups:
            batch.add(group, software[group.name], members[group.name])
        setups = batch.render(self._run.library.renderer, self._run.findings)

        changes: dict[str, list[Change]] = {}
        for placement in placements:
            name, count = placement.group.name, placement.group.count
            changes[name] = [
                decider.decide(m.instance, m.before, setups.get(m.instance.id), m.swap) for m in members[name]
            ]
            azs = {zone.name for zone in placement.group.zones}
            for instance in placement.surplus:
                reason = f"not needed for {count} instance{'s' * (count != 1)} across its AZs"
                reason = reason if instance.az in azs else f"AZ {instance.az!r} is no longer listed"
                changes[name].append(deletion(instance, reason))
        return changes

    def _units(
        self,
        software: Mapping[str, Software],
        changes: Mapping[str, Sequence[Change]],
        children: Mapping[str, tuple[DeploymentPlan, ...]],
    ) -> dict[str, Unit]:
        desired, request = self.desired, self._request
        groups = {group.name: group for group in desired.groups}
        conditions = {condition.name for condition in desired.wait_conditions}
        mentions = {group.name: late_inputs(group) for group in desired.groups if desired.nested}
        mentions |= {nested.name: [nested.vars] for nested in desired.nested}
        reads = {name: [entry_of(n, desired.nested) for n in outputs_read(value)] for name, value in mentions.items()}
        units: dict[str, Unit] = {}
        order = unit_needs(desired, self._idle, reads)
        waits = WaitPlanner(desired.wait_conditions, order, changes, children, request, self._run.findings)
        for name, needs in order.items():
            if name in groups:
                work = tuple(change for change in changes[name] if change.action is not Action.KEEP)
                policy = request.overriding(groups[name].update)
                units[name] = Unit(name, needs, changes=work, policy=policy, packages=software[name].packages)
            elif name in conditions:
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
    ) -> DeploymentPlan:
        desired, stored, run = self.desired, self._stored.record, self._run
        instances = [change for of_group in changes.values() for change in of_group]
        placed = {change.instance.id for change in instances}
        obsolete = [instance for instance in self._stored.instances if instance.id not in placed]
        gone = gone_units(stored, obsolete, units, run.settled, "its group is no longer in the manifest", self._request)
        instances += [change for unit in gone for change in unit.changes]
        instances.sort(key=lambda change: (change.group, change.index))

        record, outcome = records(stored, desired, self._request, software, units, instances)
        outcome = replace(outcome, shared_links=tuple(run.planned_links[self._name]), outputs=outputs)
        part = DeploymentPlan(
            record,
            outcome,
            tuple(instances),
            (*units.values(), *gone),
            self._stored.loose_vms,
            overlaps=uses_graph_keys(desired),
            post_deploy=record.owes_post_deploy,
            source=self._source,
            stores=stored_changes(stored, outcome) if stored.succeeded and self._request.deploys else (),
        )
        return with_clean_up(part, run.circumstances.now)
