"""Neutron's security groups and their rules."""

from typing import Any, ClassVar

from planners.heat.resources.base import Definition, Inventory, Properties, Reference, Resource, name_of


class SecurityGroup(Resource):
    """`OS::Neutron::SecurityGroup`."""

    IGNORED: ClassVar[tuple[str, ...]] = ("description",)

    def __init__(self, definition: Definition) -> None:
        super().__init__(definition)
        self.cloud_name = self.properties.text("name") or f"{self.inventory.stack_name}-{self.name}"
        self.rules = [self.rule(entry) for entry in self.properties.sections("rules")]

    def rule(self, entry: Properties) -> dict[str, Any]:
        rule: dict[str, Any] = {key: entry.text(key) for key in ("direction", "ethertype", "protocol")}
        rule |= {key: entry.integer(key, least=-1) for key in ("port_range_min", "port_range_max")}
        is_by_group = entry.text("remote_mode") == "remote_group_id"
        rule["remote_group"] = (
            entry.text("remote_group_id", "remote_group") or (is_by_group and self.cloud_name) or None
        )
        rule["remote_ip_prefix"] = None if is_by_group else entry.text("remote_ip_prefix")
        return {key: value for key, value in rule.items() if value is not None}


class SecurityGroupRule(Resource):
    """`OS::Neutron::SecurityGroupRule`."""

    IGNORED = ("description",)

    def __init__(self, definition: Definition) -> None:
        super().__init__(definition)
        if group := self.properties.target(SecurityGroup, "security_group"):
            group.rules.append(group.rule(self.properties))
        else:
            self.properties.unread.clear()


def read_security_groups(inventory: Inventory, properties: Properties) -> list[SecurityGroup | str]:
    """The groups under `security_groups`. Each that the templates do not create is just its name."""
    by_name = {group.cloud_name: group for group in inventory.all(SecurityGroup)}

    def find(item: Any) -> SecurityGroup | str:
        is_created = isinstance(item, Reference) and isinstance(item.target, SecurityGroup)
        return item.target if is_created else by_name.get(name_of(item), name_of(item))

    items = [item for item in properties.items("security_groups") if item not in (None, "")]
    return properties.read(["security_groups"], lambda _: list(map(find, items)), "a list of names") or []
