"""Holds plans to the stored rules, and records each override."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import chain
from typing import Any

from director.options import Operator
from director.pipeline.configs import RULES
from director.pipeline.drafted_plan import DraftedPlan, MakePlan
from director.workspace import Workspace
from models.store import Store
from planners.digests import digest
from planners.documents import load
from planners.domain.desired import CountOrPercent
from planners.domain.plan import Plan
from planners.domain.request import Request, Verb
from planners.domain.rules import Authority, Breach, Rule
from planners.domain.state import Instance, lineage
from planners.errors import DirectorError


def under_rules(workspace: Workspace, operator: Operator, plan: Plan) -> Plan:
    """Refuses a plan that breaks a rule, and otherwise returns it with a warning of the approvals that it needs."""
    if not ((rules := stored_rules(workspace)) or operator.overrides):
        return plan
    from planners.checks.rules import review

    edited, elsewhere = _edited(workspace, plan, rules), _broken_elsewhere(workspace, plan, rules)
    return review(plan, rules, Authority(operator.overrides), edited, elsewhere)


def permit(workspace: Workspace, plan: Plan, authority: Authority) -> tuple[Plan, Sequence[Breach]]:
    """Refuses a plan that may not be carried out. Returns it, and the breaches that are overridden."""
    if not ((rules := stored_rules(workspace)) or authority.overrides):
        return plan, ()
    from planners.checks.rules import breaches, lacking_approval, refuse, unapproved, with_notices

    asking = lacking_approval(plan, rules, _edited(workspace, plan, rules))
    found = [*breaches(plan, rules), *_broken_elsewhere(workspace, plan, rules), *unapproved(plan, asking, authority)]
    refuse(found, rules, authority)
    return with_notices(plan, found), found


def within_max_down(workspace: Workspace, make_plan: MakePlan, request: Request) -> DraftedPlan:
    """Plans a request that nobody is there to correct: one instance at a time, if its own pace would break a rule."""
    drafted = make_plan(request)
    if rules := stored_rules(workspace):
        from planners.checks.rules import has_too_many_down

        if has_too_many_down(drafted.plan, rules):
            return make_plan(replace(request, canaries=CountOrPercent(1), max_in_flight=CountOrPercent(1)))
    return drafted


def permit_orphaning(workspace: Workspace, operator: Operator, deployment: str, instance: Instance) -> None:
    """Holds the taking of an instance's disk to the rules, and records each override. It has no plan to check."""
    if (rules := stored_rules(workspace)) or operator.overrides:
        from planners.checks.rules import orphaning

        found = orphaning(lineage(deployment, workspace.store.deployments.find), instance, rules)
        _permit_at_once(workspace, operator, deployment, found, rules)


def permit_replacing(workspace: Workspace, operator: Operator, deployment: str | None, variable: str) -> None:
    """As `permit_orphaning`, for a stored value that is replaced or deleted. A shared one has no `deployment`."""
    if (rules := stored_rules(workspace)) or operator.overrides:
        from planners.checks.rules import replacing

        users = [deployment] if deployment else _users_of_shared(workspace, variable)
        # One that nobody uses yet is still covered by the rules that name no deployment.
        lineages = [lineage(name, workspace.store.deployments.find) for name in users] or [[]]
        _permit_at_once(workspace, operator, deployment, replacing(lineages, variable, rules), rules)


def _broken_elsewhere(workspace: Workspace, plan: Plan, rules: Sequence[Rule]) -> list[Breach]:
    """How a plan breaks the rules of other deployments, by replacing a variable that it shares with them."""
    from planners.checks.rules import replacing, rotating, shared_replaced

    planned, found = set(plan.deployment_names), []
    for variable in shared_replaced(plan):
        others = (name for name in _users_of_shared(workspace, variable) if name not in planned)
        users = [lineage(name, workspace.store.deployments.find) for name in others]
        found += replacing(users, variable, rules)
        found += rotating(users, variable, rules) if plan.request.verb is Verb.ROTATE else ()
    return found


def _users_of_shared(workspace: Workspace, variable: str) -> list[str]:
    """The deployments whose revision in force, or a later attempt, has a shared variable."""
    revisions = workspace.store.revisions
    recent = revisions.readable_inputs(chain.from_iterable(revisions.recent_of_each().values()))
    pinned = ((revision.deployment, inputs.pins.get(revision.deployment)) for revision, inputs in recent.items())
    return sorted({name for name, pins in pinned if pins and variable in pins.variables})


def _permit_at_once(
    workspace: Workspace, operator: Operator, deployment: str | None, found: Sequence[Breach], rules: Sequence[Rule]
) -> None:
    from planners.checks.rules import refuse

    refuse(found, rules, Authority(operator.overrides))
    record_overrides(workspace.store, operator, found, deployment=deployment)


def approvals_needed(workspace: Workspace, plan: Plan) -> int:
    """The most approvals that any rule asks for a plan, or 0."""
    from planners.checks.rules import lacking_approval

    rules = stored_rules(workspace)
    return max((rule.approvals for rule in lacking_approval(plan, rules, _edited(workspace, plan, rules))), default=0)


def stored_rules(workspace: Workspace) -> tuple[Rule, ...]:
    """The rules in force. A config that cannot be read raises an error, so that nothing slips past it."""
    if not (documents := _documents(workspace)):
        return ()
    from planners.manifests.rules import read_rules

    return read_rules(documents.values())


def check_rules_config(workspace: Workspace, name: str, document: object) -> None:
    """Refuses a rules config that is faulty, or that gives a rule the name of one in another config."""
    from planners.manifests.rules import read_rules

    readable = []
    for other, stored in _documents(workspace).items():
        with suppress(DirectorError):  # Two faulty configs could otherwise not be corrected one at a time.
            readable += [stored] if other != name and read_rules([stored]) else []
    read_rules([*readable, document])


def record_overrides(store: Store, operator: Operator, overridden: Sequence[Breach], **about: Any) -> None:
    """Stores an event for each overridden rule, with the admin's reason and what the rule would have refused."""
    from director.tasks.running import record_event

    for name in dict.fromkeys(breach.rule.name for breach in overridden):
        causes = [breach.cause for breach in overridden if breach.rule.name == name]
        context = {"reason": operator.overrides[name], "breaches": causes}
        record_event(store, operator, "override", "rule", name, context=context, **about)


def _documents(workspace: Workspace) -> dict[str, object]:
    return {c.name: load(c.text, f"rules config {c.name!r}") for c in workspace.store.configs.current(RULES)}


def _edited(workspace: Workspace, plan: Plan, rules: Sequence[Rule]) -> set[str]:
    """The deployments to which a plan gives another manifest. Later repairs and resizes would act on that."""
    if not (plan.request.deploys and any(rule.approvals for rule in rules)):
        return set()
    revisions, edited = workspace.store.revisions, set()
    for part in plan.root.walk():
        if source := part.source:
            inputs = revisions.inputs(last) if (last := revisions.in_force(part.deployment)) else None
            given = {name: source.given[name] for name in source.variables.intersection(source.given)}
            before = inputs and [load(inputs.manifest, part.deployment, is_stored=True), inputs.given_used]
            if digest(workspace.variables.reveal(before)) != digest([source.manifest, given]):
                edited.add(part.deployment)
    return edited
