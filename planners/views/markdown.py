"""A plan as a comment on a pull request: its dangers first, then its groups and warnings, then the whole text.

Whatever a user wrote stands in a code span or a code block, so it cannot make a link, a mention or a heading.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain

from planners.domain.change import Change
from planners.domain.group_plan import GroupPlan
from planners.domain.plan import Plan
from planners.views.dangers import Danger, dangers, named_in
from planners.views.files import visible
from planners.views.fleet import FleetPlan, config_diff_lines, problem_lines, summary_lines
from planners.views.outlook import batch_sequence, estimate_in_words
from planners.views.text import Line, plan_lines, summary, tally
from planners.wording import counted

MOST_BYTES = 60_000
"""The size of a folded view at most. GitHub takes 65,536 characters in a comment."""
_LEAST_BYTES = 4_000
"""The least room that one of a fleet's plans is given."""
_SHARES = 8
"""Each list or table may take one of so many shares of a plan's room."""
_LONGEST_SPAN = 400
_LONGEST_LINE = 1_000
_FRAME_BYTES = 2 * _LONGEST_LINE + 300
"""Room for what surrounds a code block, whose fences are longer than any run of backticks in it."""


def plan_markdown(plan: Plan, redact: bool = True, fold: bool = True) -> str:
    """The plan in GitHub's and GitLab's Markdown. Without `fold` nothing is left out, and its size has no bound."""
    return _plan_within(plan, redact, MOST_BYTES if fold else None)


def fleet_markdown(fleet: FleetPlan, redact: bool = True, fold: bool = True) -> str:
    """The summary of all deployments, their errors and the configs' diffs, and then the plans, dangerous ones first."""
    errors = list(chain.from_iterable(problem_lines(entry) for entry in fleet.entries if entry.problems))
    diffs = list(chain.from_iterable(map(config_diff_lines, fleet.configs)))
    blocks = [block for block in (summary_lines(fleet, fold), errors, diffs) if block]
    texts = ["## Plan for every deployment\n"]
    texts += (f"{_fenced(block, MOST_BYTES // _SHARES if fold else None)}\n" for block in blocks)
    plans = [entry.plan for entry in fleet.entries if entry.plan and not entry.plan.is_empty]
    plans.sort(key=lambda plan: not any(dangers(plan)))
    room = MOST_BYTES - _size_of(texts) - _FRAME_BYTES
    for position, plan in enumerate(plans):
        left = len(plans) - position
        text = _plan_within(plan, redact, max(_LEAST_BYTES, room // left) if fold else None)
        room -= _size_of([text])
        if fold and room < 0:
            texts.append(f"... and {counted(left, 'more plan')}; see --no-fold\n")
            break
        texts.append(text)
    return "\n".join(texts)


def _plan_within(plan: Plan, redact: bool, most_bytes: int | None) -> str:
    room = most_bytes and most_bytes // _SHARES
    alerts = _fitting([f"> - {_danger(danger)}" for danger in dangers(plan)], room and 2 * room, "> - ")
    warnings = _fitting([f"- {_code(str(warning))}" for warning in plan.coded_warnings], room, "- ")
    sections = [
        [f"### Plan for {_code(plan.deployment)}"],
        [f"**{summary(plan)}**"],
        ["> [!CAUTION]", *alerts] if alerts else [],
        _table(_GROUP_COLUMNS, _group_rows(plan), room),
        [f"Duration: {estimate_in_words(plan)}"] if plan.changes else [],
        _table(("Version of", "Before", "After"), _version_rows(plan), room),
        _table(("Consumer", "Link", "Effect"), _consumer_rows(plan), room),
        ["#### Warnings", "", *warnings] if warnings else [],
    ]
    texts = ["\n".join(section) + "\n" for section in sections if section]
    rest = most_bytes and most_bytes - _size_of(texts) - _FRAME_BYTES
    if not plan.is_empty and (rest is None or rest > 0):
        whole = _fenced(plan_lines(plan, redact, fold=rest is not None), rest)
        texts.append(f"<details>\n<summary>The whole plan</summary>\n\n{whole}\n\n</details>\n")
    return "\n".join(texts)


def _size_of(texts: Iterable[str]) -> int:
    return sum(len(text.encode()) + 1 for text in texts)


def _danger(danger: Danger) -> str:
    return f"{_code(danger.subject)}: **{danger.effect}**" + f" ({_code(danger.detail)})" * bool(danger.detail)


_GROUP_COLUMNS = ("Group", "Instances", "Changes", "Batches", "Most down")


def _group_rows(plan: Plan) -> Iterator[Sequence[str]]:
    changes: dict[tuple[str, str], list[Change]] = {}
    for part in plan.root.walk():
        changes |= {(part.deployment, group): of_group for group, of_group in part.by_group().items()}
    for group in plan.groups:
        if work := tally(changes[group.deployment, group.name]):
            batches = _code(batch_sequence(group, fold=True)) if group.batches else ""
            yield _named(plan, group.deployment, group.name), _size(group), ", ".join(work), batches, _most_down(group)


def _version_rows(plan: Plan) -> Iterator[Sequence[str]]:
    for kind, all_versions in (("release", plan.releases), ("stemcell", plan.stemcells)):
        for each in (each for each in all_versions if each.changes):
            before, after = (", ".join(map(_code, versions)) or "none" for versions in (each.before, each.after))
            yield f"{kind} {_named(plan, each.deployment, each.name)}", before, after


def _consumer_rows(plan: Plan) -> Iterator[Sequence[str]]:
    for link in plan.affected_links:
        effect = "**it goes**" if link.goes else "it changes, which reaches the consumer at its next deploy"
        yield _code(link.consumer), _named(plan, link.provider, link.name), effect


def _named(plan: Plan, deployment: str, name: str) -> str:
    return _code(named_in(plan, deployment, name))


def _size(group: GroupPlan) -> str:
    before, after = group.instances_before, group.instances
    return str(after) if before == after else f"{before} → {after}"


def _most_down(group: GroupPlan) -> str:
    return str(group.most_down) + f" (and {group.already_down} already)" * bool(group.already_down)


def _table(headings: Sequence[str], rows: Iterable[Sequence[str]], room: int | None) -> list[str]:
    def line(cells: Iterable[str]) -> str:
        return "| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |"

    body = _fitting(list(map(line, rows)), room, "| ")
    return [line(headings), line("---" for _ in headings), *body] if body else []


def _fenced(lines: Iterable[Line], room: int | None) -> str:
    texts = [visible(line.text) if room is None else _cut(visible(line.text), _LONGEST_LINE) for line in lines]
    body = "\n".join(_fitting(texts, room, ""))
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
