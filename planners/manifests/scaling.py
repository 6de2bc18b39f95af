"""The `scaling` block of an instance group."""

import re

from planners.codes import Code
from planners.domain.scaling import Adjustment, Scaling, ScalingPolicy
from planners.manifests.scalars import to_integer, to_number
from planners.manifests.sections import Section

_PERCENTAGE = re.compile(r"\s*([-+]?[0-9]{1,9})\s*%\s*")
_POLICY_NAME = re.compile(r"[A-Za-z0-9_-]+")
"""A policy's name is a part of a URL, and of a variable's dotted path."""
_SECONDS = "a number of seconds, 0 or more"


def read_scaling(group: Section, is_errand: bool) -> Scaling | None:
    """Reads a group's `scaling`. It returns None if there is none, or if it has errors."""
    group = group.for_new_rule()
    section = group.section("scaling")
    if section is None:
        return None
    section.allow(("min", "max", "cooldown", "may_orphan_disks", "policies"))
    if is_errand:
        group.reject("scaling", Code.ValidationInvalidValue, "an errand group cannot have 'scaling'", "remove it")
    least, most = section.integer("min", required=True), section.integer("max", required=True)
    if least is not None and most is not None and least > most:
        cause = f"'min' is {least}, which is above 'max', {most}"
        section.reject("min", Code.ValidationInvalidValue, cause, "lower 'min', or raise 'max'")
    cooldown = section.read("cooldown", _to_seconds, _SECONDS) or 0.0
    may_orphan_disks = bool(section.flag("may_orphan_disks"))
    policies: dict[str, ScalingPolicy] = {}
    for entry in section.sections("policies", "policy"):
        policy = _policy(entry, cooldown, may_orphan_disks)
        if policy and policies.setdefault(policy.name, policy) is not policy:
            entry.reject("name", Code.ValidationInvalidValue, "it is listed twice", "rename or remove one of them")
    if least is None or most is None or is_errand or section.has_errors:
        return None
    return Scaling(least, most, cooldown, tuple(policies.values()))


def _policy(section: Section, cooldown: float, may_orphan_disks: bool) -> ScalingPolicy | None:
    """Reads one policy. `cooldown` and `may_orphan_disks` are the group's, which its own keys override."""
    section.allow(("name", "change", "exactly", "min_step", "cooldown", "may_orphan_disks"))
    name = section.name()
    if name is not None and not _POLICY_NAME.fullmatch(name):
        cause = "its name is not fit for a URL"
        section.reject("name", Code.ValidationInvalidValue, cause, "use letters, digits, '-' and '_'")
    change = section.read("change", _to_change, "a whole number or a percentage, such as -1 or 50%")
    exactly = section.integer("exactly")
    if "change" in section and "exactly" in section:
        section.reject("exactly", Code.ValidationInvalidValue, "it has both 'change' and 'exactly'", "remove one")
    elif "change" not in section and "exactly" not in section:
        fix = "add 'change', such as -1 or 50%, or 'exactly', the size to go to"
        section.reject("change", Code.ValidationMissingField, "it has neither 'change' nor 'exactly'", fix)
    adjustment, amount = change or (Adjustment.SET, exactly or 0)
    min_step = section.integer("min_step")
    if min_step and adjustment is not Adjustment.ADD_PERCENT and not section.has_errors:
        cause = "'min_step' applies only to a 'change' that is a percentage"
        section.reject("min_step", Code.ValidationInvalidValue, cause, "remove it")
    own_cooldown, own_consent = section.read("cooldown", _to_seconds, _SECONDS), section.flag("may_orphan_disks")
    if name is None or section.has_errors:
        return None
    return ScalingPolicy(
        name,
        adjustment,
        amount,
        min_step or 0,
        cooldown if own_cooldown is None else own_cooldown,
        may_orphan_disks if own_consent is None else own_consent,
    )


def _to_change(value: object) -> tuple[Adjustment, int] | None:
    if isinstance(value, str) and (match := _PERCENTAGE.fullmatch(value)):
        return Adjustment.ADD_PERCENT, int(match[1])
    number = to_integer(value)
    return None if number is None else (Adjustment.ADD, int(number))


def _to_seconds(value: object) -> float | None:
    number = to_number(value)
    return float(number) if number is not None and number >= 0 else None
