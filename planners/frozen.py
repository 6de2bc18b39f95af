"""Frozen dataclasses that are quick to define and to build.

`@dataclass(frozen=True)` compiles six methods for each class as its module is imported, which for the project's 200
classes would be a quarter of a plan's time. Here five are closures, and `__init__` is compiled when it is first needed.
"""

import dataclasses
from collections.abc import Callable
from dataclasses import MISSING, FrozenInstanceError, dataclass, field, fields, is_dataclass
from operator import attrgetter
from typing import TYPE_CHECKING, Any, NoReturn, TypeVar, dataclass_transform, overload

T = TypeVar("T")


@overload
def frozen(cls: type[T], /) -> type[T]: ...
@overload
def frozen(*, kw_only: bool = False, eq: bool = True) -> Callable[[type[T]], type[T]]: ...
@dataclass_transform(frozen_default=True, field_specifiers=(field,))
def frozen(cls: Any = None, /, *, kw_only: bool = False, eq: bool = True) -> Any:
    """Makes a class what `@dataclass(frozen=True)` would, for `replace`, `fields` and `vars` too."""
    return _freeze(cls, kw_only, eq) if cls else lambda cls: _freeze(cls, kw_only, eq)


if TYPE_CHECKING:  # mypy checks the keywords of this one.
    from dataclasses import replace as replace
else:

    def replace(value, /, **changes):
        """Does what `dataclasses.replace` does, ten times as fast if the value holds nothing but its fields."""
        entries = value.__dict__ | changes
        if len(entries) != len(value.__dataclass_fields__) or hasattr(value, "__post_init__"):
            return dataclasses.replace(value, **changes)
        new = object.__new__(type(value))
        object.__setattr__(new, "__dict__", entries)
        return new


def _freeze(cls: Any, kw_only: bool, eq: bool) -> Any:
    cls.__doc__ = cls.__doc__ or cls.__name__  # Or `dataclass` works one out, slowly.
    # `frozen=True` compiles two methods, so it is passed only where a frozen base demands it.
    dataclass(init=False, repr=False, eq=False, kw_only=kw_only, frozen=is_dataclass(cls))(cls)
    cls.__dataclass_params__.frozen = True
    compared = attrgetter(*[each.name for each in fields(cls) if each.compare] or ["__class__"])
    methods = {
        "__init__": _Initializer(cls),
        "__eq__": lambda one, other: compared(one) == compared(other) if type(other) is type(one) else NotImplemented,
        "__hash__": lambda self: hash(compared(self)),
        "__repr__": _describe,
        "__setattr__": _refuse,
        "__delattr__": _refuse,
    }
    for name in methods.keys() - vars(cls).keys() - (set() if eq else {"__eq__", "__hash__"}):
        setattr(cls, name, methods[name])
    return cls


class _Initializer:
    """Stands for a class's `__init__` until its first use, when it compiles that and gives way to it."""

    def __init__(self, cls: Any) -> None:
        self._cls = cls

    def __get__(self, instance: object, owner: type) -> Any:
        self._cls.__init__ = initialize = _compile_init(self._cls)
        return initialize.__get__(instance, owner)


def _compile_init(cls: Any) -> Any:
    scope: dict[str, Any] = {"_set": object.__setattr__, "_MISSING": MISSING}
    positional: list[str] = []
    keywords: list[str] = []
    entries = []
    for each in fields(cls):
        name = parameter = value = each.name
        if each.default is not MISSING:
            scope[f"_default_{name}"], parameter = each.default, f"{name}=_default_{name}"
        elif each.default_factory is not MISSING:
            scope[f"_new_{name}"], parameter = each.default_factory, f"{name}=_MISSING"
            value = f"_new_{name}() if {name} is _MISSING else {name}"
        (keywords if each.kw_only else positional).append(parameter)
        entries.append(f"{name!r}: {value}")
    parameters = ", ".join(["_self", *positional, *(["*", *keywords] if keywords else [])])
    afterwards = "_self.__post_init__()" if hasattr(cls, "__post_init__") else ""
    exec(f"def __init__({parameters}): _set(_self, '__dict__', {{{', '.join(entries)}}}); {afterwards}", scope)
    scope["__init__"].__qualname__ = f"{cls.__qualname__}.__init__"
    return scope["__init__"]


def _describe(self: Any) -> str:
    shown = (f"{each.name}={getattr(self, each.name)!r}" for each in fields(self) if each.repr)
    return f"{type(self).__qualname__}({', '.join(shown)})"


def _refuse(self: object, name: str, *value: object) -> NoReturn:
    raise FrozenInstanceError(f"cannot change field {name!r}")
