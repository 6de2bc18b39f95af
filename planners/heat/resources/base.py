"""What all resources share: their definition, the reading of their properties, and references to them."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, Protocol, TypeVar

from planners.documents.tree import kind_of, location_of
from planners.errors import DirectorError, Location
from planners.frozen import frozen, replace
from planners.heat.hot.data_functions import select
from planners.heat.hot.parameters import to_boolean, to_number
from planners.heat.hot.problems import invalid, no_counterpart
from planners.heat.hot.symbols import AbsentValue, Members, MembersDiffer, Symbol, known, opened, unnamed

T = TypeVar("T")


class Names:
    """Hands out names that suit a manifest, and that differ also as DNS labels."""

    def __init__(self, *taken: str, separator: str = "-", also: str = "") -> None:
        """Besides letters, digits, `_` and the `separator`, a name may have the characters in `also`."""
        self._taken, self._separator = set(taken), separator
        self._unfit = re.compile(rf"[^A-Za-z0-9_{also}{separator}]+")

    def take(self, wanted: str) -> str:
        stem = self._unfit.sub(self._separator, wanted)[:100].strip("-_.") or "unnamed"
        name, number = stem, 1
        while (label := name.lower().replace("_", "-")) in self._taken:
            name = f"{stem}{self._separator}{(number := number + 1)}"
        self._taken.add(label)
        return name


@dataclass
class Inventory:
    """All that the templates of one import have defined so far."""

    stack_name: str
    resources: list["Resource"] = field(default_factory=list)
    variables: dict[str, dict[str, Any]] = field(default_factory=dict)
    """The declarations of the variables that the director generates."""
    variable_names: Names = field(default_factory=lambda: Names("instance-groups", "deployments", "wait-conditions"))
    outside: dict[str, Any] = field(default_factory=dict)
    """The networks that the templates use but do not create, by name."""
    warnings: dict[str, None] = field(default_factory=dict)

    def all(self, kind: type[T]) -> list[T]:
        return [resource for resource in self.resources if isinstance(resource, kind)]

    def warn(self, text: str, at: Location | None = None) -> None:
        self.warnings[f"{at}: {text}" if at else text] = None

    def declare(self, wanted: str, declaration: dict[str, Any]) -> str:
        name = self.variable_names.take(wanted)
        self.variables[name] = declaration
        return name


class OwningStack(Protocol):
    """The stack that a resource is in."""

    inventory: Inventory

    def create(self, definition: "Definition") -> "Resource": ...

    def members_differ(self, group: str) -> bool:
        """Whether an earlier try has found that a group's members must be translated one by one."""


@frozen(eq=False)
class Definition:
    """A resource as its template defines it, with its functions evaluated."""

    owner: OwningStack
    path: tuple[str, ...]
    """The names that lead to it from the top template, with the index of each member that is translated by itself."""
    address: tuple[str, ...]
    """The same without those indexes."""
    type: str
    at: Location | None
    written: Any = None
    """Its `properties` as the template has them, for their lines."""
    properties: dict[str, Any] = field(default_factory=dict)
    facade: dict[str, Any] = field(default_factory=dict)
    members: Members | None = None
    """The members of the group that it is a part of, if it stands for all of them."""

    @property
    def dotted_name(self) -> str:
        """Its `address` as messages and `--leave-out` write it."""
        return ".".join(self.address)

    @property
    def title(self) -> str:
        return f"resource {self.dotted_name!r}"


class Properties:
    """Reads a mapping of properties, and remembers which have been read. Several keys are spellings of one."""

    def __init__(self, values: Any, written: Any, at: Location | None) -> None:
        values = opened(values)
        if not isinstance(values, dict | None):
            raise invalid(f"a mapping is needed here, not {kind_of(values)}", at=at)
        self._values = {key: value for key, value in (values or {}).items() if value is not None}
        self._written, self._at = written if isinstance(written, dict) else {}, at
        self.unread = dict.fromkeys(key for key, value in self._values.items() if value not in ("", [], {}))

    def at(self, *keys: str) -> Location | None:
        return next((location_of(self._written, key) for key in keys if key in self._written), self._at)

    def written(self, key: str) -> Any:
        return self._written.get(key)

    def raw(self, *keys: str, required: bool = False) -> Any:
        """A value whose text still has the names of its placeholders. Empty text counts as none."""
        for key in keys:
            self.unread.pop(key, None)
        value = next((self._values[key] for key in keys if unnamed(self._values.get(key, "")) != ""), None)
        if value is None and required:
            raise invalid(f"the property {keys[0]!r} is missing", "add it", self.at(*keys))
        return value

    def value(self, *keys: str, required: bool = False) -> Any:
        return unnamed(self.raw(*keys, required=required))

    def read(self, keys: Sequence[str], convert: Callable[[Any], T], wanted: str, required: bool = False) -> T | None:
        value = self.value(*keys, required=required)
        try:
            return None if value is None else convert(value)
        except (TypeError, ValueError):
            raise invalid(f"{keys[0]!r} must be {wanted}", at=self.at(*keys)) from None
        except DirectorError as error:
            raise DirectorError.of(replace(each, at=each.at or self.at(*keys)) for each in error.problems) from None

    def text(self, *keys: str, required: bool = False) -> str | None:
        return self.read(keys, name_of, "text", required)

    def integer(self, *keys: str, least: int | None = 0, required: bool = False) -> int | None:
        def convert(value: Any) -> int:
            if (number := to_number(known(value))) % 1 or (least is not None and number < least):
                raise ValueError
            return int(number)

        return self.read(keys, convert, "a whole number" + f", {least} or more" * (least is not None), required)

    def flag(self, key: str) -> bool | None:
        return self.read([key], lambda value: to_boolean(known(value)), "true or false")

    def items(self, key: str) -> list[Any]:
        def convert(value: Any) -> list[Any]:
            if not isinstance(items := opened(value), list):
                raise TypeError
            return items

        return self.read([key], convert, "a list") or []

    def section(self, key: str) -> "Properties":
        return Properties(self.raw(key), self._written.get(key), self.at(key))

    def sections(self, key: str) -> list["Properties"]:
        items = raw if isinstance(raw := self.raw(key), list) else self.items(key)
        written = self._written.get(key)
        if not isinstance(written, list) or len(written) != len(items):
            written = [None] * len(items)
        return [Properties(item, at, location_of(at) or self.at(key)) for item, at in zip(items, written, strict=True)]

    def target(self, kind: type[T], *keys: str) -> T | None:
        """The resource that a required property refers to. It is None if that is left out or has an error."""
        value = self.value(*keys, required=True)
        if isinstance(value, AbsentValue):
            return None
        if not isinstance(value, Reference):
            fix = "define it in the template, and name it with get_resource"
            raise no_counterpart(f"naming, in {keys[0]!r}, something from outside the template", fix, self.at(*keys))
        if not isinstance(value.target, kind):
            raise invalid(f"{keys[0]!r} refers to the wrong type of resource", at=self.at(*keys))
        if value.member is not None and (members := value.target.members):  # type: ignore[attr-defined]
            raise MembersDiffer(members, "one of them is singled out")
        return value.target


class Resource:
    """A resource of a template. A subclass reads its properties in `__init__`."""

    IGNORED: ClassVar[tuple[str, ...]] = ()
    """The properties that mean nothing outside Heat. Any other that is not read gets a warning."""
    IS_ONE_FOR_ALL: ClassVar[bool] = False
    """Whether its counterpart is a single thing, so that the members of an instance group cannot each have one."""

    def __init__(self, definition: Definition) -> None:
        self.definition, self.inventory, self.members = definition, definition.owner.inventory, definition.members
        self.at, self.title = definition.at, definition.title
        self.name = "-".join(definition.path)
        self.properties = Properties(definition.properties, definition.written, definition.at)
        self.needs: list[Resource] = []
        """The resources that Heat would finish before it."""
        self.parts: list[Resource] = []
        """The resources of a nested template, or a group's members."""
        if self.IS_ONE_FOR_ALL and self.members:
            raise MembersDiffer(self.members, f"each has a {definition.type} of its own")

    def walk(self) -> Iterator["Resource"]:
        yield self
        for part in self.parts:
            yield from part.walk()

    def reference(self) -> Any:
        """What `get_resource` gives."""
        return Reference(self)

    def attributes(self) -> dict[str, Any]:
        return {}

    def attribute(self, path: Sequence[Any]) -> Any:
        """What `get_attr` gives for the attribute and the keys in `path`."""
        attributes = self.attributes()
        if path and known(path[0]) not in attributes:
            fix = f"use one of ({', '.join(attributes)}), or write its value in its place" if attributes else None
            raise no_counterpart(f"the attribute {path[0]!r} of {self.title}", fix)
        return select(attributes, path)

    def warn(self, text: str, *keys: str) -> None:
        self.inventory.warn(f"{self.title}: {text}", self.properties.at(*keys))


class Missing(Resource):
    """A resource that is left out, or that has an error."""

    def __init__(self, definition: Definition, is_left_out: bool) -> None:
        super().__init__(replace(definition, properties={}))
        self.is_left_out = is_left_out

    def reference(self) -> Any:
        return self.attribute(())

    def attribute(self, path: Sequence[Any]) -> Any:
        return AbsentValue(self.definition.dotted_name, tuple(path), self.is_left_out)


@frozen
class Reference(Symbol):
    """The id of a resource, or of a server's port. `member` is set if it is that of one member of a group."""

    target: Any
    member: int | None = None

    def of_member(self, members: Members, index: int) -> Any:
        return Reference(self.target, index) if self.target.members is members and self.member is None else self


def name_of(value: Any) -> str:
    """Text, or the name by which a cloud knows a resource such as a network. One that is left out must exist there."""
    if isinstance(value, Reference) and hasattr(value.target, "cloud_name"):
        return str(value.target.cloud_name)
    if isinstance(value, AbsentValue) and not value.path:
        return value.resource
    if isinstance(value := known(value), list | dict):
        raise TypeError
    return str(value)
