"""The sizes of groups that have `scaling`: which size a plan gives each, and which members links list."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace

from planners.domain.desired import Deployment, Group, SharedLink
from planners.domain.rendering import DNS
from planners.domain.request import Request, Verb
from planners.domain.scaling import GroupSize, Resize, UnfinishedResize
from planners.domain.state import Condition, DeploymentRecord, DeploymentState, Instance, group_of
from planners.errors import ProblemCollector
from planners.ordering.waits import signal_ids
from planners.placement.existing import by_group
from planners.warning_codes import WarningCode

Signalled = Mapping[str, Mapping[str, frozenset[str]]]
"""The ids of the stored signals, by deployment and wait condition."""


def with_sizes(
    desired: Deployment, stored: DeploymentState, request: Request, problems: ProblemCollector
) -> tuple[Deployment, dict[str, GroupSize]]:
    """The deployment with the size of each group that has `scaling`, and the sizes to store if the plan succeeds."""
    sizes, groups = {}, []
    resize, is_new_manifest = request.resize, request.verb is Verb.DEPLOY
    for group in desired.groups:
        if scaling := group.scaling:
            is_resized = resize and (resize.deployment, resize.group) == (desired.name, group.name)
            size = scaling.clamp(resize.size if resize and is_resized else _size_so_far(group, stored, is_new_manifest))
            starts_at, known = group.count if group.has_count else None, stored.record.sizes.get(group.name)
            if is_new_manifest and known and starts_at not in (None, known.starts_at, size):
                problems.warn(
                    WarningCode.NO_EFFECT,
                    f"instance group {group.name!r} stays at {size}, since with 'scaling' its 'instances' is only the "
                    "size that it starts at; use 'director scale', or move its bounds",
                    group.at,
                )
            known = known or GroupSize(size, scaling)
            sizes[group.name] = replace(known, size=size, scaling=scaling, starts_at=starts_at, unfinished=None)
        groups.append(replace(group, count=sizes[group.name].size) if scaling else group)
    return replace(desired, groups=tuple(groups)) if sizes else desired, sizes


def _size_so_far(group: Group, stored: DeploymentState, is_new_manifest: bool) -> int:
    """A group's stored size, or those of the groups that it migrates from.

    Without one it is the manifest's `instances`, and without that as many as the group has. A rollback that brings
    back the group's `scaling`, or its name, keeps the instances that there are.
    """
    sizes = stored.record.sizes
    if group.name in sizes:
        return sizes[group.name].size
    if not is_new_manifest and (kept := by_group(stored.instances, [replace(group, count=1)], True).get(group.name)):
        return len(kept)
    names = {group.name, *(migration.group for migration in group.migrated_from)}
    if group.has_count and names.isdisjoint(sizes):
        return group.count
    fixed = sum(instance.group in names and instance.group not in sizes for instance in stored.instances)
    return fixed + sum(sizes[name].size for name in names.intersection(sizes))


def awaited_signals(tree: Sequence[DeploymentState], signalled: Signalled) -> Signalled:
    """The stored signals by which a resize knows that a new instance will signal too.

    A condition that was met with some of a group's instances silent, as when only the first signals, tells nothing.
    """

    def telling(condition: Condition, ids: frozenset[str]) -> frozenset[str]:
        if condition.count >= len(condition.senders):
            return ids
        senders = {name: signal_ids(name, id) for name, id in condition.senders.items()}
        partly_silent = {group_of(name) for name, own in senders.items() if ids.isdisjoint(own)}
        return ids.difference(*(own for name, own in senders.items() if group_of(name) in partly_silent))

    def of(stored: DeploymentState) -> dict[str, frozenset[str]]:
        own = signalled.get(stored.name, {})
        return {name: telling(each, own.get(name, frozenset())) for name, each in stored.record.conditions.items()}

    return {stored.name: of(stored) for stored in tree}


def yet_to_join(tree: Sequence[DeploymentState], signalled: Signalled) -> Iterator[Instance]:
    """Yields the instances that a resize has left down, or has added and that have not signalled as their peers do."""
    for stored in tree:
        down = {instance.id for instance in stored.left_down_by_resizes()}
        added = set[str]().union(*(g.unfinished.joining for g in stored.record.sizes.values() if g.unfinished))
        for instance in stored.instances if down or added else ():
            owes = instance.id in added and any(_owes_signal(stored.name, instance, each, signalled) for each in tree)
            if (owes or instance.id in down) and not instance.ignored:
                yield instance


def count_members(tree: Sequence[DeploymentState], deployment: str, group: str, signalled: Signalled) -> int:
    """How many instances a group has, without the new ones that an unfinished resize has not got to join it."""
    stored = next(each for each in tree if each.name == deployment)
    added = (stored.record.sizes[group].unfinished or UnfinishedResize()).joining
    absent = added.intersection(instance.id for instance in yet_to_join(tree, awaited_signals(tree, signalled)))
    return sum(instance.group == group and instance.id not in absent for instance in stored.instances)


def _owes_signal(deployment: str, instance: Instance, listener: DeploymentState, signalled: Signalled) -> bool:
    name = instance.name if listener.name == deployment else f"{deployment}/{instance.name}"
    for condition in listener.record.conditions.values():
        ids = signalled.get(listener.name, {}).get(condition.name, frozenset())
        peers = (pair for pair in condition.senders.items() if group_of(pair[0]) == group_of(name))
        if ids.isdisjoint(signal_ids(name, instance.id)) and any(ids & signal_ids(*peer) for peer in peers):
            return True
    return False


def with_members(
    links: Sequence[SharedLink], present: Sequence[SharedLink], groups: Collection[str]
) -> list[SharedLink]:
    """Links as a consumer once read them, but with the `present` members of those that come from `groups`.

    So a consumer follows a resize, and does not take up what else its provider has changed since.
    """

    def shape(link: SharedLink) -> tuple[object, ...]:
        return link.name, link.type, link.content["instance_group"], link.networks, DNS in link.content

    def members_of(link: SharedLink) -> dict[str, object]:
        return {key: link.content[key] for key in ("instances", DNS) if key in link.content}

    members = {shape(link): members_of(link) for link in present if link.content["instance_group"] in groups}
    return [replace(link, content={**link.content, **members.get(shape(link), {})}) for link in links]


def without_members(links: Sequence[SharedLink], ids: Collection[str]) -> tuple[SharedLink, ...]:
    def without(link: SharedLink) -> SharedLink:
        staying = [member for member in link.content["instances"] if member["id"] not in ids]
        return replace(link, content={**link.content, "instances": staying})

    return tuple(map(without, links) if ids else links)


def shares_a_link(provider: DeploymentRecord, group: str) -> bool:
    """Whether other deployments can consume a link of a group."""
    return any(link.content["instance_group"] == group for link in provider.shared_links)


def lists_members(consumer: DeploymentState, resize: Resize) -> bool:
    """Whether a deployment that is to stay has an instance which runs with a link of the resized group."""
    software = {each.applied.software.key: each.applied.software for each in consumer.instances if each.applied}
    is_linked = any(each.consumes_from(resize.deployment, resize.group) for each in software.values())
    return is_linked and not consumer.record.deleting
