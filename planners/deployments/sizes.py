"""The sizes of groups that have `scaling`: which size a plan gives each, and which members links list."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace

from planners.domain.desired import Deployment, Group, SharedLink
from planners.domain.rendering import DNS
from planners.domain.request import Request
from planners.domain.scaling import GroupSize, Resize
from planners.domain.state import DeploymentState, Instance, JobState, group_of
from planners.errors import ProblemCollector
from planners.ordering.waits import signal_ids
from planners.warning_codes import WarningCode


def with_sizes(
    desired: Deployment, stored: DeploymentState, resize: Resize | None, problems: ProblemCollector
) -> tuple[Deployment, dict[str, GroupSize]]:
    """The deployment with the size of each group that has `scaling`, and the sizes to store if the plan succeeds."""
    sizes, groups = {}, []
    for group in desired.groups:
        if scaling := group.scaling:
            is_resized = resize and (resize.deployment, resize.group) == (desired.name, group.name)
            size = scaling.clamp(resize.size if resize and is_resized else _size_so_far(group, stored))
            starts_at, known = group.count if group.has_count else None, stored.record.sizes.get(group.name)
            if known and starts_at not in (None, known.starts_at, size):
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


def _size_so_far(group: Group, stored: DeploymentState) -> int:
    """A group's stored size, or those of the groups that it migrates from.

    Without one it is the manifest's `instances`, and without that as many as the group has.
    """
    sizes = stored.record.sizes
    if group.name in sizes:
        return sizes[group.name].size
    names = {group.name, *(migration.group for migration in group.migrated_from)}
    if group.has_count and names.isdisjoint(sizes):
        return group.count
    fixed = sum(instance.group in names and instance.group not in sizes for instance in stored.instances)
    return fixed + sum(sizes[name].size for name in names.intersection(sizes))


def yet_to_join(tree: Sequence[DeploymentState], request: Request) -> Iterator[Instance]:
    """Yields the instances that a resize has added, and that do not run or have not signalled as their peers do."""
    for stored in tree:
        unfinished = [group.unfinished for group in stored.record.sizes.values() if group.unfinished]
        for instance in stored.instances if unfinished else ():
            if any(instance.id in resize.joining for resize in unfinished) and not instance.ignored:
                owes = any(_owes_signal(stored.name, instance, other, request) for other in tree)
                if owes or instance.jobs is not JobState.RUNNING:
                    yield instance


def _owes_signal(deployment: str, instance: Instance, listener: DeploymentState, request: Request) -> bool:
    name = instance.name if listener.name == deployment else f"{deployment}/{instance.name}"
    for condition in listener.record.conditions.values():
        signalled = request.signalled.get(listener.name, {}).get(condition.name, frozenset())
        peers = (pair for pair in condition.senders.items() if group_of(pair[0]) == group_of(name))
        if signalled.isdisjoint(signal_ids(name, instance.id)) and any(signalled & signal_ids(*p) for p in peers):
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

    members: Mapping[tuple[object, ...], Mapping[str, object]] = {
        shape(link): {key: link.content[key] for key in ("instances", DNS) if key in link.content}
        for link in present
        if link.content["instance_group"] in groups
    }
    return [replace(link, content={**link.content, **members.get(shape(link), {})}) for link in links]


def without_members(links: Sequence[SharedLink], ids: Collection[str]) -> tuple[SharedLink, ...]:
    def without(link: SharedLink) -> SharedLink:
        staying = [member for member in link.content["instances"] if member["id"] not in ids]
        return replace(link, content={**link.content, "instances": staying})

    return tuple(map(without, links) if ids else links)
