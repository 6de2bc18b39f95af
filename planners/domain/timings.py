"""The kinds of work whose duration a run measures, and from which later plans estimate theirs."""

from enum import StrEnum

from planners.domain.change import IN_PLACE, Change, DiskChange, VmChange


class Activity(StrEnum):
    """A piece of work that takes about as long each time."""

    COMPILE = "compile"
    CREATE_VM = "create-vm"
    CREATE_VM_WITH_DISKS = "create-vm-with-disks"
    DELETE_VM = "delete-vm"
    CREATE_DISK = "create-disk"
    ATTACH_DISK = "attach-disk"
    DETACH_DISK = "detach-disk"
    RESIZE_DISK = "resize-disk"
    COPY_DISK = "copy-disk"
    SNAPSHOT = "snapshot"
    PREPARE = "prepare"
    DRAIN = "drain"
    DRAIN_NEW_VM = "drain-new-vm"
    """The drain of a VM that has no jobs yet."""
    STOP = "stop"
    APPLY = "apply"
    START = "start"
    COME_UP = "come-up"
    """The wait until jobs run, or 0 if that was over within the least watch time."""
    POST_START = "post-start"
    VERIFY = "verify"
    WAIT = "wait"
    TAG = "tag"
    POST_DEPLOY = "post-deploy"


def creation_of(change: Change) -> Activity:
    """The activity in which an instance gets its VM."""
    has_disks = change.instance.disks and change.vm is not VmChange.SWAP
    return Activity.CREATE_VM_WITH_DISKS if has_disks else Activity.CREATE_VM


def activities_of(change: Change, drains: bool) -> dict[str, Activity]:
    """The activities of an update up to the start of its jobs, by the state of the update in which each happens."""
    instance, vm, found = change.instance, change.vm, {}
    if change.stops:
        found["stopping"] = Activity.STOP
        if drains:
            found["draining"] = Activity.DRAIN if instance.applied else Activity.DRAIN_NEW_VM
    if vm in (VmChange.REPLACE, VmChange.DELETE):
        found["deleting_vm"] = Activity.DELETE_VM
    if vm is VmChange.REPLACE:
        found["creating_vm"] = creation_of(change)
    if change.spec:
        found["applying"] = Activity.APPLY
        if vm is not VmChange.REPLACE:
            found["preparing"] = Activity.PREPARE
    if change.starts:
        found["starting"] = Activity.START
    return found | _disk_activities(change) if change.disks or instance.disks else found


def _disk_activities(change: Change) -> dict[str, Activity]:
    actions, has_disks, found = {plan.action for plan in change.disks}, bool(change.instance.disks), {}
    if change.snapshots:
        found["snapshotting"] = Activity.SNAPSHOT
    if has_disks and change.vm in (VmChange.SWAP, VmChange.ORPHAN, VmChange.REPLACE):
        found["detaching"] = Activity.DETACH_DISK
    if not actions.isdisjoint(IN_PLACE):
        found["resizing_disk"] = Activity.RESIZE_DISK
    if DiskChange.MIGRATE in actions:
        found["migrating_disk"] = Activity.COPY_DISK
    if DiskChange.CREATE in actions or DiskChange.REPLACE in actions:
        found["attaching_disk"] = Activity.CREATE_DISK
    elif has_disks and (change.vm is VmChange.SWAP or "resizing_disk" in found):
        found["attaching_disk"] = Activity.ATTACH_DISK
    return found
