"""Errors and warnings, which keep their file, line, cause and fix as fields until they are printed."""

from bisect import bisect
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import field, replace
from functools import lru_cache
from typing import Self

from planners.bosh_errors import BoshText
from planners.codes import Code
from planners.frozen import frozen
from planners.warning_codes import CodedWarning, WarningCode

_MOST_CHOICES_SHOWN = 12
_MOST_COMPARED = 40
_NEIGHBOURS = 3


@frozen
class Location:
    """A place in an input file."""

    file: str
    line: int | None = None
    hides: int | None = None
    """The line of an earlier duplicate of this key in its mapping, whose value is lost."""
    is_stored: bool = False
    """Whether it is in a revision or a saved plan, which nobody can edit and looser rules may have accepted."""

    def __str__(self) -> str:
        return self.file if self.line is None else f"{self.file}:{self.line}"


@frozen
class Problem:
    """One error or warning. Neither `cause` nor `fix` may quote a value that could be a secret."""

    code: Code
    cause: str
    fix: str | None = None
    at: Location | None = None
    in_bosh: BoshText = field(default=(), compare=False, repr=False)
    """How BOSH words the same error, for the `bosh` CLI. It is empty if pipelines have nothing to match."""
    lacking_release: str | None = field(default=None, compare=False, repr=False)
    """The `NAME/VERSION` of a release whose stored packages cannot serve, and which its URL might complete."""

    def __str__(self) -> str:
        text = f"{self.at}: {self.cause}" if self.at else self.cause
        return f"{text}\n  fix: {self.fix}" if self.fix else text


class DirectorError(Exception):
    """A failure that an operator can act on. The first of its `problems` gives it its `name` and `code`."""

    def __init__(
        self, code: Code, cause: str, fix: str | None = None, at: Location | None = None, in_bosh: BoshText = ()
    ) -> None:
        super().__init__(code, cause, fix, at)
        self.problems: tuple[Problem, ...] = (Problem(code, cause, fix, at, in_bosh),)
        self.warnings: tuple[str, ...] = ()
        """The warnings that were found in the same files."""

    @classmethod
    def of(cls, problems: Iterable[Problem]) -> Self:
        first, *others = problems
        error = cls(first.code, first.cause, first.fix, first.at, first.in_bosh)
        error.problems = (first, *others)
        return error

    def about(self, subject: str) -> "DirectorError":
        """A copy of this error in which each problem's cause starts with `subject`."""
        return DirectorError.of(replace(problem, cause=f"{subject}: {problem.cause}") for problem in self.problems)

    @property
    def name(self) -> str:
        return self.problems[0].code.name

    @property
    def code(self) -> int:
        return self.problems[0].code.value

    def __str__(self) -> str:
        return "\n".join(map(str, self.problems))


@contextmanager
def errors_about(subject: str) -> Iterator[None]:
    """Makes each problem of a `DirectorError` that is raised in the block say what it happened to."""
    try:
        yield
    except DirectorError as error:
        raise error.about(subject) from None


class ProblemCollector:
    """Collects errors and warnings, so that an operator sees all of them at once, each a single time."""

    def __init__(self) -> None:
        self._errors: dict[Problem, None] = {}
        self._warnings: dict[CodedWarning, None] = {}

    @property
    def errors(self) -> tuple[Problem, ...]:
        return tuple(self._errors)

    @property
    def warnings(self) -> tuple[str, ...]:
        return tuple(warning.text for warning in self._warnings)

    @property
    def coded_warnings(self) -> tuple[CodedWarning, ...]:
        return tuple(self._warnings)

    def error(
        self, code: Code, cause: str, fix: str | None = None, at: Location | None = None, in_bosh: BoshText = ()
    ) -> None:
        self._errors[Problem(code, cause, fix, at, in_bosh)] = None

    def warn(self, code: WarningCode, text: str, at: Location | None = None) -> None:
        self._warnings[CodedWarning(code, f"{at}: {text}" if at else text)] = None

    def take_warnings(self, other: "ProblemCollector") -> None:
        self._warnings.update(other._warnings)

    @contextmanager
    def collecting(self, at: Location | None = None) -> Iterator[None]:
        """Record a `DirectorError` raised in the block, and go on after it. Problems without a place get `at`."""
        try:
            yield
        except DirectorError as error:
            self._errors.update(dict.fromkeys(replace(problem, at=problem.at or at) for problem in error.problems))

    def raise_errors(self) -> None:
        if self._errors:
            error = DirectorError.of(self._errors)
            error.warnings = self.warnings
            raise error


def suggest(name: str, known: Iterable[str], otherwise: str) -> str:
    """The fix for a name that is not among `known`: the likely one, else the choices, else `otherwise` alone."""
    choices, backwards = _in_order(tuple(known))
    likely = choices
    if len(choices) > _MOST_COMPARED:  # Comparing is slow, and a slip leaves a name's start or its end as it was.
        likely = [*_around(name, choices), *(other[::-1] for other in _around(name[::-1], backwards))]
    from difflib import get_close_matches

    if close := get_close_matches(name, likely, n=1, cutoff=0.7):
        return f"did you mean {close[0]!r}? If not, {otherwise}"
    if 0 < len(choices) <= _MOST_CHOICES_SHOWN:
        return f"use one of ({', '.join(choices)}) or {otherwise}"
    return otherwise


@lru_cache(maxsize=8)
def _in_order(names: tuple[str, ...]) -> tuple[list[str], list[str]]:
    """Sorts names, and also their reversals."""
    return sorted(names), sorted(name[::-1] for name in names)


def _around(name: str, ordered: list[str]) -> list[str]:
    place = bisect(ordered, name)
    return ordered[max(place - _NEIGHBOURS, 0) : place + _NEIGHBOURS]
