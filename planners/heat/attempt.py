"""One try at translating a template: its inputs, its limits, and the problems that it has found."""

from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from itertools import product
from shlex import quote
from typing import Any

from planners.codes import Code
from planners.errors import DirectorError, Location, ProblemCollector
from planners.heat.hot.environment import Environment
from planners.heat.hot.parameters import Parameter
from planners.heat.hot.problems import no_counterpart
from planners.heat.hot.symbols import AbsentError, MembersDiffer, Variable
from planners.heat.hot.templates import Files
from planners.heat.resources.base import Inventory


@dataclass
class Attempt:
    """What all the stacks of one try share."""

    files: Files
    environment: Environment
    inventory: Inventory
    leave_out: Collection[str]
    unlike_groups: Mapping[str, str]
    """The groups whose members are translated one by one, each with the reason."""
    secrets: list[tuple[str, Any]]
    """The name and value of each hidden parameter, also of earlier tries. Any other that has both is hidden too."""
    shown: list[tuple[str, Any]] = field(default_factory=list)
    """The name and value of each parameter that is not hidden."""
    origins: dict[str, str] = field(default_factory=dict)
    """The resource that each variable of a nested template's hidden parameter is first given to."""
    problems: ProblemCollector = field(default_factory=ProblemCollector)
    matched: set[str] = field(default_factory=set)
    """Those of `leave_out` that have named something."""
    hidden: list[tuple[str, Variable]] = field(default_factory=list)
    """The variable for each value of a hidden parameter, after the parameter's name."""
    weight: int = 0

    def leaves_out(self, *names: str) -> bool:
        """Whether the operator has named something, by any of its names."""
        matching = {pattern for name, pattern in product(names, self.leave_out) if _matches(name, pattern)}
        self.matched |= matching
        return bool(matching)

    def hides(self, parameter: Parameter, value: Any) -> bool:
        is_hidden = parameter.is_hidden or parameter.name in self.environment.hidden
        if is_hidden or (parameter.name, value) in self.secrets:
            return True
        self.shown.append((parameter.name, value))
        return False

    @property
    def shows_a_secret(self) -> bool:
        """Whether a parameter was taken as it is before another template turned out to hide it."""
        return any(secret in self.shown for secret in self.secrets)

    def variable_for(self, parameter: Parameter, value: Any, owner: str | None) -> Variable:
        """The variable of a hidden parameter. Those of one name share it, unless their values differ."""
        for name, variable in self.hidden:
            if (name, variable.value) == (parameter.name, value):
                return variable
        variable = Variable(self.inventory.variable_names.take(parameter.name), type=parameter.type, value=value)
        if value not in (None, "", [], {}):
            self.secrets.append((parameter.name, value))
        if owner:
            self.origins[variable.name] = f"the hidden parameter {parameter.name!r} of {owner}"
        self.hidden.append((parameter.name, variable))
        return variable

    @contextmanager
    def reporting(self, title: str, name: str, at: Location | None) -> Iterator[None]:
        """Records what goes wrong in the block with a resource or an output. `name` would leave that out."""
        way_out = f"leave it out with --leave-out {quote(name)}"
        try:
            try:
                yield
            except MembersDiffer as error:
                if not error.members.scales:
                    raise
                raise no_counterpart(f"scaling the members of {error.members.group!r}, where {error.why},") from None
        except AbsentError as error:
            if error.absent.is_left_out:
                cause = f"{title} needs a value of {error.absent.resource!r}, which is left out"
                self.problems.error(Code.NotSupported, cause, f"write the value in its place, or {way_out}", at)
        except DirectorError as error:
            if error.code == Code.LimitExceeded:
                raise DirectorError(Code.LimitExceeded, *_placed(error, at)) from None
            for problem in error.problems:
                fix = problem.fix
                if problem.code is Code.NotSupported:
                    fix = f"{fix}; or {way_out}" if fix else way_out
                self.problems.error(problem.code, f"{title}: {problem.cause}", fix, problem.at or at)


def _matches(name: str, pattern: str) -> bool:
    return name == pattern or fnmatchcase(name, pattern)


def _placed(error: DirectorError, at: Location | None) -> tuple[str, str | None, Location | None]:
    problem = error.problems[0]
    return problem.cause, problem.fix, problem.at or at
