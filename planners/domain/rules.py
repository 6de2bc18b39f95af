"""The rules that every plan must keep, and the authority with which a run may get past them."""

from collections.abc import Collection, Mapping
from dataclasses import field
from enum import StrEnum

import msgspec

from planners.domain.desired import CountOrPercent
from planners.errors import Location
from planners.frozen import frozen


class RuleFilter(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """The `include` or `exclude` of a rule. An empty list matches every name."""

    deployments: tuple[str, ...] = ()
    instance_groups: tuple[str, ...] = ()

    def matches(self, deployments: Collection[str], group: str | None) -> bool:
        has_deployment = not self.deployments or any(name in self.deployments for name in deployments)
        return has_deployment and (not self.instance_groups or group in self.instance_groups)


EVERYTHING = RuleFilter()


@frozen
class RuleScope:
    """The instance groups that a rule or a resurrection rule applies to. By default that is all of them."""

    include: RuleFilter = EVERYTHING
    exclude: RuleFilter = EVERYTHING
    """An empty one excludes nothing."""

    def covers(self, deployments: Collection[str], group: str | None) -> bool:
        """Whether it covers a group, or with None a deployment itself. `deployments` has that one and its ancestors."""
        is_excluded = self.exclude != EVERYTHING and self.exclude.matches(deployments, group)
        return self.include.matches(deployments, group) and not is_excluded

    def reaches(self, deployments: Collection[str]) -> bool:
        """Whether it may cover some group of a deployment."""
        return any(self.covers(deployments, group) for group in (None, *self.include.instance_groups))


class Hazard(StrEnum):
    """What a rule can forbid."""

    ORPHAN_DISK = "orphan_disk"
    SHRINK_DISK = "shrink_disk"
    SKIP_DRAIN = "skip_drain"
    REGENERATE_VARIABLE = "regenerate_variable"
    DELETE_DEPLOYMENT = "delete_deployment"


@frozen
class Rule:
    """An entry of a config of the type `rules`."""

    name: str
    scope: RuleScope
    max_down: CountOrPercent | None = None
    forbid: tuple[Hazard, ...] = ()
    approvals: int = 0
    at: Location | None = None


@frozen
class Breach:
    """One way in which a plan breaks a rule."""

    rule: Rule
    cause: str
    fix: str


@frozen
class Authority:
    """What a run has on its side when it meets the rules."""

    overrides: Mapping[str, str] = field(default_factory=dict)
    """An admin's reason for overriding a rule, by the rule's name."""
    approvals: int = 0
    """How many admins have approved the plan."""
    is_automatic: bool = False
    """Whether the director acts of its own accord, on what has been approved before."""
