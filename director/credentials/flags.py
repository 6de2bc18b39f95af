"""The values of -v, -l, --var-file and --vars-env, read as the `bosh` CLI reads them."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from planners.codes import Code
from planners.documents import load, read
from planners.documents.expansion import too_deep
from planners.documents.loader import refuse_duplicates
from planners.documents.text import decode, read_bytes
from planners.documents.tree import kind_of, location_of
from planners.errors import DirectorError, Location
from planners.limits import MAX_NESTING


def from_assignment(assignment: str) -> dict[str, Any]:
    """The variable that `-v NAME=VALUE` sets.

    The value is YAML, except that a string stays as typed, with its newlines and any '#'.
    """
    name, text = _split(assignment, "-v", "VALUE")
    value = _load_value(text, f"-v {name}")
    if isinstance(value, str):
        value = text[1:-1] if text[0] == text[-1] and text[0] in "'\"" else text
    return {name: value}


def from_file_contents(assignment: str) -> dict[str, Any]:
    name, path = _split(assignment, "--var-file", "PATH")
    data = read_bytes(with_home(path))
    try:
        return {name: data.decode()}
    except UnicodeDecodeError:
        return {name: decode(data, path)}


def from_vars_file(path: str | Path) -> dict[str, Any]:
    values = read(path, keys_are_names=True)
    if not isinstance(values, dict | None):
        cause = f"a file of variables is a mapping, but this is {kind_of(values)}"
        at = location_of(values) or Location(str(path))
        raise DirectorError(Code.InterpolationFailed, cause, "write each variable as 'name: value'", at)
    return {str(name): value for name, value in (values or {}).items()}


def from_environment(prefix: str) -> dict[str, Any]:
    if not prefix:
        raise DirectorError(Code.BadUsage, "--vars-env has an empty prefix", "give one: MY reads MY_name=value")
    return {
        key.removeprefix(f"{prefix}_"): _load_value(text, f"environment variable {key}")
        for key, text in os.environ.items()
        if key.startswith(f"{prefix}_")
    }


def nest(values: Iterable[tuple[str, Any]]) -> dict[str, Any]:
    """Makes `user.name` the key `name` of the variable `user`, beside that variable's other keys."""
    nested: dict[str, Any] = {}
    for name, value in values:
        *parents, last = name.split(".")
        if len(parents) > MAX_NESTING:
            raise too_deep(Location(f"variable {parents[0]}"))
        holder = nested
        for parent in parents:
            holder[parent] = dict(holder[parent]) if isinstance(holder.get(parent), dict) else {}
            holder = holder[parent]
        holder[last] = value
    return nested


def with_home(path: str | Path) -> Path:
    """The path with a leading `~/` expanded. A shell leaves the `~` in `name=~/file` alone."""
    return Path.home() / str(path)[2:] if str(path).startswith("~/") else Path(path)


def _split(assignment: str, flag: str, meaning: str) -> tuple[str, str]:
    name, equals, text = assignment.partition("=")
    if not name or not equals:
        cause = f"an argument of {flag} does not start with 'NAME='"
        raise DirectorError(Code.BadUsage, cause, f"write {flag} NAME={meaning}")
    if not text:
        fix = f"write {flag} NAME={meaning}; for an empty string, -v 'NAME=\"\"'"
        raise DirectorError(Code.BadUsage, f"{flag} {name} has nothing after its '='", fix)
    return name, text


def _load_value(text: str, origin: str) -> Any:
    try:
        return load(text, origin, on_duplicates=refuse_duplicates)
    except DirectorError as error:
        problem = error.problems[0]
        fix = "the value is read as YAML, so put a string in quotes that the shell keeps: NAME='\"text\"'"
        raise DirectorError(problem.code, problem.cause, fix, Location(origin)) from None
