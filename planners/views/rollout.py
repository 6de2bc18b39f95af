"""How a plan is rolled out: the pace and order of each group, and the flags that override the manifest."""

from collections.abc import Iterator, Sequence
from functools import reduce
from operator import or_

from planners.domain.change import Action, VmChange
from planners.domain.desired import CountOrPercent, UpdatePolicy
from planners.domain.plan import DeploymentPlan, Plan, Unit
from planners.domain.request import Request, Verb
from planners.frozen import frozen


@frozen
class GroupRollout:
    """The rollout of a group that has work."""

    name: str
    policy: UpdatePolicy | None
    """The group's update policy, or None for a group that is deleted all at once."""
    after: tuple[str, ...]
    """The nearest groups, wait conditions and nested deployments that have work and finish first."""
    all_azs_at_once: bool
    swaps: bool
    undrained: tuple[str, ...]
    """The instances whose jobs are stopped without pre-stop and drain."""
    verify: str | None
    """The errand that verifies its updates."""


def group_rollouts(plan: Plan, part: DeploymentPlan) -> Iterator[GroupRollout]:
    for unit, after in _with_predecessors(part.units):
        only_verifies = plan.request.verifies and all(change.instance.errand_only for change in unit.changes)
        if unit.verification or (unit.changes and not only_verifies):
            yield GroupRollout(
                unit.name,
                unit.policy,
                () if plan.request.resize else after,
                bool(unit.policy and unit.policy.parallel_azs_at_first and not part.record.succeeded),
                any(change.vm is VmChange.SWAP for change in unit.changes),
                tuple(c.name for c in unit.changes if c.stops and not plan.drains(part.deployment, c.instance)),
                unit.verification.errand if unit.verification else None,
            )


def _with_predecessors(units: Sequence[Unit]) -> Iterator[tuple[Unit, tuple[str, ...]]]:
    """Each unit that has work, with the nearest such units that it waits for. Sets of units are bit masks."""
    names: list[str] = []
    reached: dict[str, int] = {}  # By unit: the units with work that have finished when it has.
    implied: dict[str, int] = {}  # Those of them that another of them waits for.
    for unit in units:
        earlier = reduce(or_, (reached.get(name, 0) for name in unit.needs), 0)
        indirect = reduce(or_, (implied.get(name, 0) for name in unit.needs), 0)
        reached[unit.name], implied[unit.name] = earlier, indirect
        has_work = unit.changes or unit.wait or unit.verification
        if has_work or any(inner.changes for child in unit.children for inner in child.walk()):
            nearest = earlier & ~indirect
            yield unit, tuple(name for position, name in enumerate(names) if nearest >> position & 1)
            reached[unit.name], implied[unit.name] = earlier | 1 << len(names), earlier
            names.append(unit.name)


def resize_stages(plan: Plan) -> list[str]:
    """The stages of a resize that have work, in their order. Any other plan has none."""
    actions = {change.action for change in plan.changes} if plan.request.resize else set()
    stages = {"the new instances": Action.CREATE, "the consumers": Action.UPDATE, "the deletions": Action.DELETE}
    return [stage for stage, action in stages.items() if action in actions]


def rolls_back(plan: Plan, part: DeploymentPlan) -> bool:
    """Whether a failure takes this deployment back to its last success."""
    is_wanted = bool(part.source and part.source.rollback_on_failure)
    return is_wanted and plan.request.verb in (Verb.DEPLOY, Verb.ROTATE) and part.record.succeeded


def flags_of(request: Request) -> list[str]:
    """The flags that change how the run is carried out, as they are typed."""
    switches = {
        "--recreate": request.recreate,
        "--recreate-persistent-disks": request.recreate_disks,
        "--skip-drain": request.skip_drain,
        "--allow-empty-disks": request.allow_empty_disks,
        "--force": request.force,
        "--force-latest-variables": request.force_latest_variables,
        "--restore-variables": request.restore_variables,
    }
    overrides = {"--canaries": request.canaries, "--max-in-flight": request.max_in_flight}
    return [
        *(flag for flag, is_set in switches.items() if is_set),
        *(f"--skip-drain={target}" for target in request.undrained),
        *(f"{flag}={written(value)}" for flag, value in overrides.items() if value),
        *(f"--vms-created-before=@{time:.0f}" for time in [request.vms_created_before] if time is not None),
    ]


def written(value: CountOrPercent) -> int | str:
    """A count or percentage as a manifest has it, such as 2 or "25%"."""
    return f"{value.amount}%" if value.is_percentage else value.amount
