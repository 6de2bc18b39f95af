"""A plan as a comment on a pull request: its dangers first, then its groups and warnings, then the whole text.

Whatever a user wrote stands in a code span or a code block, so it cannot make a link, a mention or a heading.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from planners.domain.change import Change
from planners.domain.group_plan import GroupPlan
from planners.domain.plan import Plan
from planners.views.dangers import Danger, dangers
from planners.views.files import visible
from planners.views.fleet import FleetPlan, diff_lines, problem_lines, summary_lines
from planners.views.outlook import estimate_in_words
from planners.views.text import plan_lines, summary, tally
from planners.wording import counted

MOST_BYTES = 60_000
"""The size of a folded view at most. GitHub takes 65,536 characters in a comment."""
_SECTION_BYTES = 7_000
_LONGEST_SPAN = 400
_LONGEST_LINE = 1_000
_FRAME_BYTES = 500


def plan_markdown(plan: Plan, redact: bool = True, fold: bool = True) -> str:
    """The plan in GitHub's and GitLab's Markdown. Without `fold` nothing is left out, and its size has no bound."""
    room = _SECTION_BYTES if fold else None
    alerts = _fitting([f"> - {_danger(danger)}" for danger in dangers(plan)], room, "> - ")
    warnings = _fitting([f"- {_code(str(warning))}" for warning in plan.coded_warnings], room, "- ")
    sections = [
        [f"### Plan for {_code(plan.deployment)}"],
        [f"**{summary(plan)}**"],
        ["> [!CAUTION]", *alerts] if alerts else [],
        _table(_GROUP_COLUMNS, _group_rows(plan), room),
        [f"Duration: {estimate_in_words(plan)}"] if plan.changes else [],
        ["#### Warnings", "", *warnings] if warnings else [],
    ]
    text = "\n\n".join("\n".join(section) for section in sections if section)
    if plan.is_empty:
        return f"{text}\n"
    return f"{text}\n\n{_whole_plan(plan, redact, MOST_BYTES - len(text.encode()) - _FRAME_BYTES if fold else None)}\n"


def fleet_markdown(fleet: FleetPlan, redact: bool = True, fold: bool = True) -> str:
    """The summary of all deployments, the configs' diffs and the errors, and then each plan that changes something."""
    broken = (problem_lines(entry) for entry in fleet.entries if entry.problems)
    blocks = [summary_lines(fleet, fold), *map(diff_lines, fleet.configs), *broken]
    texts = [_fenced([visible(line.text) for line in block]) + "\n" for block in blocks]
    plans = [entry.plan for entry in fleet.entries if entry.plan and not entry.plan.is_empty]
    return "\n".join(["## Plan for every deployment\n", *texts, *(plan_markdown(plan, redact, fold) for plan in plans)])


def _danger(danger: Danger) -> str:
    return f"{_code(danger.subject)}: **{danger.effect}**" + f" ({_code(danger.detail)})" * bool(danger.detail)


_GROUP_COLUMNS = ("Group", "Instances", "Changes", "Canaries", "Batches", "Most down")


def _group_rows(plan: Plan) -> Iterator[Sequence[str]]:
    changes: dict[tuple[str, str], list[Change]] = defaultdict(list)
    for part in plan.root.walk():
        changes |= {(part.deployment, group): of_group for group, of_group in part.by_group().items()}
    for group in plan.groups:
        if work := tally(changes[group.deployment, group.name]):
            name = group.name if group.deployment == plan.deployment else f"{group.deployment}: {group.name}"
            yield _code(name), _size(group), ", ".join(work), str(group.canaries), _batches(group), _most_down(group)


def _size(group: GroupPlan) -> str:
    before, after = group.instances_before, group.instances
    return str(after) if before == after else f"{before} → {after}"


def _batches(group: GroupPlan) -> str:
    rest = [batch for batch in group.batches if not batch.canary]
    return f"{len(rest)}, up to {max(batch.at_once for batch in rest)} at once" if rest else "0"


def _most_down(group: GroupPlan) -> str:
    return str(group.most_down) + f" (and {group.already_down} already)" * bool(group.already_down)


def _table(headings: Sequence[str], rows: Iterable[Sequence[str]], room: int | None) -> list[str]:
    def line(cells: Iterable[str]) -> str:
        return "| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |"

    body = _fitting(list(map(line, rows)), room, "| ")
    return [line(headings), line("---" for _ in headings), *body] if body else []


def _whole_plan(plan: Plan, redact: bool, room: int | None) -> str:
    lines = [visible(line.text) for line in plan_lines(plan, redact, fold=room is not None)]
    if room is not None:
        lines = _fitting([_cut(line, _LONGEST_LINE) for line in lines], room - 2 * _LONGEST_LINE, "")
    return f"<details>\n<summary>The whole plan</summary>\n\n{_fenced(lines)}\n\n</details>"


def _fenced(lines: Sequence[str]) -> str:
    body = "\n".join(lines)
    fence = "`" * max(3, _longest_backticks(body) + 1)
    return f"{fence}text\n{body}\n{fence}"


def _fitting(lines: list[str], room: int | None, prefix: str) -> list[str]:
    """The first lines that fit into `room` bytes, and then one that counts the others."""
    if room is None:
        return lines
    for position, line in enumerate(lines):
        room -= len(line.encode()) + 1
        if room < 0:
            return [*lines[:position], f"{prefix}... and {counted(len(lines) - position, 'more line')}; see --no-fold"]
    return lines


def _code(text: str) -> str:
    """A code span that shows the text as it is, on one line."""
    text = _cut(visible(text), _LONGEST_SPAN)
    ticks, space = "`" * (_longest_backticks(text) + 1), " " * ("`" in text)
    return f"{ticks}{space}{text}{space}{ticks}"


def _cut(text: str, most: int) -> str:
    return text if len(text) <= most else f"{text[: most - 4]} ..."


def _longest_backticks(text: str) -> int:
    return max(map(len, re.findall("`+", text)), default=0)
