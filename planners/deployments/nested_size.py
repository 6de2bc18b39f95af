"""Tells from their manifests alone how large nested deployments are, so that too many are refused before planning."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any

from planners.documents import interpolate
from planners.domain.desired import Nested
from planners.errors import DirectorError

_Entry = tuple[Any, Any, Any]
"""The count, the manifest and the variables of an entry of `deployments`."""


def least_size(entries: Iterable[Nested]) -> tuple[int, int]:
    """Returns the least numbers of instances and of deployments that some entries make, at any depth.

    A number that is faulty, or that only planning can tell, counts as 0.
    """
    return _size_of((entry.count, entry.manifest, entry.vars) for entry in entries)


def _size_of(entries: Iterable[_Entry]) -> tuple[int, int]:
    instances = deployments = 0
    for count, manifest, given in entries:
        members = 1 if count is None else _number(count)
        known = {name: value for name, value in given.items() if name != "index"} if isinstance(given, Mapping) else {}
        own = sum(_number(_filled(group.get("instances"), known)) for group in _listed(manifest, "instance_groups"))
        inner_instances, inner_deployments = _size_of(
            (_filled(entry.get("count"), known), entry.get("manifest"), _filled(entry.get("vars"), known))
            for entry in _listed(manifest, "deployments")
        )
        instances += members * (own + inner_instances)
        deployments += members * (1 + inner_deployments)
    return instances, deployments


def _listed(manifest: Any, key: str) -> list[Mapping[str, Any]]:
    items = manifest.get(key) if isinstance(manifest, Mapping) else None
    return [item for item in items if isinstance(item, Mapping)] if isinstance(items, list) else []


def _filled(value: Any, known: Mapping[str, Any]) -> Any:
    with suppress(DirectorError):
        return interpolate(value, known).document
    return value


def _number(value: Any) -> int:
    return max(value, 0) if isinstance(value, int) else 0
