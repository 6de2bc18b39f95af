"""Reports the steps of a run as they begin, go on and end."""

import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

from director.progress import Progress, ProgressState
from director.tasks import step_count
from director.tasks.bosh_steps import PlanSteps
from director.tasks.running import RunningTask
from director.updater.report import stage_of, subject_of
from planners.domain.plan import Plan
from planners.domain.task_graph import Step, StepKind


class StepProgress:
    """Numbers the steps of one plan within their stages, and reports each to the task."""

    def __init__(self, plan: Plan, task: RunningTask) -> None:
        self._plan = plan
        self._task = task
        self._totals = Counter(map(stage_of, plan.graph.steps))
        self._begun: Counter[str] = Counter()
        self._in_bosh = PlanSteps(plan)
        self._done, self._total = 0, sum(count for stage, count in self._totals.items() if stage)
        self._step_count_file = task.file(step_count.FILE)
        step_count.write_count(self._step_count_file, 0, self._total)
        for part in plan.root.walk():
            for unit in (unit for unit in part.units if unit.policy and not unit.changes):
                task.log(f"No instances to update for '{unit.name}'", deployment=part.deployment)

    @contextmanager
    def of(self, step: Step) -> Iterator[Callable[[str], None]]:
        """Reports a step, if it is one that is shown. The block gets a function that says what it is doing."""
        stage = stage_of(step)
        if not stage:
            yield lambda detail: None
            return
        task, subject = self._task, subject_of(self._plan, step)
        self._begun[stage] += 1
        numbers = self._begun[stage], self._totals[stage]

        def enter(state: str) -> None:
            if in_bosh := self._in_bosh.phase(step, state):
                phase.close()
                phase.enter_context(task.bosh_steps(in_bosh))

        def saying(detail: str) -> None:
            enter(detail)
            task.report(Progress(task.id, time.time(), ProgressState.IN_PROGRESS, stage, subject, *numbers, detail))

        with task.step(stage, subject, *numbers, self._in_bosh.begin(step)), ExitStack() as phase:
            if step.kind is StepKind.CREATE_VM:
                enter("creating_vm")
            yield saying
        self._done += 1
        step_count.write_count(self._step_count_file, self._done, self._total)
