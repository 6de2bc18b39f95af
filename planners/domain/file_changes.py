"""The rendered files that a plan changes, and how their texts differ."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import field
from enum import StrEnum
from functools import cached_property
from itertools import chain, islice

from planners.frozen import frozen

_MOST_WORK = 20_000_000
"""difflib's time grows with a file's lines times its changed lines. Above this, the diff replaces the whole file."""


class FileAction(StrEnum):
    """What a plan does to a rendered file."""

    ADD = "add"
    CHANGE = "change"
    REMOVE = "remove"
    UNKNOWN = "unknown"
    """The file's template or inputs change, but its old or new text is not to be had, as in an offline plan."""


@frozen
class FileDiff:
    """A file's text before and after the plan, on some instances of a group. The texts may hold secrets."""

    indexes: tuple[int, ...]
    before: str = field(repr=False)
    after: str = field(repr=False)

    @property
    def text(self) -> str:
        """The hunks of a unified diff."""
        return "".join(
            line if line.endswith("\n") else f"{line}\n\\ No newline at end of file\n" for line in self._diff()
        )

    def _diff(self) -> Iterator[str]:
        from difflib import unified_diff

        old, new = _lines(self.before), _lines(self.after)
        gone, come = self.changed_lines()
        if max(len(old), len(new)) * ((len(gone) + len(come)) or len(old)) <= _MOST_WORK:
            yield from islice(unified_diff(old, new), 2, None)
        else:
            yield f"@@ -{min(1, len(old))},{len(old)} +{min(1, len(new))},{len(new)} @@\n"
            yield from (f"-{line}" for line in old)
            yield from (f"+{line}" for line in new)

    def changed_lines(self) -> tuple[tuple[str, ...], tuple[str, ...]]:
        """The lines that go and those that come, wherever they stand. It takes linear time."""
        old, new = Counter(_lines(self.before)), Counter(_lines(self.after))
        return tuple((old - new).elements()), tuple((new - old).elements())


@frozen
class FileChange:
    """A rendered file that the plan adds, changes or removes on the existing instances of one group."""

    deployment: str
    group: str
    job: str
    path: str
    """The file's path within the job's folder."""
    action: FileAction
    indexes: tuple[int, ...]
    texts: tuple[FileDiff, ...] = field(default=(), repr=False)
    """Each distinct pair of an old and a new text. Only a view that does not redact may read them."""

    @property
    def name(self) -> str:
        return f"{self.job}/{self.path}"

    @cached_property
    def diffs(self) -> tuple[FileDiff, ...]:
        """One diff for all the instances on which the same lines change, with the texts of the first of them."""
        alike: dict[object, list[FileDiff]] = defaultdict(list)
        for pair in (pair for pair in self.texts if pair.before != pair.after):
            alike[_kind_of(pair)].append(pair)
        return tuple(map(_merged, alike.values()))


def _kind_of(pair: FileDiff) -> object:
    """What two pairs have in common if one diff tells of both. Lines that only move count as well."""
    gone, come = pair.changed_lines()
    changed = {*gone, *come}
    old = [line for line in _lines(pair.before) if line not in changed]
    new = [line for line in _lines(pair.after) if line not in changed]
    return gone, come, tuple((one, other) for one, other in zip(old, new, strict=True) if one != other)


def _merged(pairs: Sequence[FileDiff]) -> FileDiff:
    indexes = sorted(chain.from_iterable(pair.indexes for pair in pairs))
    first = min(pairs, key=lambda pair: pair.indexes[0])
    return FileDiff(tuple(indexes), first.before, first.after)


def _lines(text: str) -> list[str]:
    """A text's lines with their ends. Unlike in `splitlines`, only a line feed ends one."""
    *whole, last = text.split("\n")
    return [f"{line}\n" for line in whole] + [last] * bool(last)
