"""The paths of ops files and `--path`, such as `/instance_groups/name=web/azs/-`."""

import re
from typing import Any

from planners.codes import Code
from planners.documents.expansion import too_deep
from planners.documents.tree import kind_of
from planners.errors import DirectorError, Location, suggest
from planners.frozen import frozen
from planners.limits import MAX_NESTING

_MOVES = {"prev": -1, "next": 1}
_INSERTIONS = {"before": 0, "after": 1}
_ESCAPES = {"~0": "~", "~1": "/", "~7": ":"}
INDEX = re.compile(r"[-+]?[0-9]{1,18}")


@frozen(kw_only=True)
class _Step:
    path: str  # From the root to this step, as typed.
    optional: bool = False
    move: int = 0  # The sum of `:prev` and `:next`.
    insert: int | None = None  # 0 for `:before`, 1 for `:after`.


@frozen
class Key(_Step):
    name: str


@frozen
class Index(_Step):
    number: int


@frozen
class Match(_Step):
    key: str
    value: str


@frozen
class Append(_Step):
    """The step `-`, which names the place after the last item of a list."""


Step = Key | Index | Match | Append


class PathError(Exception):
    """A path that is malformed or does not fit the document; `absent` is the key or index that is not there."""

    def __init__(self, cause: str, fix: str, absent: Step | None = None) -> None:
        super().__init__(cause)
        self.cause, self.fix, self.absent = cause, fix, absent

    def explained(self, subject: str, at: Location | None = None, fix: str | None = None) -> DirectorError:
        return DirectorError(Code.OperationFailed, f"{subject}: {self.cause}", fix or self.fix, at)


def find(document: Any, path: str) -> Any:
    try:
        return follow(document, parse_path(path))
    except PathError as error:
        raise error.explained(f"cannot find {path!r}") from None


def parse_path(path: str, at: Location | None = None) -> tuple[Step, ...]:
    if path and not path.startswith("/"):
        raise PathError("the path does not start with '/'", "write it as /key/name=value/0")
    if path.count("/") > MAX_NESTING:
        raise too_deep(at)
    parts = path.split("/")
    steps: list[Step] = []
    for count, part in enumerate(parts[1:], 2):
        optional = any(step.optional for step in steps)
        steps.append(_parse_step(part, "/".join(parts[:count]), optional, is_last=count == len(parts)))
    return tuple(steps)


def _parse_step(part: str, path: str, optional: bool, *, is_last: bool) -> Step:
    word, *modifiers = part.split(":")
    word = re.sub("~[017]", lambda escape: _ESCAPES[escape[0]], word)
    insert = _INSERTIONS[modifiers.pop()] if modifiers and modifiers[-1] in _INSERTIONS else None
    if not set(modifiers) <= _MOVES.keys():
        fix = "use :prev or :next, then at most one of :before and :after; write a colon in a name as ~7"
        raise PathError(f"{path!r} has an unknown or misplaced modifier", fix)
    move = sum(_MOVES[modifier] for modifier in modifiers)
    if INDEX.fullmatch(word):
        return Index(int(word), path=path, move=move, insert=insert)
    name, optional = word.removesuffix("?"), optional or word.endswith("?")
    if "=" in name:
        key, _, value = name.partition("=")
        return Match(key, value, path=path, optional=optional, move=move, insert=insert)
    if ":" in part:
        raise PathError(f"{path!r} has a modifier, which only an index or key=value can have", "remove the modifier")
    return Append(path=path) if is_last and word == "-" else Key(name, path=path, optional=optional)


def follow(node: Any, steps: tuple[Step, ...]) -> Any:
    for position, step in enumerate(steps):
        slot = existing_slot(node, step)
        node = stand_in(step, steps[position + 1 :]) if slot is None else node[slot]
    return node


def existing_slot(node: Any, step: Step) -> str | int | None:
    """The key or index of a step that is read, entered or removed, and so cannot name a place to insert at."""
    slot = slot_of(node, step)
    if isinstance(step, Append) or (slot is not None and step.insert is not None):
        fix = "use '-', :before and :after only at the end of the path of a replace"
        raise PathError(f"{step.path!r} names a place to insert at, not a value", fix)
    return slot


def slot_of(node: Any, step: Step) -> str | int | None:
    """The key or index that the step names in `node`; None where there is none and the step allows that."""
    expected, fits = ("a mapping", dict) if isinstance(step, Key) else ("a list", list)
    if not isinstance(node, fits):
        fix = "name a list's item by index or key=value and a mapping's by key; replace a null as a whole"
        raise PathError(f"{step.path!r} needs {expected} to look in, but found {kind_of(node)}", fix)
    match step:
        case Key():
            return _key_in(node, step)
        case Index():
            return _index_in(node, step.number, step)
        case Match():
            return _match_in(node, step)
        case Append():
            return None


def stand_in(step: Step, rest: tuple[Step, ...]) -> Any:
    """What an optional step that found nothing stands for."""
    if isinstance(step, Match):
        return {step.key: step.value}
    if not rest:
        return None
    if isinstance(rest[0], Index):
        raise PathError(f"{step.path!r} does not exist, so it has no item to index", "append to it with '-'")
    return {} if isinstance(rest[0], Key) else []


def _key_in(node: Any, step: Key) -> str | None:
    if step.name in node:
        return step.name
    if step.optional:
        return None
    fix = suggest(step.name, (key for key in node if isinstance(key, str)), f"write '{step.name}?' if it may be absent")
    raise PathError(f"there is no key {step.name!r} at {step.path!r}", fix, absent=step)


def _index_in(items: Any, number: int, step: Step) -> int:
    number += step.move
    if not -len(items) <= number < len(items):
        cause = f"{step.path!r} is outside the list, whose length is {len(items)}"
        raise PathError(cause, "count from 0, or append with '-'", absent=step)
    return number % len(items)


def _match_in(items: Any, step: Match) -> int | None:
    found = [index for index, item in enumerate(items) if isinstance(item, dict) and item.get(step.key) == step.value]
    if len(found) == 1:
        return _index_in(items, found[0], step)
    if found:
        raise PathError(f"{len(found)} items match {step.path!r}", "match on a key that is unique, or use an index")
    if step.optional:
        return None
    # Only names are offered: the value of another key could be a secret.
    names = [item.get("name") for item in items if isinstance(item, dict) and step.key == "name"]
    otherwise = "add '?' if it may be absent (only strings match, and variables are filled in after ops files)"
    fix = suggest(step.value, (name for name in names if isinstance(name, str)), otherwise)
    raise PathError(f"no item matches {step.path!r}", fix)
