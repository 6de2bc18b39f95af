"""Which credentials of a deployment a deploy generates or replaces."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import field
from enum import StrEnum
from typing import Any

from planners.digests import digest
from planners.frozen import frozen


class VariableAction(StrEnum):
    GENERATE = "generate"
    """The variable gets its first value."""
    REGENERATE = "regenerate"
    """The director makes a new value in place of one that it made before."""
    CHANGE = "change"
    """The variable gets another value in any other way, or its value comes from another source."""


@frozen
class VariableChange:
    """What a plan does to one variable. The reason is for people, and holds no value."""

    deployment: str
    name: str
    action: VariableAction
    reason: str


@frozen
class Values:
    """The variables of one deploy of a deployment, by their source."""

    generated: Mapping[str, Any] = field(default_factory=dict, repr=False)
    given: Mapping[str, Any] = field(default_factory=dict, repr=False)
    """The values that come from flags, files, a vars store or a parent deployment."""
    credentials: frozenset[str] = frozenset()
    """The names in `given` that are credentials. The others are settings, such as a number of instances."""


@frozen
class StandIn:
    """What an offline plan knows of a generated value."""

    made_from: str
    """A digest of its type, its options, and the variables that those mention."""
    type: str
    renewals: int = 0


@frozen
class OfflineVariables:
    """What offline plans leave for later ones, in place of a director's variables and revisions."""

    stored: Mapping[tuple[str, str], StandIn] = field(default_factory=dict)
    """The generated variables, by deployment and name. The deployment of a shared variable is empty."""
    deployed: Mapping[str, Values] = field(default_factory=dict)
    """The values that each deployment was last deployed with."""


def variable_changes(
    deployment: str, before: Values, after: Values, stored: Mapping[str, Any], made: Collection[str]
) -> Iterator[VariableChange]:
    """How the variables have changed since the last successful deploy, whose values are `before`.

    `stored` has the director's values, and `made` names those that this plan has generated.
    """
    for name in sorted({*after.generated, *after.given}):
        if found := _generated(name, before, after, stored, name in made) or _given(name, before, after):
            yield VariableChange(deployment, name, *found)


def _generated(
    name: str, before: Values, after: Values, stored: Mapping[str, Any], is_made: bool
) -> tuple[VariableAction, str] | None:
    if name not in after.generated:
        return None
    if name in before.given and name not in before.generated:
        whose = "a new one is generated" if is_made else "the director's stored one is used"
        return VariableAction.CHANGE, f"its value is no longer given, so {whose}"
    if is_made and name in stored:
        return VariableAction.REGENERATE, "a new value replaces the stored one"
    if is_made:
        return VariableAction.GENERATE, "it has no value yet"
    value = after.generated[name]
    if name in before.generated and differ(before.generated[name], value):
        return VariableAction.CHANGE, "its value differs from that of the last successful deploy"
    if name in stored and differ(stored[name], value):
        return VariableAction.CHANGE, "an earlier value replaces the stored one"
    return None


def _given(name: str, before: Values, after: Values) -> tuple[VariableAction, str] | None:
    if name in after.generated:
        return None
    if name in before.generated:
        return VariableAction.CHANGE, "a given value replaces the generated one"
    if name in after.credentials and name in before.given and differ(before.given[name], after.given[name]):
        return VariableAction.CHANGE, "another value is given"
    return None


def differ(one: Any, other: Any) -> bool:
    """Whether two values differ, in more than the order of their keys."""
    return digest(one) != digest(other)
