"""Keeps a small template from asking for a vast result, as nested `repeat` and `str_replace` can."""

from typing import Any

from planners.heat.hot.problems import too_large
from planners.heat.hot.symbols import Each, Filtered, Named, Text
from planners.limits import MAX_EXPANDED_CHARACTERS, MAX_EXPANDED_VALUES

VALUE = MAX_EXPANDED_CHARACTERS // MAX_EXPANDED_VALUES
"""What a value weighs beside its characters, so that one limit covers both."""


def check_weight(weight: int) -> None:
    if weight > MAX_EXPANDED_CHARACTERS:
        limit = f"{MAX_EXPANDED_VALUES:,} values or {MAX_EXPANDED_CHARACTERS:,} characters"
        raise too_large(f"the template's functions give more than the limit of {limit}")


def weight_of(value: Any) -> int:
    weight, pending = 0, [value]
    while pending:
        item = pending.pop()
        weight += VALUE + (len(item) if isinstance(item, str) else 0)
        check_weight(weight)
        if isinstance(item, list | dict | Text):
            pending += item.parts if isinstance(item, Text) else item.values() if isinstance(item, dict) else item
        elif isinstance(item, Named | Filtered | Each):
            pending.append(item.value)
    return weight
