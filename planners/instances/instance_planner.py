"""Plans the instances of one deployment: where each is, its addresses, and its action."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from planners.domain.change import Action, Change
from planners.domain.desired import Group
from planners.domain.observations import Observations
from planners.domain.plan import PropertyChange
from planners.domain.rendering import Renderer
from planners.domain.request import Request, Verb, targeted_ids
from planners.domain.specs import Software
from planners.domain.state import DeploymentState, Instance, InstanceState
from planners.errors import ProblemCollector
from planners.frozen import replace
from planners.instances.actions import ActionChooser, deletion, with_intent
from planners.instances.behind import BehindInstances
from planners.instances.instance_specs import InstanceSpecBuilder
from planners.instances.network_planner import NetworkPlanner, ReservedInstance
from planners.instances.unresolved_names import RenderedNames
from planners.networks.ip_provider import IpProvider
from planners.placement import Placement, place, warn_of_imbalance
from planners.placement.existing import by_group, refuse_to_delete_ignored, warn_of_ignored
from planners.warning_codes import WarningCode

RestoreDisks = Callable[[Sequence[Placement]], Mapping[str, Instance]]
"""Returns, by id, the placed instances that get back an orphaned disk, each with that disk."""


@dataclass(eq=False, repr=False)
class InstancePlanner:
    """Turns a deployment's groups and its stored instances into a `Change` for each instance.

    Call `reserve`, then `plan`. They are apart because links need the addresses of every group before any template
    can be rendered.
    """

    stored: DeploymentState
    groups: Sequence[Group]
    request: Request
    provider: IpProvider
    observations: Observations
    problems: ProblemCollector
    trusted_certs: str
    """The digest of the certificates that VMs are to trust."""

    def __post_init__(self) -> None:
        self._name = self.stored.name
        self._chooser = ActionChooser(self.request, self.observations, self.trusted_certs)
        self._placements: Sequence[Placement] = ()
        self._members: dict[str, list[ReservedInstance]] = {}
        self.idle: set[str] = set()
        """After `reserve`, the names of the errand groups that get no VMs or addresses in this run."""

    def reserve(
        self, new_id: Callable[[str], str], restore_disks: RestoreDisks, is_rerun: bool
    ) -> Mapping[str, Sequence[ReservedInstance]]:
        """Give each instance its AZ, index and addresses, and return the instances by their group's name.

        `new_id` makes the id of a new `GROUP/INDEX`. `is_rerun` says that this request was cut short before.
        """
        self._placements = self._place(new_id)
        self.idle = {placement.group.name for placement in self._placements if self._needs_no_vms(placement)}
        self._members = self._reserve(self._placements, restore_disks, is_rerun)
        self.problems.raise_errors()
        return self._members

    def keep_only(self, is_kept: Callable[[Group, ReservedInstance], bool]) -> None:
        """After `reserve`, takes instances out of those that it returned, as if their groups did not have them."""
        for group in self.groups:
            self._members[group.name][:] = [member for member in self._members[group.name] if is_kept(group, member)]

    def number(self, number_instance: Callable[[Instance], Instance]) -> None:
        """After `reserve`, gives the instances that it returned their numbers in DNS."""
        for members in self._members.values():
            members[:] = [m if m.instance.dns_id else replace(m, instance=number_instance(m.instance)) for m in members]

    def plan(
        self, groups: Sequence[Group], software: Mapping[str, Software], renderer: Renderer | None, names: RenderedNames
    ) -> dict[str, list[Change]]:
        """Render each instance's templates and choose its action, and return the changes by their group's name.

        `groups` are the same groups, now with the values that depend on addresses filled in. A group's changes include
        the deletion of its surplus instances.
        """
        members = self._members
        batch = InstanceSpecBuilder(self._name)
        for group in groups:
            ruby = renderer.ruby_for(job.spec for job in group.jobs) if renderer else None
            batch.add(group, software[group.name], members[group.name], ruby)
        specs = batch.render(renderer, names)
        self.problems.raise_errors()

        behind = BehindInstances(self._name, self.observations.cpi_names, renderer)
        for group in groups:
            behind.add(group, software[group.name], members[group.name], specs)
        behind.warn(self.problems)

        changes: dict[str, list[Change]] = {}
        for placement in self._placements:
            name, count = placement.group.name, placement.group.count
            changes[name] = [
                self._chooser.choose(m.instance, m.before, specs.get(m.instance.id), m.swap) for m in members[name]
            ]
            azs = {zone.name for zone in placement.group.zones}
            for instance in placement.surplus:
                reason = f"not needed for {count} instance{'s' * (count != 1)} across its AZs"
                reason = reason if instance.az in azs else f"AZ {instance.az!r} is no longer listed"
                changes[name].append(deletion(instance, reason))
        for warning in dict.fromkeys(self._chooser.disks.warnings):
            self.problems.warn(WarningCode.DISK_UNCHANGED, warning)
        return changes

    def reserve_errand(self, group: Group) -> list[ReservedInstance]:
        """After `plan`, gives the instances of an `idle` errand group the addresses for one run."""
        placement = next(placement for placement in self._placements if placement.group.name == group.name)
        idle = {member.instance.id: member.instance for member in self._members[group.name]}
        members = [replace(member, instance=idle[member.instance.id]) for member in placement.members]
        return NetworkPlanner(self._name, group, self.provider, False, self.observations.cpi_names).reserve(members)

    def plan_errand(
        self, group: Group, members: Sequence[ReservedInstance], software: Software, renderer: Renderer | None
    ) -> list[Change]:
        """The changes that give those instances VMs, which last only as long as the run needs to verify others."""
        batch = InstanceSpecBuilder(self._name)
        batch.add(group, software, members, renderer.ruby_for(job.spec for job in group.jobs) if renderer else None)
        specs, chooser = batch.render(renderer), ActionChooser(self.request, self.observations)
        changes = []
        for member in (member for member in members if member.vm):
            instance = replace(member.instance, state=InstanceState.STARTED, errand_only=True)
            change = chooser.choose(instance, member.before, specs[instance.id])
            changes.append(
                replace(change, action=Action.CREATE, reasons=("a VM for verification, deleted afterwards",))
            )
        return changes

    @property
    def property_changes(self) -> tuple[PropertyChange, ...]:
        """After `plan`, the job properties that differ from those last applied."""
        return tuple(self._chooser.software.properties)

    def _needs_no_vms(self, placement: Placement) -> bool:
        """Whether the group is an errand that gets no VMs or addresses in this run.

        An errand has VMs only while it runs, after `--keep-alive`, or if it used to be a service.
        """
        group = placement.group
        if self.request.verb is Verb.BEGIN_ERRAND and group.name == self.request.target:
            return False
        kept = (member.instance for member in placement.members)
        return group.is_errand and not any(i.vm or i.state is InstanceState.DETACHED for i in kept)

    def _place(self, new_id: Callable[[str], str]) -> list[Placement]:
        existing = by_group(self.stored.instances, self.groups, self.request.verb is not Verb.DEPLOY)
        first_to_go = {instance.id for instance in self.stored.left_down_by_resizes()}
        placements = []
        for group in self.groups:
            with self.problems.collecting():
                placements.append(place(self._name, group, existing, new_id, first_to_go))
                warn_of_imbalance(placements[-1], self.problems)
        self.problems.raise_errors()
        placed = {member.instance.id for placement in placements for member in placement.members}
        refuse_to_delete_ignored(self._name, [i for i in self.stored.instances if i.id not in placed])
        warn_of_ignored(self._name, self.stored.instances, self.problems)
        return placements

    def _reserve(
        self, placements: Sequence[Placement], restore_disks: RestoreDisks, is_rerun: bool
    ) -> dict[str, list[ReservedInstance]]:
        request = self.request
        existing = [member.instance for placement in placements for member in placement.members if member.before]
        existing += [instance for placement in placements for instance in placement.surplus]
        targeted = targeted_ids(self._name, existing, request, [group.name for group in self.groups])
        resuming = is_rerun or self.stored.record.unfinished == request.signature
        members = {}
        active = [placement for placement in placements if placement.group.name not in self.idle]
        restored = restore_disks(active)
        for placement in placements:
            group = placement.group
            if group.name in self.idle:
                members[group.name] = [
                    ReservedInstance(replace(m.instance, reserved={}), m.before) for m in placement.members
                ]
                continue
            intended = [
                replace(m, instance=with_intent(instance, request, instance.id in targeted, resuming))
                for m in placement.members
                for instance in [restored.get(m.instance.id, m.instance)]
            ]
            with self.problems.collecting():
                networks = NetworkPlanner(
                    self._name, group, self.provider, request.recreate, self.observations.cpi_names
                )
                members[group.name] = networks.reserve(intended)
                for warning in networks.warnings:
                    self.problems.warn(WarningCode.AWAITS_NEW_VMS, warning, group.at)
        return members
