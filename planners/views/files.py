"""The changed files of a plan as the views show them: those of one job together, and a bounded number of diffs."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from typing import Any

from planners.domain.file_changes import FileAction, FileChange, FileDiff
from planners.wording import counted

FILE_MARKS = {FileAction.ADD: "+", FileAction.CHANGE: "~", FileAction.REMOVE: "-", FileAction.UNKNOWN: "?"}
_MOST_DIFFS = 3
"""How many of a file's different diffs a folded view shows."""
_MOST_LINES = 200
_MOST_RANGES = 6


def instance_names(group: str, indexes: Sequence[int]) -> str:
    """Some instances of a group, such as `web/3` or `web/0-4,7 (6 instances)`."""
    if len(indexes) == 1:
        return f"{group}/{indexes[0]}"
    numbered = enumerate(sorted(indexes))
    ranges = []
    for _, pairs in groupby(numbered, key=lambda pair: pair[1] - pair[0]):
        run = [index for _, index in pairs]
        ranges.append(str(run[0]) if len(run) == 1 else f"{run[0]}-{run[-1]}")
    shown = ",".join(ranges if len(ranges) <= _MOST_RANGES else [*ranges[: _MOST_RANGES - 1], "..."])
    return f"{group}/{shown} ({len(indexes)} instances)"


def alike_files(files: Iterable[FileChange]) -> list[list[FileChange]]:
    """Sorts files into those of one job that have the same action on the same instances."""
    alike: dict[object, list[FileChange]] = defaultdict(list)
    for file in files:
        alike[file.deployment, file.group, file.job, file.action, file.indexes].append(file)
    return list(alike.values())


def diff_lines(file: FileChange, fold: bool) -> Iterator[str]:
    """The lines of a file's diffs, which may hold secrets. Characters that a terminal would act on are escaped."""
    shown, others = _shown_diffs(file, fold)
    for diff in shown:
        example = f", as on {file.group}/{diff.indexes[0]}" * (
            len(diff.indexes) > 1 and len(file.texts) > len(file.diffs)
        )
        yield visible(f"=== {file.name} on {instance_names(file.group, diff.indexes)}{example}")
        lines = diff.text.split("\n")[:-1]
        yield from map(visible, lines[:_MOST_LINES] if fold else lines)
        if fold and len(lines) > _MOST_LINES:
            yield f"... and {counted(len(lines) - _MOST_LINES, 'more line')}, which --no-fold shows"
    if others:
        yield f"... and {counted(len(others), 'other diff')} of {visible(file.name)}, which --no-fold shows"


def file_document(file: FileChange, redact: bool, fold: bool) -> dict[str, Any]:
    document = {key: getattr(file, key) for key in ("deployment", "group", "job", "path")}
    document |= {"action": file.action.value, "indexes": list(file.indexes)}
    if not redact:
        shown, others = _shown_diffs(file, fold)
        document["diffs"] = [{"indexes": list(diff.indexes), "text": diff.text} for diff in shown]
        document["diffs_left_out"] = len(others)
    return document


def visible(text: str) -> str:
    """The text with an escape, such as `\\x1b`, for each character that does not print. Tabs stay."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() or char == "\t" else ascii(char)[1:-1] for char in text)


def _shown_diffs(file: FileChange, fold: bool) -> tuple[Sequence[FileDiff], Sequence[FileDiff]]:
    """The diffs to show, those of the most instances first, and the others."""
    diffs = sorted(file.diffs, key=lambda diff: (-len(diff.indexes), diff.indexes[0]))
    return (diffs[:_MOST_DIFFS], diffs[_MOST_DIFFS:]) if fold else (diffs, ())
