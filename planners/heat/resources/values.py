"""The resources that only hold a value: random strings, plain values, and the configs that become user data."""

import json
import string
from collections.abc import Callable, Sequence
from typing import Any

from planners.heat.hot.parameters import to_boolean, to_number
from planners.heat.hot.problems import invalid, no_counterpart
from planners.heat.hot.symbols import Symbol, Variable, known, symbols_in
from planners.heat.resources.base import Definition, Resource

_CLASSES = {
    "lettersdigits": string.ascii_letters + string.digits,
    "letters": string.ascii_letters,
    "lowercase": string.ascii_lowercase,
    "uppercase": string.ascii_uppercase,
    "digits": string.digits,
    "hexdigits": string.digits + "ABCDEF",
    "octdigits": string.octdigits,
}
_KINDS = {
    "exclude_lower": string.ascii_lowercase,
    "exclude_upper": string.ascii_uppercase,
    "exclude_number": string.digits,
}
_CONVERSIONS: dict[str, Callable[[Any], Any]] = {
    "number": to_number,
    "boolean": to_boolean,
    "string": str,
    "json": lambda value: json.loads(value) if isinstance(value, str) else value,
    "comma_delimited_list": lambda value: value.split(",") if isinstance(value, str) else value,
}


class RandomString(Resource):
    """`OS::Heat::RandomString`, which becomes a password that has no character which Heat's could not have."""

    IGNORED = ("salt",)
    IS_ONE_FOR_ALL = True

    def __init__(self, definition: Definition) -> None:
        super().__init__(definition)
        allowed = self._characters()
        options: dict[str, Any] = {"length": self.properties.integer("length", least=1) or 32}
        options |= {option: True for option, kind in _KINDS.items() if not allowed.issuperset(kind)}
        if options.keys() >= _KINDS.keys():
            fix = "allow all lower-case letters, all upper-case letters or all digits, or use a hidden parameter"
            raise no_counterpart("a random string of just these characters", fix, self.at)
        if allowed != set("".join(kind for option, kind in _KINDS.items() if option not in options)):
            self.warn("its variable uses only some of the characters that it allows; see its 'options'")
        name = self.inventory.declare(self.name, {"type": "password", "options": options})
        self._value = Variable(name, value=Symbol())

    def _characters(self) -> set[str]:
        classes, sequences = (self.properties.sections(key) for key in ("character_classes", "character_sequences"))
        names = [entry.text("class") or "lettersdigits" for entry in classes]
        if unknown := set(names := names or [self.properties.text("sequence") or "lettersdigits"]) - _CLASSES.keys():
            raise invalid(f"{min(unknown)!r} is no class of characters", f"use one of ({', '.join(_CLASSES)})")
        if any((entry.integer("min") or 0) > 1 for entry in classes + sequences):
            self.warn("its variable is sure to have only one character of each kind, whatever 'min' says")
        return set("".join([*map(_CLASSES.__getitem__, names), *(each.text("sequence") or "" for each in sequences)]))

    def reference(self) -> Any:
        return self._value

    def attributes(self) -> dict[str, Any]:
        return {"value": self._value}


class Value(Resource):
    """`OS::Heat::Value`, or `OS::Heat::TestResource`, which only echoes its value."""

    def __init__(self, definition: Definition) -> None:
        super().__init__(definition)
        self.properties.raw("value")
        self._value, kind = definition.properties.get("value"), self.properties.text("type")
        if self.properties.flag("fail"):
            raise no_counterpart("a resource that is meant to fail", at=self.properties.at("fail"))
        if kind in _CONVERSIONS and not any(symbols_in(self._value)):
            converted = self.properties.read(["value"], lambda value: _CONVERSIONS[kind](known(value)), f"a {kind}")
            self._value = self._value if converted is None else converted
        self.cloud_name = self.name

    def attributes(self) -> dict[str, Any]:
        return {"value" if self.definition.type.endswith("Value") else "output": self._value}


class Nothing(Resource):
    """`OS::Heat::None`, which takes any property, and whose every attribute is null."""

    def __init__(self, definition: Definition) -> None:
        super().__init__(definition)
        self.properties.unread.clear()
        self.cloud_name = self.name

    def attribute(self, path: Sequence[Any]) -> Any:
        return None


class UserDataConfig(Resource):
    """`OS::Heat::SoftwareConfig`, `CloudConfig` or `MultipartMime`, which a server can have as its user data.

    `contents` has the MIME subtype, if any, and the text or the cloud config of each part.
    """

    IGNORED = ("group", "inputs", "outputs", "options")  # Only a software deployment reads these.

    def __init__(self, definition: Definition) -> None:
        super().__init__(definition)
        properties = self.properties
        self.contents: list[tuple[str | None, Any]] = []
        if (cloud_config := properties.raw("cloud_config")) is not None:
            self.contents.append(("cloud-config", cloud_config))
        self._text = properties.raw("config")
        if self._text is not None:
            self.contents.append((None, self._text))
        self.contents += [(part.text("subtype"), part.raw("config")) for part in properties.sections("parts")]

    def attributes(self) -> dict[str, Any]:
        return {"config": self._text or self.reference()}
