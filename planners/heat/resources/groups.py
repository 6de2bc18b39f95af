"""Resource groups, autoscaling groups and their policies, and resource chains.

A group of servers is translated once, with a symbol for the index, and so becomes a count. Where that cannot be
right, `MembersDiffer` starts the import again, and each member is then translated by itself.
"""

from collections.abc import Callable, Sequence
from itertools import count, islice
from typing import Any

from planners.frozen import frozen, replace
from planners.heat.hot.data_functions import select
from planners.heat.hot.problems import invalid, no_counterpart, too_large
from planners.heat.hot.symbols import (
    AbsentValue,
    Each,
    MemberIndex,
    Members,
    MembersDiffer,
    Symbol,
    known,
    mapped,
    of_member,
    parts_of,
    unnamed,
)
from planners.heat.hot.text_functions import str_replace
from planners.heat.resources.base import Definition, Missing, Names, Properties, Reference, Resource
from planners.heat.resources.ports import PlannedAddress
from planners.heat.resources.servers import Server
from planners.limits import MAX_INSTANCES

_ADJUSTMENTS: dict[str, Callable[[Any], dict[str, Any]]] = {
    "changeincapacity": lambda amount: {"change": amount},
    "exactcapacity": lambda amount: {"exactly": amount},
    "percentchangeincapacity": lambda amount: {"change": f"{amount}%"},
}


@frozen
class GroupValue(Symbol):
    """What a plan knows of a group that scales: its size, or a policy's URL."""

    members: Members
    path: tuple[str, ...]


class MemberGroup(Resource):
    """What the groups share. `all` is set if one part stands for all the members, and otherwise `by_name` has each."""

    def __init__(self, definition: Definition) -> None:
        super().__init__(definition)
        self.all: Members | None = None
        self.by_name: dict[str, Resource] = {}

    def _create(self, member: Properties, values: Any, name: str | None) -> Resource:
        own = self.definition
        definition = replace(
            own,
            path=own.path if name is None else (*own.path, name),
            type=member.text("type", required=True) or "",
            at=member.at("type"),
            written=member.written("properties"),
            properties=values or {},
            facade={"metadata": member.value("metadata") or {}},
            members=self.all or self.members,
        )
        self.parts.append(own.owner.create(definition))
        return self.parts[-1]

    def _stand_for_all(self, member: Properties, values: Any, members: Members) -> None:
        if members.count > MAX_INSTANCES:
            raise too_large(f"it has more than the limit of {MAX_INSTANCES:,} members")
        self.all = members
        inside = list(self._create(member, values, None).walk())
        if not any(isinstance(part, Server | Missing) for part in inside):
            raise MembersDiffer(members, "they have no server")
        if self.members:
            raise MembersDiffer(self.members, "each has a group of servers inside it")

    def _most_in_flight(self, policy: Properties, size: int) -> int | None:
        """The batch of a rolling update. Heat may add members to keep enough in service; here the batch shrinks."""
        if not policy.unread:
            return None
        spare = size - (policy.integer("min_in_service") or 0)
        if policy.value("pause_time") not in (None, 0):
            self.warn("the 'pause_time' of its rolling update is not carried over")
        return max(1, min(policy.integer("max_batch_size", least=1) or 1, spare))

    def _listed(self, read: Callable[[Resource], Any]) -> Any:
        """A list of a value of each member. It follows the group's size, if it is of addresses or ids."""
        if self.all is None:
            return [read(member) for member in self.by_name.values()]
        value = unnamed(read(self.parts[0]))
        if isinstance(value, AbsentValue):
            return value
        if self.all.scales or is_listed_by_plans(value, self.all):
            return Each(self.all, value)
        self.warn("a list of its members is written out, and will not follow a change of 'instances'")
        return list(self._named(lambda _: value).values())

    def _named(self, read: Callable[[Resource], Any]) -> Any:
        """A mapping from each member's name to a value of it."""
        if self.all is None:
            return {name: read(member) for name, member in self.by_name.items()}
        value = unnamed(read(self.parts[0]))
        if isinstance(value, AbsentValue):
            return value
        if self.all.scales:  # Heat's names for such members are random, and so are the ids.
            return Each(self.all, value, next((Reference(p) for p in self.walk() if isinstance(p, Server)), None))
        return {str(index): of_member(value, self.all, index) for index in range(self.all.count)}

    def attribute(self, path: Sequence[Any]) -> Any:
        name, *rest = path or [""]
        if known(name) == "refs":
            return select(self._listed(lambda member: member.reference()), rest)
        if name == "refs_map":
            return select(self._named(lambda member: member.reference()), rest)
        if name == "attributes" and rest:
            return self._named(lambda member: member.attribute(rest))
        if name.startswith("resource."):
            _, index, *inner = name.split(".", 2)
            return self._of_member(index, [*inner, *rest])
        return self._listed(lambda member: member.attribute(path))

    def _of_member(self, name: str, path: Sequence[Any]) -> Any:
        member = self.by_name.get(name)
        if self.all and name.isdecimal() and int(name) < self.all.count:
            member = self.parts[0]
        if member is None:
            raise invalid(f"{self.title} has no member {name!r}")
        value = member.attribute(path) if path else member.reference()
        return of_member(value, self.all, int(name)) if self.all else value


def is_listed_by_plans(value: Any, members: Members) -> bool:
    """Whether a ((reference)) lists a value for all the members, as it does their addresses and ids."""
    if isinstance(value, PlannedAddress):
        return value.binding.members is members and value.member is None
    is_id = isinstance(value, Reference) and isinstance(value.target, Server)
    return is_id and value.target.members is members and value.member is None


class ResourceGroup(MemberGroup):
    """`OS::Heat::ResourceGroup`."""

    IGNORED = ("removal_policies_mode",)

    def __init__(self, definition: Definition) -> None:
        super().__init__(definition)
        properties, group = self.properties, definition.dotted_name
        size = 1 if (given := properties.integer("count")) is None else given
        member, placeholder = properties.section("resource_def"), properties.text("index_var") or "%index%"
        self._removed: list[str] = []
        for policy in properties.sections("removal_policies"):
            self._removed += map(str, known(policy.items("resource_list")))

        def values_for(index: Any) -> Any:
            def replaced(leaf: Any) -> Any:
                has_it = any(isinstance(part, str) and placeholder in part for part in parts_of(unnamed(leaf)))
                return str_replace({"template": leaf, "params": {placeholder: index}}) if has_it else leaf

            return mapped(member.raw("properties"), replaced)

        if self._removed or definition.owner.members_differ(group):
            for name in islice((name for name in map(str, count()) if name not in self._removed), size):
                self.by_name[name] = self._create(member, values_for(name), name)
        else:
            policy = Properties(definition.facade.get("updatepolicy"), None, self.at).section("rolling_update")
            members = Members(group, size, False, self._most_in_flight(policy, size))
            self._stand_for_all(member, values_for(MemberIndex(members)), members)

    def attribute(self, path: Sequence[Any]) -> Any:
        return self._removed if path and path[0] == "removed_rsrc_list" else super().attribute(path)


class AutoScalingGroup(MemberGroup):
    """`OS::Heat::AutoScalingGroup`. `scaling` is its instance group's block of that name."""

    def __init__(self, definition: Definition) -> None:
        super().__init__(definition)
        properties = self.properties
        least, most = (properties.integer(key, required=True) or 0 for key in ("min_size", "max_size"))
        size = least if (desired := properties.integer("desired_capacity")) is None else desired
        if not least <= size <= most:
            raise invalid("its size is not between 'min_size' and 'max_size'", "correct one of them", self.at)
        self.scaling: dict[str, Any] = {"min": least, "max": most}
        self.policy_names = Names()
        if cooldown := properties.integer("cooldown"):
            self.scaling["cooldown"] = cooldown
        batch = self._most_in_flight(properties.section("rolling_updates"), size)
        self.scaled = Members(definition.dotted_name, size, True, batch)
        member = properties.section("resource")
        self._stand_for_all(member, member.raw("properties"), self.scaled)
        if sum(isinstance(part, Server) for part in self.walk()) > 1:
            raise no_counterpart("scaling several servers as one member", "give each a group of its own", self.at)

    def attribute(self, path: Sequence[Any]) -> Any:
        name, *rest = path or [""]
        if known(name) == "current_size":
            return GroupValue(self.scaled, ("instances",))
        if name == "outputs_list" and rest:
            return self._listed(lambda member: member.attribute(rest))
        if name == "outputs" and rest:
            return self._named(lambda member: member.attribute(rest))
        if name in ("refs", "refs_map") or name.startswith("resource."):
            return super().attribute(path)
        raise no_counterpart(f"the attribute {name!r} of {self.title}", "use outputs_list, refs or current_size")


class ScalingPolicy(Resource):
    """`OS::Heat::ScalingPolicy`, which becomes an entry of its group's `scaling.policies`."""

    def __init__(self, definition: Definition) -> None:
        super().__init__(definition)
        properties = self.properties
        kind = (properties.text("adjustment_type", required=True) or "").lower().replace("_", "")
        if kind not in _ADJUSTMENTS:
            fix = "use change_in_capacity, exact_capacity or percent_change_in_capacity"
            raise invalid("'adjustment_type' is not known", fix, properties.at("adjustment_type"))
        amount = properties.integer("scaling_adjustment", least=0 if kind == "exactcapacity" else None, required=True)
        step, cooldown = properties.integer("min_adjustment_step"), properties.integer("cooldown")
        if step and not kind.startswith("percent"):
            raise invalid("'min_adjustment_step' applies only to a percentage", "remove it", self.at)
        self._url: Any = properties.value("auto_scaling_group_id")
        if group := properties.target(AutoScalingGroup, "auto_scaling_group_id"):
            name = group.policy_names.take(self.name)
            policy = {"name": name, **_ADJUSTMENTS[kind](amount), "min_step": step or None, "cooldown": cooldown}
            group.scaling.setdefault("policies", []).append({k: v for k, v in policy.items() if v is not None})
            self._url = GroupValue(group.scaled, ("policies", name, "url"))

    def attributes(self) -> dict[str, Any]:
        return dict.fromkeys(("alarm_url", "signal_url"), self._url)


class ResourceChain(MemberGroup):
    """`OS::Heat::ResourceChain`, whose members follow each other unless it is `concurrent`."""

    def __init__(self, definition: Definition) -> None:
        super().__init__(definition)
        properties = self.properties
        values, is_serial = properties.raw("resource_properties"), not properties.flag("concurrent")
        for index, kind in enumerate(properties.items("resources")):
            earlier = self.parts[-1:] if is_serial else []
            member = self._create(Properties({"type": kind}, None, properties.at("resources")), values, str(index))
            member.needs += earlier
            self.by_name[str(index)] = member
