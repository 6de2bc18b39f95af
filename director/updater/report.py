"""Tells the operator what became of a run: what failed, what was skipped and what is done."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from msgspec.structs import asdict

from director.system.json_lines import json_line
from director.tasks.running import cancellation, explained
from director.tasks.spans import Span
from director.updater.scheduler import Node
from director.updater.waits import AbandonedError
from models.files import private
from planners.domain.change import Action, Change
from planners.domain.plan import Plan
from planners.domain.request import Verb, names
from planners.domain.task_graph import Step, StepKind
from planners.errors import DirectorError, Problem
from planners.wording import listed

_STAGES = {
    StepKind.CLEAN_UP: "Deleting unused VM",
    StepKind.COMPILE: "Compiling package",
    StepKind.CREATE_VM: "Creating VM",
    StepKind.UPDATE: "Updating instance",
    StepKind.VERIFY: "Verifying",
    StepKind.END_ERRAND: "Deleting errand VM",
    StepKind.WAIT: "Waiting for",
    StepKind.TAG: "Setting tags",
    StepKind.POST_DEPLOY: "Running post-deploy",
}
_NOUNS = {
    StepKind.CLEAN_UP: "VM ",
    StepKind.COMPILE: "package ",
    StepKind.VERIFY: "verification of ",
    StepKind.WAIT: "wait condition ",
    StepKind.END_COMPILATION: "compilation",
}
_OF_A_DEPLOYMENT = (StepKind.TAG, StepKind.POST_DEPLOY, StepKind.FINISH)
_SENTENCES = {
    "failed": "The run failed at {}.",
    "skipped": "The run did not get to {}.",
    "done": "The run finished {}.",
}
_TARGETED = (Verb.START, Verb.STOP, Verb.RESTART, Verb.RECREATE)
_MOST_PROBLEMS = 10
_MOST_NAMES = 20


class RunFailedError(DirectorError):
    """The failure of a run, with a summary of what failed, what was skipped and what was done."""

    summary: tuple[str, ...] = ()
    cut_short: frozenset[str] = frozenset()
    """The deployments that the run failed in, or left half updated."""

    def __str__(self) -> str:
        return "\n".join([super().__str__(), *self.summary])


def stage_of(step: Step) -> str:
    """Returns the stage under which a step's progress is shown, or "" for a step that is not shown."""
    if isinstance(step.subject, Change) and step.subject.action is Action.DELETE:
        return "Deleting instance"
    return _STAGES.get(step.kind, "")


def subject_of(plan: Plan, step: Step) -> str:
    nested = step.deployment != plan.deployment and step.kind not in _OF_A_DEPLOYMENT
    return f"{f'{step.deployment}: ' if nested else ''}{step.label}{' (canary)' if step.canary else ''}"


def failure_of(plan: Plan, nodes: Sequence[Node], task_id: int) -> DirectorError:
    problems: list[Problem] = []
    for step, node in sorted(zip(plan.graph.steps, nodes, strict=True), key=lambda pair: pair[1].ended or 0):
        if error := _error_of(node):
            if not isinstance(error, DirectorError | OSError):
                raise error
            problems += (_with_way_round(p, plan, step) for p in explained(error).about(_path_to(plan, step)).problems)
    failure = RunFailedError.of(problems[:_MOST_PROBLEMS] or cancellation(task_id).problems)
    failure.summary = tuple(_summary(plan, nodes))
    failure.cut_short = _cut_short(plan, nodes)
    return failure


def _with_way_round(problem: Problem, plan: Plan, step: Step) -> Problem:
    """Offers `--no-converge` if a command failed at something that is not its target."""
    request = plan.request
    if not (request.target and request.converge and request.verb in _TARGETED):
        return problem
    change = step.subject if step.deployment == plan.deployment else None
    if isinstance(change, Change) and names(request.target, change.instance):
        return problem
    offer = f"to {request.verb} {request.target} and touch nothing else, add --no-converge"
    return replace(problem, fix=f"{problem.fix}; or, {offer}" if problem.fix else offer)


def _cut_short(plan: Plan, nodes: Sequence[Node]) -> frozenset[str]:
    """Returns the deployments that had a failure, or were left half updated, and the parents of those.

    Creating a VM ahead of its turn does not begin an update, and a deployment that lacks only its post-deploy is whole.
    """
    pairs = list(zip(plan.graph.steps, nodes, strict=True))
    failed = {step.deployment for step, node in pairs if _error_of(node)}
    begun = {step.deployment for step, node in pairs if step.kind is StepKind.UPDATE and node.started}
    left = {step.deployment for step, node in pairs if step.kind is StepKind.UPDATE and not node.started}
    trees = {part.deployment: {inner.deployment for inner in part.walk()} for part in plan.root.walk()}
    return frozenset(name for name, tree in trees.items() if tree & failed or (tree & begun and tree & left))


def _error_of(node: Node) -> Exception | None:
    return None if isinstance(node.error, AbandonedError) else node.error


def _path_to(plan: Plan, step: Step) -> str:
    parents = {part.deployment: part.record.parent for part in plan.root.walk()}
    path = [step.deployment]
    while path[0] != plan.deployment:
        path.insert(0, str(parents[path[0]]))
    own = "" if step.kind in _OF_A_DEPLOYMENT else _NOUNS.get(step.kind, "") + step.label
    own = f"canary {own}" if step.canary else own
    return " > ".join(filter(None, [*(path if len(path) > 1 or not own else ()), own]))


def _summary(plan: Plan, nodes: Sequence[Node]) -> Iterator[str]:
    outcomes: dict[str, Counter[str]] = {"failed": Counter(), "skipped": Counter(), "done": Counter()}
    totals: Counter[str] = Counter()
    for step, node in zip(plan.graph.steps, nodes, strict=True):
        failed = _error_of(node) is not None
        if stage_of(step) and (step.kind not in (StepKind.CREATE_VM, StepKind.END_ERRAND) or failed):
            name = _within(plan, step, f"the VM of {step.label}" if step.kind is StepKind.CREATE_VM else _unit_of(step))
            totals[name] += 1
            outcomes["done" if node.succeeded else "failed" if failed else "skipped"][name] += 1
    for outcome, counts in outcomes.items():
        parts = [
            name if count == totals[name] else f"{name} ({count} of {totals[name]})" for name, count in counts.items()
        ]
        if parts:
            *others, last = parts
            named = f"{', '.join(others)} and {last}" if 1 < len(parts) <= _MOST_NAMES else listed(parts, _MOST_NAMES)
            yield _SENTENCES[outcome].format(named)


def _unit_of(step: Step) -> str:
    match step.kind, step.subject:
        case _, Change() as change:
            return change.group
        case StepKind.COMPILE | StepKind.END_COMPILATION, _:
            return "packages"
        case StepKind.TAG, _:
            return "tags"
        case StepKind.POST_DEPLOY, _:
            return "the post-deploy scripts"
        case StepKind.CLEAN_UP, _:
            return "unused VMs"
        case _:
            return _NOUNS[step.kind] + step.label


def _within(plan: Plan, step: Step, name: str) -> str:
    is_top = step.deployment == plan.deployment and plan.root.record.parent is None
    return name if is_top else f"{step.deployment}: {name}"


def write_timeline(path: Path, plan: Plan, nodes: Sequence[Node]) -> None:
    """Append a line of JSON, a `Span`, for each step that ran. A task that rolls back has two runs."""
    ran = [position for position, node in enumerate(nodes) if node.ended is not None]
    critical = set()
    last = max(ran, key=lambda position: nodes[position].ended or 0, default=None)
    while last is not None:
        critical.add(last)
        last = nodes[last].released_by
    with open(path, "ab", opener=private) as file:
        for position in ran:
            step, node = plan.graph.steps[position], nodes[position]
            stage = "Deleting compilation VMs" if step.kind is StepKind.END_COMPILATION else stage_of(step)
            if stage:
                unit = _within(plan, step, _unit_of(step))
                label = f"{step.label}{' (canary)' if step.canary else ''}"
                times = node.started or 0, node.ended or 0
                failed = _error_of(node) is not None
                span = Span(plan.request.verb, unit, step.kind, stage, label, *times, failed, position in critical)
                file.write(json_line(asdict(span)))
