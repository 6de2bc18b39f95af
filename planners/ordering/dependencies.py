"""The order of a deployment's groups, wait conditions and nested deployments."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from graphlib import CycleError, TopologicalSorter

from planners.codes import Code
from planners.domain.desired import Dependency, Deployment, Group, LocalLink
from planners.domain.state import DeploymentRecord
from planners.errors import DirectorError, Location

Needs = dict[str, tuple[str, ...]]


def uses_graph_keys(deployment: Deployment) -> bool:
    return bool(
        deployment.order_by_links
        or deployment.wait_conditions
        or deployment.nested
        or any(group.depends_on is not None for group in deployment.groups)
    )


def unit_needs(deployment: Deployment, idle: Collection[str], reads: Mapping[str, Collection[str]]) -> Needs:
    """The units that each unit waits for, with each unit listed after those that it needs.

    `idle` groups are errands, which have no place in the list. `reads` has the nested deployments whose outputs each
    unit reads. `depends_on` always holds; the orders that are only implied give way where they would contradict it.
    """
    declared: dict[str, Sequence[Dependency]] = {group.name: group.depends_on or () for group in deployment.groups}
    declared |= {condition.name: condition.depends_on for condition in deployment.wait_conditions}
    declared |= {nested.name: nested.depends_on for nested in deployment.nested}
    needs = {name: [dependency.name for dependency in dependencies] for name, dependencies in declared.items()}
    locations = {(name, need.name): need.at for name, dependencies in declared.items() for need in dependencies}
    sort_or_refuse(needs, "depends_on", locations)

    listed = [group for group in deployment.groups if group.name not in idle]
    earlier = _linked(listed) if deployment.order_by_links else list_order({g.name: g.update.serial for g in listed})
    implied = {g.name: [*earlier[g.name], *reads.get(g.name, ())] for g in listed if g.depends_on is None}
    implied |= {nested.name: list(reads.get(nested.name, ())) for nested in deployment.nested if not nested.depends_on}
    for name, others in implied.items():
        waiting = waiting_for(name, needs) if uses_graph_keys(deployment) else set()
        needs[name] += [other for other in others if other not in waiting]
    return {name: tuple(dict.fromkeys(needs[name])) for name in TopologicalSorter(needs).static_order()}


def list_order(serial: Mapping[str, bool]) -> Needs:
    """What each group waits for in the manifest's order.

    As in BOSH, a group waits for all before it, but neighbours that are not `serial` run together.
    """
    needs: Needs = {}
    finished: tuple[str, ...] = ()
    previous_is_serial = True
    for name, is_serial in serial.items():
        if is_serial or previous_is_serial:
            finished = tuple(needs)
        needs[name], previous_is_serial = finished, is_serial
    return needs


def stored_order(stored: Mapping[str, Sequence[str]], serial: Mapping[str, bool]) -> Needs:
    """The order of the last deploy, for work on the groups in `serial` that reads no manifest."""
    if not stored:
        return list_order(serial)
    needs = dict.fromkeys(serial, ()) | {name: tuple(its) for name, its in stored.items()}
    return {name: needs.get(name, ()) for name in TopologicalSorter(needs).static_order()}


def _linked(groups: Sequence[Group]) -> Needs:
    needs: Needs = {}
    for group in groups:
        providers = {link.group for job in group.jobs for link in job.consumes.values() if isinstance(link, LocalLink)}
        needs[group.name] = tuple(name for name in needs if name in providers)
    return needs


def waiting_for(name: str, needs: Mapping[str, Sequence[str]]) -> set[str]:
    """The unit itself, and all that wait for it, however indirectly."""
    found = {name}
    while more := {other for other, its in needs.items() if other not in found and not found.isdisjoint(its)}:
        found |= more
    return found


def sort_or_refuse(
    needs: Mapping[str, Iterable[str]], what: str, locations: Mapping[tuple[str, str], Location | None]
) -> list[str]:
    try:
        return list(TopologicalSorter(needs).static_order())
    except CycleError as error:
        cycle = list(reversed(error.args[1]))
    cause, at = f"{what} forms a cycle: {' -> '.join(cycle)}", locations.get((cycle[0], cycle[1]))
    raise DirectorError(Code.DependencyCycle, cause, "remove one of these dependencies", at)


def removal_needs(gone: Collection[str], stored: Mapping[str, Sequence[str]], staying: Collection[str]) -> Needs:
    """What each unit that is removed waits for.

    Deletion runs in reverse: a unit goes once those that needed it have gone, or have been updated if they stay.
    """
    names = {*gone, *(name for name in stored if name not in staying)}
    needs = {name: tuple(other for other, its in stored.items() if name in its) for name in sorted(names)}
    return {name: needs[name] for name in TopologicalSorter(needs).static_order() if name in names}


def needs_to_store(current: Needs, stored: Mapping[str, Sequence[str]]) -> Needs:
    """The order to store while a deploy runs.

    Until a deploy succeeds, the units that it removes keep their place, so that a rerun removes them in order.
    """
    gone = {name: tuple(n for n in its if n not in current) for name, its in stored.items() if name not in current}
    return {name: (*its, *(n for n in stored.get(name, ()) if n in gone)) for name, its in current.items()} | gone


def order_without_errands(record: DeploymentRecord) -> Needs:
    """What each group, wait condition and nested deployment waits for, each after those. Errands are left out."""
    errands = {name for name, group in record.groups.items() if group.is_errand}
    serial = {name: group.update.serial for name, group in record.groups.items() if name not in errands}
    order = stored_order(record.needs, serial)
    awaited = set().union(*order.values())
    return {name: needs for name, needs in order.items() if name not in errands or name in awaited}
