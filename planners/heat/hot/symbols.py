"""Values that are not known during an import, such as an address, and text that holds them.

An evaluated value is plain data with symbols in it. `known` is for the places that cannot do with a symbol.
"""

import json
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

from planners.frozen import frozen
from planners.heat.hot.problems import no_counterpart


@dataclass(eq=False, repr=False)
class Members:
    """The members of a group, for all of which its one definition stands."""

    group: str
    count: int
    scales: bool
    most_in_flight: int | None = None


class MembersDiffer(Exception):  # noqa: N818 - It asks for another try.
    """A group's members cannot be one instance group, so each has to be translated by itself."""

    def __init__(self, members: Members, why: str) -> None:
        self.members, self.why = members, why


class Symbol:
    """A value that only a plan or a VM can know."""

    def refusal(self) -> Exception:
        """What to raise where the value itself is needed."""
        return no_counterpart("using a value here that is known only when deploying, such as an address or an id,")

    def of_member(self, members: Members, index: int) -> Any:
        """What this is for one member of a group."""
        return self

    def part(self, key: Any) -> "Symbol | None":
        """The symbol for what this has under a key, if there can be one."""
        return None


@frozen
class Variable(Symbol):
    """A ((variable)), or a part of one."""

    name: str
    path: tuple[str | int, ...] = ()
    type: str = "string"
    """The type of its parameter. A part of a variable can be anything, as JSON can."""
    value: Any = field(default=None, compare=False, repr=False)
    """A hidden parameter's value, if the import was given it. Only conditions may read it."""

    def part(self, key: Any) -> Symbol:
        inner = self.value.get(key) if isinstance(self.value, dict) else None
        return Variable(self.name, (*self.path, key), "json" if self.type == "json" else "string", inner)

    def refusal(self) -> Exception:
        fix = "compute the result yourself, and pass it as a parameter of its own"
        return no_counterpart(f"this use of the secret {self.name!r}, which becomes a variable,", fix)


@frozen
class MemberIndex(Symbol):
    """A member's `%index%`."""

    members: Members

    def refusal(self) -> Exception:
        return MembersDiffer(self.members, "they differ by their index")

    def of_member(self, members: Members, index: int) -> Any:
        return index if members is self.members else self


@frozen
class AbsentValue(Symbol):
    """A value of a resource that is left out, or of a resource or parameter that has an error."""

    resource: str
    path: tuple[Any, ...] = ()
    is_left_out: bool = False

    def part(self, key: Any) -> Symbol:
        return AbsentValue(self.resource, (*self.path, key), self.is_left_out)

    def refusal(self) -> Exception:
        return AbsentError(self)


class AbsentError(Exception):
    """A value is needed that is `AbsentValue`."""

    def __init__(self, absent: AbsentValue) -> None:
        self.absent = absent


@frozen
class Each(Symbol):
    """The list of every member's `value`, whose length follows the group's size. With a `key`, it is a mapping."""

    members: Members
    value: Any
    key: Symbol | None = None

    def refusal(self) -> Exception:
        if not self.members.scales:
            return super().refusal()
        return no_counterpart(f"this use of a list of the members of {self.members.group!r}, whose size changes,")

    def items(self) -> list[Any]:
        if self.members.scales:
            raise self.refusal()
        return [of_member(self.value, self.members, index) for index in range(self.members.count)]


@frozen
class Filtered(Symbol):
    """A value as a job's template gives it after a Jinja2 filter, such as `urlencode`."""

    value: Any
    filter: str
    arguments: tuple[str, ...] = ()

    def refusal(self) -> Exception:
        return next(symbols_in(self.value)).refusal()

    def of_member(self, members: Members, index: int) -> Any:
        return Filtered(of_member(self.value, members, index), self.filter, self.arguments)


@frozen
class Named(Symbol):
    """A part of a text with the placeholder that it replaced, after which a job's property is named."""

    placeholder: str
    value: str | Symbol
    parameter: str | None = field(default=None, compare=False)
    """The parameter that the placeholder stood for, if it was just that."""
    description: str = field(default="", compare=False)

    def of_member(self, members: Members, index: int) -> Any:
        return joined([of_member(self.value, members, index)])


@frozen
class Text(Symbol):
    """Text with symbols in it. `joined` makes one."""

    parts: tuple[str | Symbol, ...]

    def refusal(self) -> Exception:
        return next(symbols_in(self)).refusal()

    def of_member(self, members: Members, index: int) -> Any:
        return joined(of_member(part, members, index) for part in self.parts)


def parts_of(text: str | Symbol) -> tuple[str | Symbol, ...]:
    return text.parts if isinstance(text, Text) else (text,)


def joined(pieces: Iterable[str | int | Symbol]) -> str | Symbol:
    """The pieces as one text: a string if all are known, and a symbol itself if it is the only one."""
    parts: list[str | Symbol] = []
    run: list[str] = []
    for piece in pieces:
        for part in parts_of(str(piece) if isinstance(piece, int) else piece):
            if isinstance(part, str):
                run.append(part)
            else:
                parts += "".join(run), part
                run = []
    parts = [part for part in (*parts, "".join(run)) if part != ""] or [""]
    return parts[0] if len(parts) == 1 else Text(tuple(parts))


def mapped(value: Any, change: Callable[[Any], Any]) -> Any:
    """A copy of a value with `change` applied to everything in it that is no list or mapping. Keys stay."""
    if isinstance(value, dict):
        return {key: mapped(item, change) for key, item in value.items()}
    return [mapped(item, change) for item in value] if isinstance(value, list) else change(value)


def unnamed(value: Any) -> Any:
    """A value without the names of its placeholders, so that text which is wholly known is a string."""

    def change(leaf: Any) -> Any:
        if isinstance(leaf, Text | Named):
            return joined(part.value if isinstance(part, Named) else part for part in parts_of(leaf))
        return leaf

    return mapped(value, change)


def of_member(value: Any, members: Members, index: int) -> Any:
    return mapped(value, lambda leaf: leaf.of_member(members, index) if isinstance(leaf, Symbol) else leaf)


def symbols_in(value: Any) -> Iterator[Symbol]:
    if isinstance(value, Named | Filtered):
        yield from symbols_in(value.value)
    elif isinstance(value, Text | list | dict):
        items = value.parts if isinstance(value, Text) else value.values() if isinstance(value, dict) else value
        for item in items:
            yield from symbols_in(item)
    elif isinstance(value, Symbol):
        yield value


def known(value: Any) -> Any:
    """A value as plain data. It raises the refusal of the first symbol in it."""
    for symbol in symbols_in(value):
        raise symbol.refusal()
    return unnamed(value)


def opened(value: Any) -> Any:
    """A value whose own kind is known, though it may be a list or a mapping with symbols inside."""
    if isinstance(value, Each):
        return value.items()
    return known(value) if isinstance(value, Symbol) else value


class SymbolTokens:
    """Lets a parser or a serializer of plain text work on text with symbols, by standing a word in for each."""

    def __init__(self, around: Any) -> None:
        """The words differ from everything in `around`."""
        text = repr(around)
        self._mark = "zq" + "x" * max(map(len, re.findall("zqx*", text)), default=0)
        self._symbols: list[Symbol] = []

    def word(self, symbol: Symbol) -> str:
        self._symbols.append(symbol)
        return f"{self._mark}{len(self._symbols) - 1}z"

    def encode(self, text: str | Symbol) -> str:
        return "".join(part if isinstance(part, str) else self.word(part) for part in parts_of(unnamed(text)))

    def decode(self, text: Any) -> Any:
        if not isinstance(text, str):
            return text
        pieces = re.split(rf"{self._mark}(\d+)z", text)
        return joined(self._symbols[int(piece)] if n % 2 else piece for n, piece in enumerate(pieces))


def as_json_text(value: Any) -> str | Symbol:
    """A list or a mapping as the JSON that Heat puts into text."""
    tokens = SymbolTokens(value)

    def word(leaf: Any) -> Any:
        if not isinstance(leaf, Symbol):
            return leaf
        if isinstance(leaf, Each) or any(isinstance(symbol, Variable | AbsentValue) for symbol in symbols_in(leaf)):
            whole.append(tokens.word(Filtered(leaf, "tojson")))
            return whole[-1]
        return tokens.encode(leaf)

    whole: list[str] = []
    text = json.dumps(json.loads(json.dumps(mapped(unnamed(value), word))), sort_keys=True)
    for token in whole:
        text = text.replace(f'"{token}"', token)
    result: str | Symbol = tokens.decode(text)
    return result
