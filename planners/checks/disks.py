"""The rules for when a plan may give up a disk, or let an instance write to one.

`repair/disks.py` decides which disk has an instance's data when the records are in doubt.
"""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from planners.codes import Code
from planners.domain.change import GIVEN_UP, Action, DiskChange, VmChange
from planners.domain.disks import OrphanedDisk
from planners.domain.plan import Plan
from planners.domain.request import Verb, names
from planners.domain.state import Instance
from planners.domain.vms import StrayVm
from planners.errors import DirectorError, ProblemCollector
from planners.repair.disks import DiskCheck
from planners.warning_codes import CodedWarning, WarningCode
from planners.wording import MOST_NAMED, command, listed


def refuse_to_take_disks(plan: Plan) -> None:
    """Refuses a command that is not a deploy if it deletes an instance with a disk, or takes a disk outside its target.

    Such a command plans the manifest in force, which would undo whatever a failed deploy has done since.
    """
    request = plan.request
    if request.deploys or request.verb in (Verb.DELETE, Verb.SCALE):
        return

    losers = []
    for deployment, change in plan.walk_instances():
        is_own = deployment == plan.deployment
        is_targeted = request.target is None or (is_own and names(request.target, change.instance))
        gives_up = any(disk.action is not DiskChange.CREATE for disk in change.disks)
        if gives_up and (change.action is Action.DELETE or not is_targeted):
            losers.append(change.name if is_own else f"{deployment}/{change.name}")
    if not losers:
        return
    is_errand = request.verb is Verb.BEGIN_ERRAND
    what = "running this errand" if is_errand else f"{request.verb} {request.target or 'of the deployment'}"
    alone = "" if is_errand else "add --no-converge to leave them as they are, "
    raise DirectorError(
        Code.DeletingPersistentDiskError,
        f"{what} would apply the manifest in force, and so orphan the disk of {listed(losers)}; nothing was changed",
        f"{alone}finish the deploy, or undo it with '{command('-d', plan.deployment, 'rollback')}'",
    )


def refuse_policy_to_orphan(plan: Plan) -> None:
    """Refuses a resize by a policy if an instance would give up a disk, unless the manifest allows that."""
    resize = plan.request.resize
    if resize is None or resize.policy is None or resize.policy.may_orphan_disks:
        return
    if losers := [change.name for change in plan.changes if change.orphaned_disks]:
        raise DirectorError(
            Code.DeletingPersistentDiskError,
            f"policy {resize.policy.name!r} would orphan the disk of {listed(losers)}; nothing was changed",
            f"add 'may_orphan_disks: true' to it, or run "
            f"'{command('-d', resize.deployment, 'scale', resize.group, str(resize.size))}'",
        )


def refuse_to_empty_disks(plan: Plan) -> None:
    """Refuses to put an empty disk in place of a named one that cannot be changed, unless the operator allows that."""
    if plan.request.allow_empty_disks:
        return
    refusals = {}
    for change in plan.changes:
        for planned in change.disks:
            if (
                planned.action is DiskChange.REPLACE
                and planned.spec
                and (old := change.instance.disk_named(planned.name))
            ):
                refusals[change.group, planned.name] = planned.reasons, planned.spec.size_mb < old.spec.size_mb
    problems = ProblemCollector()
    for (group, name), (reasons, shrinks) in refusals.items():
        cause = (
            f"disk {name!r} of instance group {group!r} would lose its data ({'; '.join(reasons)}), since a named "
            f"disk cannot {'shrink' if shrinks else 'be copied'}; nothing was changed"
        )
        keep = (
            "keep its size" if shrinks else "turn on enable_cpi_resize_disk or enable_cpi_update_disk in the settings"
        )
        fix = f"{keep}; or for an empty disk, give it another name or add --allow-empty-disks"
        problems.error(Code.DeletingPersistentDiskError, cause, fix, None)
    problems.raise_errors()


def refuse_held_disks(plan: Plan) -> None:
    """Refuses to give an instance an orphaned disk that a stray VM may still have mounted."""
    held = holders(plan.before.orphaned_disks, plan.before.stray_vms)
    for _, change in plan.walk_instances() if held else ():
        if disk := next((disk for disk in change.instance.disks if disk.id in held), None):
            raise DirectorError(
                Code.CloudFailed,
                f"{change.name} cannot have disk {disk.cid}: it may still be attached to VM {held[disk.id]}, "
                "which the cloud failed to delete",
                f"run '{command('delete-vm', held[disk.id])}', and then this again",
            )


def holders(orphans: Sequence[OrphanedDisk], strays: Sequence[StrayVm]) -> dict[str, str]:
    """Returns the cloud id of the stray VM that may still have a disk mounted, by the id of that disk."""
    cids = {stray.vm.cid for stray in strays}
    return {orphan.disk.id: cid for orphan in orphans for cid in orphan.held_by if cid in cids}


def warn_of_orphans(plan: Plan) -> Iterator[CodedWarning]:
    """Yields a warning for each disk that an instance gives up, unless the whole deployment is being deleted."""
    for part in plan.root.walk() if plan.root.outcome else ():
        where = "" if part is plan.root else f" in {part.deployment!r}"
        changing = (change for change in part.instances if change.disks)
        losing = [(c, disk) for c in changing for disk in c.instance.disks if c.disk_named(disk.name) in GIVEN_UP]
        counts = Counter(change.group for change, _ in losing)
        for change, disk in losing:
            if counts[change.group] > MOST_NAMED:
                disks = f"{counts[change.group]} disks of instance group {change.group!r}"
                text = f"{disks}{where} will be orphaned: their data is kept, but no instance will use them"
            else:
                disks = f"disk {disk.label} of {change.name}"
                text = f"{disks}{where} will be orphaned: its data is kept, but no instance will use it"
            yield CodedWarning(WarningCode.DISK_ORPHANED, text)


def warn_of_shrinking(plan: Plan) -> Iterator[CodedWarning]:
    """Yields a warning for each group whose data is copied to smaller disks."""
    for part in plan.root.walk():
        where = "" if part is plan.root else f" in {part.deployment!r}"
        for change in (change for change in part.instances if change.disks):
            for name, before, after in change.shrinking_disks:
                if change.disk_named(name) is not DiskChange.REPLACE:
                    yield CodedWarning(
                        WarningCode.DISK_SHRINKS,
                        f"the disk of instance group {change.group!r}{where} shrinks from {before} MB to {after} MB; "
                        "an instance whose data does not fit fails with its jobs stopped",
                    )


def refuse_unconfirmed_disks(plan: Plan, doubts: Mapping[str, DiskCheck]) -> None:
    """Refuses a plan that starts an instance whose disk is in doubt, or changes its VM. Deleting it is allowed.

    The director calls this itself, since `doubts` come from the agents and the cloud.
    """
    problems = ProblemCollector()
    for deployment, change in plan.walk_instances():
        is_at_risk = change.action is not Action.DELETE and (change.mounts or change.vm is not VmChange.NONE)
        if is_at_risk and change.instance.has_unconfirmed_disk:
            with problems.collecting():
                raise unconfirmed_disk(deployment, change.instance, doubts.get(change.instance.id))
    problems.raise_errors()


def unconfirmed_disk(deployment: str, instance: Instance, check: DiskCheck | None) -> DirectorError:
    """Returns the refusal to change an instance whose disk is in doubt after a restore."""
    resolve = command("-d", deployment, "cloud-check", "--resolution")
    attach = command("-d", deployment, "attach-disk", instance.name, "CID")
    if check and check.mounted:
        cause = f"its VM has mounted a disk ({check.mounted[0]}) that the restored records do not give it"
        fix = f"make that its disk with '{resolve} adopt_disk', which orphans the recorded disk"
    elif check and check.later:
        cause = f"the cloud gave it a later disk ({check.later}) than the restored records have"
        fix = f"make that its disk with '{resolve} adopt_disk', or if its copy never finished use '{attach}'"
    elif check and check.later_named:
        later = ", ".join(f"{cid} as {name!r}" for name, cid in check.later_named.items())
        cause = f"the cloud gave it later disks ({later}) than the restored records have"
        fix = f"make those its disks with '{resolve} adopt_disk'"
    else:
        recorded = ", ".join(str(disk.cid) for disk in instance.disks) or "none"
        cause = f"neither its agent nor the cloud confirms the disk that the restored records have ({recorded})"
        fix = f"if it has had no other since the backup, run '{resolve} confirm_disk', and otherwise '{attach}'"
    return DirectorError(
        Code.AgentDiskOutOfSync, f"{instance.name}: {cause}; nothing was changed", f"{fix}; then run this again"
    )
