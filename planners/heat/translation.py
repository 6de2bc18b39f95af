"""Translates a HOT template into the files of a deployment."""

import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from planners.codes import Code
from planners.errors import DirectorError, Problem, suggest
from planners.frozen import frozen
from planners.heat.attempt import Attempt
from planners.heat.hot.environment import read_environment
from planners.heat.hot.problems import too_large
from planners.heat.hot.symbols import MembersDiffer
from planners.heat.hot.templates import Files
from planners.heat.output.deployment import DeploymentWriter
from planners.heat.resources.base import Inventory, Missing
from planners.heat.resources.groups import ResourceGroup
from planners.heat.resources.servers import Server
from planners.heat.stack import Stack

_NAME = re.compile(r"[A-Za-z0-9]([A-Za-z0-9_-]{0,61}[A-Za-z0-9])?")
_NOT_UNICODE = re.compile("[\ud800-\udfff]")


@frozen
class Translation:
    """The files of a deployment, by their paths in its folder."""

    files: Mapping[str, str]
    variables: tuple[str, ...]
    """The variables that a deploy must be given."""
    left_out: tuple[str, ...]
    warnings: tuple[str, ...]


def translate(
    template: str,
    name: str,
    read: Callable[[str], bytes],
    environments: Sequence[str] = (),
    parameters: Mapping[str, Any] | None = None,
    leave_out: Sequence[str] = (),
) -> Translation:
    """Translates the template at a path, for the deployment `name`. `read` gives a file's bytes.

    One `DirectorError` has all the problems. `leave_out` has resources, resource types and `outputs.NAME`.
    """
    if not _NAME.fullmatch(name):
        fix = "use up to 63 letters, digits, '-' and '_', with a letter or a digit at each end"
        raise DirectorError(Code.BadUsage, f"{name!r} cannot be a deployment's name", fix)
    for key, value in (parameters or {}).items():
        if isinstance(value, str) and _NOT_UNICODE.search(value):
            raise DirectorError(Code.BadUsage, f"the value of parameter {key!r} is not UTF-8 text", "correct it")
    of_files = Inventory(name)
    files = Files(read, of_files.warn)
    environment = read_environment(files, environments, parameters or {})
    unlike: dict[str, str] = {}
    secrets: list[tuple[str, Any]] = []
    while True:
        attempt = Attempt(files, environment, Inventory(name), leave_out, unlike, secrets)
        try:
            stack = Stack(attempt, files.template(template), environment.parameters)
            if not attempt.shows_a_secret:
                return _translation(attempt, stack, list(of_files.warnings))
        except MembersDiffer as error:
            unlike[error.members.group] = error.why
        except RecursionError:
            raise too_large("the template's conditions or functions are nested too deeply") from None


def _translation(attempt: Attempt, stack: Stack, of_files: list[str]) -> Translation:
    if any(problem.code is not Code.NotSupported for problem in attempt.problems.errors):
        _raise_problems(attempt)  # A faulty subnet, say, would also be blamed on each server and floating address.
    deployment, inventory = DeploymentWriter(attempt, stack), attempt.inventory
    _raise_problems(attempt)
    files = deployment.files()
    _raise_problems(attempt)
    addresses = {resource.definition.dotted_name for resource in inventory.resources}
    for pattern in attempt.leave_out:
        if pattern not in attempt.matched:
            fix = suggest(pattern, addresses, "name a resource, its type, or outputs.NAME")
            raise DirectorError(Code.BadUsage, f"--leave-out {pattern} names nothing in the template", fix)
    for group in inventory.all(ResourceGroup):
        why = attempt.unlike_groups.get(group.definition.dotted_name)
        if why and any(isinstance(part, Server) for part in group.walk()):
            group.warn(f"each member becomes an instance group of its own, because {why}")
    left_out = dict.fromkeys(resource.definition.dotted_name for resource in inventory.all(Missing))
    return Translation(files, tuple(deployment.variables_to_give()), tuple(left_out), (*of_files, *inventory.warnings))


def _raise_problems(attempt: Attempt) -> None:
    def place(problem: Problem) -> tuple[str, int]:
        return (problem.at.file, problem.at.line or 0) if problem.at else ("", 0)

    if attempt.problems.errors:
        raise DirectorError.of(sorted(attempt.problems.errors, key=place))
