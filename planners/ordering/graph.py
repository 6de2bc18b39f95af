"""Lays a plan out as one task graph: canaries, `max_in_flight`, AZ order and `depends_on` become edges and limits."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import chain, groupby

from planners.domain.change import Action, Change, VmChange
from planners.domain.desired import CountOrPercent, UpdatePolicy
from planners.domain.plan import DeploymentPlan, Unit
from planners.domain.task_graph import Build, Graph, Step, StepKind
from planners.domain.verification import ErrandCheck
from planners.ordering.graph_builder import After, GraphBuilder
from planners.placement.update_order import rollout_rank


def build_graph(
    root: DeploymentPlan, builds: Sequence[Build], slots: int, overrides: Mapping[str, CountOrPercent] | None = None
) -> Graph:
    """Builds a plan's graph. `overrides` are a repair's `max_in_flight_overrides`."""
    builder = GraphBuilder(overrides or {})
    cleaned = {part.deployment: builder.clean_up(part) for part in root.walk()}
    builder.compile(root.deployment, builds, slots, cleaned[root.deployment])
    _DeploymentSteps(builder, root, cleaned).add(after=(), is_root=True)
    return Graph(tuple(builder.steps), tuple(builder.limits))


class _DeploymentSteps:
    """Adds the steps of one deployment, and of those nested in it, to a task graph."""

    def __init__(self, builder: GraphBuilder, part: DeploymentPlan, cleaned: dict[str, After]) -> None:
        self._builder = builder
        self._part = part
        self._name = part.deployment
        self._cleaned = cleaned
        self._done: dict[str, After] = {}
        self._removed: dict[str, After] = {}
        self._created: dict[str, int] = {}
        hosts = set[str]().union(*(unit.verification.host_groups for unit in part.units if unit.verification))
        groups = part.outcome.groups if part.outcome else {}
        self._errands = {unit.name: unit for unit in part.units if unit.name in hosts and groups[unit.name].is_errand}
        """The errand groups that verify others. Each is brought up when it is first needed."""
        self._errands_up: dict[str, After] = {}
        self._checks: dict[str, list[int]] = defaultdict(list)
        """The verifying steps, by the group that they run on."""
        self._turns: dict[tuple[str, ...], int] = {}

    def add(self, after: After, is_root: bool = False) -> After:
        """Add the deployment's steps. None that touches a running instance starts before `after`."""
        builder, part = self._builder, self._part
        ready = self._cleaned[self._name]
        if part.overlaps:
            self._create_vms(ready)
            self._update_units((*ready, *after, *self._dynamic_addresses()))
            self._remove_units((*ready, *after))
        else:
            # BOSH compiles before anything else. A nested deployment's VMs need not wait for that, only its updates.
            packages = builder.compiled(package for unit in part.units for package in unit.packages)
            ready = self._join((*ready, *(builder.compilation_ended if is_root else ())))
            if any(unit.gone for unit in part.units):
                self._remove_units((*ready, *after, *packages))
                ready = self._join(chain(*self._removed.values()))
            self._create_vms(ready)
            self._update_units(self._join((*ready, *after, *packages, *self._created.values())))

        ends = [*self._done.values(), *self._removed.values(), builder.optional_clean_up[self._name], after]
        ends += [self._verify_deferred(), self._end_errands()]
        end = self._join(chain(*ends, builder.compilation_ended if is_root else ()))
        if part.retags:
            end = (builder.add(Step(StepKind.TAG, self._name, self._name, needs=end)),)
        if part.post_deploy:
            end = (builder.add(Step(StepKind.POST_DEPLOY, self._name, self._name, needs=end)),)
        return (builder.add(Step(StepKind.FINISH, self._name, self._name, needs=end)),)

    def _join(self, steps: Iterable[int]) -> After:
        return self._builder.join(self._name, steps)

    def _create_vms(self, after: After) -> None:
        for unit in self._part.units:
            for change in () if unit.name in self._builder.overrides else unit.changes:
                self._create_vm(change, after)

    def _create_vm(self, change: Change, after: After) -> None:
        if change.vm is VmChange.CREATE or (change.vm is VmChange.SWAP and change.instance.next_vm is None):
            step = Step(StepKind.CREATE_VM, self._name, change.name, change, after)
            self._created[change.instance.id] = self._builder.add(step)

    def _dynamic_addresses(self) -> After:
        """Returns the steps that DNS records wait for: those that create a new instance's VM on a dynamic network."""
        changes = self._part.changes if self._part.record.dns else ()
        dynamic = (c for c in changes if c.vm is VmChange.CREATE and c.spec and c.spec.vm.dynamic_networks)
        return self._join(
            self._created[change.instance.id] for change in dynamic if change.instance.id in self._created
        )

    def _update_units(self, after: After) -> None:
        for unit in self._part.units:
            if not unit.gone:
                needed = (step for name in unit.needs for step in self._done[name])
                start = self._join((*after, *needed, *self._builder.compiled(unit.packages if unit.changes else ())))
                start = self._arm(unit, start)
                if unit.name not in self._errands:
                    self._done[unit.name] = self._unit(unit, start)
                elif any(change.instance.errand_only for change in unit.changes):
                    self._done[unit.name] = start
                else:
                    self._done[unit.name] = self._join((*start, *self._bring_up(unit.name, start)))

    def _remove_units(self, after: After) -> None:
        for unit in self._part.units:
            if unit.gone:
                needed = [step for ends in (self._removed, self._done) for n in unit.needs for step in ends.get(n, ())]
                self._removed[unit.name] = self._unit(unit, self._join((*after, *needed)))

    def _arm(self, unit: Unit, after: After) -> After:
        """Add a step that arms each wait condition which this unit is or sets off.

        Signals count from the moment that the first thing a condition depends on starts.
        """
        for other in self._part.units:
            if other.wait and (other is unit or unit.name in other.wait.armed_by):
                after = (self._builder.add(Step(StepKind.ARM, self._name, other.name, other.wait, after)),)
        return after

    def _unit(self, unit: Unit, after: After) -> After:
        if unit.wait:
            return (self._builder.add(Step(StepKind.WAIT, self._name, unit.name, unit.wait, after)),)
        nested = [_DeploymentSteps(self._builder, child, self._cleaned).add(after) for child in unit.children]
        deletions = [change for change in unit.changes if change.action is Action.DELETE]
        updates = [change for change in unit.changes if change.action is not Action.DELETE]
        if unit.policy and unit.first:
            after = self._roll_out([c for c in updates if c.instance.id in unit.first], unit.policy, after)
            updates = [change for change in updates if change.instance.id not in unit.first]
        if unit.policy is None:
            after = self._batch(unit.changes, after)
        elif override := self._builder.overrides.get(unit.name):
            after = self._in_turns(unit.changes, override, unit.policy, after)
        elif any(change.action is Action.CREATE for change in unit.changes):
            # Where instances are traded, the new ones run before the old ones go.
            after = self._delete(deletions, unit.policy, self._update(unit, updates, unit.policy, after))
        else:
            after = self._update(unit, updates, unit.policy, self._delete(deletions, unit.policy, after))
        return self._join(chain(*nested, after))

    def _update(self, unit: Unit, changes: Sequence[Change], policy: UpdatePolicy, after: After) -> After:
        """Adds a group's updates with their verification. What an earlier run left unverified is verified first."""
        verification = unit.verification
        if verification is None or verification.is_deferred:
            return self._roll_out(changes, policy, after)

        def verified(updates: Sequence[Change], left_over: tuple[str, ...], start: After) -> After:
            def verify(done: Sequence[Change], end: After, canary: bool) -> After:
                ids = (*left_over, *(change.instance.id for change in done if change.starts))
                return self._verify(unit.name, ErrandCheck(verification, ids), end, canary) if ids else end

            return self._roll_out(updates, policy, start, verify)

        if verification.left_over:
            resumed = [change for change in changes if change.instance.id in verification.resumed]
            changes = [change for change in changes if change.instance.id not in verification.resumed]
            after = verified(resumed, verification.left_over, after)
        return verified(changes, (), after)

    def _verify(self, group: str, check: ErrandCheck, after: After, canary: bool = False) -> After:
        """Adds a run of a verifying errand. Groups that share its hosts take turns."""
        hosts = check.verification.host_groups
        needs = [*after]
        for host in hosts:
            needs += self._bring_up(host, after) if host in self._errands else ()
        if hosts not in self._turns:
            self._turns[hosts] = self._builder.limit(1)
        limit = self._turns[hosts] if hosts else None
        step = self._builder.add(Step(StepKind.VERIFY, self._name, group, check, self._join(needs), limit, canary))
        for host in hosts:
            self._checks[host].append(step)
        return (step,)

    def _verify_deferred(self) -> After:
        """Adds the verifications that wait for a later group to get their errand."""
        steps: list[int] = []
        for unit in self._part.units:
            if (verification := unit.verification) and verification.is_deferred:
                after = self._join(chain(*(self._done[name] for name in (unit.name, *verification.host_groups))))
                ids = (*verification.left_over, *(change.instance.id for change in unit.changes if change.starts))
                steps += self._verify(unit.name, ErrandCheck(verification, ids), after)
        return tuple(steps)

    def _bring_up(self, errand: str, after: After) -> After:
        if errand not in self._errands_up:
            unit = self._errands[errand]
            self._errands_up[errand] = self._unit(unit, self._join((*after, *self._builder.compiled(unit.packages))))
        return self._errands_up[errand]

    def _end_errands(self) -> After:
        steps = []
        for name, unit in self._errands.items():
            for change in (change for change in unit.changes if change.instance.errand_only):
                ending = Change(change.instance, Action.UPDATE, ("its errand has run",), vm=VmChange.DELETE, stops=True)
                step = Step(StepKind.END_ERRAND, self._name, change.name, ending, self._join(self._checks[name]))
                steps.append(self._builder.add(step))
        return tuple(steps)

    def _delete(self, changes: Sequence[Change], policy: UpdatePolicy, after: After) -> After:
        return self._batch(changes, after, policy.max_in_flight.of(len(changes)))

    def _roll_out(
        self,
        changes: Sequence[Change],
        policy: UpdatePolicy,
        after: After,
        verify: Callable[[Sequence[Change], After, bool], After] = lambda done, after, canary: after,
    ) -> After:
        """Add a group's updates AZ by AZ, with the canaries taken from the first AZ.

        Percentages are of the changed instances in each AZ. `verify` follows the canaries, and then the rest.
        """
        in_order = self._in_order(changes)
        all_at_once = policy.parallel_azs_at_first and not self._part.record.succeeded
        verified: Sequence[Change] = ()
        for number, (_, of_az) in enumerate(groupby(in_order, key=lambda change: all_at_once or change.az)):
            batch = list(of_az)
            canaries = 0 if number else policy.canaries.of(len(batch))
            most = policy.max_in_flight.of(len(batch))
            after = self._batch(batch[:canaries], after, most, policy.canary_watch_ms, canary=True)
            if canaries:
                verified = batch[:canaries]
                after = verify(verified, after, True)
            after = self._batch(batch[canaries:], after, most, policy.update_watch_ms)
        return after if verified and len(verified) == len(in_order) else verify(in_order, after, False)

    def _in_turns(self, changes: Sequence[Change], most: CountOrPercent, policy: UpdatePolicy, after: After) -> After:
        """Adds a group's repairs so that at most so many instances are between losing their VM and running again.

        A silent VM may still be serving, so it is deleted only when its turn comes.
        """
        leftovers = defaultdict(list)
        for due in (due for due in self._part.clean_up if due.blocks_work):
            leftovers[due.instance].append(due)
        lanes = [after] * max(min(most.of(len(changes)), len(changes)), 1)
        for number, change in enumerate(self._in_order(changes)):
            start = lanes[number % len(lanes)]
            for due in leftovers[change.name]:
                start = (self._builder.add(Step(StepKind.CLEAN_UP, self._name, due.vm.label, due, start)),)
            self._create_vm(change, start)
            lanes[number % len(lanes)] = self._batch([change], start, None, policy.update_watch_ms)
        return self._join(chain(*lanes))

    def _in_order(self, changes: Sequence[Change]) -> list[Change]:
        group = changes[0].group if changes else None
        leader = next((c.instance for c in self._part.instances if c.instance.bootstrap and c.group == group), None)
        return sorted(changes, key=lambda change: rollout_rank(change.instance, leader))

    def _batch(
        self,
        changes: Sequence[Change],
        after: After,
        most: int | None = None,
        watch_ms: tuple[int, int] = (0, 0),
        canary: bool = False,
    ) -> After:
        if not changes:
            return after
        limit = None if most is None else self._builder.limit(most)
        steps = []
        for change in changes:
            created = self._created.get(change.instance.id)
            needs = after if created is None else (*after, created)
            step = Step(StepKind.UPDATE, self._name, change.name, change, needs, limit, canary, watch_ms)
            steps.append(self._builder.add(step))
        return self._join(steps)
