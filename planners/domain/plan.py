"""A plan: what will happen to each instance and why. The updater reads it and never decides again."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import field, replace
from enum import StrEnum
from typing import Any

from planners.domain.catalog import Release, Stemcell
from planners.domain.change import Action, Change
from planners.domain.desired import Group, SharedLink, UpdatePolicy
from planners.domain.dns import DnsIds
from planners.domain.file_changes import FileChange
from planners.domain.group_plan import Batch, GroupPlan, GroupPlanner
from planners.domain.request import Request, names
from planners.domain.specs import PackageRef, Software, VmSpec
from planners.domain.state import Condition, DeploymentRecord, DeploymentState, Instance, Ips, State, UnassignedVm
from planners.domain.timings import Activity, creation_of
from planners.domain.variable_changes import OfflineVariables, VariableChange
from planners.domain.verification import ErrandCheck, Verification
from planners.domain.versions import Versions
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
class Build:
    """A package to compile."""

    package: PackageRef
    stemcell: Stemcell
    dependencies: tuple[PackageRef, ...]
    """The packages that it depends on, directly or indirectly."""


@frozen
class CompilationSlot:
    """A place for one compilation VM at a time. The VM's stemcell is that of the package it is made for."""

    vm: VmSpec
    ips: Ips
    orphans: bool = False
    """Whether a VM that has done its work is orphaned, if the slot can be spared, instead of being deleted."""


@frozen
class Wait:
    """A run's wait for the signals of one wait condition."""

    condition: Condition
    timeout: float
    forgets_signals: bool
    """Whether the signals stored so far belong to an earlier rollout."""
    stale_ids: tuple[str, ...] = ()
    """The ids whose signals are forgotten in any case, since their senders start again."""
    armed_by: tuple[str, ...] = ()
    """The units that the condition watches and the run starts. Signals count from when the first of them starts."""
    only_listens: bool = False
    """Whether this is a repair's wait: each sender is to signal anew, and the stored condition stays as it is."""
    keeps_approvals: bool = False
    """Whether signals sent by hand are spared from `forgets_signals`: no new start sends those again."""


class StepKind(StrEnum):
    GATE = "gate"
    """A gate does nothing. It only joins edges."""
    CLEAN_UP = "clean-up"
    COMPILE = "compile"
    END_COMPILATION = "end-compilation"
    CREATE_VM = "create-vm"
    UPDATE = "update"
    VERIFY = "verify"
    END_ERRAND = "end-errand"
    """Deletes a VM that was made to run a verifying errand."""
    ARM = "arm"
    WAIT = "wait"
    TAG = "tag"
    POST_DEPLOY = "post-deploy"
    FINISH = "finish"


_CALL_THE_CLOUD = (StepKind.CLEAN_UP, StepKind.CREATE_VM, StepKind.UPDATE)
_TIMED_AS = {
    StepKind.VERIFY: Activity.VERIFY,
    StepKind.WAIT: Activity.WAIT,
    StepKind.TAG: Activity.TAG,
    StepKind.POST_DEPLOY: Activity.POST_DEPLOY,
}


@frozen
class Step:
    """A node of the task graph."""

    kind: StepKind
    deployment: str
    label: str
    subject: Change | Build | UnassignedVm | Wait | ErrandCheck | None = field(default=None, repr=False)
    needs: tuple[int, ...] = ()
    """The positions in the graph of the steps that come before this one."""
    limit: int | None = None
    canary: bool = False
    watch_ms: tuple[int, int] = (0, 0)
    requires: tuple[int, ...] = ()
    """The earlier steps without whose success this one is skipped, in a graph that `continues_on_failure`."""

    @property
    def activity(self) -> tuple[Activity | None, str]:
        """What the step as a whole is timed as, and for which subject. An update or a compilation is timed in parts."""
        if self.kind is StepKind.CREATE_VM and isinstance(self.subject, Change):
            return creation_of(self.subject), self.subject.group
        return (Activity.DELETE_VM, "") if self.kind is StepKind.CLEAN_UP else (_TIMED_AS.get(self.kind), self.label)


@frozen
class Graph:
    """The task graph: the steps of a plan, their order, and the limits on how many run at once."""

    steps: tuple[Step, ...] = ()
    limits: tuple[int, ...] = ()
    """How many of the steps that name each limit may run at once."""
    continues_on_failure: bool = False
    """Whether a failure spares the steps that do not require it, so that `needs` is only an order."""

    def step_limits(self) -> list[int | None]:
        """Each step's limit, where one past `limits` stands for that on calls to the cloud.

        Steps that would only queue for the cloud wait unstarted instead, so that a failure can still spare them.
        """
        cloud = len(self.limits)
        return [cloud if step.limit is None and step.kind in _CALL_THE_CLOUD else step.limit for step in self.steps]

    def batches(self) -> dict[str, list[Batch]]:
        """The batches of updates by deployment, those of one group in the order in which they run."""
        together: dict[tuple[str, int | str], list[Step]] = defaultdict(list)
        for step in self.steps:
            if step.kind is StepKind.UPDATE and isinstance(step.subject, Change):
                together[step.deployment, step.subject.group if step.limit is None else step.limit].append(step)
        batches = defaultdict(list)
        for (deployment, limit), steps in together.items():
            changes = tuple(step.subject for step in steps if isinstance(step.subject, Change))
            at_once = min(self.limits[limit], len(steps)) if isinstance(limit, int) else len(steps)
            batches[deployment].append(Batch(changes, at_once, steps[0].canary))
        return batches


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
    """The errand groups, shared links and outputs that differ from those of the last success, in words."""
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

    def by_group(self) -> dict[str, list[Change]]:
        """The `instances` by group. One that is deleted instead of migrating counts with the group that leaves it."""
        homes = {change.instance.id: unit.name for unit in self.units for change in unit.changes}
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
