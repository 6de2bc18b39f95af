"""Turns the values of a call into JSON, and back.

A JSON array is a tag followed by the parts of one value. Documents keep their lines, and a record, class or member
that is mentioned twice is sent once. Only the client builds records; it runs none of their code, and knows only this
project's classes.
"""

import sys
from base64 import b64decode, b64encode
from collections.abc import Callable, Iterable, Mapping, Set
from dataclasses import fields, is_dataclass
from datetime import datetime
from enum import Enum
from functools import cache
from importlib import import_module
from itertools import chain
from pathlib import PurePath
from typing import Any

import msgspec

from planners.codes import Code
from planners.documents.tree import InertText, Map, Seq, WrittenFloat, WrittenInt
from planners.errors import DirectorError, Location, Problem

PROTOCOL = 1
"""The version of these forms and of the messages that carry them."""

_PACKAGES = ("director", "models", "planners")
_AS_THEY_ARE = frozenset({type(None), bool, int, float})
_NO_ITEMS = ["tuple"]
_COLLECTIONS: dict[str, Callable[[Iterable[Any]], Any]] = {"list": list, "tuple": tuple, "set": frozenset}


class Encoder:
    """Encodes one value. Subclasses choose what is sent of records, texts and paths."""

    def __init__(self) -> None:
        self._sent: dict[int, tuple[list[Any], object]] = {}
        """By id, the form that refers to a record or member which has been sent, and that object."""
        self._classes: dict[type, int] = {}

    def values_of(self, record: Any) -> Iterable[Any]:
        """What is sent of a record's fields, in their order."""
        return [getattr(record, name) for name in field_names(record.__class__)]

    def text(self, text: str) -> str:
        return text

    def path(self, path: PurePath) -> Any:
        return str(path)

    def record(self, record: Any) -> Any:
        values, kind = self._each(self.values_of(record)), record.__class__
        self._remember(record)
        if kind in self._classes:
            return ["record", self._classes[kind], *values]
        self._classes[kind] = len(self._classes)
        return ["record", [_name_of(kind), *field_names(kind)], *values]

    def _remember(self, value: object) -> None:
        self._sent[id(value)] = ["same", len(self._sent)], value

    def _each(self, values: Iterable[Any]) -> list[Any]:
        return [value if type(value) in _AS_THEY_ARE else self(value) for value in values]

    def __call__(self, value: Any) -> Any:
        kind = type(value)
        if kind is str:  # These are most of a large plan, and are quicker to tell by their exact types.
            return self.text(value)
        if kind is tuple:
            return ["tuple", *self._each(value)] if value else _NO_ITEMS
        if known := self._sent.get(id(value)):
            return known[0]
        if kind in self._classes:
            return self.record(value)
        if kind is dict:
            return ["dict", *self._each(chain.from_iterable(value.items()))]
        if kind is frozenset:
            return ["set", *self._each(value)]
        return value if kind in _AS_THEY_ARE else self._other(value)

    def member(self, member: Enum) -> Any:
        self._remember(member)
        return _form_of_member(member)

    def _other(self, value: Any) -> Any:
        kind = type(value)
        match value:
            case Enum():
                return self.member(value)
            case Location():
                return ["at", self.text(value.file), value.line, value.hides]
            case Map():
                entries = ((key, item, value.locations.get(key)) for key, item in value.items())
                return ["Map", self(value.at), *map(self, chain.from_iterable(entries))]
            case Seq():
                return ["Seq", self(value.at), self(value.locations), *map(self, value)]
            case Mapping():
                return ["dict", *map(self, chain.from_iterable(value.items()))]
            case _ if is_dataclass(kind) or hasattr(kind, "_fields"):
                return self.record(value)
            case list() | tuple() | Set():
                return ["list" if kind is list else "tuple" if kind is tuple else "set", *map(self, value)]
        return self._scalar(value)

    def _scalar(self, value: Any) -> Any:
        match value:
            case InertText():
                return ["inert", self.text(str(value)), sorted(value.inert)]
            case str():
                return self.text(str(value))
            case WrittenFloat() | WrittenInt():
                return ["written", value + 0, value.text]
            case PurePath():
                return self.path(value)
            case datetime():
                return ["time", value.isoformat()]
            case bytes():
                return ["bytes", b64encode(value).decode()]
        cause = f"a {type(value).__name__} cannot be sent to or from a server"
        raise DirectorError(Code.ValidationInvalidType, cause)


class PlainEncoder(Encoder):
    """Encodes what a client sends, in which a record is a mapping of its fields."""

    def record(self, record: Any) -> Any:
        return self(dict(zip(field_names(record.__class__), self.values_of(record), strict=True)))

    def member(self, member: Enum) -> Any:
        return _form_of_member(member)


class PlainDecoder:
    """Decodes what a client has sent. For anything malformed it raises one of `MALFORMED`."""

    def __call__(self, form: Any) -> Any:
        return self.tagged(form[0], form[1:]) if type(form) is list else form

    def each(self, forms: list[Any]) -> list[Any]:
        return [self.tagged(form[0], form[1:]) if type(form) is list else form for form in forms]

    def tagged(self, tag: str, parts: list[Any]) -> Any:
        match tag:
            case "tuple" | "list" | "set":
                return _COLLECTIONS[tag](parts and self.each(parts))
            case "dict":
                items = parts and self.each(parts)
                return dict(zip(items[::2], items[1::2], strict=True))
            case "at":
                return Location(*msgspec.convert(parts, tuple[str, int | None, int | None]))
            case "Map":
                mapping, keys = Map(self(parts[0])), [*map(self, parts[1::3])]
                mapping.update(zip(keys, map(self, parts[2::3]), strict=True))
                mapping.locations.update(zip(keys, map(self, parts[3::3]), strict=True))
                return mapping
            case "Seq":
                items = Seq(self(parts[0]))
                items.locations += self(parts[1])
                items += map(self, parts[2:])
                return items
            case "inert":
                return InertText.of(*parts)
            case "written":
                return (WrittenFloat if isinstance(parts[0], float) else WrittenInt).of(parts[0], str(parts[1]))
            case "enum":
                return self.enum(*parts)
            case "time":
                return datetime.fromisoformat(*parts)
            case "bytes":
                return b64decode(parts[0])
        raise ValueError(f"unknown tag {tag!r}")

    def enum(self, name: str, value: Any) -> Any:
        module, _, member = name.partition(":")
        kind = getattr(sys.modules[module], member)
        if not (module.partition(".")[0] in _PACKAGES and issubclass(kind, Enum)):
            raise ValueError(f"{name} is no enumeration")
        return kind(value)


MALFORMED = (ValueError, TypeError, LookupError, AttributeError, ImportError, RecursionError, msgspec.MsgspecError)


class Decoder(PlainDecoder):
    """Decodes one value that a server has sent. `path` says where the client has put a file that came before it."""

    def __init__(self, path: Callable[[str], PurePath] = PurePath) -> None:
        self._path = path
        self._sent: list[Any] = []
        self._classes: list[Any] = []

    def tagged(self, tag: str, parts: list[Any]) -> Any:
        if tag == "same":
            return self._sent[parts[0]]
        if tag == "record":
            return self._record(parts[0], self.each(parts[1:]))
        return self._path(*parts) if tag == "path" else PlainDecoder.tagged(self, tag, parts)

    def enum(self, name: str, value: Any) -> Any:
        if not issubclass(kind := _class_named(name), Enum):
            raise ValueError(f"{name} is no enumeration")
        self._sent.append(kind(value))
        return self._sent[-1]

    def _record(self, which: int | list[str], values: list[Any]) -> Any:
        """Builds a record. The first of a class brings its name and fields, and the others its number."""
        if isinstance(which, list):
            self._classes.append(kind := _class_named(which[0]))
            if field_names(kind) != tuple(which[1:]):
                raise ValueError(f"{kind.__name__} has other fields")
        else:
            kind = self._classes[which]
        if issubclass(kind, tuple):
            record = kind._make(values)
        else:
            record, put = object.__new__(kind), object.__setattr__
            for name, value in zip(field_names(kind), values, strict=True):
                put(record, name, value)
        self._sent.append(record)
        return record


def _form_of_member(member: Enum) -> list[Any]:
    return ["enum", _name_of(type(member)), member.value]


@cache
def field_names(kind: Any) -> tuple[str, ...]:
    return tuple(each.name for each in fields(kind)) if is_dataclass(kind) else tuple(kind._fields)


@cache
def _name_of(kind: Any) -> str:
    return f"{kind.__module__}:{kind.__name__}"


@cache
def _class_named(name: str) -> Any:
    module, _, member = name.partition(":")
    if module.partition(".")[0] not in _PACKAGES or "__" in module:
        raise ValueError(f"{name} is not a class of director")
    kind = getattr(import_module(module), member)
    if not isinstance(kind, type) or _name_of(kind) != name:
        raise ValueError(f"{name} is not a class of director")
    return kind


def error_document(error: DirectorError, text: Callable[[str], str] = str) -> dict[str, Any]:
    """Returns an error as plain data, with each of its texts passed through `text`."""
    problems = [
        [each.code.value, text(each.cause), each.fix and text(each.fix), each.at and _place(each.at, text)]
        for each in error.problems
    ]
    return {"problems": problems, "warnings": [*map(text, error.warnings)], "text": text(str(error))}


def _place(at: Location, text: Callable[[str], str]) -> dict[str, Any]:
    return vars(at) | {"file": text(at.file)}


class _ReportedError(DirectorError):
    """An error from the other side, which reads as it did there, with whatever its own class added to its problems."""

    text = ""

    def __str__(self) -> str:
        return self.text


def error_of(document: Mapping[str, Any]) -> DirectorError:
    listed = msgspec.convert(document["problems"], list[tuple[Code, str, str | None, dict[str, Any] | None]])
    problems = [Problem(code, cause, fix, Location(**at) if at else None) for code, cause, fix, at in listed]
    error = DirectorError.of(problems)
    if str(error) != document["text"]:
        error = _ReportedError.of(problems)
        error.text = str(document["text"])
    error.warnings = tuple(map(str, document["warnings"]))
    return error
