"""The intrinsic functions that make or split text. Each takes its evaluated arguments.

Arguments of the wrong shape raise TypeError or the like, which the evaluator words.
"""

import hashlib
from collections.abc import Iterator, Sequence
from typing import Any
from urllib.parse import quote, quote_plus

from planners.frozen import replace
from planners.heat.hot.problems import invalid
from planners.heat.hot.size import VALUE, check_weight, weight_of
from planners.heat.hot.symbols import (
    AbsentValue,
    Each,
    Filtered,
    Named,
    Symbol,
    SymbolTokens,
    Variable,
    as_json_text,
    joined,
    known,
    opened,
    parts_of,
    unnamed,
)

AS_TEXT = "as_text"
"""The filter that does for a variable what `as_text` does for a value."""
_URL_KEYS = {"scheme", "username", "password", "host", "port", "path", "query", "fragment"}
_LONGEST_PROPERTY = 1000


def as_text(value: Any) -> str | Symbol:
    """A value as Heat writes it into text."""
    if isinstance(value, list | dict):
        return as_json_text(value)
    if isinstance(value, Each) or (isinstance(value, Variable) and value.type == "comma_delimited_list"):
        return Filtered(value, "tojson")
    if isinstance(value, Variable) and value.type in ("json", "boolean"):
        return Filtered(value, AS_TEXT)
    return value if isinstance(value, Symbol) else "" if value is None else str(value)


def str_replace(arguments: Any, *, is_strict: bool = False, refuses_empty: bool = False) -> str | Symbol:
    """Replaces the longest placeholders first, and never inside a replacement."""
    template, values = arguments["template"], opened(arguments["params"])
    if not isinstance(template, str | Symbol) or not all(key and isinstance(key, str) for key in values.keys()):  # noqa: SIM118
        raise TypeError
    keys = sorted(sorted(values), key=len, reverse=True)
    parts = _replaced(unnamed(template), keys, values)
    used = {part.key for part in parts if isinstance(part, _Replacement)}
    if is_strict and (unused := [key for key in keys if key not in used]):
        raise invalid(f"the text does not hold the placeholder {unused[0]!r}", "remove it from 'params'")
    if refuses_empty and (empty := [key for key in keys if unnamed(values[key]) in (None, "", [], {})]):
        raise invalid(f"the value for the placeholder {empty[0]!r} is empty", "give it one")
    result = _filled(parts)
    if isinstance(template, Symbol):  # An earlier replacement keeps its name, unless this one reaches into it.
        with_names = _filled(_replaced(template, keys, values))
        return with_names if unnamed(with_names) == unnamed(result) else result
    return result


class _Replacement(Symbol):
    """The text for a placeholder, in which no later placeholder is looked for."""

    def __init__(self, key: str, value: Any) -> None:
        self.key, text = key, as_text(value)
        bare = unnamed(text)
        is_short = isinstance(bare, str) and len(bare) <= _LONGEST_PROPERTY and "\n" not in bare.strip()
        is_named = is_short or (isinstance(bare, Symbol) and len(parts_of(bare)) == 1)
        self.text = Named(key, bare) if is_named else text
        self.weight = weight_of(text)


def _replaced(template: str | Symbol, keys: Sequence[str], values: Any) -> list[str | Symbol]:
    parts, weight = list(parts_of(template)), 0
    for key in keys:
        if count := sum(part.count(key) for part in parts if isinstance(part, str)):
            replacement = _Replacement(key, values[key])
            check_weight(weight := weight + count * (replacement.weight + VALUE))
            parts = list(_split(parts, key, replacement))
    return parts


def _split(parts: Sequence[str | Symbol], key: str, replacement: Symbol) -> Iterator[str | Symbol]:
    for part in parts:
        if isinstance(part, str):
            yield from _separated(part.split(key), replacement)
        else:
            yield part


def _separated(items: Sequence[str | Symbol], separator: str | Symbol) -> Iterator[str | Symbol]:
    for position, item in enumerate(items):
        if position:
            yield separator
        yield item


def _filled(parts: Sequence[str | Symbol]) -> str | Symbol:
    return joined(part.text if isinstance(part, _Replacement) else part for part in parts)


def fn_replace(arguments: list[Any]) -> str | Symbol:
    values, template = arguments
    return str_replace({"template": template, "params": values})


def list_join(arguments: list[Any]) -> str | Symbol:
    separator, first, *others = arguments
    separator = known(separator)
    if not isinstance(separator, str):
        raise TypeError
    items: list[str | Symbol] = []
    for each in (first, *others):
        if isinstance(each, Each) and each.key:
            raise TypeError
        if isinstance(each, Each | Variable):
            items.append(Filtered(each, "join", (separator,)))
        elif isinstance(each := opened(each) or [], list):
            items += map(as_text, each)
        else:
            raise TypeError
    check_weight(len(items) * len(separator))
    return joined(_separated(items, separator))


def items_of(text: str | Symbol) -> Any:
    """The items of a comma-delimited list that has symbols in it."""
    if isinstance(text, Filtered) and (text.filter, text.arguments) == ("join", (",",)):
        return text.value
    if isinstance(text, Variable):
        return text if text.type == "json" else replace(text, type="comma_delimited_list")
    if isinstance(text, Each | AbsentValue):
        return text
    for part in parts_of(text):
        if isinstance(part, Variable | Filtered):  # It may hold commas.
            raise part.refusal()
    tokens = SymbolTokens(text)
    return list(map(tokens.decode, tokens.encode(text).split(",")))


def str_split(arguments: list[Any]) -> Any:
    separator, text, *index = known(arguments)
    if text is None:
        return None
    pieces = text.split(separator)
    if index and not -len(pieces) <= int(index[0]) < len(pieces):
        raise invalid(f"the text has no piece {index[0]}", f"use an index below {len(pieces)}")
    return pieces[int(index[0])] if index else pieces


def digest(arguments: list[Any]) -> str:
    algorithm, text = known(arguments)
    return str(hashlib.new(algorithm.lower(), text.encode("latin-1"), usedforsecurity=False).hexdigest())


def make_url(arguments: dict[str, Any]) -> str | Symbol:
    given = {key: value for key, value in unnamed(arguments).items() if value not in (None, "")}
    scheme, host, port = known(given.get("scheme", "")), given.get("host", ""), given.get("port")
    if arguments.keys() - _URL_KEYS or ":" in scheme:
        raise ValueError
    if port is not None and not isinstance(port, Symbol) and not 0 < int(port) < 2**16:
        raise invalid("the port of a URL must be between 1 and 65535")
    if isinstance(host, str):
        host = quote(host.removeprefix("[").removesuffix("]"), safe=":")
        host = f"[{host}]" if ":" in host else host
    user = [_quoted(given.get("username", ""), "")]
    if "password" in given:
        user += ":", _quoted(given["password"], "")
    place = joined([*user, "@" * (user != [""]), host, *((":", as_text(port)) if port else ())])
    path = _quoted(given.get("path", ""), "/")
    pieces: list[str | Symbol] = [f"{scheme}:" * bool(scheme), "//" * bool(place or scheme), place]
    pieces += "/" * bool(place and path and not str(parts_of(path)[0]).startswith("/")), path
    for position, (key, value) in enumerate(given.get("query", {}).items()):
        pieces += "&" if position else "?", quote_plus(str(key), "/"), "=", _quoted(value, "/", quote_plus)
    if "fragment" in given:
        pieces += "#", _quoted(given["fragment"], "/")
    return joined(pieces)


def _quoted(value: Any, safe: str, escape: Any = quote) -> str | Symbol:
    """Text for a URL. Of the symbols, only a variable can hold a character that needs escaping."""

    def quoted(part: str | Symbol) -> str | Symbol:
        if not isinstance(part, Variable):
            return escape(part, safe) if isinstance(part, str) else part
        escaped = Filtered(part, "urlencode")
        return escaped if safe else Filtered(escaped, "replace", ("/", "%2F"))

    return joined(map(quoted, parts_of(as_text(value))))
