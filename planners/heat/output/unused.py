"""Volumes, ports and floating addresses that no server has. In a deployment, only an instance can have one."""

from collections.abc import Sequence

from planners.heat.attempt import Attempt
from planners.heat.hot.problems import no_counterpart
from planners.heat.hot.symbols import AbsentValue
from planners.heat.resources.base import Missing, Resource
from planners.heat.resources.floating_ips import FloatingIp
from planners.heat.resources.ports import Binding, Port
from planners.heat.resources.volumes import Volume


def refuse_unused(attempt: Attempt) -> dict[Binding, AbsentValue]:
    """Reports each of them, unless it serves a resource that is left out. Returns what stands for their addresses."""
    inventory = attempt.inventory
    unused: dict[Resource, Sequence[Binding]] = {each: () for each in inventory.all(Volume) if not each.disk.server}
    unused |= {each: each.interface.bindings for each in inventory.all(Port) if not each.interface.server}
    unused |= {each: [each.binding] for each in inventory.all(FloatingIp) if not each.binding.server}
    gone = {resource for resource in inventory.resources if _is_missing(resource)}
    absent: dict[Binding, AbsentValue] = {}
    for resource, bindings in unused.items():
        address = resource.definition.dotted_name
        goes_along = _is_linked(resource, gone, inventory.resources)
        absent |= dict.fromkeys(bindings, AbsentValue(address, ("address",), is_left_out=goes_along))
        if goes_along:
            gone.add(resource)
            resource.warn("no server has it, so it goes with what is left out")
        else:
            with attempt.reporting(resource.title, address, resource.at):
                raise no_counterpart(f"an {resource.definition.type} without a server")
    return absent


def _is_missing(resource: Resource) -> bool:
    return any(isinstance(part, Missing) for part in resource.walk())


def _is_linked(resource: Resource, gone: set[Resource], everything: Sequence[Resource]) -> bool:
    """Whether it needs one that is gone or the reverse, or a third one, such as an attachment, needs both."""
    near = set(resource.needs)
    for other in everything:
        if resource in other.needs:
            near |= {other, *other.needs}
    return not near.isdisjoint(gone)
