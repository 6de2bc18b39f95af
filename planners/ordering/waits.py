"""Decides whether a run waits for a condition, for how many signals, and which of the stored ones still count."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from planners.digests import digest
from planners.domain.change import Action, Change
from planners.domain.desired import WaitCondition
from planners.domain.plan import DeploymentPlan
from planners.domain.request import Request
from planners.domain.state import Condition, ConditionStatus, InstanceState, group_of
from planners.domain.task_graph import Wait
from planners.errors import ProblemCollector
from planners.ordering.dependencies import Needs, waiting_for
from planners.warning_codes import WarningCode

UNNAMED = "unnamed:"
"""What the id of a signal starts with if its sender's script gave it none. Its data is then known by a number."""


def signal_ids(name: str, instance_id: str) -> set[str]:
    """The ids by which a signal names its sender: the instance's id, `GROUP/INDEX` or `GROUP/ID`."""
    return {name, UNNAMED + name, instance_id, f"{group_of(name)}/{instance_id}"}


@dataclass
class WaitPlanner:
    """Plans a run's waits for the wait conditions of one deployment.

    A condition is armed until it is first met, and again whenever an instance that it watches is started.
    """

    conditions: Sequence[WaitCondition]
    needs: Needs
    changes: Mapping[str, Sequence[Change]]
    children: Mapping[str, Sequence[DeploymentPlan]]
    request: Request
    problems: ProblemCollector

    def __post_init__(self) -> None:
        self._conditions = {condition.name: condition for condition in self.conditions}
        self._watched: dict[str, list[str]] = {}
        """The groups and nested deployments that each condition depends on, directly or through other conditions."""
        for name in filter(self._conditions.__contains__, self.needs):
            found = (unit for need in self.needs[name] for unit in self._watched.get(need, [need]))
            self._watched[name] = list(dict.fromkeys(found))

    def plan(self, name: str, stored: Condition | None) -> Wait | None:
        """The run's wait for the named condition, or None if it need not wait."""
        wanted, watched = self._conditions[name], self._watched[name]
        instances = {s: c for unit in watched for s, c in self._changes_in(unit) if c.action is not Action.DELETE}
        starting = {sender: change.instance.id for sender, change in instances.items() if change.starts}
        is_met = stored is not None and stored.status is ConditionStatus.MET
        if not starting and (is_met or not self._holds_back_work(name)):
            return None

        inputs = _inputs(instances)
        fresh = Condition(
            name, ConditionStatus.ARMED, 0, self.request.signature, inputs, starting, timeout=wanted.timeout
        )
        if stored:
            fresh = replace(fresh, met_with=stored.inputs if is_met else stored.met_with)
        left = {
            sender: instance_id
            for sender, instance_id in (stored.senders if stored else {}).items()
            if sender not in starting and sender in instances and instances[sender].instance.id == instance_id
        }
        running = {sender for sender, change in instances.items() if change.instance.state is InstanceState.STARTED}
        left_running = not running.isdisjoint(left)
        if stored and stored.met_with and not starting:
            if inputs == stored.met_with and (stored.inputs != inputs or not left):
                # The change that armed it again has been withdrawn: all that it watches is as when it was last met.
                return Wait(fresh, wanted.timeout, forgets_signals=True)
            if not left_running and not self._changes_any_behind(name):
                return None  # Nobody is left to signal, and nothing to hold back. It stays unmet for a later run.

        # An unmet round goes on, unless every sender starts again: then its signals are of processes about to end.
        is_rerun = stored is not None and not is_met and (stored.request, stored.inputs) == (fresh.request, inputs)
        continues = stored is None or (not is_met and not starting) or (is_rerun and left_running)
        senders = left | starting if continues else starting
        able = len(running.intersection(senders))
        needed = wanted.count
        if needed and needed <= len(running) and stored and _lost_senders(stored, needed):
            needed = min(needed, max(able, 1))
        if needed and able < needed <= len(running) and starting:
            self.problems.warn(
                WarningCode.TOO_FEW_SIGNALS,
                f"wait condition {name!r} needs {wanted.count} new signals, but this run starts only {able} "
                f"of its {len(running)} instances; 'count: all' would wait for just those",
                wanted.at,
            )
        # Stopping or removing every sender does not answer for them.
        count = needed or able or (1 if stored and stored.count else 0)
        return Wait(
            replace(fresh, count=count, senders=senders),
            wanted.timeout,
            forgets_signals=not continues,
            stale_ids=tuple(sorted(id for pair in starting.items() for id in signal_ids(*pair))) if stored else (),
            armed_by=tuple(unit for unit in watched if self._starts_any(unit)),
            keeps_approvals=is_rerun and stored is not None and stored.status is ConditionStatus.ARMED,
        )

    def plan_listening(self, stored: Condition, signalled: Collection[str], is_awaited: bool) -> Wait | None:
        """A repair's wait for a condition, or None if it need not wait.

        A repair waits only for jobs that are known to signal as they start, and so never for a person.

        Those are the instances that a stored signal names, and their peers that the last round did not start.
        `is_awaited` says that work outside this deployment waits for the whole of it.
        """
        named = {name for name, id in stored.senders.items() if not signal_ids(name, id).isdisjoint(signalled)}
        groups = {group_of(name) for name in named}
        watched, unwatched = self._watched[stored.name], set(self.request.unwatched)
        senders = {
            sender: change.instance.id
            for unit in watched
            for sender, change in self._changes_in(unit)
            if change.starts and change.instance.id not in unwatched
            if sender in named or (sender not in stored.senders and group_of(sender) in groups)
        }
        if not (senders and stored.timeout and (is_awaited or self._holds_back_work(stored.name))):
            return None
        condition = replace(stored, count=len(senders), senders=senders)
        armed_by = tuple(filter(self._starts_any, watched))
        return Wait(condition, stored.timeout, forgets_signals=False, armed_by=armed_by, only_listens=True)

    def _changes_in(self, unit: str) -> Iterator[tuple[str, Change]]:
        """The name and the change of each instance of a unit.

        An instance of a nested deployment is named `DEPLOYMENT/GROUP/INDEX`.
        """
        yield from ((change.name, change) for change in self.changes.get(unit, ()))
        for part in (part for child in self.children.get(unit, ()) for part in child.walk()):
            yield from ((f"{part.deployment}/{change.name}", change) for change in part.instances)

    def _changes_any_behind(self, name: str) -> bool:
        behind = waiting_for(name, self.needs)
        return any(change.action is not Action.KEEP for unit in behind for _, change in self._changes_in(unit))

    def _starts_any(self, unit: str) -> bool:
        return any(change.starts for _, change in self._changes_in(unit))

    def _holds_back_work(self, name: str) -> bool:
        """Whether the run has work that must wait for the condition.

        A restart or a stop need not wait for an unmet condition, but must not start what stands behind it.
        """
        return self.request.deploys or any(map(self._starts_any, waiting_for(name, self.needs)))


def _lost_senders(stored: Condition, count: int) -> bool:
    """Whether an unmet round is that of an abandoned run, which never restarted enough senders for a fixed count."""
    is_later_round = stored.status is not ConditionStatus.MET and bool(stored.met_with)
    return is_later_round and stored.count <= max(len(stored.senders), 1) < count


def _inputs(instances: Mapping[str, Change]) -> str:
    specs = ((sender, change.spec or change.instance.applied) for sender, change in instances.items())
    return digest(sorted({(group_of(sender), s.software.key, s.vm.key) for sender, s in specs if s}))
