"""Turns a server's scripts into a job: Jinja2 templates, a spec, and the properties that the manifest gives it."""

import json
import re
from collections.abc import Mapping, Sequence
from importlib.resources import files as package_files
from typing import Any

from planners.documents import dump
from planners.heat.hot.problems import no_counterpart
from planners.heat.hot.symbols import (
    AbsentValue,
    Each,
    Filtered,
    MemberIndex,
    Members,
    Named,
    Symbol,
    Text,
    Variable,
    as_json_text,
    joined,
    parts_of,
    unnamed,
)
from planners.heat.hot.text_functions import AS_TEXT, as_text
from planners.heat.output.references import References
from planners.heat.output.user_data import job_files
from planners.heat.output.yaml_text import Anchored, without_empty
from planners.heat.resources.base import Names, Reference
from planners.heat.resources.groups import GroupValue, is_listed_by_plans
from planners.heat.resources.ports import PlannedAddress
from planners.heat.resources.servers import Server
from planners.heat.resources.volumes import Volume
from planners.heat.resources.waits import HandleValue, WaitCondition

RUN_ONCE = "run-once"
"""The job that runs the scripts of the others. It is the same in every release."""
_RUN_ONCE_FILES = ("spec", "monit", "templates/post-start.j2", "templates/run-user-data", "templates/curl.j2")
_STARTS_A_TAG = re.compile(r"\{(?=[{%#]|\Z)")
_AS_TEXT = {
    "boolean": "('True' if {0} | string | lower in ('true', 't', 'yes', 'y', 'on', '1') else 'False')",
    "json": "({0} | string | capitalize if {0} is boolean else {0} | string if {0} is string or {0} is none "
    "else {0} | tojson)",
}
"""How Heat writes a variable of each type into text."""
_AS_LIST = "([] if {0} == '' else {0} if {0} is sequence and {0} is not string else ({0} | string).split(','))"
"""A comma-delimited list, which a deploy may be given as a list or as text."""


def run_once_files() -> dict[str, str]:
    folder = package_files(__package__) / "run_once"
    return {f"jobs/{RUN_ONCE}/{path}": folder.joinpath(path).read_text("utf-8") for path in _RUN_ONCE_FILES}


class UserDataJob:
    """The job that holds one server's user data. Each placeholder that the template filled becomes a property."""

    def __init__(self, server: Server, references: References) -> None:
        self._server, self._references = server, references
        self.name = references.names[server]
        self.properties: dict[str, Any] = {}
        self.parameters: dict[str, str] = {}
        """The parameter of each property that had just a parameter's value."""
        self._loops: dict[Members | None, str] = {}
        """The variable of each loop over a group's members that is being written."""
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
            match unnamed(part):
                case _ if isinstance(part, str):
                    pieces.append(_STARTS_A_TAG.sub("{{ '{' }}", part))
                case Filtered(Each() as each, name, arguments) if not _is_a_reference(each):
                    pieces.append(self._joined(each, *arguments) if name == "join" else self._json(each))
                case _:
                    pieces.append(f"{{{{ {self._expression(part, None)} }}}}")
        return "".join(pieces)

    def _joined(self, each: Each, separator: str) -> str:
        """A loop that gives a text for each member of a group that scales."""
        size = self._expression(GroupValue(each.members, ("instances",)), None)
        outer, member = self._loops, "member" + "_" * len(self._loops)
        self._loops = outer | {each.members: member}
        body, self._loops = self._template(as_text(each.value)), outer
        between = f"{{% if not loop.last %}}{self._template(separator)}{{% endif %}}"
        return f"{{% for {member} in range({size}) %}}{body}{between}{{% endfor %}}"

    def _json(self, each: Each) -> str:
        if each.key is None:
            return f"[{self._joined(Each(each.members, as_json_text(each.value)), ', ')}]"
        entry = joined([as_json_text(each.key), ": ", as_json_text(each.value)])
        return self._template("{") + self._joined(Each(each.members, entry), ", ") + "}"

    def _expression(self, value: Any, placeholder: Named | None) -> str:
        """The Jinja2 expression for a value."""
        match value:
            case Named(name, str(text)) if "((" not in text:
                return self._property(name, text, value)
            case Named(_, inner):
                return self._expression(inner, value)
            case Filtered(Variable() as variable, name) if name == AS_TEXT:
                return _AS_TEXT[variable.type].format(self._expression(variable, placeholder))
            case Filtered(Variable(type="comma_delimited_list") as variable, name, arguments):
                return f"({_AS_LIST.format(self._expression(variable, placeholder))} | {_call(name, arguments)})"
            case Text(parts):
                return f"({' ~ '.join(self._expression(part, None) for part in parts)})"
            case Filtered(inner, name, arguments):
                return f"({self._expression(inner, placeholder)} | {_call(name, arguments)})"
        return self._of_symbol(value, placeholder) if isinstance(value, Symbol) else _literal(value)

    def _of_symbol(self, value: Symbol, placeholder: Named | None) -> str:
        match value:
            case MemberIndex():
                return "spec.index"
            case HandleValue():
                return self._handle(value)
            case Reference(target) if hasattr(target, "cloud_name"):
                return self._expression(Named(_name_of(placeholder, target.name), target.cloud_name), None)
            case Reference(Volume() as volume):
                self._server.warn(f"its user data has the name of {volume.title} in place of an id", "user_data")
                return self._expression(Named(_name_of(placeholder, volume.name), volume.name), None)
            case PlannedAddress(binding) if binding in self._references.absent:
                return self._expression(self._references.absent[binding], placeholder)
            case PlannedAddress() | Reference():
                return self._of_instance(value, placeholder)
            case AbsentValue(resource, path, True):
                return self._stand_in(resource, path, placeholder)
            case Variable() | Each() | GroupValue():
                reference = self._references.of(value)
                return self._property(_name_of(placeholder, _name_in(reference)), reference, placeholder)
        raise value.refusal()

    def _handle(self, value: HandleValue) -> str:
        condition = self._references.condition_of(value)
        if value.key.startswith("data"):
            fix = "let the script fetch it from the sender; a job cannot have it, since its plan would not be exact"
            raise no_counterpart(f"giving a script the data of the signals of {condition!r}", fix)
        if value.handle.condition and value.handle.condition not in self.signals:
            self.signals.append(value.handle.condition)
        return f"spec.wait_handles[{_literal(condition)}].{value.key}"

    def _of_instance(self, value: PlannedAddress | Reference, placeholder: Named | None) -> str:
        """An address or an id: the instance's own, that of its twin in another group, or a certain instance's."""
        listed, server = self._references.list_of(value), self._references.server_of(value)
        if server and server.members in self._loops and value.member is None:
            return f"{self._property(_name_in(listed), f'(({listed}))', None)}[{self._loops[server.members]}]"
        if server is self._server and value.member is None:
            network = self._references.networks[value.binding] if isinstance(value, PlannedAddress) else None
            return f"spec.networks[{_literal(network)}].ip" if network else "spec.id"
        name = _name_of(placeholder, _name_in(listed).removesuffix("s"))
        if server and server.members and value.member is None:
            return f"{self._property(name, f'(({listed}))', placeholder)}[spec.index]"
        return self._property(name, self._references.of(value), placeholder)

    def _stand_in(self, resource: str, path: tuple[Any, ...], placeholder: Named | None) -> str:
        """A variable for a value of a resource that is left out, which the operator then has to give."""
        name = re.sub(r"[^A-Za-z0-9]+", "_", "_".join(map(str, (resource, *path))))
        self._server.warn(f"its user data needs a value of {resource!r}, which becomes (({name}))", "user_data")
        return self._expression(Variable(name), placeholder)

    def _property(self, wanted: str, value: str, placeholder: Named | None) -> str:
        if (wanted, value) not in self._property_of:
            name = self._property_of[wanted, value] = self._names.take(wanted)
            is_number = re.fullmatch("0|[1-9][0-9]{0,8}", value)
            self.properties[name] = int(value) if is_number else value
            self._descriptions[name] = "A value in the user data"
            if placeholder:
                self._descriptions[name] = placeholder.description or f"What stood for {placeholder.placeholder}"
                self.parameters |= {name: placeholder.parameter} if placeholder.parameter else {}
        return f"p('{self._property_of[wanted, value]}')"


def share_parameters(jobs: Sequence[UserDataJob], top: Mapping[str, Any]) -> bool:
    """Anchors the properties of several jobs that have one parameter of the top template. Says if there are any."""
    uses: dict[str, list[tuple[UserDataJob, str]]] = {}
    for job in jobs:
        for name, parameter in job.parameters.items():
            if top.get(parameter) is not None and as_text(top[parameter]) == str(job.properties[name]):
                uses.setdefault(parameter, []).append((job, name))
    shared, anchors = {parameter: each for parameter, each in uses.items() if len(each) > 1}, Names(separator="_")
    for parameter, places in shared.items():
        anchor = anchors.take(parameter)
        for job, name in places:
            job.properties[name] = Anchored(anchor, job.properties[name], is_alias=(job, name) != places[0])
    return bool(shared)


def _is_a_reference(each: Each) -> bool:
    return each.key is None and is_listed_by_plans(each.value, each.members)


def _call(name: str, arguments: tuple[str, ...]) -> str:
    return f"{name}({', '.join(map(_literal, arguments))})" if arguments else name


def _name_of(placeholder: Named | None, otherwise: str) -> str:
    return placeholder.placeholder if placeholder else otherwise


def _name_in(reference: str) -> str:
    """A property's name for a ((reference)), such as `db_ips`."""
    first, *rest = reference.strip("()").split(".")
    return "_".join([rest[0], rest[-1]] if first == "instance_groups" else [first, *rest])


def _literal(text: object) -> str:
    return f"'{text}'" if re.fullmatch(r"[\w ,./%-]*", str(text)) else json.dumps(str(text), ensure_ascii=False)
