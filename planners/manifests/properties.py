"""A job's properties: the manifest's values over the defaults of its spec."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from planners.codes import Code
from planners.digests import as_json
from planners.documents.tree import kind_of, location_of, sorted_plain
from planners.errors import Location, suggest
from planners.manifests.scalars import placeholder_name, to_text
from planners.manifests.sections import Section
from planners.warning_codes import WarningCode

_Names = dict[str, "_Names | None"]
"""Dotted names as a tree. None marks a declared property, under which anything goes."""


def merge_properties(declared: Mapping[str, Any], given: object, job: Section) -> dict[str, Any]:
    """Every declared property and no other, nested. A null in the manifest gives the default."""
    merged: dict[str, Any] = {}
    for name, default in declared.items():
        *parents, last = name.split(".")
        value = _given_value(given, name, job)
        node = merged
        for key in parents:
            if not isinstance(node.get(key), dict):
                node[key] = {}
            node = node[key]
        node[last] = sorted_plain(_with_text_keys(default) if value is None else value)
    return merged


def _with_text_keys(default: Any) -> Any:
    """A default as it is once its release is stored, here and in BOSH."""
    return as_json(default) if isinstance(default, dict | list) else default


def is_given(given: object, name: str) -> bool:
    for key in name.split("."):
        if not isinstance(given, dict):
            return placeholder_name(given) is not None
        if key not in given:
            return False
        given = given[key]
    return True


def overlay(base: object, top: object) -> object:
    """Mappings are merged at every depth; anything else in `top` replaces what `base` has."""
    if not isinstance(base, dict) or not isinstance(top, dict) or not base:
        return top
    return base | {key: overlay(base.get(key), value) for key, value in top.items()}


def read_given(owner: Section) -> object:
    """The `properties` of a job, or those that jobs inherit: a mapping, a placeholder, or None if there are none."""
    value = owner.values.get("properties")
    return value if value is None or placeholder_name(value) else owner.open_data("properties")


def warn_of_undeclared(owner: Section, declared: Iterable[str]) -> None:
    given = owner.values.get("properties")
    if not given:
        return
    for name, at, fix in _undeclared(given, _as_tree(declared), ""):
        text = f"{owner.label}: property {name!r} is not in the job spec, and is ignored; {fix}"
        owner.problems.warn(WarningCode.UNKNOWN_PROPERTY, text, at or owner.at("properties"))


def _given_value(given: object, name: str, job: Section) -> object:
    keys = name.split(".")
    at = None
    for depth, key in enumerate(keys):
        if given is None:
            break
        if variable := placeholder_name(given):
            return f"(({'.'.join([variable, *keys[depth:]])}))"
        if not isinstance(given, dict):
            cause = f"property {'.'.join(keys[:depth])!r} must be a mapping, but is {kind_of(given)}"
            job.error(Code.DirectorError, cause, "see the job's spec for the keys under it", at or job.start)
            return None
        given, at = given.get(key), location_of(given, key)
    return given


def _as_tree(names: Iterable[str]) -> _Names:
    tree: _Names = {}
    for name in names:
        *parents, last = name.split(".")
        node: _Names | None = tree
        for key in parents:
            node = node.setdefault(key, {}) if node is not None else None
        if node is not None:
            node[last] = None
    return tree


def _undeclared(given: object, tree: _Names | None, prefix: str) -> Iterator[tuple[str, Location | None, str]]:
    if tree is None or not isinstance(given, dict):
        return
    for key, value in given.items():
        name = to_text(key) or kind_of(key)
        if key in tree:
            yield from _undeclared(value, tree[key], f"{prefix}{name}.")
        elif name.partition(".")[0] in tree and "." in name:
            yield prefix + name, location_of(given, key), "write a dotted name as nested mappings"
        else:
            yield prefix + name, location_of(given, key), suggest(name, tree, "remove it")
