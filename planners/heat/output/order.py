"""Reduces the dependencies of all resources to those between instance groups and wait conditions."""

from collections.abc import Iterable, Mapping, Sequence
from graphlib import TopologicalSorter

from planners.heat.resources.base import Resource
from planners.heat.resources.servers import Server
from planners.heat.resources.waits import WaitCondition

Needs = dict[Resource, set[Resource]]


def order_of(top: Iterable[Resource], senders: Mapping[WaitCondition, Sequence[Server]]) -> Needs:
    """What each server and wait condition waits for, each after those, and with no dependency that others imply.

    A condition follows just its `senders`, because a restart of anything that it follows makes it wait anew.
    """
    waits = _waits(top)
    for condition, servers in senders.items():
        if before := {server for server in servers if condition not in _closure(waits, server)}:
            waits[condition] = set(before)
    earlier: Needs = {}
    needs: Needs = {}
    for unit in TopologicalSorter(waits).static_order():
        implied = set[Resource]().union(*(earlier[other] for other in waits[unit]))
        earlier[unit] = waits[unit] | implied
        is_signalled = isinstance(unit, WaitCondition) and senders.get(unit)
        needs[unit] = waits[unit] if is_signalled else waits[unit] - implied
    return needs


def _closure(waits: Needs, unit: Resource) -> set[Resource]:
    found, pending = set[Resource](), [unit]
    while pending:
        new = waits[pending.pop()] - found
        found |= new
        pending += new
    return found


def _waits(top: Iterable[Resource]) -> Needs:
    """All the servers and wait conditions that Heat would finish before each one starts."""
    waits: Needs = {}
    finished_with: Needs = {}

    def visit(resource: Resource, inherited: set[Resource]) -> None:
        before = inherited.union(*(finished_with.get(other, ()) for other in resource.needs))
        if isinstance(resource, Server | WaitCondition):
            waits[resource] = before
            before = before | {resource}
        for part in resource.parts:
            visit(part, before)
        finished_with[resource] = before.union(*(finished_with[part] for part in resource.parts))

    for resource in top:
        visit(resource, set())
    return waits
