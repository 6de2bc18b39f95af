"""Reads the `update` blocks. A group's own keys override the deployment's."""

import re
from dataclasses import replace

from planners.codes import Code
from planners.domain.desired import CountOrPercent, UpdatePolicy, VmStrategy
from planners.errors import DirectorError
from planners.manifests.scalars import to_integer, to_text
from planners.manifests.sections import Section
from planners.warning_codes import WarningCode

_KEYS = (
    "canaries", "max_in_flight", "canary_watch_time", "update_watch_time",
    "serial", "vm_strategy", "initial_deploy_az_update_strategy", "verify",
)  # fmt: skip
COUNT_OR_PERCENT = "a whole number, 0 or more, or a percentage such as 25%"
_PERCENTAGE = re.compile(r"\s*([0-9]{1,9})%\s*")
_WATCH_TIME = re.compile(r"\s*([0-9]{1,12})\s*(?:-\s*([0-9]{1,12})\s*)?")
_UNSET = UpdatePolicy(CountOrPercent(1), CountOrPercent(1), (0, 0), (0, 0))
"""A policy with the defaults of the optional keys. Its other values only stand in for those reported missing."""


def read_deployment_update(manifest: Section, default_vm_strategy: str, required: bool) -> tuple[UpdatePolicy, bool]:
    """The deployment's update policy, and whether a failed deploy is rolled back."""
    section = manifest.section("update", "update", required)
    if section is None:
        return _UNSET, False
    section.allow((*_KEYS, "on_failure"))
    defaults = replace(_UNSET, vm_strategy=VmStrategy(default_vm_strategy))
    return _policy(section, defaults, required), section.choice("on_failure", ("stop", "rollback")) == "rollback"


def read_group_update(group: Section, inherited: UpdatePolicy) -> UpdatePolicy:
    section = group.settings("update")
    section.allow((*_KEYS, "on_failure"))
    if "on_failure" in section.values:
        cause = "'on_failure' applies to the whole deployment"
        section.reject("on_failure", Code.ValidationExtraField, cause, "move it to the top-level 'update' block")
    return _policy(section, inherited, required=False)


def read_pace(canaries: object, max_in_flight: object) -> tuple[CountOrPercent | None, CountOrPercent | None]:
    """Read the `canaries` and `max_in_flight` that override the manifest's. None means that one is not overridden."""

    def read(name: str, value: object, least: int) -> CountOrPercent | None:
        count = None if value is None else to_count(value)
        if value is not None and (count is None or count.amount < least):
            fix = f"give a whole number, {least} or more, or a percentage such as 25%"
            raise DirectorError(Code.BadUsage, f"{name} cannot be {value!r}", fix)
        return count

    return read("canaries", canaries, 0), read("max_in_flight", max_in_flight, 1)


def _policy(section: Section, base: UpdatePolicy, required: bool) -> UpdatePolicy:
    canaries = section.read("canaries", to_count, COUNT_OR_PERCENT, required)
    in_flight = section.read("max_in_flight", to_count, COUNT_OR_PERCENT, required) or base.max_in_flight
    if not in_flight.amount:
        section.warn(
            WarningCode.MAX_IN_FLIGHT_ZERO,
            "max_in_flight",
            "a 'max_in_flight' of 0 counts as 1; it does not mean no limit, which is 100%",
        )
    canary_watch = _watch_time(section, "canary_watch_time", required)
    update_watch = _watch_time(section, "update_watch_time", required)
    strategy = section.choice("vm_strategy", tuple(VmStrategy))
    serial = section.flag("serial")
    azs_at_first = section.choice("initial_deploy_az_update_strategy", ("serial", "parallel"))
    return UpdatePolicy(
        canaries=canaries or base.canaries,
        max_in_flight=in_flight if in_flight.amount else CountOrPercent(1),
        canary_watch_ms=canary_watch or base.canary_watch_ms,
        update_watch_ms=update_watch or base.update_watch_ms,
        serial=base.serial if serial is None else serial,
        vm_strategy=VmStrategy(strategy or base.vm_strategy),
        parallel_azs_at_first=azs_at_first == "parallel" if azs_at_first else base.parallel_azs_at_first,
    )


def to_count(value: object) -> CountOrPercent | None:
    if isinstance(value, str) and (match := _PERCENTAGE.fullmatch(value)):
        return CountOrPercent(int(match[1]), is_percentage=True)
    number = to_integer(value)
    return None if number is None or number < 0 else CountOrPercent(number)


def _watch_time(section: Section, key: str, required: bool) -> tuple[int, int] | None:
    text = section.read(key, _to_digits, "milliseconds, or a range such as 1000-30000", required)
    if text is None:
        return None
    match = _WATCH_TIME.fullmatch(text)
    if match is None:
        fix = "give milliseconds, as 30000 or 1000-30000"
        section.reject(key, Code.UpdateConfigInvalidWatchTime, f"{key!r} cannot be {text!r}", fix)
        return None
    shortest, longest = int(match[1]), int(match[2] or match[1])
    if shortest > longest:
        section.reject(key, Code.UpdateConfigInvalidWatchTime, f"{key!r} runs backwards", f"write {longest}-{shortest}")
    return shortest, longest


def _to_digits(value: object) -> str | None:
    """A watch time as text. A number counts by its value, so that `30_000` is 30000."""
    number = to_integer(value)
    return to_text(value if number is None else int(number))
