"""The order in which a change reaches many deployments."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace

from planners.domain.plan import Plan
from planners.domain.state import State


def rollout_order(providers: Mapping[str, Collection[str]]) -> list[str]:
    """Sorts deployments so that each follows those whose links it consumes, and otherwise by name.

    Of deployments that consume each other's links, one has to come first all the same.
    """
    order: list[str] = []
    seen: set[str] = set()
    stack: list[tuple[str | None, Iterator[str]]] = [(None, iter(sorted(providers)))]
    while stack:
        name, needed = stack[-1]
        if (following := next((each for each in needed if each in providers and each not in seen), None)) is not None:
            seen.add(following)
            stack.append((following, iter(sorted(providers[following]))))
        else:
            stack.pop()
            order += [] if name is None else [name]
    return order


def providers_of(plan: Plan) -> set[str]:
    """The deployments outside a plan whose links it reads."""
    parts = list(plan.root.walk())
    read = set[str]().union(*(part.source.links for part in parts if part.source))
    return read - {part.deployment for part in parts}


def by_itself(plan: Plan) -> Plan:
    """A plan without what it knows of other deployments, so that a plan for each fits in memory."""
    stored = plan.before.deployments
    own = {part.deployment: stored[part.deployment] for part in plan.root.walk() if part.deployment in stored}
    return replace(plan, before=State(own))
