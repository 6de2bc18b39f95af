"""The problems that a scan can find, and the damage that each means to a repair."""

from collections.abc import Iterable
from dataclasses import dataclass
from enum import StrEnum

from planners.domain.request import Damage


class Fault(StrEnum):
    """Under BOSH's names, where BOSH has them."""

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


@dataclass(frozen=True)
class Finding:
    deployment: str
    fault: Fault
    instance: str
    """`GROUP/INDEX`."""
    instance_id: str | None
    cid: str | None
    """Of the VM or disk; for a VM that was never acknowledged, its agent id."""

    @property
    def description(self) -> str:
        if self.fault is Fault.MISSING_VM and self.cid is None:
            return "it has no VM"
        return _DESCRIPTIONS[self.fault].format(cid=self.cid or "none")

    def __str__(self) -> str:
        return f"{self.instance}: {self.description}"


def damage_of(findings: Iterable[Finding]) -> dict[str, frozenset[Damage]]:
    damage: dict[str, frozenset[Damage]] = {}
    for finding in findings:
        if finding.instance_id:
            damage[finding.instance_id] = damage.get(finding.instance_id, frozenset()) | {_DAMAGE[finding.fault]}
    return damage
