"""Evaluates the intrinsic functions and conditions of one template."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, Protocol

from planners.documents.tree import location_of, plain
from planners.errors import DirectorError, Location, suggest
from planners.frozen import replace
from planners.heat.hot import data_functions as data
from planners.heat.hot import text_functions as text
from planners.heat.hot.problems import invalid, no_counterpart
from planners.heat.hot.symbols import AbsentError, Named, Variable, joined, known, mapped, parts_of, unnamed
from planners.heat.hot.templates import HotTemplate

_FIRST = "2013-05-23"
_PURE: dict[str, tuple[str, Callable[[Any], Any], str]] = {
    # The first version that has it; what it does; how it is written.
    "str_replace": (_FIRST, text.str_replace, "{template: TEXT, params: {PLACEHOLDER: VALUE}}"),
    "str_replace_strict": ("2017-02-24", partial(text.str_replace, is_strict=True), "{template: TEXT, params: {...}}"),
    "str_replace_vstrict": (
        "2017-09-01",
        partial(text.str_replace, is_strict=True, refuses_empty=True),
        "{template: TEXT, params: {...}}",
    ),
    "list_join": (_FIRST, text.list_join, "[SEPARATOR, LIST, ...]"),
    "str_split": ("2015-10-15", text.str_split, "[SEPARATOR, TEXT], and perhaps an index"),
    "digest": ("2015-04-30", text.digest, "[ALGORITHM, TEXT], with an algorithm such as sha256"),
    "make_url": ("2017-09-01", text.make_url, "a mapping with keys such as scheme, host, port, path and query"),
    "repeat": ("2015-04-30", data.repeat, "{for_each: {PLACEHOLDER: LIST}, template: VALUE}"),
    "map_merge": ("2016-04-08", data.map_merge, "a list of mappings"),
    "map_replace": ("2016-10-14", data.map_replace, "[MAPPING, {keys: {...}, values: {...}}]"),
    "filter": ("2017-02-24", data.filter_out, "[UNWANTED, LIST], which are both lists"),
    "list_concat": ("2017-09-01", data.list_concat, "a list of lists"),
    "list_concat_unique": ("2017-09-01", data.list_concat_unique, "a list of lists"),
    "contains": ("2017-09-01", data.contains, "[VALUE, LIST]"),
    "Fn::Select": (_FIRST, data.fn_select, "[INDEX, LIST]"),
    "Fn::Join": (_FIRST, text.list_join, "[SEPARATOR, LIST]"),
    "Fn::Split": (_FIRST, text.str_split, "[SEPARATOR, TEXT]"),
    "Fn::Replace": (_FIRST, text.fn_replace, "[{PLACEHOLDER: VALUE}, TEXT]"),
    "Fn::Base64": (_FIRST, lambda value: value, "text"),  # Heat leaves it as it is.
    "Fn::MemberListToMap": (_FIRST, data.member_list_to_map, "[KEY, VALUE, LIST]"),
}
_OTHERS = {
    "get_param": (_FIRST, "NAME, or [NAME, KEY, ...]"),
    "get_resource": (_FIRST, "a resource's name"),
    "get_attr": (_FIRST, "[RESOURCE, ATTRIBUTE, KEY, ...]"),
    "get_file": (_FIRST, "a file's path"),
    "Ref": (_FIRST, "a parameter's or a resource's name"),
    "resource_facade": (_FIRST, "metadata, deletion_policy or update_policy, in a nested template"),
    "Fn::ResourceFacade": (_FIRST, "Metadata, DeletionPolicy or UpdatePolicy, in a nested template"),
    "if": ("2016-10-14", "[CONDITION, VALUE, OTHER VALUE]"),
    "yaql": ("2016-10-14", ""),
    "Fn::GetAZs": (_FIRST, ""),
}
_FUNCTIONS = _OTHERS | {name: (since, usage) for name, (since, _, usage) in _PURE.items()}
_NOTHING = object()
"""The value of an `if` without a second branch, which removes its key or item."""


class FunctionScope(Protocol):
    """What a template's functions refer to."""

    template: HotTemplate

    def parameter(self, name: str) -> Any: ...

    def reference(self, resource: str) -> Any: ...

    def attribute_of(self, resource: str, path: Sequence[Any]) -> Any: ...

    def file(self, name: str, at: Location | None) -> str: ...

    def facade(self, key: str) -> Any: ...

    def count(self, value: Any) -> None:
        """Counts a function's result towards the limit on size."""


class Evaluator:
    """Gives the values of a template's expressions. A name that its version lacks as a function is a plain key."""

    def __init__(self, scope: FunctionScope) -> None:
        self._scope, self._template = scope, scope.template
        self._conditions: dict[str, bool | None] = {}
        self._is_in_condition = False

    def value(self, node: Any) -> Any:
        return None if (value := self._value(node)) is _NOTHING else value

    def _value(self, node: Any) -> Any:
        if isinstance(node, list):
            return [value for value in map(self._value, node) if value is not _NOTHING]
        if not isinstance(node, dict):
            return node
        name = next(iter(node), None)
        if len(node) == 1 and name in _FUNCTIONS and _FUNCTIONS[name][0] <= self._template.version:
            return self._call(name, node[name], location_of(node, name))
        return {key: value for key, item in node.items() if (value := self._value(item)) is not _NOTHING}

    def _call(self, name: str, arguments: Any, at: Location | None) -> Any:
        try:
            result = self._result(name, arguments, at)
            self._scope.count(result)
        except DirectorError as error:
            raise DirectorError.of(replace(problem, at=problem.at or at) for problem in error.problems) from None
        except AbsentError as error:
            if error.absent.is_left_out:
                raise
            return error.absent  # Its error is reported already, and there may be others to find.
        except (TypeError, ValueError, LookupError, AttributeError, OverflowError):
            raise invalid(f"{name} cannot take these arguments", f"give it {_FUNCTIONS[name][1]}", at) from None
        return result

    def _result(self, name: str, arguments: Any, at: Location | None) -> Any:
        scope = self._scope
        if name in ("yaql", "Fn::GetAZs"):
            raise no_counterpart(f"the function {name}", "write its result in its place")
        if name == "if":
            return self._branch(*arguments, at=at)
        written, arguments = arguments, self.value(arguments)
        if name.startswith("str_replace"):
            return self._with_parameters(_PURE[name][1](arguments), written.get("params"))
        if name in _PURE:
            return _PURE[name][1](arguments)
        if name == "get_attr":
            resource, *path = _as_list(arguments)
            return scope.attribute_of(known(resource), unnamed(path))
        if name == "get_param" or (name == "Ref" and arguments not in self._template.resources):
            parameter, *path = arguments if isinstance(arguments, list) else [arguments]
            value = data.select(scope.parameter(known(parameter)), path, "")
            return mapped(unnamed(value), _revealed) if self._is_in_condition else value
        if name == "get_file":
            return scope.file(known(arguments), at)
        if name in ("get_resource", "Ref"):
            return scope.reference(known(arguments))
        return scope.facade(known(arguments).lower().replace("_", ""))

    def _with_parameters(self, result: Any, placeholders: Any) -> Any:
        """Notes at each placeholder of a text the parameter that it stood for, if it was just that."""

        def noted(part: Any) -> Any:
            is_new = isinstance(part, Named) and not part.parameter and isinstance(placeholders, dict)
            match placeholders.get(part.placeholder) if is_new else None:
                case {"get_param": str(name)} if isinstance(entry := self._template.parameters.get(name), dict):
                    description = "" if isinstance(part.value, Variable) else str(entry.get("description") or "")
                    return replace(part, parameter=name, description=" ".join(description.split()))
            return part

        return joined(map(noted, parts_of(result)))

    def _branch(self, condition: Any, if_true: Any, if_false: Any = _NOTHING, *, at: Location | None) -> Any:
        if if_false is _NOTHING and self._template.version < "2021-04-16":
            raise ValueError
        return self._value(if_true if self.holds(condition, at) else if_false)

    def holds(self, condition: Any, at: Location | None) -> bool:
        """Whether a condition is true. It is a boolean, a name from `conditions`, or an expression."""
        was_in_condition, self._is_in_condition = self._is_in_condition, True
        try:
            return self._truth(condition, location_of(condition) or at)
        finally:
            self._is_in_condition = was_in_condition

    def _truth(self, condition: Any, at: Location | None) -> bool:
        if isinstance(condition, str):
            return self._named(condition, at)
        match condition:
            case {"not": other} if len(condition) == 1:
                return not self.holds(other, at)
            case {"and": [_, _, *_] as others} if len(condition) == 1:
                return all(self.holds(other, at) for other in others)
            case {"or": [_, _, *_] as others} if len(condition) == 1:
                return any(self.holds(other, at) for other in others)
            case {"equals": [one, other]} if len(condition) == 1:
                return data.equals([self._operand(one, at), self._operand(other, at)])
        if not isinstance(value := known(self.value(condition)), bool):
            fix = "use equals, not, and, or, contains, or a parameter of the type boolean"
            raise invalid("a condition is neither true nor false", fix, at)
        return value

    def _operand(self, node: Any, at: Location | None) -> Any:
        is_condition = isinstance(node, dict) and len(node) == 1 and node.keys() & {"not", "and", "or", "equals"}
        return self.holds(node, at) if is_condition else self.value(node)

    def _named(self, name: str, at: Location | None) -> bool:
        conditions = self._template.conditions
        if name not in conditions:
            raise invalid(f"condition {name!r} is not defined", suggest(name, conditions, "define it"), at)
        if name not in self._conditions:
            self._conditions[name] = None
            try:
                self._conditions[name] = self.holds(conditions[name], location_of(conditions, name))
            finally:
                if self._conditions[name] is None:
                    del self._conditions[name]
        if (truth := self._conditions[name]) is None:
            raise invalid(f"condition {name!r} depends on itself", at=location_of(conditions, name))
        return truth


def _as_list(arguments: Any) -> list[Any]:
    if not isinstance(arguments, list):
        raise TypeError
    return arguments


def _revealed(value: Any) -> Any:
    """A hidden parameter's value, for a condition. Only the choice that it makes shows in the result."""
    if not isinstance(value, Variable):
        return value
    if value.value is None:
        fix = f"give it with --parameter {value.name}=VALUE; it is not written out"
        raise invalid(f"a condition needs the value of the hidden parameter {value.name!r}", fix)
    return plain(value.value)
