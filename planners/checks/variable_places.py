"""Keeps the director's variables out of the places of a manifest that a plan or an error shows.

Somebody who may not see a secret could otherwise read it by naming an instance group `((password))`. The check reads
only where variables are mentioned, never their values, so that it tells nothing of them itself.
"""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import field
from typing import Any

from planners.codes import Code
from planners.digests import digest
from planners.documents import references
from planners.documents.interpolation import interpolate_given, variable_of, with_references_as
from planners.documents.tree import location_of
from planners.errors import Location, ProblemCollector
from planners.frozen import frozen
from planners.warning_codes import CodedWarning, WarningCode

_ITEM, _KEY = 0, None
_INDEX = "index"
_INSIDE_A_NAME = re.compile(r"\(\( ?!?[-/.\w]*\0")
_HALF_A_NAME = re.compile(r"^\( ?!?[-/.\w]*\0|\( ?!?[-/.\w\0]*\Z")
_Place = tuple[str | int | None, ...]
"""The keys that lead to a text, with `_ITEM` for any item of a list, and last `_KEY` if it is or may become a name."""


@frozen
class Mention:
    """A variable that the director is to fill in somewhere. Mentions in like places are equal."""

    nesting: tuple[str, ...]
    """The entries of `deployments` that lead to its manifest."""
    place: _Place
    reference: str
    origin: str | None
    """A digest of what the parent passes under that name, if it does."""
    at: Location | None = field(compare=False)
    path: str = field(compare=False)
    """Its place as an ops file would write it."""


def refuse_shown_variables(now: Sequence[Mention], deployed: Sequence[Mention]) -> None:
    """Raises an error for each variable in a place that may be shown, unless an admin has deployed it there."""
    problems, allowed = ProblemCollector(), set(deployed)
    for mention in now:
        if mention not in allowed and not _is_redacted(mention.place):
            problems.error(
                Code.UnauthorizedToAccessDeployment,
                f"a planner cannot put (({mention.reference})) at {mention.path!r}, where a plan could show its value",
                f"make it the value of a job's property, or pass -v {variable_of(mention.reference)}=VALUE",
                mention.at,
            )
    problems.raise_errors()


def new_uses(now: Sequence[Mention], deployed: Sequence[Mention], but: Collection[str]) -> Iterator[CodedWarning]:
    """A warning for each variable, `but` for some, that is mentioned where it was not."""
    known = {(mention.reference, mention.path) for mention in deployed}
    paths: dict[str, list[str]] = defaultdict(list)
    for mention in now:
        if (mention.reference, mention.path) not in known and variable_of(mention.reference) not in but:
            paths[mention.reference].append(mention.path)
    for reference, places in paths.items():
        text = f"(({reference})) goes where it has not been: {', '.join(map(repr, dict.fromkeys(places)))}"
        yield CodedWarning(WarningCode.NEW_VARIABLE_USE, text)


def mentions_of(manifest: Any, given: Mapping[str, Any], configs: Sequence[Any]) -> list[Mention]:
    """What is left to fill in once the given values are, in a manifest and in those that are nested in it.

    A given value reaches the configs too, so they count for the mentions that they would not have without it.
    """
    own: set[tuple[_Place, str]] = set()
    for config in configs:
        own.update((place, reference) for place, reference, _, _ in _walk(config, (), "", None))
    return list(_mentions(manifest, given, {}, (), configs, own))


def _mentions(
    manifest: Any,
    given: Mapping[str, Any],
    passed: Mapping[str, str],
    nesting: tuple[str, ...],
    configs: Sequence[Any],
    of_configs: set[tuple[_Place, str]],
) -> Iterator[Mention]:
    """`passed` has the names under which the parent hands down its own variables, each with its `Mention.origin`."""
    prefix = "".join(f"/deployments/name={name}/manifest" for name in nesting)
    filled = interpolate_given(manifest, given).document
    for place, reference, at, path in _walk(filled, (), prefix, location_of(filled), _INDEX not in passed):
        yield Mention(nesting, place, reference, passed.get(variable_of(reference)), at, path)
    for config in configs if given or passed else ():
        for place, reference, _, path in _walk(interpolate_given(config, given).document, (), "", None):
            origin = passed.get(variable_of(reference))
            if origin or (place, reference) not in of_configs:
                yield Mention(nesting, ("config", *place), reference, origin, None, f"{path} of a config")
    for entry in _children(filled):
        values = entry.get("vars") if isinstance(entry.get("vars"), Mapping) else {}
        hidden = {}
        for name, value in values.items():
            if names := sorted({found for _, found, _, _ in _walk(value, (), "", None, _INDEX not in passed)}):
                hidden[name] = digest([value, [passed.get(variable_of(found)) for found in names]])
        visible = {name: value for name, value in values.items() if name not in hidden and name != _INDEX}
        if _INDEX in values:  # Either it or the member's number is filled in.
            hidden[_INDEX] = digest([hidden.get(_INDEX), values[_INDEX]])
        inner = (*nesting, str(entry.get("name")))
        yield from _mentions(entry["manifest"], visible, hidden, inner, configs, of_configs)


def _children(manifest: Any) -> list[Any]:
    entries = manifest.get("deployments") if isinstance(manifest, Mapping) else None
    listed = entries if isinstance(entries, list) else []
    return [entry for entry in listed if isinstance(entry, Mapping) and isinstance(entry.get("manifest"), Mapping)]


def _walk(
    node: Any, place: _Place, path: str, at: Location | None, is_index_a_number: bool = False
) -> Iterator[tuple[_Place, str, Location | None, str]]:
    """Yields each reference in a document with its place, line and path. It leaves out nested manifests."""
    if isinstance(node, str):
        # In a plain text the references that came with a given value count too.
        text = str(node).replace(f"(({_INDEX}))", "0") if is_index_a_number else str(node)
        if "((" in text:
            place = (*place, _KEY) if _may_spell_a_name(text, is_passed_on="vars" in place[2:3]) else place
            yield from ((place, reference, at, path) for reference in sorted(references(text)))
    elif isinstance(node, Mapping) and place != ("deployments", _ITEM, "manifest"):
        for key, item in node.items():
            where = location_of(node, key) or at
            yield from _walk(key, (*place, _KEY), f"{path}/{key}", where, is_index_a_number)
            yield from _walk(item, (*place, str(key)), f"{path}/{key}", where, is_index_a_number)
    elif isinstance(node, list | tuple):
        for index, item in enumerate(node):
            name = item.get("name") if isinstance(item, Mapping) else None
            step = f"name={name}" if isinstance(name, str) else index
            yield from _walk(item, (*place, _ITEM), f"{path}/{step}", at, is_index_a_number)


def _may_spell_a_name(text: str, is_passed_on: bool) -> bool:
    """Whether filling in a text could put a value inside another ((name)), which an error would quote.

    A text that is passed to a nested deployment may there be joined to another, so its ends count too.
    """
    marked = with_references_as(text, "\0")
    return bool(_INSIDE_A_NAME.search(marked) or (is_passed_on and _HALF_A_NAME.search(marked)))


def _is_redacted(place: _Place) -> bool:
    """Whether plans and errors never show the value at this place. They do show keys."""
    match place:
        case (*_, None):
            return False
        case (
            ("properties" | "outputs", _, *_)
            | ("instance_groups" | "addons", 0, "properties", _, *_)
            | ("instance_groups" | "addons", 0, "jobs", 0, "properties", _, *_)
            | ("instance_groups", 0, "jobs", 0, "consumes", _, "properties", _, *_)
            | ("instance_groups", 0, "env", _, *_)
            | ("deployments", 0, "vars", _, *_)
        ):
            return True
    return False
