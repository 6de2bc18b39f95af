"""The stored records of persistent disks: those of instances, and the orphaned ones."""

from dataclasses import replace
from enum import StrEnum

from planners.domain.desired import DiskSpec
from planners.frozen import frozen


class Attachment(StrEnum):
    DETACHED = "detached"
    UNSURE = "unsure"
    """The disk may be anywhere between detached and mounted."""
    MOUNTED = "mounted"
    ATTACHED = "attached"
    """A named disk is attached and known to the agent. Mounting it is up to the jobs."""


@frozen
class Disk:
    """A persistent disk."""

    id: str
    spec: DiskSpec
    cid: str | None = None
    """The disk's cloud id, which is None from the request until the cloud's answer."""
    attachment: Attachment = Attachment.DETACHED
    cpi: str | None = None
    name: str = ""
    """Its name in `persistent_disks`. The disk without a name is the one that the agent mounts."""

    @property
    def label(self) -> str:
        """Its cloud id, with its name and size."""
        return f"{self.cid} ({f'{self.name!r}, ' if self.name else ''}{self.spec.size_mb} MB)"

    @property
    def is_in_use(self) -> bool:
        """Whether it is where jobs expect it: mounted, or attached if it has a name."""
        return self.attachment in (Attachment.MOUNTED, Attachment.ATTACHED)

    def in_use(self) -> "Disk":
        """Returns its record once it is where jobs expect it."""
        return replace(self, attachment=Attachment.ATTACHED if self.name else Attachment.MOUNTED)


@frozen
class OrphanedDisk:
    """A persistent disk that its instance has given up, and that is kept in the cloud."""

    disk: Disk
    deployment: str
    group: str
    index: int
    instance_id: str
    az: str | None
    orphaned_at: float
    held_data: bool = True
    """Whether the disk had its instance's data, so that it comes back with the instance.

    It is False if the disk was migrated from, never came into use, or was orphaned by name.
    """
    former_names: tuple[str, ...] = ()
    """The `GROUP/INDEX` names that the disk's instance had before it migrated."""
    held_by: tuple[str, ...] = ()
    """The cloud ids of its instance's VMs that could not be deleted. While one exists, it may have the disk."""
