"""The plan for one instance: its action, what becomes of its VM and disks, and the reasons."""

from dataclasses import field
from enum import StrEnum

from planners.domain.desired import DiskSpec
from planners.domain.disks import Disk
from planners.domain.state import Instance, InstanceSpec
from planners.frozen import frozen


class Action(StrEnum):
    """What a plan does to an instance as a whole."""

    CREATE = "create"
    RECREATE = "recreate"
    """An instance that has had a VM gets a new one."""
    UPDATE = "update"
    """Jobs are stopped or started, and no VM is made."""
    DELETE = "delete"
    KEEP = "keep"


class VmChange(StrEnum):
    """What a plan does to an instance's VM."""

    NONE = "none"
    CREATE = "create"
    """The instance has no VM, and gets one ahead of its update."""
    REPLACE = "replace"
    SWAP = "swap"
    """The new VM is made ahead of the update, and the old one is orphaned."""
    DELETE = "delete"
    ORPHAN = "orphan"


class DiskChange(StrEnum):
    """What a plan does to one of an instance's persistent disks."""

    NONE = "none"
    CREATE = "create"
    MIGRATE = "migrate"
    """The agent copies the data to a new disk, and the old one is orphaned."""
    RESIZE = "resize"
    """The cloud enlarges the disk. If it declines, the unnamed disk is migrated."""
    UPDATE = "update"
    """The cloud changes the disk's size or properties. If it declines, the unnamed disk is migrated."""
    REPLACE = "replace"
    """A named disk is orphaned with its data, and an empty one takes its name."""
    ORPHAN = "orphan"


IN_PLACE = (DiskChange.RESIZE, DiskChange.UPDATE)
GIVEN_UP = (DiskChange.ORPHAN, DiskChange.REPLACE)
"""The changes after which an instance no longer has a disk's data."""


@frozen
class DiskPlan:
    """The plan for one disk that changes."""

    name: str
    """The disk's name, which is "" for the unnamed one."""
    action: DiskChange
    spec: DiskSpec | None = None
    """What the disk is to be, or None if it is orphaned."""
    reasons: tuple[str, ...] = ()


@frozen
class Change:
    """The plan for one instance. Reasons are for people; nothing branches on them."""

    instance: Instance = field(repr=False)
    """The record as it is stored when the plan is reserved: its new name, state and addresses, and its old VM."""
    action: Action = Action.KEEP
    reasons: tuple[str, ...] = ()
    spec: InstanceSpec | None = field(default=None, repr=False)
    """The spec that is applied to the instance, or None if nothing is applied."""
    vm: VmChange = VmChange.NONE
    disks: tuple[DiskPlan, ...] = ()
    """The plan for each disk that changes."""
    mounts: bool = False
    """Whether the update attaches the persistent disks and detaches those that the instance gives up."""
    stops: bool = False
    starts: bool = False
    snapshots: bool = False
    """Whether a snapshot of each of its disks is taken once its jobs have stopped."""

    @property
    def name(self) -> str:
        return self.instance.name

    @property
    def group(self) -> str:
        return self.instance.group

    @property
    def index(self) -> int:
        return self.instance.index

    @property
    def az(self) -> str | None:
        return self.instance.az

    @property
    def ips(self) -> dict[str, str | None]:
        """The instance's address on each network after the plan, or before it if the instance is deleted.

        An address that the cloud has yet to choose, on a dynamic network, is None.
        """
        if self.spec is None:
            return self.instance.ips
        spec = self.spec
        assigned = spec.assigned if self.vm is VmChange.NONE else {}
        return {name: spec.ips.get(name) or assigned.get(name, {}).get("ip") for name in spec.vm.networks}

    @property
    def disk(self) -> DiskChange:
        """What becomes of the unnamed disk."""
        return self.disk_named("")

    def disk_named(self, name: str) -> DiskChange:
        for plan in self.disks:
            if plan.name == name:
                return plan.action
        return DiskChange.NONE

    @property
    def resizes(self) -> bool:
        """Whether the cloud changes one of the disks in place."""
        return any(plan.action in IN_PLACE for plan in self.disks)

    @property
    def shrinking_disks(self) -> tuple[tuple[str, int, int], ...]:
        """The name of each disk that becomes smaller, with its size in MB before the plan and after it."""
        sizes = ((plan.name, self.instance.disk_named(plan.name), plan.spec) for plan in self.disks)
        return tuple(
            (name, disk.spec.size_mb, spec.size_mb)
            for name, disk, spec in sizes
            if disk and spec and spec.size_mb < disk.spec.size_mb
        )

    @property
    def given_up_disks(self) -> tuple[Disk, ...]:
        """The disks whose data the instance no longer has. One that is copied to a new disk is not among them."""
        return tuple(disk for disk in self.instance.disks if self.disk_named(disk.name) in GIVEN_UP)

    @property
    def orphaned_disks(self) -> tuple[Disk, ...]:
        """The disks that the instance gives up. They are kept in the cloud."""
        instance = self.instance
        if not self.disks:
            return instance.old_disks
        going = (disk for disk in instance.disks if self.disk_named(disk.name) in (DiskChange.MIGRATE, *GIVEN_UP))
        return (*instance.old_disks, *going)

    def __repr__(self) -> str:
        return f"<{self.action} {self.name}{': ' if self.reasons else ''}{'; '.join(self.reasons)}>"
