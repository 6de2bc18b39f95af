"""Gives an instance the disk that an operator attaches or restores, and decides which of its disks that replaces."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from planners.codes import Code
from planners.digests import digest
from planners.domain.desired import UNKNOWN_MB, DiskSpec
from planners.domain.disks import Disk, OrphanedDisk
from planners.domain.request import Request
from planners.domain.snapshots import DiskSnapshot
from planners.domain.state import Instance
from planners.errors import DirectorError
from planners.repair.disks import cpi_of, with_confirmed_disk, with_disk_replaced


def with_attached(instance: Instance, request: Request, orphans: Sequence[OrphanedDisk]) -> Instance:
    """The instance with the disk that a request attaches to it. The disk that had its name is orphaned in turn.

    No cloud tells the size of a disk that is in no record. Unless it copies the properties of the disk that it
    replaces, it counts as 1 MB, as in BOSH, so that the next deploy migrates it to what the manifest asks for. A named
    disk cannot be migrated, and always copies them.

    After a restore this is the operator's word on where the instance's data is.
    """
    cid = request.attach[instance.id]
    orphan = next((orphan for orphan in orphans if orphan.disk.cid == cid), None)
    name = _name_to_attach_as(instance, cid, request.disk_name, orphan)
    if instance.has_unconfirmed_disk:
        new_id = partial(digest, [instance.id, cid])
        if not (orphan or name):
            return with_confirmed_disk(instance, cid, (), new_id)
        instance = with_confirmed_disk(instance, instance.disk.cid if instance.disk else None, (), new_id)
    replaced = instance.disk_named(name)
    if replaced and replaced.cid == cid:  # An earlier run got this far, and may have left the rest to do.
        return instance
    if instance.applied is None or name not in instance.applied.disks:
        raise DirectorError(
            Code.AttachDiskNoPersistentDisk,
            f"instance {instance.name} has not been deployed with a persistent disk",
            "give its group a 'persistent_disk' and deploy, then attach the disk",
        )
    if orphan and orphan.az != instance.az:
        raise DirectorError(
            Code.ValidationInvalidValue,
            f"disk {cid} is in AZ {orphan.az!r}, and instance {instance.name} is in {instance.az!r}",
            "attach it to an instance in the same AZ",
        )
    if any(disk and disk.cid == cid for disk in (instance.next_disk, *instance.old_disks)):
        cause = f"disk {cid} is part of an unfinished change to the disk of {instance.name}"
        raise DirectorError(Code.AgentDiskOutOfSync, cause, "finish that first, by running its command again")
    if twin := next((disk for disk in instance.disks if disk.cid == cid), None):
        cause = f"disk {cid} is the disk {twin.name!r} of {instance.name} already"
        raise DirectorError(Code.ValidationInvalidValue, cause, "attach another disk")
    like = replaced.spec if replaced else instance.applied.disks[name]
    spec = like if request.copies_disk_properties or name else DiskSpec(UNKNOWN_MB)
    disk = orphan.disk if orphan else Disk(digest([instance.id, cid]), spec, cid, cpi=cpi_of(instance))
    return with_disk_replaced(instance, replace(disk, name=name))


def _name_to_attach_as(instance: Instance, cid: str, wanted: str | None, orphan: OrphanedDisk | None) -> str:
    """The name that a disk gets on an instance: the `wanted` one, else its own, else that of its only disk."""
    names = list(instance.applied.disks) if instance.applied else []
    known = ", ".join(map(repr, filter(None, names)))
    if wanted and wanted not in names:
        fix = f"use one of ({known})" if known else "leave out --disk-name"
        raise DirectorError(Code.AttachDiskNoPersistentDisk, f"instance {instance.name} has no disk {wanted!r}", fix)
    own = orphan.disk if orphan else next((disk for disk in instance.disks if disk.cid == cid), None)
    if wanted or len(names) < 2:
        return wanted or next(iter(names), "")
    if own and own.name in names:
        return own.name
    cause = f"instance {instance.name} has several disks, and nothing says which of them {cid} is to be"
    fix = f"name one of ({known}) with the --disk-name of 'director attach-disk'"
    raise DirectorError(Code.AttachDiskNoPersistentDisk, cause, fix)


def name_to_restore_as(instance: Instance, snapshot: DiskSnapshot) -> str:
    """The name that a snapshot's data gets unless the operator gives one. It never displaces a disk of another name."""
    names = list(instance.applied.disks) if instance.applied else []
    if any(names) and snapshot.disk_name not in names:
        disk = f"the disk {snapshot.disk_name!r}" if snapshot.disk_name else "an unnamed disk"
        cause = f"snapshot {snapshot.cid} is of {disk}, which instance {instance.name} does not have"
        fix = f"name the one of ({', '.join(map(repr, names))}) that it is to replace with --disk-name"
        raise DirectorError(Code.AttachDiskNoPersistentDisk, cause, fix)
    return snapshot.disk_name if any(names) else ""
