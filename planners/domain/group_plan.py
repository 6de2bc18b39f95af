"""What a plan does to an instance group as a whole: its size, its batches, and the most instances down at once.

An instance is *down* if it was serving before the run and the run has stopped its jobs:

- One that is updated is down from its drain until its jobs run again, whatever its `vm_strategy`.
- One that is stopped stays down, and so counts for the rest of the run.
- One that is removed is down only while it is being removed. After that the group is smaller, as it was meant to be.
- One that was not serving does not count. It is `already_down` if it should have been.
"""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import field

from planners.domain.change import Action, Change
from planners.domain.state import DeploymentState, Instance, JobState
from planners.frozen import frozen


@frozen
class Batch:
    """Instances of one group that are worked on together. A group's next batch begins when this one has ended."""

    changes: tuple[Change, ...] = field(repr=False)
    at_once: int
    """How many of them are worked on at a time. The next begins as soon as one ends."""
    canary: bool = False

    @property
    def instances(self) -> int:
        return len(self.changes)

    @property
    def azs(self) -> tuple[str, ...]:
        return tuple(sorted({change.az for change in self.changes if change.az}))

    @property
    def removes(self) -> bool:
        return all(change.action is Action.DELETE for change in self.changes)


@frozen
class GroupPlan:
    """The plan for one instance group."""

    deployment: str
    name: str
    instances: int
    """Its size after the plan."""
    instances_before: int = 0
    """Its size before the plan, with the instances that migrate into it."""
    most_down: int = 0
    """The most instances that the run has down at any moment, even if it fails."""
    already_down: int = 0
    """The instances that are stopped, lost or known to be failing before the run. `most_down` leaves them out."""
    stay_down: int = 0
    """Those of `already_down` that the plan neither starts nor removes."""
    removed: int = 0
    batches: tuple[Batch, ...] = ()
    former_names: tuple[str, ...] = ()
    """The groups that its instances migrate from in this plan."""

    @property
    def canaries(self) -> int:
        return sum(batch.instances for batch in self.batches if batch.canary)


class GroupPlanner:
    """Sums up the changes of one deployment by group."""

    def __init__(self, name: str, before: DeploymentState | None, damaged: Collection[str], halts: bool) -> None:
        """`damaged` has the ids of instances that were found broken. `halts` says that a failure ends the run."""
        self._name = name
        self._halts = halts
        self._damaged = damaged
        self._before: Mapping[str, Instance] = {each.id: each for each in before.instances} if before else {}
        self._errands = {group for group, record in before.record.groups.items() if record.is_errand} if before else ()

    def plan(self, groups: Mapping[str, Sequence[Change]], batches: Iterable[Batch]) -> list[GroupPlan]:
        homes: dict[str, str] = {}
        for group, changes in groups.items():
            homes |= {change.instance.id: group for change in changes}
        of_group: dict[str, list[Batch]] = {group: [] for group in groups}
        for batch in batches:
            of_group[homes[batch.changes[0].instance.id]].append(batch)
        return [self._group(group, changes, of_group[group]) for group, changes in groups.items()]

    def _group(self, group: str, changes: Sequence[Change], batches: Sequence[Batch]) -> GroupPlan:
        existing = [(change, old) for change in changes if (old := self._before.get(change.instance.id))]
        services = [change for change, old in existing if old.applied and old.group not in self._errands]
        serving = {change.instance.id for change in services if self._may_be_serving(change.instance)}
        removed = sum(change.action is Action.DELETE for change in changes)
        untouched = (change for change in services if not change.starts and change.action is not Action.DELETE)
        return GroupPlan(
            self._name,
            group,
            instances=len(changes) - removed,
            instances_before=len(existing),
            most_down=self._most_down(batches, serving),
            already_down=len(services) - len(serving),
            stay_down=sum(change.instance.id not in serving for change in untouched),
            removed=removed,
            batches=tuple(batches),
            former_names=tuple(sorted({old.group for _, old in existing} - {group})),
        )

    def _may_be_serving(self, instance: Instance) -> bool:
        """Whether an instance may be serving. One whose last update did not finish may, unless its agent denies it."""
        return instance.vm is not None and instance.jobs is not JobState.STOPPED and instance.id not in self._damaged

    def _most_down(self, batches: Iterable[Batch], serving: Collection[str]) -> int:
        most = left_down = 0
        for batch in batches:
            stopped = [change for change in batch.changes if change.stops and change.instance.id in serving]
            # A run that goes on after a failure may leave any instance down.
            passing = sum(change.starts or change.action is Action.DELETE for change in stopped) if self._halts else 0
            left_down += len(stopped) - passing
            most = max(most, left_down + min(passing, batch.at_once))
        return most
