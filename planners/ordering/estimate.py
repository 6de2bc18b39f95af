"""Estimates how long a plan takes, by playing its task graph through with the durations of earlier runs."""

from collections import deque
from collections.abc import Sequence
from functools import cache
from heapq import heappop, heappush

from planners.domain.change import Change
from planners.domain.plan import Estimate, Plan
from planners.domain.task_graph import Build, Graph, Step, StepKind
from planners.domain.timings import Activity, activities_of, creation_of

_STAND_INS = {
    Activity.CREATE_VM: (Activity.CREATE_VM_WITH_DISKS,),
    Activity.CREATE_VM_WITH_DISKS: (Activity.CREATE_VM, Activity.CREATE_DISK),
    Activity.ATTACH_DISK: (Activity.CREATE_DISK,),
    Activity.COPY_DISK: (Activity.CREATE_DISK,),
    Activity.DRAIN: (Activity.DRAIN_NEW_VM,),
}
"""What stands for an activity that has never been timed."""


def estimate(plan: Plan, most_cloud_calls: int | None = None) -> Estimate:
    """Returns the time from a plan's first step to its last, if nothing fails."""
    durations = _Durations(plan)
    seconds = [durations.of(step) for step in plan.graph.steps]
    total = time_through(plan.graph, seconds, most_cloud_calls or len(seconds))
    return Estimate(round(total, 2), is_complete=not durations.lacks_any)


def time_through(graph: Graph, seconds: Sequence[float], most_cloud_calls: int) -> float:
    """When the last step ends, if each starts as soon as those that it needs have ended and its limit has room."""
    limits, room = graph.step_limits(), [*graph.limits, most_cloud_calls]
    queues: list[deque[int]] = [deque() for _ in room]
    unmet = [len(step.needs) for step in graph.steps]
    dependents: list[list[int]] = [[] for _ in unmet]
    for position, step in enumerate(graph.steps):
        for need in step.needs:
            dependents[need].append(position)
    running: list[tuple[float, int]] = []
    now = 0.0

    def offer(position: int) -> None:
        if (limit := limits[position]) is not None:
            if not room[limit]:
                queues[limit].append(position)
                return
            room[limit] -= 1
        heappush(running, (now + seconds[position], position))

    for position in (position for position, count in enumerate(unmet) if not count):
        offer(position)
    while running:
        now, ended = heappop(running)
        if (limit := limits[ended]) is not None:
            room[limit] += 1
            if queues[limit]:
                offer(queues[limit].popleft())
        for dependent in dependents[ended]:
            unmet[dependent] -= 1
            if not unmet[dependent]:
                offer(dependent)
    return now


class _Durations:
    """Gives the seconds of each step of a plan, in the order of its graph. What has never been timed counts as 0."""

    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._timings = {part.deployment: part.record.timings for part in plan.root.walk()}
        self._unwatched = set(plan.request.unwatched)
        self._slots_without_vm = len(plan.compilation_slots)
        self._seconds = cache(self._look_up)
        self._updates: dict[tuple[object, ...], float] = {}
        self.lacks_any = False

    def of(self, step: Step) -> float:
        name, kind, subject = step.deployment, step.kind, step.subject
        if isinstance(subject, Change):
            instance = subject.instance
            work = subject.vm, subject.stops, subject.starts, subject.snapshots, subject.spec is None
            disks = bool(instance.disks), *[plan.action for plan in subject.disks]
            flags = self._plan.drains(name, instance), instance.id in self._unwatched, instance.applied is None
            if (alike := (name, kind, instance.group, step.watch_ms, work, disks, flags)) not in self._updates:
                self._updates[alike] = self._of_instance(step, subject)
            return self._updates[alike]
        if isinstance(subject, Build):
            return self._compilation(name, subject)
        if kind is StepKind.END_COMPILATION and self._plan.reuse_compilation_vms:
            return self._deletion_of_compilation_vm(name)
        activity, of = step.activity
        return self._seconds(name, activity, of) if activity else 0

    def _of_instance(self, step: Step, change: Change) -> float:
        """The seconds of an instance's step. It is worked out once for all that are alike in what it reads."""
        name, group = step.deployment, change.group
        if step.kind is StepKind.CREATE_VM:
            return self._seconds(name, creation_of(change), group)
        activities = activities_of(change, self._plan.drains(name, change.instance))
        seconds = sum(self._seconds(name, activity, group) for activity in activities.values())
        if change.starts and change.instance.id not in self._unwatched:
            seconds += max(step.watch_ms[0] / 1000, self._seconds(name, Activity.COME_UP, group))
            seconds += self._seconds(name, Activity.POST_START, group)
        return seconds

    def _compilation(self, name: str, build: Build) -> float:
        seconds = self._seconds(name, Activity.COMPILE, build.package.name)
        if not self._plan.reuse_compilation_vms:
            return seconds + self._seconds(name, Activity.CREATE_VM, "") + self._deletion_of_compilation_vm(name)
        self._slots_without_vm -= 1
        return seconds + (self._seconds(name, Activity.CREATE_VM, "") if self._slots_without_vm >= 0 else 0)

    def _deletion_of_compilation_vm(self, name: str) -> float:
        return 0 if self._plan.compilation_slots[0].orphans else self._seconds(name, Activity.DELETE_VM, "")

    def _look_up(self, deployment: str, activity: Activity, subject: str) -> float:
        """An activity's time for this subject, or else its mean for the others, or else that of its stand-ins."""
        timings = self._timings[deployment]

        def known(wanted: Activity) -> float:
            times = timings.get(wanted)
            return times.get(subject, sum(times.values()) / len(times)) if times else 0

        if activity in timings:
            return known(activity)
        stand_ins = [each for each in _STAND_INS.get(activity, ()) if each in timings]
        self.lacks_any |= not stand_ins
        return sum(map(known, stand_ins))
