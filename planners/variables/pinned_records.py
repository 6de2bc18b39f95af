"""Finds the parts of a deployment's records that may hold a credential, to put pins there or take them out."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, TypeVar

from planners.domain.desired import SharedLink
from planners.domain.specs import HAS_PINS, InstalledJob, Software, VmSpec
from planners.domain.state import DeploymentRecord, DeploymentState, Instance, InstanceSpec
from planners.domain.vms import UnassignedVm, Vm
from planners.variables.pins import versions_in

T = TypeVar("T")


class RecordRewriter:
    """Applies a function to the properties, `env`, cloud properties and outputs in records.

    What many instances share is rewritten once, and what the function leaves equal stays the same object.
    """

    def __init__(self, change: Callable[[Any], Any]) -> None:
        self._change = change
        self._done: dict[int, tuple[Any, Any]] = {}

    def __call__(self, holder: T) -> T:
        """Rewrites a deployment's state or any of its records. Anything else is returned as it is."""
        match holder:
            case Software() | InstalledJob() | VmSpec() | SharedLink() | DeploymentRecord():
                if id(holder) not in self._done:
                    self._done[id(holder)] = holder, _with(holder, self._shared_parts(holder))
                done: T = self._done[id(holder)][1]
                return done
            case DeploymentState():
                return self._within(holder, "record", "instances", "unassigned_vms")
            case Instance():
                return self._within(holder, "vm", "next_vm", "applied")
            case InstanceSpec():
                return self._within(holder, "vm", "software")
            case UnassignedVm():
                return self._within(holder, "vm")
            case Vm():
                return self._within(holder, "spec")
            case tuple():
                return tuple(map(self, holder))  # type: ignore[return-value]
        return holder

    def _within(self, holder: T, *fields: str) -> T:
        return _with(holder, {field: self(getattr(holder, field)) for field in fields})

    def _shared_parts(self, holder: Software | InstalledJob | VmSpec | SharedLink | DeploymentRecord) -> dict[str, Any]:
        change = self._change
        match holder:
            case Software():
                return {"jobs": self(holder.jobs)}
            case InstalledJob():
                return {"context": self._context(holder.context)}
            case VmSpec():
                networks = {name: self._at(each, "cloud_properties") for name, each in holder.networks.items()}
                properties = change(holder.cloud_properties)
                return {"env": change(holder.env), "cloud_properties": properties, "networks": networks}
            case SharedLink():
                return {"content": self._at(holder.content, "properties")}
            case DeploymentRecord():
                return {"shared_links": self(holder.shared_links), "outputs": change(holder.outputs)}

    def _context(self, context: Mapping[str, Any]) -> dict[str, Any]:
        links = {name: link and self._at(link, "properties") for name, link in context["links"].items()}
        new = {**self._at(context, "properties"), "links": links}
        new.pop(HAS_PINS, None)
        is_pinned = versions_in([new["properties"], *(link.get("properties") for link in links.values() if link)])
        return new | {HAS_PINS: True} if is_pinned else new

    def _at(self, mapping: Mapping[str, Any], key: str) -> Mapping[str, Any]:
        return {**mapping, key: self._change(mapping[key])} if key in mapping else mapping


def _with(holder: T, parts: Mapping[str, Any]) -> T:
    is_same = all((old := getattr(holder, field)) is new or old == new for field, new in parts.items())
    return holder if is_same else replace(holder, **parts)  # type: ignore[type-var]


def pinned_parts(holder: object) -> list[Any]:
    """The parts of a record, or of a tuple of records, that may hold pins."""
    parts: list[Any] = []

    def note(part: Any) -> Any:
        parts.append(part)
        return part

    RecordRewriter(note)(holder)
    return parts
