"""Environment files: parameters, their defaults, and the registry that maps resource types to others."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from typing import Any

from planners.documents.tree import Map, location_of
from planners.errors import Location
from planners.frozen import frozen
from planners.heat.hot.problems import invalid
from planners.heat.hot.templates import Files, allow_keys, names_a_template, path_of, section

_SECTIONS = (
    "parameters", "parameter_defaults", "resource_registry", "parameter_merge_strategies", "encrypted_param_names",
    "event_sinks",
)  # fmt: skip
_STRATEGIES = ("overwrite", "merge", "deep_merge")
_BUILT_IN = {"OS::Quantum*": "OS::Neutron*"}


@frozen
class Given:
    """A parameter's value, and where it was written."""

    value: Any = field(repr=False)
    at: Location | None = None
    earlier: "Given | None" = None
    """What an earlier environment gave, if this is to be merged with it."""
    merges_deeply: bool = False


@frozen
class Implementation:
    """A resource type or a template's name, with the file that names it."""

    name: str
    named_in: str
    at: Location | None = None

    @property
    def template(self) -> str | None:
        return path_of(self.name, self.named_in, self.at) if names_a_template(self.name) else None


@dataclass
class Environment:
    """All the environment files of an import. A later one overrides an earlier one."""

    parameters: dict[str, Given] = field(default_factory=dict)
    defaults: dict[str, Given] = field(default_factory=dict)
    hidden: set[str] = field(default_factory=set)
    """The parameters that it asks to be encrypted."""
    types: dict[str, Implementation] = field(default_factory=dict)
    types_by_resource: dict[tuple[str, ...], dict[str, Implementation]] = field(default_factory=dict)
    """The mappings for single resources, by a pattern for each name on the way to one."""

    def resolve(self, wanted: Implementation, path: Sequence[str], within: Collection[str]) -> Implementation:
        """What the registry makes of a type. A template that stands for a type uses the real one `within` itself."""
        seen = {wanted.name}
        while not names_a_template(wanted.name):
            found = (each for each in self._mappings(wanted.name, path) if each.template not in within)
            other = next(found, None)
            if other is None or other.name == wanted.name:
                break
            if other.name in seen:
                raise invalid(f"the registry maps {other.name} back to itself", "remove one mapping", other.at)
            seen.add(other.name)
            wanted = other
        return wanted

    def _mappings(self, name: str, path: Sequence[str]) -> Iterator[Implementation]:
        """The mappings that apply to a type, the most specific first."""
        for patterns, types in self.types_by_resource.items():
            if name in types and len(patterns) == len(path) and all(map(fnmatchcase, path, patterns)):
                yield types[name]
        if name in self.types:
            yield self.types[name]
        for pattern, target in self.types.items():
            if pattern.endswith("*") and name.startswith(pattern[:-1]) and name != target.name:
                rest = name[len(pattern) - 1 :]
                yield Implementation(target.name.replace("*", rest), target.named_in, target.at)


def read_environment(files: Files, paths: Sequence[str], parameters: Mapping[str, Any]) -> Environment:
    environment = Environment(types={name: Implementation(other, "") for name, other in _BUILT_IN.items()})
    strategies: dict[str, str] = {}
    for path in paths:
        document = files.document(path) or Map()
        if not isinstance(document, Map):
            raise invalid("an environment must be a mapping", "check the path", Location(path, 1))
        allow_keys(document, _SECTIONS, "an environment")
        for key, given in (("parameters", environment.parameters), ("parameter_defaults", environment.defaults)):
            _read_values(given, section(document, key), section(document, "parameter_merge_strategies"), strategies)
        encrypted = document.get("encrypted_param_names")
        environment.hidden.update(map(str, encrypted if isinstance(encrypted, list) else ()))
        _read_registry(environment, section(document, "resource_registry"), path)
    environment.parameters.update({name: Given(value) for name, value in parameters.items()})
    return environment


def _read_values(given: dict[str, Given], values: Map, own: Map, strategies: dict[str, str]) -> None:
    """Adds one file's values. A parameter keeps the merge strategy of the first file that gives it one."""
    for name, strategy in own.items():
        if strategy not in _STRATEGIES:
            fix = f"use one of ({', '.join(_STRATEGIES)})"
            raise invalid(f"the merge strategy of {name!r} is not known", fix, location_of(own, name))
    for key, value in values.items():
        name, at = str(key), location_of(values, key)
        if value is None:
            given.setdefault(name, Given(None, at))
            continue
        strategy = strategies.setdefault(name, own.get(key, own.get("default", "overwrite")))
        if own.get(key, strategy) != strategy:
            cause = f"an earlier environment has the merge strategy {strategy!r} for {name!r}"
            raise invalid(cause, "use the same one in each", location_of(own, key))
        merges = strategy != "overwrite" and name in given and given[name].value is not None
        given[name] = Given(value, at, given[name] if merges else None, strategy == "deep_merge")


def _read_registry(environment: Environment, registry: Map, path: str) -> None:
    base = f"{str(registry['base_url']).rstrip('/')}/" if registry.get("base_url") else ""

    def implementation(owner: Map, key: str) -> Implementation:
        name, at = owner[key], location_of(owner, key)
        if not isinstance(name, str):
            raise invalid(f"{key!r} must be mapped to a type or a template's path", at=at)
        return Implementation(base + name if names_a_template(name) and "://" not in name else name, path, at)

    def read_resources(owner: Map, patterns: tuple[str, ...]) -> None:
        for key, value in owner.items():
            if isinstance(value, Map):
                read_resources(value, (*patterns, str(key)))
            elif key not in ("hooks", "restricted_actions"):
                environment.types_by_resource.setdefault(patterns, {})[str(key)] = implementation(owner, key)

    read_resources(section(registry, "resources"), ())
    for key, value in registry.items():
        if value is None:
            environment.types.pop(str(key), None)
        elif key not in ("resources", "base_url"):
            environment.types[str(key)] = implementation(registry, key)
