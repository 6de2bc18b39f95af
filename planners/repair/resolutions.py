"""The ways to resolve each problem that a scan finds."""

from collections.abc import Callable
from enum import StrEnum

from planners.repair.problems import Fault, Finding


class Resolution(StrEnum):
    """Under BOSH's names, where BOSH has them."""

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
    Fault.INTERRUPTED_ERRAND: (Resolution.END_ERRAND, Resolution.IGNORE),
}
"""What may be done about each fault. The first is the automatic choice, which never gives up a disk."""

Choose = Callable[[Finding], Resolution]


def automatic(finding: Finding) -> Resolution:
    return RESOLUTIONS[finding.fault][0]
