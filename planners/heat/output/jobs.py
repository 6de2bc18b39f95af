"""Turns a server's scripts into a job: Jinja2 templates, a spec, and the properties that the manifest gives it."""

import json
import re
from importlib.resources import files as package_files
from typing import Any

from planners.documents import dump
from planners.heat.hot.problems import no_counterpart
from planners.heat.hot.symbols import Absent, Each, Filtered, Index, Named, Symbol, Text, Variable, parts_of
from planners.heat.output.references import References
from planners.heat.output.user_data import job_files
from planners.heat.output.yaml_text import without_empty
from planners.heat.resources.base import Names, Reference
from planners.heat.resources.groups import GroupValue
from planners.heat.resources.ports import Address
from planners.heat.resources.servers import Server
from planners.heat.resources.waits import HandleValue, WaitCondition

RUN_ONCE = "run-once"
"""The job that runs the scripts of the others. It is the same in every release."""
_RUN_ONCE_FILES = ("spec", "monit", "templates/post-start.j2", "templates/run-user-data", "templates/curl.j2")
_STARTS_A_TAG = re.compile(r"\{(?=[{%#]|\Z)")


def run_once_files() -> dict[str, str]:
    folder = package_files(__package__) / "run_once"
    return {f"jobs/{RUN_ONCE}/{path}": folder.joinpath(path).read_text("utf-8") for path in _RUN_ONCE_FILES}


class Job:
    """The job that holds one server's user data. Each placeholder that the template filled becomes a property."""

    def __init__(self, server: Server, references: References) -> None:
        self._server, self._references = server, references
        self.name = references.names[server]
        self.properties: dict[str, Any] = {}
        self.signals: list[WaitCondition] = []
        """The wait conditions whose handles its scripts have."""
        self._names, self._property_of = Names(separator="_"), dict[tuple[str, str], str]()
        self._descriptions: dict[str, str] = {}
        self.templates = {path: self._template(text) for path, text in job_files(server, self.name).items()}

    def files(self) -> dict[str, str]:
        """Its files in the release."""
        sources = {f"{path.removeprefix('bin/')}.j2": path for path in self.templates}
        spec = {
            "name": self.name,
            "description": f"The user data of {self._server.title}. The job {RUN_ONCE} runs it.",
            "templates": sources,
            "properties": {name: {"description": text} for name, text in self._descriptions.items()},
        }
        files = {"spec": dump(without_empty(spec)), "monit": ""}
        files |= {f"templates/{source}": self.templates[path] for source, path in sources.items()}
        return {f"jobs/{self.name}/{path}": text for path, text in files.items()}

    def _template(self, text: str | Symbol) -> str:
        pieces = []
        for part in parts_of(text):
            if isinstance(part, str):
                pieces.append(_STARTS_A_TAG.sub("{{ '{' }}", part))
            else:
                pieces.append(f"{{{{ {self._expression(part, None)} }}}}")
        return "".join(pieces)

    def _expression(self, value: Any, placeholder: str | None) -> str:
        """The Jinja2 expression for a value."""
        match value:
            case Named(name, str(text)) if "((" not in text:
                return self._property(name, text, name)
            case Named(name, inner):
                return self._expression(inner, name)
            case Text(parts):
                return f"({' ~ '.join(self._expression(part, None) for part in parts)})"
            case Filtered(inner, name, arguments):
                call = f"({', '.join(map(_literal, arguments))})" if arguments else ""
                return f"({self._expression(inner, placeholder)} | {name}{call})"
        return self._of_symbol(value, placeholder) if isinstance(value, Symbol) else _literal(value)

    def _of_symbol(self, value: Symbol, placeholder: str | None) -> str:
        match value:
            case Index():
                return "spec.index"
            case HandleValue():
                return self._handle(value)
            case Reference(target) if hasattr(target, "cloud_name"):
                return self._expression(Named(placeholder or target.name, target.cloud_name), None)
            case Address(binding) if binding in self._references.absent:
                return self._expression(self._references.absent[binding], placeholder)
            case Address() | Reference():
                return self._of_instance(value, placeholder)
            case Absent(resource, path, True):
                return self._stand_in(resource, path, placeholder)
            case Variable() | Each() | GroupValue():
                reference = self._references.of(value)
                return self._property(placeholder or _name_in(reference), reference, placeholder)
        raise value.refusal()

    def _handle(self, value: HandleValue) -> str:
        condition = self._references.condition_of(value)
        if value.key.startswith("data"):
            fix = "let the script fetch it from the sender; a job cannot have it, since its plan would not be exact"
            raise no_counterpart(f"giving a script the data of the signals of {condition!r}", fix)
        if value.handle.condition and value.handle.condition not in self.signals:
            self.signals.append(value.handle.condition)
        return f"spec.wait_handles[{_literal(condition)}].{value.key}"

    def _of_instance(self, value: Address | Reference, placeholder: str | None) -> str:
        """An address or an id: the instance's own, that of its twin in another group, or a certain instance's."""
        listed, server = self._references.list_of(value), self._references.server_of(value)
        if server is self._server and value.member is None:
            network = self._references.networks[value.binding] if isinstance(value, Address) else None
            return f"spec.networks[{_literal(network)}].ip" if network else "spec.id"
        name = placeholder or _name_in(listed).removesuffix("s")
        if server and server.members and value.member is None:
            return f"{self._property(name, f'(({listed}))', placeholder)}[spec.index]"
        return self._property(name, self._references.of(value), placeholder)

    def _stand_in(self, resource: str, path: tuple[Any, ...], placeholder: str | None) -> str:
        """A variable for a value of a resource that is left out, which the operator then has to give."""
        name = re.sub(r"[^A-Za-z0-9]+", "_", "_".join(map(str, (resource, *path))))
        self._server.warn(f"its user data needs a value of {resource!r}, which becomes (({name}))", "user_data")
        return self._expression(Variable(name), placeholder)

    def _property(self, wanted: str, value: str, placeholder: str | None) -> str:
        if (wanted, value) not in self._property_of:
            name = self._property_of[wanted, value] = self._names.take(wanted)
            is_number = re.fullmatch("0|[1-9][0-9]{0,8}", value)
            self.properties[name] = int(value) if is_number else value
            self._descriptions[name] = f"What stood for {placeholder}" if placeholder else "A value in the user data"
        return f"p('{self._property_of[wanted, value]}')"


def _name_in(reference: str) -> str:
    """A property's name for a ((reference)), such as `db_ips`."""
    first, *rest = reference.strip("()").split(".")
    return "_".join([rest[0], rest[-1]] if first == "instance_groups" else [first, *rest])


def _literal(text: object) -> str:
    return f"'{text}'" if re.fullmatch(r"[\w ,./%-]*", str(text)) else json.dumps(str(text), ensure_ascii=False)
