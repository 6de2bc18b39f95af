"""Orders that mend a deployment."""

from dataclasses import dataclass
from functools import cache

from director.operations import repair
from director.operations.health import Fault, Finding
from director.operations.repair import Resolution
from director.server import resurrection
from director.server.orders.base import Job, Order
from planners.resurrection import watched_in


@dataclass(frozen=True, kw_only=True)
class Resolve(Order):
    deployment: str
    resolutions: tuple[tuple[Finding, Resolution], ...]

    @property
    def description(self) -> str:
        return "apply resolutions"

    def run(self, job: Job) -> None:
        chosen = dict(self.resolutions)
        done = repair.repair(job.workspace, job.operator, self.deployment, lambda f: chosen.get(f, Resolution.IGNORE))
        left = [finding for finding, how in done.items() if how is Resolution.IGNORE]
        job.workspace.store.problems.replace(self.deployment, left)


@dataclass(frozen=True, kw_only=True)
class Resurrect(Order):
    deployment: str
    keys: tuple[str, ...]
    """Of what was silent, as `Watched.key`."""

    @property
    def description(self) -> str:
        return "scan and fix"

    def run(self, job: Job) -> None:
        store = job.workspace.store

        @cache
        def still_wanted() -> set[str]:
            """First called under the lock: an operator may have switched it off, or stepped in, meanwhile."""
            watched = watched_in(store.deployments.get(self.deployment))
            return {w.instance.id for w in resurrection.permitted(store, [w for w in watched if w.key in self.keys])}

        def choose(finding: Finding) -> Resolution:
            is_dead = finding.fault in (Fault.MISSING_VM, Fault.UNRESPONSIVE_AGENT)
            return Resolution.RECREATE_VM if is_dead and finding.instance_id in still_wanted() else Resolution.IGNORE

        if self.deployment in store.deployments.stamps():
            repair.repair(job.workspace, job.operator, self.deployment, choose)


@dataclass(frozen=True, kw_only=True)
class AttachDisk(Order):
    deployment: str
    target: str
    disk_cid: str

    @property
    def description(self) -> str:
        return f"attach disk {self.disk_cid} to {self.target}"

    def run(self, job: Job) -> None:
        repair.attach_disk(job.workspace, job.showing_plans, self.deployment, self.target, self.disk_cid)


@dataclass(frozen=True, kw_only=True)
class OrphanDisk(Order):
    cid: str

    @property
    def description(self) -> str:
        return f"orphan disk {self.cid}"

    def run(self, job: Job) -> None:
        repair.orphan_disk(job.workspace, job.operator, self.cid)


@dataclass(frozen=True, kw_only=True)
class DeleteVm(Order):
    vm_cid: str

    @property
    def description(self) -> str:
        return f"delete vm {self.vm_cid}"

    def run(self, job: Job) -> None:
        repair.delete_vm(job.workspace, job.operator, self.deployment, self.vm_cid)
