"""Chooses what becomes of each persistent disk of an instance.

The agent can copy the unnamed disk, whose file system it manages. What is on a named disk only the jobs know, so
either the cloud changes it in place or its data is left behind.
"""

from collections.abc import Sequence

from planners.domain.change import DiskChange, DiskPlan
from planners.domain.desired import UNKNOWN_MB, DiskSpec
from planners.domain.disks import Disk
from planners.domain.observations import Observations
from planners.domain.request import Request, Verb
from planners.domain.state import Instance, InstanceSpec, PendingAction
from planners.instances.differences import disk_differences, key_changes
from planners.wording import counted


class DiskChooser:
    """Compares an instance's disks with those that it should have, and chooses how each gets there."""

    def __init__(self, request: Request, observations: Observations) -> None:
        self._request = request
        self._settings = observations.settings
        self._can_resize = observations.can_resize_disks
        self.warnings: list[str] = []
        """A warning for each named disk that is left otherwise than it was asked for."""

    def choose(self, instance: Instance, spec: InstanceSpec) -> tuple[DiskPlan, ...]:
        """Returns the plan for each disk that changes."""
        wanted = spec.disks
        plans = [DiskPlan(disk.name, DiskChange.ORPHAN) for disk in instance.disks if disk.name not in wanted]
        for name, disk_spec in wanted.items():
            if (disk := instance.disk_named(name)) is None:
                plans.append(DiskPlan(name, DiskChange.CREATE, disk_spec))
            elif plan := (self._named if name else self._unnamed)(instance, disk, disk_spec):
                plans.append(plan)
        return tuple(plans)

    def takes_snapshots(self, instance: Instance) -> bool:
        """Whether stopping an instance's jobs is followed by snapshots. A repair does not wait for any."""
        has_data = bool(instance.disks and instance.applied and instance.vm)
        return self._settings.takes_snapshots and has_data and self._request.verb is not Verb.REPAIR

    def _unnamed(self, instance: Instance, disk: Disk, wanted: DiskSpec) -> DiskPlan | None:
        reasons = disk_differences(disk.spec, wanted)
        if PendingAction.RECREATE_DISK in instance.pending_actions:
            return DiskPlan("", DiskChange.MIGRATE, wanted, (*reasons, "new disk requested"))
        if not reasons:
            return None
        # A copy that has begun goes on. A disk of unknown size may be the larger, and the cloud would cut it short.
        is_copied = instance.next_disk is not None or disk.spec.size_mb <= UNKNOWN_MB
        in_place = None if is_copied else self._in_place(disk.spec, wanted, is_only_way=False)
        return DiskPlan("", in_place or DiskChange.MIGRATE, wanted, tuple(reasons))

    def _named(self, instance: Instance, disk: Disk, wanted: DiskSpec) -> DiskPlan | None:
        """A named disk never shrinks in place, which would cut off whatever the jobs have put at its end.

        Only a deploy may replace one. A rollback or a restart goes on with the disk as it is.
        """
        if self._request.recreate_disks:
            self.warnings.append(
                f"--recreate-persistent-disks leaves disk {disk.name!r} of instance group {instance.group!r} alone, "
                "since a named disk cannot be copied"
            )
        if not (reasons := tuple(disk_differences(disk.spec, wanted))):
            return None
        if wanted.size_mb >= disk.spec.size_mb and (in_place := self._in_place(disk.spec, wanted, is_only_way=True)):
            return DiskPlan(disk.name, in_place, wanted, reasons)
        if self._request.verb is Verb.DEPLOY:
            return DiskPlan(disk.name, DiskChange.REPLACE, wanted, reasons)
        self.warnings.append(
            f"disk {disk.name!r} of instance group {instance.group!r} stays as it is, since this change would lose "
            f"its data: {'; '.join(reasons)}"
        )
        return None

    def _in_place(self, old: DiskSpec, new: DiskSpec, is_only_way: bool) -> DiskChange | None:
        """The cloud's way to make a change, if it may be used. Resizing comes first, as in BOSH."""
        is_known_to_work = is_only_way and self._can_resize
        only_grows = new.size_mb > old.size_mb and not key_changes("", old.cloud_properties, new.cloud_properties)
        if only_grows and (self._settings.resizes_disks or is_known_to_work):
            return DiskChange.RESIZE
        return DiskChange.UPDATE if self._settings.updates_disks or is_known_to_work else None


def disk_reasons(instance: Instance, plans: Sequence[DiskPlan]) -> list[str]:
    """The reasons that its disks give for updating an instance. A named disk's own are in its plan."""
    if not plans:
        return ["its disk is to be attached"] if instance.next_disk or has_disks_to_attach(instance) else []
    reasons: list[str] = []
    for plan in (plan for plan in plans if not plan.name):
        reasons += plan.reasons or [f"new disk of {plan.spec.size_mb} MB" if plan.spec else "no longer has a disk"]
    named = [plan.action for plan in plans if plan.name]
    if new := named.count(DiskChange.CREATE):
        reasons.append(counted(new, "new disk"))
    if others := len(named) - new:
        reasons.append(f"{counted(others, 'disk')} to change")
    return reasons


def has_disks_to_attach(instance: Instance) -> bool:
    """Whether its VM lacks one of its disks, or it still has one that it has given up."""
    return bool(instance.old_disks) or (instance.vm is not None and not all(d.is_in_use for d in instance.disks))
