"""A parameter's type and constraints. No error here shows a value, since it may be hidden."""

import ipaddress
import json
import math
import re
from collections.abc import Callable
from typing import Any

from planners.documents.tree import Map, location_of, plain
from planners.frozen import replace
from planners.heat.hot.environment import Given
from planners.heat.hot.problems import invalid, no_counterpart
from planners.heat.hot.symbols import AbsentValue, MemberIndex, Symbol, Variable, mapped, parts_of, symbols_in, unnamed
from planners.heat.hot.templates import allow_keys, section
from planners.heat.hot.text_functions import items_of

_KEYS = ("type", "label", "description", "default", "hidden", "constraints", "immutable", "tags", "schema")
_TRUTHS = dict.fromkeys(("1", "t", "true", "on", "y", "yes"), True) | dict.fromkeys(
    ("0", "f", "false", "off", "n", "no"), False
)


def to_number(value: Any) -> int | float:
    """A number, also from text. Raises ValueError or TypeError for anything else."""
    if isinstance(value, bool):
        raise TypeError
    try:
        return value if isinstance(value, int) else int(str(value))
    except ValueError:
        if not math.isfinite(number := float(value)):
            raise
        return number


def to_boolean(value: Any) -> bool:
    if (truth := _TRUTHS.get(str(value).strip().lower())) is None:
        raise ValueError
    return truth


def _to_string(value: Any) -> str:
    return str(value)


def _to_list(value: Any) -> list[Any]:
    if isinstance(value, list):
        return [item if any(symbols_in(item)) else str(item) for item in value]
    if isinstance(value, dict):
        raise TypeError
    return str(value).split(",") if value != "" else []


def _to_json(value: Any) -> Any:
    """A value as it is after a trip through JSON, where every key is text."""
    if isinstance(value, str):
        return json.loads(value) if value else value
    return value if any(symbols_in(value)) else json.loads(json.dumps(value))


def _merged(earlier: Any, later: Any, is_deep: bool) -> Any:
    """Two mappings as one. A deep merge goes into what both have, and there appends lists and text."""
    merged = dict(earlier)
    for key, value in later.items():
        before = merged.get(key) if is_deep else None
        if before and isinstance(value, dict | list | str):
            merged[key] = _merged(before, value, True) if isinstance(value, dict) else before + value
        elif value is not None:
            merged[key] = value
    return merged


_TYPES: dict[str, tuple[Callable[[Any], Any], str]] = {
    "string": (_to_string, "text"),
    "number": (to_number, "a number"),
    "boolean": (to_boolean, "true or false"),
    "comma_delimited_list": (_to_list, "a list, or text with commas between its items"),
    "json": (_to_json, "valid JSON"),
}
_CHECKED_LOCALLY: dict[str, Callable[[str], object]] = {
    "ip_addr": ipaddress.ip_address,
    "net_cidr": lambda text: ipaddress.ip_network(text, strict=False),
    "ip_or_cidr": lambda text: ipaddress.ip_network(text, strict=False),
}
"""The custom constraints that need no cloud. The others, such as `nova.flavor`, are not checked."""


class Parameter:
    """One entry of a template's `parameters`."""

    def __init__(self, parameters: Map, name: str) -> None:
        self.name, self.at = name, location_of(parameters, name)
        self._entry = entry = section(parameters, name)
        allow_keys(entry, _KEYS, f"parameter {name!r}")
        self.type = str(entry.get("type"))
        if self.type not in _TYPES:
            raise invalid(f"parameter {name!r} has no valid 'type'", f"use one of ({', '.join(_TYPES)})", self.at)
        self.default = plain(entry.get("default"))
        self.is_hidden = _TRUTHS.get(str(entry.get("hidden", False)).lower(), True)

    def merged(self, given: Given) -> Any:
        """What the environment files give it between them, by its merge strategy."""
        if given.earlier is None:
            return given.value
        try:
            earlier, later = (_TYPES[self.type][0](plain(each)) for each in (self.merged(given.earlier), given.value))
            if self.type == "boolean":
                raise TypeError
            return _merged(earlier, later, given.merges_deeply) if isinstance(later, dict) else earlier + later
        except (ValueError, TypeError, AttributeError):
            raise invalid(f"the values of parameter {self.name!r} cannot be merged", "overwrite it", given.at) from None

    def accept(self, given: Any) -> Any:
        """The parameter's value for what it was given. A value that is not known yet passes unchecked."""
        value = unnamed(plain(given))
        if isinstance(value, Symbol) and self.type == "comma_delimited_list":
            return items_of(value)
        if isinstance(value, Variable) and value.type == "string":
            return given if self.type == "string" else replace(value, type=self.type)
        if isinstance(value, Symbol):
            return given if self.type == "string" else value
        convert, wanted = _TYPES[self.type]
        if self.type == "string" and isinstance(value, list | dict) and any(symbols_in(value)):
            raise invalid(f"parameter {self.name!r} must be text, but is given a list or a mapping")
        try:
            value = convert(value)
        except (ValueError, TypeError, RecursionError):
            raise invalid(f"parameter {self.name!r} must be {wanted}") from None
        if not any(symbols_in(value)):
            self._check(value)
        return given if self.type == "string" and isinstance(given, Symbol) else value

    def _check(self, value: Any) -> None:
        constraints = self._entry.get("constraints") or []
        for position, constraint in enumerate(constraints if isinstance(constraints, list) else [constraints]):
            at = location_of(constraints, position) or self.at
            try:
                broken = next((kind for kind in constraint if not self._obeys(value, kind, constraint[kind])), None)
            except (ValueError, TypeError, AttributeError, KeyError, ZeroDivisionError, re.error):
                cause = f"parameter {self.name!r} has a constraint that is malformed, or does not suit its type"
                raise invalid(cause, "see HOT's specification of parameter constraints", at) from None
            if broken:
                rule = constraint.get("description") or f"{broken} is {json.dumps(constraint[broken])}"
                cause = f"the value of parameter {self.name!r} breaks a constraint: {' '.join(str(rule).split())}"
                raise invalid(cause, "give it another value", at)

    def _obeys(self, value: Any, kind: str, rule: Any) -> bool:
        match kind:
            case "length" | "range":
                size, bounds = len(value) if kind == "length" else value, mapped(plain(rule), to_number)
                return bool(bounds.get("min", size) <= size <= bounds.get("max", size))
            case "modulo":
                return bool((value - to_number(rule["offset"])) % to_number(rule["step"]) == 0)
            case "allowed_values" if isinstance(value, list):
                return set(value) <= set(map(str, rule))
            case "allowed_values":
                return value in map(_TYPES[self.type][0], rule)
            case "allowed_pattern":
                return (found := re.match(rule, value)) is not None and found.end() == len(value)
            case "custom_constraint":
                return _is_accepted_by(_CHECKED_LOCALLY.get(rule, str), value)
            case "description":
                return True
        raise ValueError


def without_secret_text(parameter: Parameter, value: Any) -> Any:
    """A hidden parameter's value that has symbols. It cannot be one variable, so no secret may be written in it."""

    def check(leaf: Any) -> None:
        symbols = list(symbols_in(leaf))
        is_made_of_secrets = any(isinstance(symbol, Variable | AbsentValue) for symbol in symbols)
        if leaf in (None, "") or is_made_of_secrets or all(isinstance(part, Symbol) for part in parts_of(leaf)):
            return
        for index in (symbol for symbol in symbols_in(value) if isinstance(symbol, MemberIndex)):
            raise index.refusal()
        what = f"mixing text with an address or the like in the hidden parameter {parameter.name!r}"
        raise no_counterpart(what, "make the secret part a hidden parameter of its own")

    mapped(unnamed(value), check)
    return value


def _is_accepted_by(parse: Callable[[str], object], value: Any) -> bool:
    try:
        for item in filter(None, value if isinstance(value, list) else [value]):
            parse(item)
    except ValueError:
        return False
    return True
