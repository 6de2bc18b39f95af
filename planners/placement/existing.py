"""Which stored instances a group may keep, and the changes that ignored ones forbid."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import replace

from planners.bosh_errors import BoshError
from planners.codes import Code
from planners.domain.desired import Group, Migration
from planners.domain.ip import parse_ip
from planners.domain.networks import NetworkType
from planners.domain.request import how_to_unignore
from planners.domain.state import Instance, group_of
from planners.errors import DirectorError, ProblemCollector
from planners.warning_codes import WarningCode


def by_group(
    instances: Sequence[Instance], groups: Sequence[Group], undo_migrations: bool
) -> dict[str, list[Instance]]:
    """Sort the stored instances into their groups.

    With `undo_migrations`, for an earlier manifest, instances go back to a group that they have left empty.
    """
    populated = {instance.group for instance in instances}
    emptied = {group.name for group in groups if undo_migrations and group.count and group.name not in populated}
    found: dict[str, list[Instance]] = {}
    for instance in instances:
        homes = (name for name in map(group_of, reversed(instance.former_names)) if name in emptied)
        found.setdefault(next(homes, instance.group), []).append(instance)
    return found


def existing_instances(group: Group, stored: Mapping[str, Sequence[Instance]]) -> list[Instance]:
    """The instances that a group may keep, by index: its own, then those of each `migrated_from` entry."""
    found = {instance.id: instance for instance in stored.get(group.name, ())}
    for migration in group.migrated_from:
        found |= {instance.id: _migrated(instance, migration, group) for instance in stored.get(migration.group, ())}
    return sorted(found.values(), key=lambda instance: instance.index)


def _migrated(instance: Instance, migration: Migration, group: Group) -> Instance:
    if instance.az is None and migration.az is None and group.zones[0].name is not None:
        cause, fix = "it has no AZ", "say which AZ it is in, with 'az' in the migrated_from entry"
    elif instance.az and migration.az and instance.az != migration.az:
        cause, fix = f"it is in AZ {instance.az!r}, not {migration.az!r}", "correct or remove the entry's 'az'"
    else:
        return replace(instance, az=instance.az or migration.az)
    subject = f"instance {instance.name} cannot migrate to group {group.name!r}"
    raise DirectorError(Code.DeploymentInvalidMigratedFromJob, f"{subject}: {cause}", fix, migration.at)


def warn_of_ignored(deployment: str, instances: Sequence[Instance], problems: ProblemCollector) -> None:
    """Warn of ignored instances, since a plan counts them as unchanged however far they are from the manifest."""
    if names := sorted(instance.name for instance in instances if instance.ignored):
        problems.warn(
            WarningCode.INSTANCE_IGNORED,
            f"ignored instances of {deployment!r} are left as they are: {', '.join(names)}",
        )


def check_ignored(deployment: str, group: Group, existing: Sequence[Instance]) -> None:
    ignored = [instance for instance in existing if instance.ignored]
    refusals = [(instance, *change) for instance in ignored if (change := _forbidden_change(group, instance))]
    if len(ignored) > group.count:
        shrink = f"shrink to {group.count}, since {len(ignored)} of its instances are ignored"
        refusals.insert(0, (ignored[0], shrink, BoshError.IGNORED_TOO_MANY))
    if refusals:
        # BOSH reports a lost address first.
        instance, what, error = min(refusals, key=lambda refusal: refusal[2] is not BoshError.IGNORED_ADDRESS)
        left = sorted({str(other.az) for other in ignored} - {str(zone.name) for zone in group.zones})
        in_bosh = error.of(group=group.name, ignored=len(ignored), count=group.count, azs=json.dumps(left))
        cause = f"instance group {group.name!r} cannot {what}"
        fix = f"undo that change, or {how_to_unignore(deployment, instance)}"
        raise DirectorError(Code.DeploymentIgnoredInstancesModification, cause, fix, group.at, in_bosh)


def _forbidden_change(group: Group, instance: Instance) -> tuple[str, BoshError] | None:
    spec = instance.vm.spec if instance.vm else instance.applied.vm if instance.applied else None
    if spec and set(spec.networks) != {wanted.name for wanted in group.networks}:
        return f"change its networks while instance {instance.name} is ignored", BoshError.IGNORED_NETWORKS
    held = {parse_ip(ip) for _, ip in instance.held()}
    static = [w.static_ips for w in group.networks if w.static_ips and w.network.type is NetworkType.MANUAL]
    if held and any(held.isdisjoint(listed) for listed in static):
        return (
            f"list static addresses without the address of its ignored instance {instance.name}",
            BoshError.IGNORED_ADDRESS,
        )
    if all(zone.name != instance.az for zone in group.zones):
        return f"leave the AZ of its ignored instance {instance.name}", BoshError.IGNORED_IN_AZ
    return None


def refuse_to_delete_ignored(deployment: str, instances: Sequence[Instance], with_deployment: bool = False) -> None:
    for instance in instances:
        if instance.ignored:
            cause = f"instance group {instance.group!r} cannot be deleted, since instance {instance.name} is ignored"
            error = BoshError.IGNORED_IN_DEPLOYMENT if with_deployment else BoshError.IGNORED_IN_GROUP
            fix, in_bosh = how_to_unignore(deployment, instance), error.of(deployment=deployment, group=instance.group)
            raise DirectorError(Code.DeploymentIgnoredInstancesDeletion, cause, fix, in_bosh=in_bosh)
