"""Typed fields of the YAML files that describe releases and stemcells."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from planners.codes import Code
from planners.documents import load
from planners.documents.text import read_bytes
from planners.documents.tree import as_written, location_of
from planners.errors import DirectorError, Location

_IDENTIFIER = re.compile(r"(?!\.+$)[-0-9A-Za-z_+.]{1,200}")


@dataclass(frozen=True)
class Metadata:
    """One mapping of such a file. A field of the wrong shape is an error with its line."""

    values: dict[Any, Any]
    file: str

    @classmethod
    def read(cls, path: Path, name: str | None = None, load: Callable[[bytes, str], Any] = load) -> Self:
        name = name or str(path)
        values = load(read_bytes(path), name)
        if not isinstance(values, dict | None):
            raise DirectorError(Code.ValidationInvalidType, "the file must hold a mapping", at=Location(name))
        return cls(values or {}, name)

    def at(self, key: str) -> Location:
        return location_of(self.values, key) or Location(self.file)

    def invalid(self, key: str, expected: str) -> DirectorError:
        if self.values.get(key) is None:
            return DirectorError(Code.ValidationMissingField, f"{key!r} is missing", f"add {expected}", self.at(key))
        return DirectorError(Code.ValidationInvalidType, f"{key!r} must be {expected}", at=self.at(key))

    def text(self, key: str, default: str | None = None) -> str:
        value = self.values.get(key)
        return self._as_text(default if value is None else value, key, "a string")

    def texts(self, key: str) -> tuple[str, ...]:
        return tuple(self._as_text(item, key, "a list of strings") for item in self._list(key))

    def identifier(self, key: str, default: str | None = None) -> str:
        """A name, version or fingerprint, which is safe as a file name."""
        text = self.text(key, default)
        if not _IDENTIFIER.fullmatch(text):
            raise self.invalid(key, "a word of letters, digits and the signs - _ + .")
        return text

    def section(self, key: str) -> Self:
        return self._as_section(self.values.get(key) or {}, key, "a mapping")

    def sections(self, key: str) -> list[Self]:
        return [self._as_section(item, key, "a list of mappings") for item in self._list(key)]

    def _list(self, key: str) -> list[Any]:
        value = self.values.get(key) or []
        if not isinstance(value, list):
            raise self.invalid(key, "a list")
        return value

    def _as_text(self, value: object, key: str, expected: str) -> str:
        if isinstance(value, bool) or not isinstance(value, str | int | float):
            raise self.invalid(key, expected)
        return as_written(value)

    def _as_section(self, value: object, key: str, expected: str) -> Self:
        if not isinstance(value, dict):
            raise self.invalid(key, expected)
        return type(self)(value, self.file)
