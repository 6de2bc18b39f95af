"""Turns what the cloud and the agents report into problems, and problems into the damage that a repair mends."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from enum import StrEnum

from planners.domain.observations import Observations
from planners.domain.request import Damage, Request
from planners.domain.state import DeploymentRecord, Instance, InstanceState, JobState, State
from planners.domain.vms import UnassignedReason, Vm, VmStatus
from planners.errors import ProblemCollector
from planners.frozen import frozen
from planners.repair.disks import DiskCheck
from planners.repair.recovery import settle_tree, should_have_vm


class Fault(StrEnum):
    """The kinds of problem that a scan finds. Each has BOSH's name, where BOSH has one."""

    MISSING_VM = "missing_vm"
    UNRESPONSIVE_AGENT = "unresponsive_agent"
    MISSING_DISK = "missing_disk"
    UNMOUNTED_DISK = "mount_info_mismatch"
    UNKNOWN_DISK = "unknown_disk"
    LATER_DISK = "later_disk"
    UNCONFIRMED_DISK = "unconfirmed_disk"
    JOBS_DOWN = "jobs_not_running"
    UNACKNOWLEDGED_VM = "unacknowledged_vm"
    UNDELETED_VM = "undeleted_vm"
    INTERRUPTED_ERRAND = "interrupted_errand"
    DAMAGED_BLOB = "damaged_blob"
    UNCHECKED = "unchecked"


_DESCRIPTIONS = {
    Fault.MISSING_VM: "its VM ({cid}) is missing",
    Fault.UNRESPONSIVE_AGENT: "the agent of its VM ({cid}) does not answer",
    Fault.MISSING_DISK: "its disk ({cid}) is missing",
    Fault.UNMOUNTED_DISK: "its disk ({cid}) is not attached",
    Fault.UNKNOWN_DISK: "its VM has mounted a disk ({cid}) that the records do not have",
    Fault.LATER_DISK: "the cloud gave it a later disk ({cid}), with its newest data unless that copy was cut short",
    Fault.UNCONFIRMED_DISK: "its disk ({cid}) is known only from a backup, and a later one may have its data",
    Fault.JOBS_DOWN: "its jobs are not running, or their last start did not finish",
    Fault.UNACKNOWLEDGED_VM: "a VM with agent id {cid} may exist; clear it with 'director delete-vm {cid}'",
    Fault.UNDELETED_VM: "the cloud failed to delete its VM; try again with 'director delete-vm {cid}'",
    Fault.INTERRUPTED_ERRAND: "an errand that was cut short left its VM ({cid}) or its addresses behind",
    Fault.DAMAGED_BLOB: "its file (blobs/{cid}) is missing or damaged; upload its release again",
    Fault.UNCHECKED: "it could not be checked, since {cause}",
}
_DAMAGE = {
    Fault.MISSING_VM: Damage.VM_LOST,
    Fault.UNRESPONSIVE_AGENT: Damage.VM_LOST,
    Fault.INTERRUPTED_ERRAND: Damage.VM_LOST,
    Fault.MISSING_DISK: Damage.DISK_LOST,
    Fault.UNMOUNTED_DISK: Damage.DISK_UNMOUNTED,
    Fault.UNKNOWN_DISK: Damage.DISK_UNMOUNTED,
    Fault.LATER_DISK: Damage.DISK_UNMOUNTED,
    Fault.UNCONFIRMED_DISK: Damage.DISK_UNMOUNTED,
    Fault.JOBS_DOWN: Damage.JOBS_DOWN,
}


@frozen
class Finding:
    """One problem that a scan found."""

    deployment: str
    fault: Fault
    instance: str
    """The `GROUP/INDEX` that the problem concerns, or what a damaged blob holds."""
    instance_id: str | None
    cid: str | None
    """The cloud id of the VM or disk, the agent id of a VM that was never acknowledged, or the id of a blob."""
    disk_name: str = ""
    """The name of the disk that the problem concerns, if it is a named one."""
    cause: str = ""
    """Why the instance could not be checked."""

    @property
    def description(self) -> str:
        if self.fault is Fault.MISSING_VM and self.cid is None:
            return "it has no VM"
        cid = f"{self.disk_name!r}, {self.cid}" if self.disk_name else self.cid or "none"
        return _DESCRIPTIONS[self.fault].format(cid=cid, cause=self.cause)

    def __str__(self) -> str:
        return f"{self.instance}: {self.description}"


@frozen
class Report:
    """What the cloud and the agent say of one instance."""

    lost_disks: Sequence[str] = ()
    """The recorded disks that the cloud no longer has."""
    has_vm: bool = False
    agent_state: Mapping[str, object] | None = None
    """The agent's answer to `get_state`, or None if it is silent."""
    mounted: Sequence[str] = ()
    unknown: Sequence[str] = ()
    """The mounted disks that the records lack."""
    attached: Sequence[str] | None = None
    """The disks that the cloud has attached to its VM, if it has named disks and the cloud can tell."""


def problems_of(
    record: DeploymentRecord, instance: Instance, report: Report, check: DiskCheck | None = None
) -> list[Finding]:
    """Returns the problems of an instance. After a restore they are led by any doubt that `check` leaves."""
    faults = list(_faults(record, instance, report))
    names: dict[str | None, str] = {disk.cid: disk.name for disk in instance.named_disks}
    if check and instance.has_unconfirmed_disk:
        names |= {cid: name for name, cid in check.later_named.items()}
        later = [cid for cid in (check.later, *check.later_named.values()) if cid]
        others = [(fault, cid) for fault, cid in faults if fault not in (Fault.UNKNOWN_DISK, Fault.MISSING_DISK)]
        if check.mounted:
            faults = [*((Fault.UNKNOWN_DISK, cid) for cid in check.mounted), *others]
        elif later:
            faults = [*((Fault.LATER_DISK, cid) for cid in later), *others]
        else:
            faults[:0] = ((Fault.UNCONFIRMED_DISK, cid) for cid in [disk.cid for disk in instance.disks] or [None])
    return [Finding(record.name, fault, instance.name, instance.id, cid, names.get(cid, "")) for fault, cid in faults]


def _faults(record: DeploymentRecord, instance: Instance, report: Report) -> Iterator[tuple[Fault, str | None]]:
    """Yields each fault with the cloud id of its VM or disk."""
    vm, state = instance.vm, report.agent_state
    vm_cid = vm.cid if vm else None
    if instance.has_errand_resources:
        yield Fault.INTERRUPTED_ERRAND, vm_cid
        return
    yield from ((Fault.UNKNOWN_DISK, cid) for cid in report.unknown)
    # Beside an unknown disk, the recorded unnamed one is likely outdated.
    for disk in instance.named_disks if report.unknown else instance.disks:
        seen = report.attached if disk.name else report.mounted
        if disk.cid in report.lost_disks:
            yield Fault.MISSING_DISK, disk.cid
        elif state is not None and not (disk.is_in_use and (seen is None or disk.cid in seen)):
            yield Fault.UNMOUNTED_DISK, disk.cid
    if state is not None:
        is_down = instance.jobs is not JobState.RUNNING or state.get("job_state") in ("stopped", "failing")
        if is_down and instance.applied and instance.state is InstanceState.STARTED:
            yield Fault.JOBS_DOWN, vm_cid
    elif (vm and vm.status is VmStatus.READY) or should_have_vm(record, instance):
        yield Fault.UNRESPONSIVE_AGENT if report.has_vm else Fault.MISSING_VM, vm_cid


def unacknowledged_vms(deployment: str, state: State, observations: Observations) -> Iterator[Finding]:
    """Yields a problem for each VM that a CPI was asked to make for the deployment, and never answered for."""
    for name, stored in settle_tree(deployment, state, Request(), observations, ProblemCollector()).items():
        for unassigned in stored.unassigned_vms:
            if unassigned.vm.status is VmStatus.CREATING and unassigned.why is UnassignedReason.SUSPECT:
                yield unowned_vm(name, unassigned.instance, unassigned.vm)


def unowned_vm(deployment: str, instance: str | None, vm: Vm) -> Finding:
    fault = Fault.UNDELETED_VM if vm.cid else Fault.UNACKNOWLEDGED_VM
    return Finding(deployment, fault, instance or "compilation", None, vm.label)


def damage_of(findings: Iterable[Finding]) -> dict[str, frozenset[Damage]]:
    damage: dict[str, frozenset[Damage]] = {}
    for finding in findings:
        if finding.instance_id:
            damage[finding.instance_id] = damage.get(finding.instance_id, frozenset()) | {_DAMAGE[finding.fault]}
    return damage
