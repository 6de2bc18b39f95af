"""What the director has stored, as frozen values: the planner's view of the world.

The updater stores its intent in these records before each call to a cloud or an agent, and the result after it. So a
record may describe work that was cut short, and the planner's job includes finishing that.
"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import field, replace
from enum import StrEnum
from typing import Any

from planners.domain.desired import DiskSpec, SharedLink, UpdatePolicy
from planners.domain.disks import Disk, OrphanedDisk
from planners.domain.dns import DeploymentDns, DnsIds
from planners.domain.lazy_deployments import LazyDeployments
from planners.domain.scaling import GroupSize
from planners.domain.specs import Software, VmSpec
from planners.domain.variable_changes import OfflineVariables
from planners.domain.vms import Ips, StrayVm, UnassignedVm, Vm
from planners.frozen import frozen


class InstanceState(StrEnum):
    """The state that the operator wants an instance to be in."""

    STARTED = "started"
    STOPPED = "stopped"
    DETACHED = "detached"


class JobState(StrEnum):
    """The state that the director last saw an instance's jobs in."""

    STOPPED = "stopped"
    UNSETTLED = "unsettled"
    """A stop or a start began, and did not end well."""
    RUNNING = "running"


class PendingAction(StrEnum):
    """Work that an operator asked for although nothing differs. It is stored until it is done."""

    RESTART = "restart"
    RECREATE = "recreate"
    RECREATE_DISK = "recreate-disk"


@frozen
class InstanceSpec:
    """Exactly what an instance runs: enough to build it again, whatever the manifest has become since."""

    vm: VmSpec
    ips: Ips
    software: Software
    slot: tuple[int, bool, str | None]
    """The index, bootstrap flag and AZ that its templates saw."""
    disk: DiskSpec | None = None
    rendered: tuple[str, ...] = ()
    """The digest of each job's files, in the order of `software.jobs`."""
    assigned: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    ruby: str | None = None
    """The version of Ruby that rendered its ERB templates, if that is known."""
    named_disks: Mapping[str, DiskSpec] = field(default_factory=dict)
    unverified: bool = False
    """Whether the errand that its group's `update.verify` names has yet to pass with it."""

    @property
    def disks(self) -> Mapping[str, DiskSpec]:
        """All its persistent disks by name, the unnamed one under ""."""
        return {"": self.disk, **self.named_disks} if self.disk else self.named_disks

    @property
    def rendered_by_name(self) -> list[str]:
        """The digests of the jobs' files, in an order that does not depend on the manifest's."""
        return [files for _, files in sorted(zip((job.name for job in self.software.jobs), self.rendered, strict=True))]


@frozen
class Instance:
    """The stored record of an instance: its place in its group, and its VMs, disks and jobs."""

    id: str
    group: str
    index: int
    az: str | None = None
    bootstrap: bool = False
    state: InstanceState = InstanceState.STARTED
    ignored: bool = False
    reserved: Ips = field(default_factory=dict)
    """The addresses that it is meant to have. Those of its VMs stay taken as well."""
    vm: Vm | None = None
    next_vm: Vm | None = None
    """The VM that has been made ahead of a swap."""
    disk: Disk | None = None
    """The unnamed disk."""
    next_disk: Disk | None = None
    """The disk, of any name, that is being created or migrated to. It holds no data that the others do not."""
    old_disks: tuple[Disk, ...] = ()
    """The disks that are still to be detached and orphaned."""
    jobs: JobState = JobState.STOPPED
    applied: InstanceSpec | None = None
    pending_actions: frozenset[PendingAction] = frozenset()
    swaps: bool = False
    """Whether it was last deployed with `create-swap-delete` and no static address: deleting it orphans its VM."""
    former_names: tuple[str, ...] = ()
    """Its `GROUP/INDEX` in each group that it has migrated from, the latest last."""
    errand_only: bool = False
    """Whether its VM and addresses, if it has any, are only for one run of an errand."""
    has_unconfirmed_disk: bool = False
    """Whether it is unknown which disk, if any, has its data.

    That is so from a restore until its agent, the cloud or the operator has said.
    """
    named_disks: tuple[Disk, ...] = ()
    """The disks of its `persistent_disks`, in the order of their names."""
    dns_id: int | None = None
    """The number by which DNS records and short names refer to it, once it has been deployed with DNS."""

    @property
    def name(self) -> str:
        return f"{self.group}/{self.index}"

    @property
    def disks(self) -> tuple[Disk, ...]:
        """The disks that have its data: the unnamed one, then the named ones."""
        return (self.disk, *self.named_disks) if self.disk else self.named_disks

    def disk_named(self, name: str) -> Disk | None:
        return next((disk for disk in self.disks if disk.name == name), None)

    def with_disk(self, disk: Disk) -> "Instance":
        """Returns the record with this disk in place of any that has its name."""
        if not disk.name:
            return replace(self, disk=disk)
        by_name = {each.name: each for each in (*self.named_disks, disk)}
        return replace(self, named_disks=tuple(by_name[name] for name in sorted(by_name)))

    def without_disk(self, name: str) -> "Instance":
        if not name:
            return replace(self, disk=None)
        return replace(self, named_disks=tuple(disk for disk in self.named_disks if disk.name != name))

    def marked(self, unverified: bool) -> "Instance":
        """Returns the record with what it runs marked as verified or not."""
        return replace(self, applied=self.applied and replace(self.applied, unverified=unverified))

    @property
    def has_errand_resources(self) -> bool:
        """Whether it holds a VM or addresses for one run of an errand. If none is running, that run was cut short."""
        return self.errand_only and not self.ignored and bool(self.vm or self.reserved)

    @property
    def ips(self) -> dict[str, str | None]:
        """Its VM's address on each network, None where unknown; without a VM, those that it holds."""
        if self.vm is None:
            return dict(self.reserved)
        vm = self.vm
        return {name: vm.ips.get(name) or vm.assigned.get(name, {}).get("ip") for name in vm.spec.networks}

    def held(self) -> Iterator[tuple[str, str]]:
        """Each network and address that it keeps from others, its VM's first. An address may repeat."""
        for vm in (self.vm, self.next_vm):
            if vm:
                yield from vm.ips.items()
        yield from self.reserved.items()


def group_of(instance_name: str) -> str:
    return instance_name.rpartition("/")[0]


@frozen
class GroupRecord:
    """What operations need to know of a group when they do not read the manifest."""

    update: UpdatePolicy
    tags: Mapping[str, str] = field(default_factory=dict)
    is_errand: bool = False
    errands: tuple[str, ...] = ()
    """Its jobs that can be run."""
    errand_inputs: str | None = None
    """For an errand group, which has no VM to compare with, a digest of what it is deployed to run."""


class ConditionStatus(StrEnum):
    ARMED = "armed"
    MET = "met"
    FAILED = "failed"


@frozen
class Condition:
    """A wait condition's current round."""

    name: str
    status: ConditionStatus
    count: int
    request: str
    """The signature of the request that armed it. By this and `inputs` a rerun recognises its own signals."""
    inputs: str
    """A digest of what the instances that it watches are to run."""
    senders: Mapping[str, str] = field(default_factory=dict)
    """The id of each instance that was to start in this round, by its name."""
    met_with: str | None = None
    """The `inputs` of the last earlier round that was met."""
    timeout: float = 0
    """The condition's timeout, kept here because a repair reads no manifest."""


@frozen
class LinkInUse:
    """A shared link of another deployment, which a deployment consumes."""

    provider: str
    name: str
    type: str


@frozen
class DeploymentRecord:
    """What is stored about a deployment itself, apart from its instances and VMs."""

    name: str
    parent: str | None = None
    unit: str | None = None
    """Its entry's name in the parent's `deployments`."""
    groups: Mapping[str, GroupRecord] = field(default_factory=dict)
    needs: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    """What each group, condition and nested deployment waited for; empty when the manifest is in BOSH's order."""
    conditions: Mapping[str, Condition] = field(default_factory=dict)
    unfinished: str | None = None
    """The signature of a request that began and has not succeeded."""
    owes_post_deploy: bool = False
    deleting: bool = False
    compilation_ips: tuple[str, ...] = ()
    succeeded: bool = False
    shared_links: tuple[SharedLink, ...] = field(default=(), repr=False)
    """The links that it shares with other deployments, as of its last successful deploy."""
    outputs: Mapping[str, Any] = field(default_factory=dict, repr=False)
    errand_successes: Mapping[str, str] = field(default_factory=dict)
    """For each job whose last run as an errand succeeded, a digest of where and with what it ran."""
    owes_tags: frozenset[str] = frozenset()
    """The ids of the instances whose VM and disk may not have their group's present tags."""
    dns: DeploymentDns | None = None
    """What its DNS records are made from, or None if it was deployed without."""
    adopted: bool = False
    """Whether it was taken over from BOSH. Its links then list instances in BOSH's order, which its files have."""
    sizes: Mapping[str, GroupSize] = field(default_factory=dict)
    """The size of each group that has `scaling` in the manifest in force."""
    consumed_links: tuple[LinkInUse, ...] = ()
    """The links of other deployments that its instances may have in their files."""
    verifiers: Mapping[str, str] = field(default_factory=dict)
    """The errand that each group's `update.verify` named in the last successful deploy."""
    rolls_back: bool = False
    """Whether that deploy had `on_failure: rollback`."""
    timings: Mapping[str, Mapping[str, float]] = field(default_factory=dict, repr=False, compare=False)
    """The mean seconds of each `Activity` in the last run that had it, by the group, package or condition."""


@frozen
class DeploymentState:
    """A deployment's record, with its instances and its unassigned VMs."""

    record: DeploymentRecord
    instances: tuple[Instance, ...] = ()
    unassigned_vms: tuple[UnassignedVm, ...] = ()

    @property
    def name(self) -> str:
        return self.record.name

    def vms(self) -> Iterator[Vm]:
        """Every VM of the deployment: those of its instances, then the unassigned ones."""
        yield from (vm for instance in self.instances for vm in (instance.vm, instance.next_vm) if vm)
        yield from (unassigned.vm for unassigned in self.unassigned_vms)

    def left_down_by_resizes(self) -> Iterator[Instance]:
        """The instances that an unfinished resize was adding or removing, and whose jobs do not run."""
        for resize in filter(None, (group.unfinished for group in self.record.sizes.values())):
            ids = resize.joining | resize.leaving
            yield from (each for each in self.instances if each.id in ids and each.jobs is not JobState.RUNNING)

    def held(self) -> set[str]:
        """The addresses that the deployment holds.

        An address is taken for exactly as long as one of these records names it.
        """
        reserved = (ip for instance in self.instances for ip in instance.reserved.values())
        return {*reserved, *self.record.compilation_ips, *(ip for vm in self.vms() for ip in vm.ips.values())}


@frozen
class State:
    """Everything that a plan depends on, apart from its files. `State()` is an empty director."""

    deployments: Mapping[str, DeploymentState] = field(default_factory=dict)
    """The deployments, by name. A snapshot may leave out the instances of deployments that the plan does not touch."""
    addresses: Mapping[str, str] = field(default_factory=dict)
    """The deployment that holds each address, or the agent id of the stray VM that does."""
    compiled: frozenset[tuple[str, str]] = frozenset()
    """The key and platform of each compiled package."""
    orphaned_disks: tuple[OrphanedDisk, ...] = ()
    stray_vms: tuple[StrayVm, ...] = ()
    deleted_disks: tuple[OrphanedDisk, ...] = ()
    """The orphans that held an instance's data and have been deleted. No empty disk takes their place unasked."""
    offline_variables: OfflineVariables = field(default_factory=OfflineVariables, repr=False)
    dns_ids: DnsIds = field(default_factory=DnsIds)

    def children(self, name: str) -> list[DeploymentState]:
        if isinstance(self.deployments, LazyDeployments):
            return self.deployments.children(name)
        return [state for state in self.deployments.values() if state.record.parent == name]

    def tree(self, name: str) -> list[DeploymentState]:
        """A stored deployment, and then all that are nested in it."""
        found = [self.deployments[name]]
        for child in self.children(name):
            found += self.tree(child.name)
        return found

    def record_of(self, name: str) -> DeploymentRecord | None:
        return self.deployments[name].record if name in self.deployments else None


def lineage(name: str, record_of: Callable[[str], DeploymentRecord | None]) -> list[str]:
    """The names of a deployment and of those that it is nested in, the outermost last."""
    record = record_of(name)
    return [name, *(lineage(record.parent, record_of) if record and record.parent else ())]
