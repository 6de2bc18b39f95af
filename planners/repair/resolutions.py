"""The ways to resolve each problem that a scan finds, and the repair that the operator's answers ask for."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from enum import StrEnum

from planners.codes import Code
from planners.domain.desired import CountOrPercent
from planners.domain.disks import OrphanedDisk
from planners.domain.request import Request, Verb
from planners.domain.state import DeploymentRecord, Instance, group_of
from planners.errors import DirectorError
from planners.repair.disks import with_adopted, with_named_adopted
from planners.repair.problems import Fault, Finding, damage_of


class Resolution(StrEnum):
    """A way to resolve a problem. Each has BOSH's name, where BOSH has one."""

    IGNORE = "ignore"
    RECREATE_VM = "recreate_vm"
    RECREATE_VM_WITHOUT_WAIT = "recreate_vm_without_wait"
    REBOOT_VM = "reboot_vm"
    DELETE_VM = "delete_vm"
    DELETE_VM_REFERENCE = "delete_vm_reference"
    REATTACH_DISK = "reattach_disk"
    ADOPT_DISK = "adopt_disk"
    CONFIRM_DISK = "confirm_disk"
    RESTART_JOBS = "restart_jobs"
    DELETE_DISK_REFERENCE = "delete_disk_reference"
    END_ERRAND = "end_errand"


_RECREATING = (Resolution.RECREATE_VM, Resolution.RECREATE_VM_WITHOUT_WAIT)
DELETING = (Resolution.DELETE_VM, Resolution.DELETE_VM_REFERENCE)
ADOPTING = (Resolution.ADOPT_DISK, Resolution.CONFIRM_DISK)
_WITHOUT_A_PLAN = (Resolution.IGNORE, Resolution.REBOOT_VM, *DELETING)
_DOUBTS = (Fault.MISSING_DISK, Fault.UNKNOWN_DISK, Fault.LATER_DISK, Fault.UNCONFIRMED_DISK)

RESOLUTIONS: dict[Fault, tuple[Resolution, ...]] = {
    Fault.MISSING_VM: (*_RECREATING, Resolution.DELETE_VM_REFERENCE, Resolution.IGNORE),
    Fault.UNRESPONSIVE_AGENT: (*_RECREATING, Resolution.REBOOT_VM, *DELETING, Resolution.IGNORE),
    Fault.UNMOUNTED_DISK: (Resolution.REATTACH_DISK, Resolution.IGNORE),
    Fault.JOBS_DOWN: (Resolution.RESTART_JOBS, Resolution.IGNORE),
    Fault.MISSING_DISK: (Resolution.IGNORE, Resolution.DELETE_DISK_REFERENCE),
    Fault.UNKNOWN_DISK: (Resolution.IGNORE, Resolution.ADOPT_DISK),
    Fault.LATER_DISK: (Resolution.IGNORE, Resolution.ADOPT_DISK),
    Fault.UNCONFIRMED_DISK: (Resolution.IGNORE, Resolution.CONFIRM_DISK),
    Fault.UNACKNOWLEDGED_VM: (Resolution.IGNORE,),
    Fault.UNDELETED_VM: (Resolution.IGNORE,),
    Fault.DAMAGED_BLOB: (Resolution.IGNORE,),
    Fault.UNCHECKED: (Resolution.IGNORE,),
    Fault.INTERRUPTED_ERRAND: (Resolution.END_ERRAND, Resolution.IGNORE),
}
"""What may be done about each fault. The first is the automatic choice, which never gives up a disk."""

Choose = Callable[[Finding], Resolution]


def automatic(finding: Finding) -> Resolution:
    return RESOLUTIONS[finding.fault][0]


def preferring(names: Sequence[str], otherwise: Choose | None) -> Choose:
    """Chooses the first of the named resolutions that fits a problem. Without `otherwise`, the rest are ignored."""
    if unknown := set(names) - set(Resolution):
        raise DirectorError(
            Code.BadUsage, f"there is no resolution {min(unknown)!r}", f"use one of ({', '.join(Resolution)})"
        )

    def choose(finding: Finding) -> Resolution:
        fitting = next((Resolution(name) for name in names if name in RESOLUTIONS[finding.fault]), None)
        return fitting or (otherwise(finding) if otherwise else Resolution.IGNORE)

    return choose


def resolve(findings: Iterable[Finding], choose: Choose) -> dict[Finding, Resolution]:
    """Returns the answer to each problem. No instance is started while its disk is left missing or in doubt."""
    chosen = {finding: choose(finding) for finding in findings}
    in_doubt = {f.instance_id for f, how in chosen.items() if f.fault in _DOUBTS and how is Resolution.IGNORE}
    return {
        f: Resolution.IGNORE if f.instance_id in in_doubt and how not in DELETING else how for f, how in chosen.items()
    }


def repair_request(chosen: Mapping[Finding, Resolution]) -> Request:
    """Returns the request for the answers that need a plan. It has no damage if none does."""
    damage = damage_of(finding for finding, how in chosen.items() if how not in _WITHOUT_A_PLAN)
    unwatched = tuple(str(f.instance_id) for f, how in chosen.items() if how is Resolution.RECREATE_VM_WITHOUT_WAIT)
    lost_disks = tuple(str(f.cid) for f, how in chosen.items() if how is Resolution.DELETE_DISK_REFERENCE)
    return Request(Verb.REPAIR, converge=False, damage=damage, unwatched=unwatched, lost_disks=lost_disks)


def paces(chosen: Mapping[Finding, Resolution], records: Mapping[str, DeploymentRecord]) -> dict[str, CountOrPercent]:
    """Returns the limit for each group that has more silent VMs to replace than its `max_in_flight` allows at once.

    A silent VM may still be serving, unlike a missing one. Namesakes in nested deployments share the lowest limit.
    """
    silent = (f for f, how in chosen.items() if f.fault is Fault.UNRESPONSIVE_AGENT and how in _RECREATING)
    limits: dict[str, int] = {}
    for (deployment, group), count in Counter((f.deployment, group_of(f.instance)) for f in silent).items():
        most = max(records[deployment].groups[group].update.max_in_flight.of(count), 1)
        if most < count:
            limits[group] = min(most, limits.get(group, most))
    return {group: CountOrPercent(most) for group, most in limits.items()}


def with_disks_of(
    findings: Sequence[Finding], instance: Instance, orphans: Sequence[OrphanedDisk], new_id: Callable[[], object]
) -> Instance:
    """The instance with the disks that the operator has adopted or confirmed in answer to these findings of its own."""
    later_named = [finding for finding in findings if finding.disk_name and finding.fault is Fault.LATER_DISK]
    for finding in later_named:
        instance = with_named_adopted(instance, finding.disk_name, str(finding.cid), orphans, new_id)
    if len(later_named) == len(findings):
        return instance
    return with_adopted(instance, [f.cid for f in findings if f.cid and not f.disk_name], orphans, new_id)
