"""Lets `outputs` name the data of a wait condition's signals: `((wait_conditions.NAME.data))`, or `.data.ID` for one.

No plan can know that data. It stores a placeholder, which is filled in whenever the outputs are read. The same goes for
the condition's `url` and `curl_cli`, which change with the director's key and address.
"""

import json
import re
from collections.abc import Callable, Iterator, Mapping
from itertools import count
from typing import Any
from urllib.parse import quote, unquote

from planners.codes import Code
from planners.documents import references
from planners.documents.tree import location_of
from planners.errors import DirectorError, Location, ProblemCollector, suggest
from planners.manifests.sections import Section
from planners.ordering.waits import UNNAMED

CONDITIONS = "wait_conditions"
"""The variable behind `((wait_conditions.NAME.data))`."""

_NAME = re.compile(rf"{CONDITIONS}\.(?P<condition>.+?)\.(?P<attribute>data(?:\..+)?|url|curl_cli)")
_PLACEHOLDER = re.compile(r"\(\(signals:([^:()]+):([^:()]+):([^:()]*)\)\)")
_TOO_LATE = "signals arrive after the plan is made, which would then not be exact"
_FIX = "pass values to jobs through links, or as ((instance_groups.NAME.ips))"


def check_mentions(document: Any, problems: ProblemCollector) -> None:
    """Reports each mention of signal data that is outside `outputs`, or that names no wait condition."""
    top = Section.of(document, "the manifest", ProblemCollector())
    conditions = [name for entry in top.sections(CONDITIONS, "wait condition") if (name := entry.name())]
    for key, value in top.values.items():
        for name, at in _mentions(_without_children(value) if key == "deployments" else value, top.at(key)):
            found = _NAME.fullmatch(name)
            if key != "outputs" and found and not found["attribute"].startswith("data"):
                fix = "a job's templates have the handle as spec.wait_handles"
                problems.error(Code.InterpolationFailed, f"(({name})) can stand only in 'outputs'", fix, at)
            elif key != "outputs":
                problems.error(
                    Code.InterpolationFailed,
                    f"(({name})) can stand only in 'outputs', not in job properties or elsewhere: {_TOO_LATE}",
                    _FIX,
                    at,
                )
            elif found is None:
                fix = f"write (({CONDITIONS}.NAME.data)), or end it in 'data.ID', 'url' or 'curl_cli'"
                problems.error(Code.InterpolationFailed, f"(({name})) is nothing that a wait condition has", fix, at)
            elif found["condition"] not in conditions:
                fix = suggest(found["condition"], conditions, f"add it under {CONDITIONS!r}")
                problems.error(Code.UnknownDependency, f"(({name})) names no wait condition", fix, at)


def _without_children(entries: Any) -> Any:
    """The entries of `deployments` less their manifests and ops, whose variables are the children's own."""
    return [entry.get("vars") for entry in entries if isinstance(entry, dict)] if isinstance(entries, list) else None


def _mentions(node: Any, at: Location | None) -> Iterator[tuple[str, Location | None]]:
    if isinstance(node, str) and CONDITIONS in node:
        yield from ((name, at) for name in sorted(references(node)) if name.partition(".")[0] == CONDITIONS)
    elif isinstance(node, dict | list):
        for key, item in node.items() if isinstance(node, dict) else enumerate(node):
            for part in (key, item):
                yield from _mentions(part, location_of(node, key) or at)


def with_placeholders(outputs: Any, deployment: str) -> Any:
    """Replaces each mention with a placeholder that also names its deployment, and so can pass to a parent."""

    def replaced(text: str) -> str:
        for found in filter(None, map(_NAME.fullmatch, references(text))):
            parts = (quote(part, safe="/") for part in (deployment, found["condition"], found["attribute"]))
            text = re.sub(rf"\(\( ?!?{re.escape(found[0])} ?\)\)", f"((signals:{':'.join(parts)}))", text)
        return text

    return _changing_texts(outputs, replaced)


def refuse_placeholders(filled: Any, whose: str, at: Location | None) -> None:
    """Refuses a value that has been filled with signal data through a nested deployment's output."""

    def refuse(text: str) -> None:
        if found := _PLACEHOLDER.search(text):
            source = f"wait condition {unquote(found[2])!r} of {unquote(found[1])!r}"
            cause = f"{whose} cannot use an output that holds the signal data of {source}: {_TOO_LATE}"
            raise DirectorError(Code.InterpolationFailed, cause, _FIX, at)

    _changing_texts(filled, refuse)


def numbered(data: Mapping[str, Any]) -> dict[str, Any]:
    """The data of signals in their order of arrival, where each without an id has its place for one, as in Heat.

    Heat lets that number overwrite a signal that has it as its id. Here the next free one is taken.
    """
    result, number = {}, 0
    for place, (id, value) in enumerate(data.items(), 1):
        if id.startswith(UNNAMED):
            number = next(free for free in count(max(place, number + 1)) if str(free) not in data)
        result[str(number) if id.startswith(UNNAMED) else id] = value
    return result


def with_signal_data(outputs: Any, attributes_of: Callable[[str, str], Mapping[str, Any]]) -> Any:
    """Fills in the placeholders. `attributes_of` is given a deployment and a condition, and has `data` by signal id.

    Inside a longer text, data that is not text itself is written as JSON.
    """

    def value_of(found: re.Match[str]) -> Any:
        deployment, condition, path = map(unquote, found.groups())
        attribute, _, id = path.partition(".")
        value = attributes_of(deployment, condition).get(attribute)
        return value.get(id) if id and isinstance(value, Mapping) else value

    def spliced(found: re.Match[str]) -> str:
        return value if isinstance(value := value_of(found), str) else json.dumps(value)

    def filled(text: str) -> Any:
        return value_of(whole) if (whole := _PLACEHOLDER.fullmatch(text)) else _PLACEHOLDER.sub(spliced, text)

    return _changing_texts(outputs, filled)


def _changing_texts(node: Any, change: Callable[[str], Any]) -> Any:
    if isinstance(node, Mapping):
        return {key: _changing_texts(item, change) for key, item in node.items()}
    if isinstance(node, list | tuple):
        return [_changing_texts(item, change) for item in node]
    return change(node) if isinstance(node, str) and "((" in node else node
