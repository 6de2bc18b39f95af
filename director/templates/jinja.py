"""Renders Jinja2 templates in a sandbox, with the helpers that ERB templates have."""

import re
import shlex
import time
import traceback
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NoReturn

import jinja2
from jinja2 import nodes
from jinja2.exceptions import SecurityError
from jinja2.filters import do_format, make_attrgetter
from jinja2.runtime import Context

from director.templates import erb
from director.templates.engine import Failure, FailureKind, Outcome, Template
from director.templates.failures import describe_job
from director.templates.jinja_limits import LimitedSandbox, OutOfTime
from planners.codes import Code
from planners.dns.names import group_name, instance_name
from planners.documents import dump
from planners.domain.rendering import DNS, RenderRequest, with_typed_keys
from planners.errors import DirectorError

_NO_DEFAULT = object()
_TEMPLATE_FILENAME = "<template>"
_LINE_END = re.compile(r"\r\n|\r|\n")
_TEXT_FILTERS = ("capitalize", "center", "e", "escape", "lower", "replace", "title", "trim", "upper")


class JinjaEngine:
    """The template engine for Jinja2. It compiles each template once."""

    def __init__(self) -> None:
        self._environment = _Sandbox(undefined=_Undefined, keep_trailing_newline=True, finalize=_as_erb_prints)
        self._environment.filters.update(
            toyaml=_to_yaml, shellescape=_shell_escape, string=_as_text, join=_join, format=_format
        )
        self._compiled: dict[str, jinja2.Template] = {}

    def __call__(self, templates: Sequence[Template], request: RenderRequest) -> list[Outcome]:
        shared = with_typed_keys(request.shared)
        helpers = _helpers(shared)
        contexts = [
            {**helpers, "spec": {**shared, **instance}, "index": instance.get("index")}
            for instance in request.instances
        ]
        outcomes = []
        for template in templates:
            try:
                outcomes.append(self._render(template.text, contexts))
            except OutOfTime:
                place = f"{describe_job(request)}: template {template.path.removeprefix('templates/')!r}"
                cause = f"{place} was stopped after {erb.LONGEST_SILENCE_SECONDS:g} seconds on one instance"
                raise DirectorError(Code.DirectorError, cause, "look in it for a very long loop", request.at) from None
        return outcomes

    def _in_time(self, template: jinja2.Template, context: dict[str, Any]) -> str:
        self._environment.deadline = time.monotonic() + erb.LONGEST_SILENCE_SECONDS
        return template.render(context)

    def _render(self, source: str, contexts: list[dict[str, Any]]) -> Outcome:
        try:
            if source not in self._compiled:
                tree = self._environment.with_checks(_faithful(self._environment.parse(source), source))
                self._compiled[source] = self._environment.from_string(tree)
            return [self._in_time(self._compiled[source], context) for context in contexts]
        except jinja2.TemplateSyntaxError as error:
            return Failure("syntax", error.lineno, (f"syntax error: {error.message}",))
        except Exception as error:
            return _failure(error)


def _faithful(tree: nodes.Template, source: str) -> nodes.Template:
    """Changes a parsed template so that it keeps its line ends, and makes the same text of a value everywhere.

    By itself Jinja2 ends every line with LF, and `~` writes `True` and `None`.
    """

    def as_text(node: nodes.Expr) -> nodes.Expr:
        return nodes.Filter(node, "string", [], [], None, None, lineno=node.lineno)

    ends = _LINE_END.findall(source)
    for data in tree.find_all(nodes.TemplateData):
        *lines, rest = data.data.split("\n")
        data.data = "".join(line + ends[number] for number, line in enumerate(lines, data.lineno - 1)) + rest
    for concatenation in list(tree.find_all(nodes.Concat)):
        concatenation.nodes = [as_text(node) for node in concatenation.nodes]
    for call in list(tree.find_all(nodes.Filter)):
        if call.name in _TEXT_FILTERS and call.node:
            call.node = as_text(call.node)
    return tree


class _Sandbox(LimitedSandbox):
    """A Jinja2 environment in which templates cannot change what they are given, so that all instances share it."""

    intercepted_binops = LimitedSandbox.intercepted_binops | {"%"}

    def call_binop(self, context: Context, operator: str, left: Any, right: Any) -> Any:
        is_formatting = operator == "%" and isinstance(left, str)
        return super().call_binop(context, operator, left, _for_format(right) if is_formatting else right)

    def wrap_str_format(self, value: Any) -> Callable[..., str] | None:
        if (safe := super().wrap_str_format(value)) is None:
            return None
        return lambda *arguments, **keywords: safe(*_for_format(arguments), **_for_format(keywords))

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


class _Address(str):
    """A link's address. A template can print it, or call it with the criteria that ERB's `address` takes."""

    _link_name: str
    _dns: Mapping[str, Any] | None

    def __call__(
        self,
        azs: Sequence[str | None] | str | None = None,
        status: str | None = None,
        initial_health_check: str | None = None,
        uuid: str | None = None,
    ) -> str:
        if self._dns is None:
            return str(self)
        query = self._dns["query"]
        if uuid is not None and query["network"] is None:
            return instance_name(query, uuid, None)
        names = [azs] if isinstance(azs, str) else azs or ()
        az_ids = [self._number(self._dns["azs"], "az", az) for az in names if az is not None]
        dns_id = None if uuid is None else self._number(self._dns["instances"], "instance", uuid)
        return group_name(query, az_ids, status, initial_health_check, dns_id)

    def _number(self, numbers: Mapping[str, int], kind: FailureKind, name: str) -> int:
        if name not in numbers:
            raise _MissingError(kind, self._link_name, str(name))
        return numbers[name]


class _Link(_Properties):
    """A link as a template sees it."""

    def __init__(self, name: str, link: Mapping[str, Any]) -> None:
        super().__init__(link.get("properties"), name)
        self._address: str | None = link.get("address")
        self._dns = link.get(DNS)
        self.instances = [_link_instance(name, instance) for instance in link["instances"]]

    @property
    def address(self) -> str:
        if self._address is None:
            raise _MissingError("address", self._link_name)
        address = _Address(self._address)
        address._link_name, address._dns = self._link_name, self._dns
        return address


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


def _as_text(value: Any) -> str:
    return value if isinstance(value, str) else str(_as_erb_prints(value))


class _Boolean(int):
    """A boolean that a format prints as a template does, unless it asks for a number."""

    def __str__(self) -> str:
        return _as_text(bool(self))


def _for_format(given: Any) -> Any:
    """Returns the argument of a format, or its tuple or mapping of them, with booleans and null as they are printed."""

    def printed(value: Any) -> Any:
        return _Boolean(value) if isinstance(value, bool) else "" if value is None else value

    if isinstance(given, dict):
        return {key: printed(value) for key, value in given.items()}
    return tuple(map(printed, given)) if isinstance(given, tuple) else printed(given)


def _format(value: Any, *arguments: Any, **keywords: Any) -> str:
    return do_format(value, *_for_format(arguments), **_for_format(keywords))


@jinja2.pass_environment
def _join(environment: jinja2.Environment, value: Iterable[Any], d: str = "", attribute: str | None = None) -> str:
    """Jinja2's `join`, under its parameter names, with each item as it would be printed."""
    return str(d).join(map(_as_text, map(make_attrgetter(environment, attribute), value)))


def _to_yaml(value: Any) -> str:
    repr(value)  # An undefined name anywhere in the value fails here, by its name.
    return dump(value, tags_text=False, block_text=False).removesuffix("\n")


def _shell_escape(value: Any) -> str:
    return shlex.quote(_as_text(value))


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
