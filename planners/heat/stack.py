"""A template with values for its parameters, whose resources are read in the order in which Heat would create them."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from planners.codes import Code
from planners.documents.tree import Map, location_of
from planners.errors import DirectorError, Location, suggest
from planners.frozen import replace
from planners.heat.attempt import Attempt
from planners.heat.hot.data_functions import select
from planners.heat.hot.environment import Given, Implementation
from planners.heat.hot.evaluation import Evaluator
from planners.heat.hot.parameters import Parameter, without_secret_text
from planners.heat.hot.problems import invalid, no_counterpart, too_large
from planners.heat.hot.size import check_weight, weight_of
from planners.heat.hot.symbols import (
    AbsentError,
    AbsentValue,
    MemberIndex,
    Variable,
    joined,
    known,
    symbols_in,
    unnamed,
)
from planners.heat.hot.templates import HotTemplate, allow_keys, path_of, section
from planners.heat.resources.base import Definition, Missing, Reference, Resource, name_of
from planners.heat.resources.types import TYPES
from planners.limits import MAX_HEAT_RESOURCES, MAX_NESTED_DEPTH

_RESOURCE_KEYS = (
    "type", "properties", "metadata", "depends_on", "update_policy", "deletion_policy", "external_id", "condition",
    "description",
)  # fmt: skip
_FACADE = ("metadata", "update_policy", "deletion_policy")


class _NotYet(Exception):  # noqa: N818 - It asks for another try.
    """A resource is needed that has not been read yet."""

    def __init__(self, name: str) -> None:
        self.name = name


class Stack:
    """One use of a template. `parent` is the resource that it implements, unless it is the top one."""

    def __init__(
        self,
        attempt: Attempt,
        template: HotTemplate,
        given: Mapping[str, Given],
        parent: Definition | None = None,
        within: tuple[str, ...] = (),
    ) -> None:
        self.template, self.inventory = template, attempt.inventory
        self._attempt, self._parent, self._within = attempt, parent, (*within, template.path)
        self._evaluator = Evaluator(self)
        self._mentioned: list[Resource] = []
        self.parameter_values = self._read_parameters(given)
        self.resources: dict[str, Resource | None] = {}
        """The resources that have been read. One whose condition is false is None."""
        # A port takes its addresses from the subnets of its network, although it does not name them.
        for name in sorted(template.resources, key=lambda name: not self._is_subnet(name)):
            self._read_with_needs(name)

    def _is_subnet(self, name: str) -> bool:
        entry = self.template.resources[name]
        return isinstance(entry, dict) and str(entry.get("type")).endswith("::Subnet")

    def _read_parameters(self, given: Mapping[str, Given]) -> dict[str, Any]:
        declared, problems, parent = self.template.parameters, self._attempt.problems, self._parent
        for name in (name for name in given if name not in declared):
            cause, fix = f"{self.template.path} has no parameter {name!r}", suggest(str(name), declared, "remove it")
            problems.error(Code.ValidationExtraField, cause, fix, given[name].at)
        own: list[Any] = ["-".join([self.inventory.stack_name, *(parent.path if parent else ())])]
        own += ("-", MemberIndex(parent.members)) if parent and parent.members else ()
        values: dict[str, Any] = dict.fromkeys(("OS::stack_name", "OS::stack_id"), joined(own))
        values["OS::project_id"] = Variable("project_id")
        for name in declared:
            values[name] = AbsentValue(name, ("value",))  # Without a path, its name would be taken for its value.
            with problems.collecting(given[name].at if name in given else location_of(declared, name)):
                values[name] = self._value_of(Parameter(declared, name), given.get(name))
        return values

    def _value_of(self, parameter: Parameter, given: Given | None) -> Any:
        sources = given, self._attempt.environment.defaults.get(parameter.name), Given(parameter.default)
        value = next((parameter.merged(each) for each in sources if each and each.value is not None), None)
        if value is None and given and self._parent:  # Heat passes a null property as the type's empty value.
            return {"number": 0, "boolean": False, "json": {}, "comma_delimited_list": []}.get(parameter.type, "")
        value = None if value is None else parameter.accept(value)
        if any(symbols_in(value)):
            return without_secret_text(parameter, value) if parameter.is_hidden else value
        if self._attempt.hides(parameter, unnamed(value)):
            return self._attempt.variable_for(parameter, unnamed(value), self._parent.title if self._parent else None)
        if value is None and self._parent:
            cause = f"{self._parent.title} gives no value for the parameter {parameter.name!r} of its template"
            raise DirectorError(Code.ValidationMissingField, cause, "add it to its 'properties'", self._parent.at)
        if value is None:
            fix = f"give it with --parameter {parameter.name}=VALUE, or in an --env-file"
            raise DirectorError(Code.ValidationMissingField, f"parameter {parameter.name!r} has no value", fix)
        return value

    def _read_with_needs(self, name: str) -> None:
        """Reads a resource, and first those that it turns out to need. A long chain of them needs no recursion."""
        pending = [name]
        while pending:
            try:
                if pending[-1] not in self.resources:
                    self.resources[pending[-1]] = self._read(pending[-1])
                pending.pop()
            except _NotYet as needed:
                if needed.name in pending:
                    cycle = " -> ".join([*pending[pending.index(needed.name) :], needed.name])
                    at, fix = location_of(self.template.resources, needed.name), "remove one of these dependencies"
                    self._attempt.problems.error(Code.DependencyCycle, f"resources form a cycle: {cycle}", fix, at)
                    self.resources[needed.name] = Missing(self._definition(needed.name), is_left_out=False)
                else:
                    pending.append(needed.name)

    def _definition(self, name: str) -> Definition:
        parent, at = self._parent, location_of(self.template.resources, name)
        path, address = (parent.path, parent.address) if parent else ((), ())
        return Definition(self, (*path, name), (*address, name), "", at, members=parent.members if parent else None)

    def _read(self, name: str) -> Resource | None:
        definition, self._mentioned = self._definition(name), []
        resource: Resource = Missing(definition, is_left_out=False)
        with self._attempt.reporting(definition.title, definition.dotted_name, definition.at):
            entry = section(self.template.resources, name)
            allow_keys(entry, _RESOURCE_KEYS, "a resource")
            if not isinstance(entry.get("type"), str):
                raise invalid("it has no 'type'", "add one")
            if not self.holds(entry):
                return None
            others = entry.get("depends_on") or []
            for other in others if isinstance(others, list) else [others]:
                self._resource(str(other), location_of(entry, "depends_on"))
            definition = replace(definition, type=entry["type"], written=entry.get("properties"))
            resource = self._from_entry(definition, entry)
        if resource not in self.inventory.resources[-1:]:
            self.inventory.resources.append(resource)
        resource.needs += self._mentioned
        return resource

    def _from_entry(self, definition: Definition, entry: Map) -> Resource:
        value = self._evaluator.value
        if self._is_left_out(definition) or not self._has_counterpart(definition):
            with suppress(DirectorError, AbsentError):
                value(definition.written)  # What needs it must still follow what it needs.
            return self.create(definition)
        if "external_id" in entry:
            return _External(definition, name_of(value(entry["external_id"])))
        facade = {key.replace("_", ""): value(entry.get(key)) for key in _FACADE}
        return self.create(replace(definition, properties=value(definition.written) or {}, facade=facade))

    def _implementation(self, definition: Definition) -> Implementation:
        wanted = Implementation(definition.type, self.template.path, definition.at)
        return self._attempt.environment.resolve(wanted, definition.address, self._within)

    def _is_left_out(self, definition: Definition) -> bool:
        return self._attempt.leaves_out(definition.dotted_name, definition.type)

    def _has_counterpart(self, definition: Definition) -> bool:
        implementation = self._implementation(definition)
        return implementation.name in TYPES or implementation.template is not None

    def create(self, definition: Definition) -> Resource:
        """The resource for a definition, of this template or of a member of one of its groups."""
        resource: Resource = Missing(definition, self._is_left_out(definition))
        with self._attempt.reporting(definition.title, definition.dotted_name, definition.at):
            if len(self.inventory.resources) >= MAX_HEAT_RESOURCES:
                raise too_large(f"the templates have more than the limit of {MAX_HEAT_RESOURCES:,} resources")
            if not self._is_left_out(definition):
                resource = self._implemented(definition)
        self.inventory.resources.append(resource)
        return resource

    def _implemented(self, definition: Definition) -> Resource:
        implementation = self._implementation(definition)
        if path := implementation.template:
            if len(self._within) > MAX_NESTED_DEPTH:
                cause = "includes itself" if path in self._within else f"is nested over {MAX_NESTED_DEPTH} levels deep"
                raise too_large(f"the template {path} {cause}")
            return _Nested(
                definition, self._attempt, self._attempt.files.template(path, implementation.at), self._within
            )
        if implementation.name not in TYPES:
            is_own = not implementation.name.startswith(("OS::", "AWS::"))
            fix = (
                "if an environment's resource_registry defines the type, give that with --env-file" if is_own else None
            )
            raise no_counterpart(f"its type {implementation.name}", fix)
        resource = TYPES[implementation.name](replace(definition, type=implementation.name))
        for key in resource.properties.unread:
            if key not in resource.IGNORED:
                resource.warn(f"its property {key!r} is not carried over", key)
        return resource

    def members_differ(self, group: str) -> bool:
        return group in self._attempt.unlike_groups

    def holds(self, entry: Map) -> bool:
        """Whether the condition of a resource or an output is true, if it has one."""
        condition = entry.get("condition")
        return condition is None or self._evaluator.holds(condition, location_of(entry, "condition"))

    def output(self, name: str) -> Any:
        entry = section(self.template.outputs, name)
        allow_keys(entry, ("description", "value", "condition"), f"output {name!r}")
        return self._evaluator.value(entry.get("value")) if self.holds(entry) else None

    def parameter(self, name: str) -> Any:
        if name not in (values := self.parameter_values):
            raise invalid(f"parameter {name!r} is not defined", suggest(str(name), values, "define it"))
        return values[name]

    def _resource(self, name: str, at: Location | None = None) -> Resource | None:
        if name not in self.template.resources:
            fix = suggest(str(name), self.template.resources, "define it")
            raise DirectorError(Code.UnknownDependency, f"resource {name!r} is not defined", fix, at)
        if name not in self.resources:
            raise _NotYet(name)
        if resource := self.resources[name]:
            self._mentioned.append(resource)
        return resource

    def reference(self, resource: str) -> Any:
        found = self._resource(resource)
        return found and found.reference()

    def attribute_of(self, resource: str, path: Sequence[Any]) -> Any:
        found = self._resource(resource)
        return found and found.attribute([name_of(key) if isinstance(key, Reference) else key for key in path])

    def file(self, name: str, at: Location | None) -> str:
        return self._attempt.files.text(path_of(name, self.template.path, at), at)

    def facade(self, key: str) -> Any:
        defaults = {"metadata": {}, "updatepolicy": {}, "deletionpolicy": "Delete"}
        if self._parent is None:
            raise ValueError
        return self._parent.facade.get(key) or defaults[key]

    def count(self, value: Any) -> None:
        self._attempt.weight += weight_of(value)
        check_weight(self._attempt.weight)


class _Nested(Resource):
    """A resource that a template implements. Its properties are that template's parameters."""

    def __init__(
        self, definition: Definition, attempt: Attempt, template: HotTemplate, within: tuple[str, ...]
    ) -> None:
        super().__init__(definition)
        given = {key: Given(value, self.properties.at(key)) for key, value in definition.properties.items()}
        self._stack = Stack(attempt, template, given, definition, within)
        self.parts = list(filter(None, self._stack.resources.values()))
        self._outputs: dict[str, Any] = {}

    def _output(self, name: str) -> Any:
        if name not in self._outputs:
            self._outputs[name] = self._stack.output(name)
        return self._outputs[name]

    def reference(self) -> Any:
        return self._output("OS::stack_id") if "OS::stack_id" in self._stack.template.outputs else self.name

    def attribute(self, path: Sequence[Any]) -> Any:
        outputs = self._stack.template.outputs
        if not path:
            return {name: self._output(name) for name in outputs}
        name, *rest = path
        if known(name) in outputs:
            return select(self._output(name), rest)
        if name.startswith("resource."):
            _, inner, *attribute = name.split(".", 2)
            return self._stack.attribute_of(inner, attribute + rest) if attribute else self._stack.reference(inner)
        raise invalid(f"the template of {self.title} has no output {name!r}", suggest(name, outputs, "add it there"))


class _External(Resource):
    """A resource with an `external_id`, which the cloud has already."""

    def __init__(self, definition: Definition, id: str) -> None:
        super().__init__(definition)
        if not definition.type.endswith(("::Net", "::Subnet", "::Router", "::SecurityGroup", "::KeyPair", "::Flavor")):
            raise no_counterpart(f"taking over an existing {definition.type}")
        self._id = id

    def reference(self) -> Any:
        return self._id
