"""Renders Jinja2 templates in a sandbox, with the helpers that ERB templates have."""

import shlex
import traceback
from collections.abc import Mapping, Sequence
from typing import Any, NoReturn

import jinja2
import yaml
from jinja2.exceptions import SecurityError
from jinja2.sandbox import ImmutableSandboxedEnvironment

from director.templates.engine import Failure, FailureKind, Outcome, Template
from planners.documents.tree import plain
from planners.domain.rendering import RenderRequest

_NO_DEFAULT = object()
_TEMPLATE_FILENAME = "<template>"


class JinjaEngine:
    """The template engine for Jinja2. It compiles each template once."""

    def __init__(self) -> None:
        self._environment = _Sandbox(undefined=_Undefined, keep_trailing_newline=True, finalize=_as_erb_prints)
        self._environment.filters.update(toyaml=_to_yaml, shellescape=_shell_escape)
        self._compiled: dict[str, jinja2.Template] = {}

    def __call__(self, templates: Sequence[Template], request: RenderRequest) -> list[Outcome]:
        helpers = _helpers(request.shared)
        contexts = [
            {**helpers, "spec": {**request.shared, **instance}, "index": instance.get("index")}
            for instance in request.instances
        ]
        return [self._render(template.text, contexts) for template in templates]

    def _render(self, source: str, contexts: list[dict[str, Any]]) -> Outcome:
        try:
            if source not in self._compiled:
                self._compiled[source] = self._environment.from_string(source)
            return list(map(self._compiled[source].render, contexts))
        except jinja2.TemplateSyntaxError as error:
            return Failure("syntax", error.lineno, (f"syntax error: {error.message}",))
        except Exception as error:
            return _failure(error)


class _Sandbox(ImmutableSandboxedEnvironment):
    """A Jinja2 environment in which templates cannot change what they are given, so that all instances share it."""

    def getattr(self, obj: Any, attribute: str) -> Any:
        if isinstance(obj, dict) and attribute in obj:  # A property named `keys` or `items` comes before the method.
            return obj[attribute]
        return super().getattr(obj, attribute)


class _Undefined(jinja2.StrictUndefined):
    """An undefined value, which fails on any use with its name alone as the message."""

    __slots__ = ()

    @property
    def _undefined_message(self) -> str:
        return str(self._undefined_name or "an item")

    def __repr__(self) -> NoReturn:
        """Fail inside a printed list or mapping too."""
        self._fail_with_undefined_error()


class _MissingError(Exception):
    """A template asked for a property, a link or a link's address that is not there."""

    def __init__(self, kind: FailureKind, *details: str) -> None:
        self.kind, self.details = kind, details


class _Properties:
    """The properties of a job, a link or a link's instance, with BOSH's `p` and `if_p`."""

    def __init__(self, values: Mapping[str, Any] | None, link_name: str = "") -> None:
        self.properties = values or {}
        self._link_name = link_name

    def p(self, names: str | Sequence[str], default: Any = _NO_DEFAULT) -> Any:
        candidates = [names] if isinstance(names, str) else names
        for value in map(self._lookup, candidates):
            if value is not None:
                return value
        if default is _NO_DEFAULT:
            raise _MissingError("property", self._link_name, *candidates)
        return default

    def if_p(self, *names: str) -> list[Any]:
        """A list of one item if all are set, else of none, which suits both `{% if %}` and `{% for %}`."""
        values = [self._lookup(name) for name in names]
        if any(value is None for value in values):
            return []
        return values if len(values) == 1 else [values]

    def _lookup(self, name: str) -> Any:
        value: Any = self.properties
        for key in name.split("."):
            value = value.get(key) if isinstance(value, Mapping) else None
        return value


class _Link(_Properties):
    """A link as a template sees it."""

    def __init__(self, name: str, link: Mapping[str, Any]) -> None:
        super().__init__(link.get("properties"), name)
        self._address: str | None = link.get("address")
        self.instances = [_link_instance(name, instance) for instance in link["instances"]]

    @property
    def address(self) -> str:
        if self._address is None:
            raise _MissingError("address", self._link_name)
        return self._address


def _link_instance(link_name: str, instance: Mapping[str, Any]) -> dict[str, Any]:
    fields = {key: instance.get(key) for key in ("name", "id", "index", "az", "address", "bootstrap")}
    return fields | _property_helpers(_Properties(instance.get("properties"), link_name))


def _property_helpers(source: _Properties) -> dict[str, Any]:
    return {"p": source.p, "if_p": source.if_p, "properties": source.properties}


def _helpers(shared: Mapping[str, Any]) -> dict[str, Any]:
    given = shared.get("links") or {}
    links = {name: _Link(name, data) for name, data in given.items() if data and data.get("instances") is not None}

    def link(name: str) -> _Link:
        if name not in links:
            raise _MissingError("link", str(name))
        return links[name]

    return {
        **_property_helpers(_Properties(shared.get("properties"))),
        "name": shared.get("name"),
        "link": link,
        "if_link": lambda name: [links[name]] if name in links else [],
        "fail": _fail,
    }


def _fail(message: str) -> NoReturn:
    raise jinja2.TemplateRuntimeError(str(message))


def _as_erb_prints(value: Any) -> Any:
    if isinstance(value, bool):
        return "true" if value else "false"
    return "" if value is None else value


def _to_yaml(value: Any) -> str:
    return yaml.safe_dump(plain(value), sort_keys=False, allow_unicode=True).removesuffix("...\n").removesuffix("\n")


def _shell_escape(value: Any) -> str:
    return shlex.quote(str(_as_erb_prints(value)))


def _failure(error: Exception) -> Failure:
    frames = traceback.walk_tb(error.__traceback__)
    lines = [line for frame, line in frames if frame.f_code.co_filename == _TEMPLATE_FILENAME]
    line = lines[-1] if lines else None
    if isinstance(error, _MissingError):
        return Failure(error.kind, line, error.details)
    if isinstance(error, jinja2.UndefinedError | SecurityError):
        return Failure("forbidden" if isinstance(error, SecurityError) else "undefined", line, (str(error),))
    message = str(error) if isinstance(error, jinja2.TemplateRuntimeError) else ""
    return Failure("raised", line, (type(error).__name__, message))
