"""Ops files: lists of `replace`, `remove` and `test` operations on a document."""

from collections.abc import Iterable
from dataclasses import field
from typing import Any

from planners.codes import Code
from planners.documents.expansion import check_size, expand, map_like, seq_like, shallow_copy
from planners.documents.paths import Key, PathError, Step, existing_slot, follow, parse_path, slot_of, stand_in
from planners.documents.tree import Map, Seq, kind_of, location_of
from planners.errors import DirectorError, Location, ProblemCollector, suggest
from planners.frozen import frozen

_TYPES = ("replace", "remove", "test")


@frozen
class PatchOperation:
    """One operation of an ops file."""

    type: str
    path: str
    steps: tuple[Step, ...]
    value: Any = field(repr=False)
    absent: bool
    advice: str | None  # The `error` key: what the author wants said when the operation fails.
    at: Location
    value_at: Location


def parse_ops(document: Any, name: str) -> tuple[PatchOperation, ...]:
    """The operations of an ops file. It raises one error that lists every malformed operation."""
    if document is None:
        return ()
    if not isinstance(document, list):
        cause = f"an ops file is a list of operations, but this is {kind_of(document)}"
        fix = "start each operation with '- type:'"
        raise DirectorError(Code.OperationFailed, cause, fix, location_of(document) or Location(name))
    check_size(document, Location(name))
    problems = ProblemCollector()
    operations = []
    for index, entry in enumerate(document):
        with problems.collecting():
            operations.append(_parse(entry, f"operation [{index}]", location_of(document, index) or Location(name)))
    problems.raise_errors()
    return tuple(operations)


def apply_ops(document: Any, operations: Iterable[PatchOperation]) -> Any:
    """A new document, which shares nothing with the old one or with the operations."""
    document = expand(document)
    for operation in operations:
        try:
            document = _apply(document, operation)
        except PathError as error:
            subject = f"cannot {operation.type} {operation.path!r}"
            raise error.explained(subject, operation.at, operation.advice) from None
    return expand(document)


def _parse(entry: Any, subject: str, at: Location) -> PatchOperation:
    try:
        _check_keys(entry)
        steps = parse_path(entry["path"], at)
    except PathError as error:
        raise error.explained(subject, at) from None
    advice = entry["error"] if isinstance(entry.get("error"), str) else None
    value_at = location_of(entry, "value") or at
    return PatchOperation(
        entry["type"], entry["path"], steps, entry.get("value"), bool(entry.get("absent")), advice, at, value_at
    )


def _check_keys(entry: Any) -> None:
    if not isinstance(entry, dict):
        raise PathError(f"this is {kind_of(entry)}, not a mapping", "give it a type and a path")
    kind, has_value = entry.get("type"), entry.get("value") is not None
    if kind not in _TYPES:
        raise PathError("its type is missing or unknown", suggest(str(kind), _TYPES, "remove the operation"))
    if not isinstance(entry.get("path"), str):
        raise PathError("it has no path", "add one, such as 'path: /name'")
    if not isinstance(entry.get("absent"), bool | None):
        raise PathError("'absent' is not a boolean", "write 'absent: true'")
    if kind == "replace" and not has_value:
        raise PathError("a replace has no value, and null counts as none", "add a value, or use 'type: remove'")
    if kind == "remove" and has_value:
        raise PathError("a remove cannot have a value", "drop the value, or use 'type: replace'")
    if kind == "test" and not has_value and entry.get("absent") is None:
        raise PathError("a test has nothing to check", "add a value, or 'absent: true'")


def _apply(document: Any, operation: PatchOperation) -> Any:
    if operation.type == "replace":
        return _replaced(document, operation.steps, operation)
    if operation.type == "test":
        _test(document, operation)
        return document
    if not operation.steps:
        raise PathError("the whole document cannot be removed", "name a key or an item")
    return _removed(document, operation.steps)


def _replaced(node: Any, steps: tuple[Step, ...], operation: PatchOperation) -> Any:
    """The node with the operation's value put at `steps`.

    Only the containers along the path are copied, so a value may be shared until `expand` separates it.
    """
    if not steps:
        return operation.value
    step, rest = steps[0], steps[1:]
    slot = existing_slot(node, step) if rest else slot_of(node, step)
    if slot is not None and rest:
        copy = shallow_copy(node)
        copy[slot] = _replaced(node[slot], rest, operation)
        return copy
    value = _replaced(stand_in(step, rest), rest, operation) if rest else operation.value
    return _with_value(node, step, slot, value, operation.value_at)


def _with_value(node: Any, step: Step, slot: str | int | None, value: Any, at: Location) -> Map | Seq:
    if isinstance(step, Key):
        mapping = map_like(node)
        mapping[step.name], mapping.locations[step.name] = value, at
        return mapping
    start = slot + (step.insert or 0) if isinstance(slot, int) else len(node)
    span = slice(start, start + 1 if step.insert is None else start)
    items = seq_like(node)
    items[span], items.locations[span] = [value], [at]
    return items


def _removed(node: Any, steps: tuple[Step, ...]) -> Any:
    slot: Any = existing_slot(node, steps[0])
    if slot is None:
        return node
    copy = shallow_copy(node)
    if len(steps) > 1:
        copy[slot] = _removed(node[slot], steps[1:])
        return copy
    del copy[slot]
    if isinstance(copy, Seq):
        del copy.locations[slot]
    elif isinstance(copy, Map):
        copy.locations.pop(slot, None)
    return copy


def _test(document: Any, operation: PatchOperation) -> None:
    try:
        found = follow(document, operation.steps)
    except PathError as error:
        if operation.absent and error.absent is operation.steps[-1]:
            return
        raise
    fix = "check that this ops file suits the document, and the order of the ops files"
    if operation.absent:
        raise PathError("it exists, but should be absent", fix)
    if not _identical(found, operation.value):
        raise PathError(f"the value there, {kind_of(found)}, is not the expected one", fix)


def _identical(left: Any, right: Any) -> bool:
    """Whether two values are equal and of the same kind. To `==`, 1, 1.0 and true are all the same."""
    if kind_of(left) != kind_of(right):
        return False
    if isinstance(left, dict):
        return left.keys() == right.keys() and all(_identical(item, right[key]) for key, item in left.items())
    if isinstance(left, list):
        return len(left) == len(right) and all(map(_identical, left, right))
    return bool(left == right)
