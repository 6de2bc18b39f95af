"""Reads templates and the files that they name, by Heat's rules for YAML."""

import os.path
import re
from collections.abc import Callable
from typing import Any
from urllib.parse import unquote

import yaml

from planners.codes import Code
from planners.documents import load
from planners.documents.text import decode
from planners.documents.tree import Map, kind_of, location_of
from planners.errors import DirectorError, Location, suggest
from planners.frozen import frozen
from planners.heat.hot.problems import invalid, no_counterpart

_RELEASES = {
    "newton": "2016-10-14",
    "ocata": "2017-02-24",
    "pike": "2017-09-01",
    "queens": "2018-03-02",
    "rocky": "2018-08-31",
    "wallaby": "2021-04-16",
}
_VERSIONS = ("2013-05-23", "2014-10-16", "2015-04-30", "2015-10-15", "2016-04-08", *_RELEASES.values())
_SECTIONS = (
    "heat_template_version", "description", "parameter_groups", "parameters", "conditions", "resources", "outputs",
)  # fmt: skip
_URL = re.compile(r"[a-z][a-z0-9+.-]*://", re.IGNORECASE)
_RESOLVER: Any = yaml.resolver.Resolver()
_CONSTRUCTOR: Any = yaml.constructor.SafeConstructor()
_TYPED = ("null", "bool", "int", "float")


@frozen(eq=False)
class HotTemplate:
    """A HOT template whose sections have the right shape. `version` is a date, so that versions compare as text."""

    path: str
    version: str
    description: str
    parameters: Map
    conditions: Map
    resources: Map
    outputs: Map


class Files:
    """The templates and other files of one import, each read once."""

    def __init__(self, read: Callable[[str], bytes], warn: Callable[[str, Location | None], None]) -> None:
        self._read, self._warn = read, warn
        self._texts: dict[str, str] = {}
        self._templates: dict[str, HotTemplate] = {}

    def text(self, path: str, at: Location | None = None) -> str:
        """A file's text. `at` is where it is named."""
        if path not in self._texts:
            try:
                self._texts[path] = decode(self._read(path), path)
            except DirectorError as error:
                first = error.problems[0]
                raise (
                    DirectorError(first.code, f"{first.at}: {first.cause}", first.fix, at) if at else error
                ) from None
        return self._texts[path]

    def document(self, path: str, at: Location | None = None) -> Any:
        def warn(duplicates: Any) -> None:
            for problem in duplicates:
                self._warn(f"{problem.cause}; the last one counts, as in Heat", problem.at)

        return load(self.text(path, at), path, unquoted=unquoted_scalar, on_duplicates=warn)

    def template(self, path: str, at: Location | None = None) -> HotTemplate:
        if path not in self._templates:
            self._templates[path] = _template(self.document(path, at), path)
        return self._templates[path]


def path_of(name: str, named_in: str, at: Location | None) -> str:
    """The path of a file that another one names. A URL is refused, and never fetched."""
    if name.startswith("file://"):
        name = unquote(name.removeprefix("file://"))
    elif _URL.match(name):
        fix = "download the file, and name it by its path"
        raise DirectorError(Code.NotSupported, "a file is named by a URL, and no URL is ever fetched", fix, at)
    return os.path.normpath(os.path.join(os.path.dirname(named_in), name))  # noqa: PTH118, PTH120


def names_a_template(type_name: str) -> bool:
    return type_name.endswith((".yaml", ".yml", ".template")) or bool(_URL.match(type_name))


def unquoted_scalar(text: str) -> Any:
    """What an unquoted scalar means to Heat: as in YAML 1.1, except that a date stays text."""
    kind = _RESOLVER.resolve(yaml.ScalarNode, text, (True, False)).rpartition(":")[2]
    try:
        return getattr(_CONSTRUCTOR, f"construct_yaml_{kind}")(yaml.ScalarNode("", text)) if kind in _TYPED else text
    except ValueError:
        return text


def section(owner: Any, key: Any) -> Map:
    """The mapping under a key. It is empty if the key is missing or null."""
    value = owner.get(key)
    if value is None:
        return Map(location_of(owner, key))
    if not isinstance(value, Map):
        raise invalid(f"{key!r} must be a mapping, but is {kind_of(value)}", at=location_of(owner, key))
    return value


def allow_keys(mapping: Map, allowed: tuple[str, ...], owner: str) -> None:
    for key in mapping:
        if key not in allowed:
            fix = suggest(str(key), allowed, "remove it")
            raise invalid(f"{owner} cannot have the key {key!r}", fix, location_of(mapping, key))


def _template(document: Any, path: str) -> HotTemplate:
    if isinstance(document, Map) and {"AWSTemplateFormatVersion", "HeatTemplateFormatVersion"} & document.keys():
        raise no_counterpart("a template in CloudFormation's format", "convert it to HOT", document.at)
    if not isinstance(document, Map) or "heat_template_version" not in document:
        fix = "check the path; an environment file goes after --env-file"
        raise invalid("this is not a HOT template: it has no 'heat_template_version'", fix, Location(path, 1))
    written = str(document["heat_template_version"])
    version = _RELEASES.get(written, written)
    if version not in _VERSIONS:
        fix = f"use one of ({', '.join(_VERSIONS)})"
        raise invalid(f"{written!r} is no version of HOT", fix, location_of(document, "heat_template_version"))
    allow_keys(document, _SECTIONS, "a template")
    sections = [section(document, key) for key in ("parameters", "conditions", "resources", "outputs")]
    for each in sections:
        for name in each:
            if not isinstance(name, str):
                raise invalid(f"the name {name!r} is not text", "put it in quotes", location_of(each, name))
    return HotTemplate(path, version, str(document.get("description") or ""), *sections)
