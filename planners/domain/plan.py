"""A plan: what will happen to each instance and why. The updater reads it and never decides again."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import field, replace
from typing import Any

from planners.domain.catalog import Release, Stemcell
from planners.domain.change import Action, Change
from planners.domain.desired import Group, SharedLink, UpdatePolicy
from planners.domain.dns import DnsIds
from planners.domain.file_changes import FileChange
from planners.domain.group_plan import GroupPlan, GroupPlanner
from planners.domain.request import Request, names
from planners.domain.specs import PackageRef, Software
from planners.domain.state import DeploymentRecord, DeploymentState, Instance, State
from planners.domain.task_graph import Build, CompilationSlot, Graph, Wait
from planners.domain.variable_changes import OfflineVariables, VariableChange
from planners.domain.verification import Verification
from planners.domain.versions import Versions
from planners.domain.vms import UnassignedVm
from planners.errors import Problem
from planners.frozen import frozen
from planners.warning_codes import CodedWarning


@frozen
class PropertyChange:
    """A job property whose value the plan changes."""

    group: str
    job: str
    name: str
    before: Any = field(repr=False)
    after: Any = field(repr=False)


@frozen
class ConfigEffect:
    """What a changed config means for the next deploy of a deployment outside the plan."""

    deployment: str
    breaks: bool
    detail: str
    """The error if it `breaks`, and otherwise a summary of that deploy."""


@frozen
class ConfigChange:
    """A config that the run stores, for every deployment."""

    type: str
    name: str
    before: Mapping[str, Any] = field(repr=False)
    after: Mapping[str, Any] = field(repr=False)
    effects: tuple[ConfigEffect, ...] = ()


@frozen
class AffectedLink:
    """A shared link that a plan changes or takes away, with a deployment outside the plan that consumes it."""

    consumer: str
    provider: str
    name: str
    goes: bool


@frozen
class Estimate:
    """How long a plan is expected to take."""

    seconds: float = 0
    is_complete: bool = True
    """Whether earlier runs have timed all its work. If not, `seconds` is only a lower bound."""


@frozen
class Unit:
    """A part of a deployment that `depends_on` can name: a group, a wait condition, or an entry of `deployments`."""

    name: str
    needs: tuple[str, ...] = ()
    """The units that finish first. For one that is `gone` they are those that used to need it."""
    gone: bool = False
    changes: tuple[Change, ...] = ()
    policy: UpdatePolicy | None = None
    packages: tuple[PackageRef, ...] = ()
    wait: Wait | None = None
    children: tuple["DeploymentPlan", ...] = ()
    verification: Verification | None = None
    first: frozenset[str] = frozenset()
    """The ids of the instances that are updated before the others of their group."""


@frozen
class Source:
    """What a deployment was planned from, to be kept as its revision."""

    manifest: Mapping[str, Any] = field(repr=False)
    given: Mapping[str, Any] = field(repr=False)
    """The variables that came from flags, or from its parent."""
    releases: tuple[Release, ...] = field(repr=False)
    stemcells: Mapping[str, Stemcell]
    links: Mapping[str, tuple[SharedLink, ...]] = field(repr=False)
    """The links that it read from other deployments, by deployment."""
    rollback_on_failure: bool = False
    variables: frozenset[str] = frozenset()
    """The names of the variables that its manifest and the configs declare or mention."""
    groups: tuple[Group, ...] = field(default=(), repr=False, compare=False)
    software: Mapping[str, Software] = field(default_factory=dict, repr=False, compare=False)
    """What each of the `groups` is to run, by its name."""
    trusted_certs: str = ""
    """The digest of the certificates that each updated VM is given."""


@frozen
class DeploymentPlan:
    """The part of a plan that concerns one deployment."""

    record: DeploymentRecord = field(repr=False)
    """The deployment's record as it is stored when the plan is reserved."""
    outcome: DeploymentRecord | None = field(repr=False)
    """The deployment's record as it is stored on success, or None if the deployment is deleted."""
    instances: tuple[Change, ...]
    units: tuple[Unit, ...] = field(repr=False)
    """The deployment's units, each listed after those that it needs."""
    unassigned_vms: tuple[UnassignedVm, ...] = field(default=(), repr=False)
    clean_up: tuple[UnassignedVm, ...] = field(default=(), repr=False)
    """The `unassigned_vms` that the plan deletes."""
    overlaps: bool = False
    """Whether compilation and VM creation may overlap with updates, which BOSH's order does not allow."""
    post_deploy: bool = False
    properties: tuple[PropertyChange, ...] = ()
    source: Source | None = field(default=None, repr=False)
    stores: tuple[str, ...] = ()
    """What differs from the last success although no instance need change, such as an output, in words."""
    retags: tuple[Change, ...] = field(default=(), repr=False)
    """The `instances` whose existing VM and disk get their group's tags."""

    @property
    def waits(self) -> tuple[Wait, ...]:
        return tuple(unit.wait for unit in self.units if unit.wait)

    @property
    def children(self) -> tuple["DeploymentPlan", ...]:
        return tuple(child for unit in self.units for child in unit.children)

    @property
    def deployment(self) -> str:
        return self.record.name

    @property
    def changes(self) -> tuple[Change, ...]:
        return tuple(change for change in self.instances if change.action is not Action.KEEP)

    @property
    def reserved(self) -> DeploymentState:
        return DeploymentState(self.record, tuple(change.instance for change in self.instances), self.unassigned_vms)

    @property
    def removed_safeguards(self) -> dict[str, str]:
        """What no longer guards this run or later ones, in words, by the name of the group or the deployment."""
        before, after = self.record, self.outcome or self.record
        unverified = (name for name in before.verifiers if name in after.groups and name not in after.verifiers)
        removed = {name: f"updates are no longer verified by {before.verifiers[name]!r}" for name in unverified}
        if before.rolls_back and not after.rolls_back:
            removed[f"deployment {self.deployment}"] = "a failed deploy is no longer rolled back"
        return removed

    def by_group(self) -> dict[str, list[Change]]:
        """The `instances` by group. One that is deleted instead of migrating counts with the group that leaves it."""
        homes: dict[str, str] = {}
        for unit in self.units:
            homes |= {change.instance.id: unit.name for change in unit.changes}
        found: dict[str, list[Change]] = {name: [] for name in (self.outcome or self.record).groups}
        for change in self.instances:
            found.setdefault(homes.get(change.instance.id, change.group), []).append(change)
        return found

    def walk(self) -> Iterator["DeploymentPlan"]:
        yield self
        for child in self.children:
            yield from child.walk()


@frozen
class Plan:
    """Everything that one run will do, nested deployments included."""

    request: Request = field(repr=False)
    root: DeploymentPlan
    before: State = field(repr=False)
    graph: Graph = field(repr=False)
    builds: tuple[Build, ...] = field(default=(), repr=False)
    compilation_slots: tuple[CompilationSlot, ...] = field(default=(), repr=False)
    reuse_compilation_vms: bool = False
    all_warnings: tuple[CodedWarning, ...] = ()
    """Its warnings, those that are silenced included."""
    errors: tuple[Problem, ...] = field(default=(), repr=False)
    """The damage that a repair has to leave, while it mends the rest."""
    variables: tuple[VariableChange, ...] = ()
    """The credentials that it generates or replaces, those of nested deployments included."""
    configs: tuple[ConfigChange, ...] = ()
    offline_variables: OfflineVariables | None = field(default=None, repr=False)
    """The variables that an offline plan leaves for later offline plans to compare with."""
    dns_ids: DnsIds | None = field(default=None, repr=False)
    """The director's DNS numbers with those that the plan gives out, or None if it gives out none."""
    silenced_by_settings: tuple[str, ...] = field(default=(), repr=False)
    """The codes of the warnings that the director's settings silence. The request may name more."""
    files: tuple[FileChange, ...] = field(default=(), repr=False)
    """The rendered files that it changes on existing instances, by deployment, group, job and path."""
    estimate: Estimate = field(default=Estimate(), repr=False)
    releases: tuple[Versions, ...] = field(default=(), repr=False)
    stemcells: tuple[Versions, ...] = field(default=(), repr=False)
    affected_links: tuple[AffectedLink, ...] = field(default=(), repr=False)

    @property
    def estimate_seconds(self) -> float:
        return self.estimate.seconds

    @property
    def consumers(self) -> tuple[str, ...]:
        """The other deployments that consume a link which the plan changes or takes away."""
        return tuple(dict.fromkeys(link.consumer for link in self.affected_links))

    @property
    def coded_warnings(self) -> tuple[CodedWarning, ...]:
        """The warnings that are not silenced."""
        silenced = {*self.silenced_by_settings, *self.request.silenced_warnings}
        return tuple(warning for warning in self.all_warnings if warning.code not in silenced)

    @property
    def warnings(self) -> tuple[str, ...]:
        return tuple(warning.text for warning in self.coded_warnings)

    @property
    def warning_codes(self) -> tuple[str, ...]:
        """The code of each of `warnings`, in the same order."""
        return tuple(warning.code.value for warning in self.coded_warnings)

    def naming_only(self, is_visible: Callable[[str], bool]) -> "Plan":
        """A copy of the plan in which the consumers that its reader may not see are numbered, and not named."""
        others = (name for name in self.consumers if not is_visible(name))
        names = {name: f"<hidden {number}>" for number, name in enumerate(others, 1)}
        links = (replace(link, consumer=names.get(link.consumer, link.consumer)) for link in self.affected_links)
        return replace(self, affected_links=tuple(links)) if names else self

    def with_warnings(self, warnings: Iterable[CodedWarning]) -> "Plan":
        """A copy of the plan that also has these warnings, each a single time."""
        return replace(self, all_warnings=tuple(dict.fromkeys([*self.all_warnings, *warnings])))

    @property
    def deployment(self) -> str:
        return self.root.deployment

    @property
    def deployment_names(self) -> list[str]:
        """The names of its deployment and of those nested in it."""
        return [part.deployment for part in self.root.walk()]

    @property
    def instances(self) -> tuple[Change, ...]:
        """Every instance of the deployment itself, by group and index, those that are kept included."""
        return self.root.instances

    @property
    def changes(self) -> tuple[Change, ...]:
        """The instances that are not simply kept, those of nested deployments included."""
        return tuple(change for part in self.root.walk() for change in part.changes)

    def walk_instances(self) -> Iterator[tuple[str, Change]]:
        """Yields every instance with the name of its deployment, those of nested deployments included."""
        return ((part.deployment, change) for part in self.root.walk() for change in part.instances)

    @property
    def groups(self) -> tuple[GroupPlan, ...]:
        """Every instance group, those that are kept or removed and those of nested deployments included."""
        batches, halts = self.graph.batches(), not self.graph.continues_on_failure
        groups: list[GroupPlan] = []
        for part in self.root.walk():
            name = part.deployment
            planner = GroupPlanner(name, self.before.deployments.get(name), self.request.damage, halts)
            groups += planner.plan(part.by_group(), batches.get(name, ()))
        return tuple(groups)

    @property
    def compile(self) -> tuple[str, ...]:
        """The packages to compile, sorted; a package appears once for each stemcell."""
        return tuple(sorted(build.package.name for build in self.builds))

    @property
    def is_empty(self) -> bool:
        """Whether it would touch no instance, compile and wait for nothing, and store nothing new but its revision."""
        return not (self.builds or self.variables or self.configs or any(map(self.is_busy, self.root.walk())))

    def is_busy(self, part: DeploymentPlan) -> bool:
        """Whether the plan does anything to one deployment, or stores anything new for it."""
        comes_or_goes = part.outcome is None or part.deployment not in self.before.deployments
        leftovers = any(unassigned.blocks_work for unassigned in part.clean_up)
        verifies = any(unit.verification for unit in part.units)
        has_work = part.changes or part.waits or part.retags or part.post_deploy or verifies
        return bool(comes_or_goes or leftovers or has_work or part.stores)

    def drains(self, deployment: str, instance: Instance) -> bool:
        """Whether pre-stop and drain run before the instance's jobs are stopped."""
        spared = self.request.undrained
        is_spared = spared and deployment == self.deployment and any(names(target, instance) for target in spared)
        return not (self.request.skip_drain or is_spared)

    def __getitem__(self, name: str) -> Change:
        """The plan for the instance `GROUP/INDEX`."""
        for change in self.instances:
            if change.name == name:
                return change
        raise KeyError(name)
