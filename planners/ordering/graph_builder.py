"""Collects the steps and limits of a task graph, whichever deployments they belong to."""

from collections.abc import Iterable, Mapping, Sequence

from planners.domain.desired import CountOrPercent
from planners.domain.plan import DeploymentPlan
from planners.domain.specs import PackageRef
from planners.domain.task_graph import Build, Step, StepKind

After = tuple[int, ...]
"""The steps that something waits for."""


class GraphBuilder:
    """Collects the steps and limits of a task graph, and adds the clean-up and compilation steps."""

    def __init__(self, overrides: Mapping[str, CountOrPercent]) -> None:
        self.overrides = overrides
        self.steps: list[Step] = []
        self.limits: list[int] = []
        self.compilation_ended: After = ()
        self.optional_clean_up: dict[str, After] = {}
        self._compiled: dict[PackageRef, int] = {}

    def add(self, step: Step) -> int:
        self.steps.append(step)
        return len(self.steps) - 1

    def limit(self, size: int) -> int:
        self.limits.append(max(size, 1))
        return len(self.limits) - 1

    def join(self, deployment: str, steps: Iterable[int]) -> After:
        """Join many steps in one gate, so that edges grow with the number of steps and not with its square."""
        after = tuple(dict.fromkeys(steps))
        return after if len(after) <= 1 else (self.add(Step(StepKind.GATE, deployment, "", needs=after)),)

    def clean_up(self, part: DeploymentPlan) -> After:
        in_turn = {change.name for change in part.changes if change.group in self.overrides} if self.overrides else ()
        at_once = (due for due in part.clean_up if not (due.blocks_work and due.instance in in_turn))
        steps = {self.add(Step(StepKind.CLEAN_UP, part.deployment, due.vm.label, due)): due for due in at_once}
        self.optional_clean_up[part.deployment] = tuple(steps)
        return self.join(part.deployment, (step for step, unassigned in steps.items() if unassigned.blocks_work))

    def compile(self, deployment: str, builds: Sequence[Build], slots: int, after: After) -> None:
        if not builds:
            return
        limit = self.limit(slots)
        for build in builds:
            needs = (*after, *self.compiled(build.dependencies))
            step = Step(StepKind.COMPILE, deployment, build.package.name, build, needs, limit)
            self._compiled[build.package] = self.add(step)
        ended = Step(StepKind.END_COMPILATION, deployment, "", needs=tuple(self._compiled.values()))
        self.compilation_ended = (self.add(ended),)

    def compiled(self, packages: Iterable[PackageRef]) -> After:
        return tuple(self._compiled[package] for package in packages if package in self._compiled)
