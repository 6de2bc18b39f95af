"""Queued tasks that repair a deployment."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache

from director.operations import disks
from director.operations.repair import cloud_check, resurrection, vms
from director.server.task_types.base import ClaimedTask, QueuedTask
from planners.domain.desired import CountOrPercent
from planners.repair.problems import Fault, Finding
from planners.repair.resolutions import Resolution
from planners.repair.resurrection import watched_in


@dataclass(frozen=True, kw_only=True)
class Resolve(QueuedTask):
    """A task that applies the resolutions that the operator chose in `bosh cloud-check`."""

    description = "apply resolutions"

    deployment: str
    resolutions: tuple[tuple[Finding, Resolution], ...]
    max_in_flight_overrides: Mapping[str, CountOrPercent] = field(default_factory=dict)

    def run(self, claimed: ClaimedTask) -> None:
        chosen = dict(self.resolutions)
        done = cloud_check.repair(
            claimed.workspace,
            claimed.operator,
            self.deployment,
            lambda f: chosen.get(f, Resolution.IGNORE),
            self.max_in_flight_overrides,
        )
        left = [finding for finding, how in done.items() if how is Resolution.IGNORE]
        claimed.workspace.store.problems.replace(self.deployment, left)


@dataclass(frozen=True, kw_only=True)
class Resurrect(QueuedTask):
    """A task that recreates the VMs that the health monitor found silent, if a scan confirms that they are dead."""

    description = "scan and fix"

    deployment: str
    keys: tuple[str, ...]
    """The `Watched.key` of each instance that was silent."""

    def run(self, claimed: ClaimedTask) -> None:
        store = claimed.workspace.store

        @cache
        def still_wanted() -> set[str]:
            """Returns the ids of the instances that may still be resurrected.

            It is first called under the lock, since an operator may have switched resurrection off or stepped in.
            """
            watched = watched_in(store.deployments.get(self.deployment))
            return {w.instance.id for w in resurrection.permitted(store, [w for w in watched if w.key in self.keys])}

        def choose(finding: Finding) -> Resolution:
            is_dead = finding.fault in (Fault.MISSING_VM, Fault.UNRESPONSIVE_AGENT)
            return Resolution.RECREATE_VM if is_dead and finding.instance_id in still_wanted() else Resolution.IGNORE

        if self.deployment in store.deployments.stamps():
            cloud_check.repair(claimed.workspace, claimed.operator, self.deployment, choose)


@dataclass(frozen=True, kw_only=True)
class AttachDisk(QueuedTask):
    """A task that makes a disk an instance's persistent disk."""

    deployment: str
    target: str
    disk_cid: str
    disk_properties: str | None

    @property
    def description(self) -> str:
        return f"attach disk '{self.disk_cid}' to '{self.target}'"

    def run(self, claimed: ClaimedTask) -> None:
        disks.attach_disk(
            claimed.workspace, claimed.showing_plans, self.deployment, self.target, self.disk_cid, self.disk_properties
        )


@dataclass(frozen=True, kw_only=True)
class OrphanDisk(QueuedTask):
    """A task that takes a persistent disk from its instance and keeps it as an orphan."""

    cid: str

    @property
    def description(self) -> str:
        return f"orphan disk {self.cid}"

    def run(self, claimed: ClaimedTask) -> None:
        disks.orphan_disk(claimed.workspace, claimed.operator, self.cid)


@dataclass(frozen=True, kw_only=True)
class DeleteVm(QueuedTask):
    """A task that deletes one VM, given its cloud id."""

    vm_cid: str

    @property
    def description(self) -> str:
        return f"delete vm {self.vm_cid}"

    def run(self, claimed: ClaimedTask) -> None:
        vms.delete_vm(claimed.workspace, claimed.operator, self.deployment, self.vm_cid)
