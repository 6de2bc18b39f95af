"""Adds to a plan what it means beyond its instances: its duration, its versions, and the consumers of its links."""

from collections.abc import Iterator
from dataclasses import replace

from planners.digests import digest
from planners.domain.change import Action
from planners.domain.observations import Observations
from planners.domain.plan import AffectedLink, DeploymentPlan, Plan
from planners.domain.state import InstanceSpec, LinkInUse
from planners.domain.versions import Versions, compared, releases_in, stemcells_in
from planners.ordering.estimate import estimate


def with_outlook(plan: Plan, observations: Observations) -> Plan:
    releases: list[Versions] = []
    stemcells: list[Versions] = []
    for part in plan.root.walk():
        before, after = _specs_before(plan, part), _specs_after(part)
        releases += compared(part.deployment, releases_in(before), releases_in(after))
        stemcells += compared(part.deployment, stemcells_in(before), stemcells_in(after))
    return replace(
        plan,
        estimate=estimate(plan, observations.most_cloud_calls),
        releases=tuple(releases),
        stemcells=tuple(stemcells),
        affected_links=tuple(_affected_links(plan)),
    )


def _specs_before(plan: Plan, part: DeploymentPlan) -> list[InstanceSpec]:
    """What the deployment's services run. An errand's record tells only of its last run."""
    if (stored := plan.before.deployments.get(part.deployment)) is None:
        return []
    errands = {name for name, group in stored.record.groups.items() if group.is_errand}
    return [each.applied for each in stored.instances if each.applied and each.group not in errands]


def _specs_after(part: DeploymentPlan) -> list[InstanceSpec]:
    errands = {name for name, group in (part.outcome or part.record).groups.items() if group.is_errand}
    staying = (c for c in part.instances if c.action is not Action.DELETE and c.instance.group not in errands)
    return [spec for change in staying if (spec := change.spec or change.instance.applied)]


def _affected_links(plan: Plan) -> Iterator[AffectedLink]:
    """Yields the links that change or go, once for each deployment outside the plan that consumes them."""
    goes: dict[LinkInUse, bool] = {}
    for part in plan.root.walk():
        after = {(link.name, link.type): link for link in part.outcome.shared_links} if part.outcome else {}
        for link in part.record.shared_links:
            new = after.get((link.name, link.type))
            if new is None or (new != link and digest(new.content) != digest(link.content)):
                goes[LinkInUse(part.deployment, link.name, link.type)] = new is None
    planned = set(plan.deployment_names)
    for name in sorted(plan.before.deployments.keys() - planned) if goes else ():
        for used in plan.before.deployments[name].record.consumed_links:
            if used in goes:
                yield AffectedLink(name, used.provider, used.name, goes[used])
