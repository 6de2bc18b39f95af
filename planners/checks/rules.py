"""Holds a plan to the operators' rules: how many instances may be down, what is forbidden, and who must approve."""

from collections.abc import Collection, Iterator, Sequence
from itertools import chain

from planners.codes import Code
from planners.domain.change import Action, Change
from planners.domain.group_plan import GroupPlan
from planners.domain.plan import DeploymentPlan, Plan
from planners.domain.request import Verb
from planners.domain.rules import Authority, Breach, Hazard, Rule
from planners.domain.state import DeploymentRecord, Instance, InstanceState, lineage
from planners.domain.variable_changes import VariableAction
from planners.errors import DirectorError, Problem, ProblemCollector, suggest
from planners.warning_codes import WarningCode
from planners.wording import command, counted, listed

_PROPOSE = "have it approved: run 'director propose MANIFEST'"
_IN_THE_MANIFEST = "make the change in the manifest, and run 'director propose MANIFEST'"
_NO_PROPOSAL = "only a deploy can be proposed, not this command"
_TO_GET_APPROVAL = {
    Verb.DEPLOY: _PROPOSE,
    Verb.ROLLBACK: "propose the earlier manifest: run 'director propose MANIFEST'",
    Verb.RECREATE: "run 'director propose MANIFEST --recreate'",
    Verb.SCALE: "propose a manifest with another 'scaling.min' or 'scaling.max'",
}
_UNREVIEWED = (Verb.EXPORT, Verb.BEGIN_ERRAND, Verb.END_ERRAND)
"""The plans that only make or delete VMs for what is deployed already."""


def breaches(plan: Plan, rules: Sequence[Rule]) -> list[Breach]:
    """How a plan breaks the `max_down` and `forbid` of some rules. A repair is held to `forbid` alone."""
    found: list[Breach] = []
    for covered in _covered(plan, rules):
        if not plan.request.repairs:
            found += covered.too_many_down()
        for hazard in covered.rule.forbid:
            found += covered.forbidden(hazard)
    return found


def has_too_many_down(plan: Plan, rules: Sequence[Rule]) -> bool:
    return any(any(covered.too_many_down()) for covered in _covered(plan, rules))


def orphaning(deployments: Sequence[str], instance: Instance, rules: Sequence[Rule]) -> list[Breach]:
    """How taking a disk from an instance breaks some rules. `deployments` has its own and the ancestors."""
    found = []
    for rule in (rule for rule in rules if rule.scope.covers(deployments, instance.group)):
        if Hazard.ORPHAN_DISK in rule.forbid:
            found.append(Breach(rule, f"it forbids orphan_disk, and this orphans a disk of {instance.name}", "keep it"))
        elif rule.approvals:
            found.append(Breach(rule, f"this change needs {counted(rule.approvals, 'approval')}", _IN_THE_MANIFEST))
    return found


def replacing(users: Sequence[Sequence[str]], variable: str, rules: Sequence[Rule]) -> list[Breach]:
    """How replacing or deleting a stored value breaks some rules.

    `users` has an entry for each deployment that uses it, with the names of that one and its ancestors.
    """
    found, cause = [], f"it forbids regenerate_variable, and this gives up the value of {variable!r}"
    for rule in (rule for rule in rules if Hazard.REGENERATE_VARIABLE in rule.forbid):
        if covered := [user for user in users if rule.scope.reaches(user)]:
            names = [repr(user[0]) for user in covered if user]
            found.append(Breach(rule, f"{cause} in {listed(names)}" if names else cause, "keep it"))
    return found


def rotating(users: Sequence[Sequence[str]], variable: str, rules: Sequence[Rule]) -> list[Breach]:
    """The approvals that a rotation would lack only halfway, once it has got to these `users` of a shared variable."""
    found = []
    for rule in (rule for rule in rules if rule.approvals):
        if names := [repr(user[0]) for user in users if rule.scope.covers(user, None)]:
            cause = f"rotating {variable!r} changes {listed(names)}, which needs {counted(rule.approvals, 'approval')}"
            found.append(Breach(rule, cause, _NO_PROPOSAL))
    return found


def shared_replaced(plan: Plan) -> list[str]:
    """The shared variables whose stored value a plan replaces, and so for deployments outside it too."""
    stores_changes = plan.request.verb is Verb.ROTATE or plan.request.restore_variables
    actions = (VariableAction.REGENERATE, *[VariableAction.CHANGE] * stores_changes)
    return sorted({each.name for each in plan.variables if each.name.startswith("/") and each.action in actions})


def lacking_approval(plan: Plan, rules: Sequence[Rule], edited: Collection[str]) -> list[Rule]:
    """The rules that ask for approvals of a plan. `edited` names the deployments whose manifest it replaces."""
    request = plan.request
    if request.verb in _UNREVIEWED or (request.verb is Verb.REPAIR and not request.attach):
        return []
    asking = _covered(plan, [rule for rule in rules if rule.approvals])
    return list(dict.fromkeys(covered.rule for covered in asking if covered.is_changed(edited)))


def unapproved(plan: Plan, rules: Sequence[Rule], authority: Authority) -> list[Breach]:
    """A breach for each of the rules that `lacking_approval` gave, unless the run has its approvals."""
    fix = _TO_GET_APPROVAL.get(plan.request.verb, _NO_PROPOSAL)
    return [
        Breach(rule, f"this change needs {counted(rule.approvals, 'approval')}, and has {authority.approvals}", fix)
        for rule in rules
        if rule.approvals > authority.approvals and not authority.is_automatic
    ]


def refuse(found: Sequence[Breach], rules: Sequence[Rule], authority: Authority) -> None:
    """Raises an error with each breach whose rule is not overridden, or if an override is faulty."""
    names = [rule.name for rule in rules]
    for name, reason in authority.overrides.items():
        if name not in names:
            fix = suggest(name, names, "leave the override out")
            raise DirectorError(Code.BadUsage, f"there is no rule {name!r} to override", fix)
        if not reason.strip():
            raise DirectorError(Code.BadUsage, f"the override of rule {name!r} has no reason", "give it as RULE=REASON")
    if standing := [breach for breach in found if breach.rule.name not in authority.overrides]:
        raise DirectorError.of([_problem(breach) for breach in standing])


def with_notices(plan: Plan, overridden: Sequence[Breach], to_approve: Sequence[Rule] = ()) -> Plan:
    """The plan with a warning for each breach that is let through, and for each rule that asks for approvals."""
    notices = ProblemCollector()
    for breach in overridden:
        notices.warn(WarningCode.RULE_OVERRIDDEN, f"rule {breach.rule.name!r} is overridden: {breach.cause}")
    for rule in to_approve:
        approvals = counted(rule.approvals, "approval")
        notices.warn(WarningCode.NEEDS_APPROVAL, f"rule {rule.name!r} asks for {approvals} of this change")
    return plan.with_warnings(notices.coded_warnings)


def review(
    plan: Plan,
    rules: Sequence[Rule],
    authority: Authority,
    edited: Collection[str] = (),
    elsewhere: Sequence[Breach] = (),
) -> Plan:
    """Checks a plan that is only being looked at, and so may still lack its approvals.

    `elsewhere` has how it breaks the rules of deployments outside it.
    """
    found = [*breaches(plan, rules), *elsewhere]
    refuse(found, rules, authority)
    asking = lacking_approval(plan, rules, edited)
    return with_notices(plan, found, [rule for rule in asking if rule.name not in authority.overrides])


def _problem(breach: Breach) -> Problem:
    name = breach.rule.name
    override = command("--override-rule", f"{name}=REASON").removeprefix("director ")
    fix = f"{breach.fix}; or an admin can add {override}"
    return Problem(Code.RuleBroken, f"rule {name!r} refuses this: {breach.cause}", fix, breach.rule.at)


def _settings(record: DeploymentRecord | None, group: str) -> tuple[object, ...]:
    """What a deployment's record says of a group, apart from its size."""
    if record is None:
        return None, None, None
    scaling = record.sizes[group].scaling if group in record.sizes else None
    return record.groups.get(group), scaling, record.verifiers.get(group)


def _covered(plan: Plan, rules: Sequence[Rule]) -> Iterator["_Covered"]:
    groups: dict[str, list[GroupPlan]] = {part.deployment: [] for part in plan.root.walk()}
    for group in plan.groups if rules else ():
        groups[group.deployment].append(group)

    def within(part: DeploymentPlan, names: Sequence[str]) -> Iterator[_Covered]:
        for rule in rules:
            if (covered := _Covered(plan, part, rule, names, groups[part.deployment])).groups or covered.is_whole:
                yield covered
        for child in part.children:
            yield from within(child, [child.deployment, *names])

    parent = plan.root.record.parent
    return within(plan.root, [plan.deployment, *(lineage(parent, plan.before.record_of) if parent else ())])


class _Covered:
    """What one rule covers of one deployment's plan.

    A rule for a deployment covers those nested in it, and one for a group follows instances that migrate from it.
    """

    def __init__(
        self, plan: Plan, part: DeploymentPlan, rule: Rule, deployments: Sequence[str], groups: Sequence[GroupPlan]
    ) -> None:
        self._plan, self._part, self.rule = plan, part, rule
        self._stored = plan.before.deployments.get(part.deployment)

        def is_covered(group: GroupPlan) -> bool:
            return any(rule.scope.covers(deployments, name) for name in (group.name, *group.former_names))

        self.groups = {group.name: group for group in groups if is_covered(group)}
        self.is_whole = rule.scope.covers(deployments, None) and len(self.groups) == len(groups)
        by_group = part.by_group() if self.groups else {}
        changes = chain.from_iterable(by_group[name] for name in self.groups)
        self._changes = [change for change in changes if change.action is not Action.KEEP]

    def is_changed(self, edited: Collection[str]) -> bool:
        plan, part = self._plan, self._part
        actions = {variable.action for variable in plan.variables if variable.deployment == part.deployment}
        if self._changes or part.outcome is None or actions - {VariableAction.GENERATE}:
            return True
        if self.is_whole:
            return plan.is_busy(part) or part.deployment in edited or bool(plan.configs or actions)
        before = self._stored.record if self._stored else None
        if before and before.rolls_back and not part.outcome.rolls_back:
            return True
        if any(_settings(before, name) != _settings(part.outcome, name) for name in self.groups):
            return True
        # No instance shows what an edit does to such a group, and yet a scaling policy would roll it out.
        scaled = {name for name in self.groups if name in part.outcome.sizes}
        following = (c for c in part.instances if c.instance.state is InstanceState.STARTED and not c.instance.ignored)
        return part.deployment in edited and bool(scaled - {change.group for change in following})

    def too_many_down(self) -> Iterator[Breach]:
        if (limit := self.rule.max_down) is None:
            return
        for group in self.groups.values():
            allowed = max(limit.of(group.instances_before), min(limit.amount, 1))
            if group.most_down and (down := group.most_down + group.stay_down) > allowed:
                where = f"instance group {group.name!r} of {group.deployment!r}"
                idle = f" (with {group.stay_down} down already)" * bool(group.stay_down)
                cause = f"{where} would have {down} down at once{idle}, and the rule allows {allowed}"
                yield Breach(self.rule, cause, self._to_have_fewer_down(group, allowed))

    def _to_have_fewer_down(self, group: GroupPlan, allowed: int) -> str:
        if allowed and group.most_down <= allowed:
            return "first start or repair the instances that are down"
        if allowed and self._plan.request.verb is Verb.STOP:
            return "stop fewer instances"
        if not allowed or self._part.outcome is None:
            return "leave its running instances as they are"
        return f"lower 'max_in_flight' and 'canaries' to {allowed}"

    def forbidden(self, hazard: Hazard) -> Iterator[Breach]:
        names, what, fix = self._at_risk(hazard)
        if names:
            cause = f"it forbids {hazard}, and the plan for {self._part.deployment!r} {what.format(listed(names))}"
            yield Breach(self.rule, cause, fix)

    def _at_risk(self, hazard: Hazard) -> tuple[list[str], str, str]:
        """The names of what the hazard befalls, a phrase for it with a place for those, and how to avoid it."""
        plan, name = self._plan, self._part.deployment
        match hazard:
            case Hazard.ORPHAN_DISK:
                losers = [change.name for change in self._changes if self._gives_up_data(change)]
                return losers, "orphans a disk of {}", "keep those instances and their disks"
            case Hazard.SHRINK_DISK:
                return [c.name for c in self._changes if c.shrinking_disks], "shrinks a disk of {}", "keep its size"
            case Hazard.SKIP_DRAIN:
                hasty = [c.name for c in self._changes if c.stops and not plan.drains(name, c.instance)]
                return hasty, "stops {} without a drain", "leave out --skip-drain"
            case Hazard.REGENERATE_VARIABLE:
                own = (variable for variable in plan.variables if variable.deployment == name)
                replaced = [repr(variable.name) for variable in own if variable.action is not VariableAction.GENERATE]
                return replaced, "replaces the value of {}", "keep its options, and the value that it has"
            case Hazard.DELETE_DEPLOYMENT:
                return [] if self._part.outcome else [name], "deletes it", "keep the deployment"

    def _gives_up_data(self, change: Change) -> bool:
        """Whether an instance loses a disk whose data is not copied to another."""
        instance = change.instance
        is_replaced = instance.id in self._plan.request.attach and bool(instance.old_disks)
        return is_replaced or bool(change.given_up_disks)
